"""Learning curves as TensorBoard logs, through the optional package tensorboardX."""

import contextlib
import math
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lidjax.errors import InputError
from lidjax.runs.jobs import Job
from lidjax.runs.store.workfolder import WorkFolder

Curves = Mapping[str, Any]  # By name, a value for each epoch from 1. NaN or None is not recorded.

_ID_LENGTH = 12  # Of the part of a job's id that ends the name of its log.


def check_installed() -> None:
    try:
        import tensorboardX  # noqa: F401
    except ImportError as error:
        raise InputError(
            'run.tensorboard needs tensorboardX. Install it: pip install "lidjax[tensorboard]".'
        ) from error


@contextlib.contextmanager
def open_log(folder: WorkFolder, job: Job) -> Iterator[Callable[[Curves], None]]:
    """Starts a job's log anew. Call what it yields with the curves so far, to add their new epochs.

    A checkpoint holds the whole curves, so a resumed run logs each epoch exactly once.
    """
    from tensorboardX import SummaryWriter

    path = _log_folder(folder, job)
    shutil.rmtree(path, ignore_errors=True)
    epochs_written: dict[str, int] = {}
    with SummaryWriter(str(path), flush_secs=10) as writer:

        def extend(curves: Curves) -> None:
            for name, curve in curves.items():
                for index in range(epochs_written.get(name, 0), len(curve)):
                    if curve[index] is not None and math.isfinite(curve[index]):
                        writer.add_scalar(name, curve[index], global_step=index + 1)
                epochs_written[name] = len(curve)

        yield extend


def write_missing_logs(
    folder: WorkFolder, records: Sequence[tuple[Job, Mapping[str, Any]]]
) -> None:
    """Logs the jobs that finished before logging was switched on."""
    logged = {path.name.rpartition(",")[2] for path in folder.path.glob("tensorboard/*")}
    for job, record in records:
        curves = record["rows"][0].get("curves")
        if curves and job.id[:_ID_LENGTH] not in logged:
            with open_log(folder, job) as extend:
                extend(curves)


def _log_folder(folder: WorkFolder, job: Job) -> Path:
    """TensorBoard shows this name, so it holds the swept values and the seed."""
    shown = {name: value for name, value in job.columns.items() if name not in ("dataset", "model")}
    label = ",".join(f"{name.rpartition('.')[2]}={value}" for name, value in shown.items())
    safe_label = re.sub(r"[^\w.,=+-]", "_", label, flags=re.ASCII)[:150]
    return folder.path / "tensorboard" / f"{safe_label},{job.id[:_ID_LENGTH]}"
