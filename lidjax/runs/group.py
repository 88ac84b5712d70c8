"""Many runs of one model shape, trained together on all devices, with checkpoints."""

import dataclasses
import functools
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt32

from lidjax.data.dataset import Split
from lidjax.errors import InputError
from lidjax.kernels.backend import blocks
from lidjax.kernels.sharding import every_device, from_leader, is_leader, shared_out
from lidjax.runs import checkpoints
from lidjax.runs.optimizers import Optimizer
from lidjax.runs.workfolder import DamagedFileError
from lidjax.training import loop
from lidjax.training.losses import Loss
from lidjax.training.result import Result
from lidjax.training.settings import Settings
from lidjax.training.task import Task

_EPOCHS_PER_CALL = 10  # Full-batch epochs between two looks at the clock and the progress bar.
_CHECKPOINT_DIGITS = 9


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Runs:
    """What differs between the runs of a group. Every array has a leading axis of runs.

    Attributes:
        keys: Each run's random key.
        splits: Each run's split.
        model_rates: Swept fields of the model, such as its dropout.
        train_rates: Swept fields of the settings, such as the learning rate.
    """

    keys: UInt32[Array | np.ndarray, "runs 2"]
    splits: Split
    model_rates: dict[str, Any]
    train_rates: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Program:
    """What all runs of a group share, and is compiled in.

    Attributes:
        model: The flax module.
        settings: The trainer's settings.
        optimizer: None for the trainer's own.
        loss: None for that of the task.
        side_by_side: The most runs that one device trains at once.
    """

    model: nn.Module
    settings: Settings
    optimizer: Optimizer | None = None
    loss: Loss | None = None
    side_by_side: int = 1


def fit_group(
    program: Program,
    task: Task,
    runs: Runs,
    *,
    folder: Path,
    memory_gb: float,
    checkpoint_seconds: float,
    on_progress: Callable[[loop.Progress], None],
    final_rlid: bool = True,
) -> Result:
    """Does `fit` for each run, and resumes from the newest checkpoint in `folder` if there is one.

    Every device ends each call with the progress of all runs, so a checkpoint does not depend on
    how many devices there are.

    Args:
        program: What the runs share.
        task: Their data.
        runs: What differs between them.
        folder: For this group's checkpoints.
        memory_gb: What the runs that an accelerator trains side by side may take together.
        checkpoint_seconds: The time between two checkpoints.
        on_progress: Gets the progress of all runs every few epochs.
        final_rlid: Whether to measure the RLID of each run's best epoch.
    """
    if blocks().side_by_side and len(runs.keys) > 1:
        num_fitting = int(1e9 * memory_gb // bytes_per_run(program, task, runs))
        side_by_side = min(max(num_fitting, 1), len(runs.keys))
        program = dataclasses.replace(program, side_by_side=int(from_leader(side_by_side)))
    with every_device():
        progress = _start(program, task, runs)
    progress = _resumed(progress, folder)

    settings = program.settings
    epochs_per_call = 1 if settings.batch_size else _EPOCHS_PER_CALL
    last_saved = time.monotonic()
    while not np.asarray(progress.done).all():
        with every_device():
            until = _latest_epoch(progress) + epochs_per_call
            progress = _advance(program, task, runs, progress, until)
        is_unfinished = not np.asarray(progress.done).all()
        if is_leader() and is_unfinished and time.monotonic() - last_saved >= checkpoint_seconds:
            _save_checkpoint(progress, folder)
            last_saved = time.monotonic()
        on_progress(progress)
    with every_device():
        return jax.device_get(_finish(program, final_rlid, task, runs, progress))


def bytes_per_run(program: Program, task: Task, runs: Runs) -> int:
    """The device memory that one more run takes, read from the compiled epochs of one run."""
    one_run = jax.tree.map(lambda leaf: leaf[:1], runs)
    progress = jax.eval_shape(functools.partial(_start, program), task, one_run)
    memory = _advance.lower(program, task, one_run, progress, 0).compile().memory_analysis()
    assert memory is not None
    # The task is shared by all runs. The progress is held twice: as argument and as result.
    return memory.temp_size_in_bytes + 2 * memory.output_size_in_bytes


def even_share(count: int, most: int) -> int:
    """The largest size up to `most` that divides `count`, so that one shape serves all."""
    return max(size for size in range(1, min(most, count) + 1) if count % size == 0)


def _latest_epoch(progress: loop.Progress) -> int:
    return int(np.asarray(progress.state.epoch).max())


def _checkpoints_in(folder: Path) -> list[Path]:
    """From the oldest to the newest. Each is named after its epoch."""
    return sorted(folder.glob("[0-9]" * _CHECKPOINT_DIGITS))


def _resumed(progress: loop.Progress, folder: Path) -> loop.Progress:
    saved = _checkpoints_in(folder) if is_leader() else []
    if not from_leader(bool(saved)):
        return progress
    if is_leader():
        try:
            progress = checkpoints.restore(saved[-1], progress)
        except (DamagedFileError, KeyError) as error:
            raise InputError(
                f"The checkpoint {saved[-1]} is damaged. Remove it and repeat the command, which "
                "then trains these runs from their first epoch."
            ) from error
    return from_leader(progress)


def _save_checkpoint(progress: loop.Progress, folder: Path) -> None:
    older = _checkpoints_in(folder)
    checkpoints.save(folder / f"{_latest_epoch(progress):0{_CHECKPOINT_DIGITS}d}", progress)
    for checkpoint in older:
        shutil.rmtree(checkpoint)


def _map_over_runs(f: Callable[..., Any], side_by_side: int, task: Task, *by_run: Any) -> Any:
    """`f(task, *items)` for each run's items. The runs are shared among the devices."""

    def on_one_device(share: tuple[Any, ...], task: Task) -> Any:
        width = even_share(len(share[0].keys), side_by_side)
        batch_size = width if width > 1 else None
        return jax.lax.map(lambda items: f(task, *items), share, batch_size=batch_size)

    return shared_out(on_one_device, by_run, task)


def _with_rates(program: Program, run: Runs) -> tuple[nn.Module, Settings, Any]:
    """The model, settings and optimiser of one run."""
    model = program.model.clone(**run.model_rates)
    settings = dataclasses.replace(program.settings, **run.train_rates)
    return model, settings, program.optimizer and program.optimizer(settings)


@functools.partial(jax.jit, static_argnums=0)
def _start(program: Program, task: Task, runs: Runs) -> loop.Progress:
    def start_one(task: Task, run: Runs) -> loop.Progress:
        model, settings, optimizer = _with_rates(program, run)
        key = jnp.asarray(run.keys)
        return loop.start(model, task, run.splits, key, settings, optimizer=optimizer)

    return _map_over_runs(start_one, program.side_by_side, task, runs)


@functools.partial(jax.jit, static_argnums=0)
def _advance(
    program: Program, task: Task, runs: Runs, progress: loop.Progress, until: int
) -> loop.Progress:
    def advance_one(task: Task, run: Runs, progress: loop.Progress) -> loop.Progress:
        model, settings, optimizer = _with_rates(program, run)
        return loop.advance(
            model,
            task,
            run.splits,
            progress,
            settings,
            until,
            optimizer=optimizer,
            loss=program.loss,
        )

    return _map_over_runs(advance_one, program.side_by_side, task, runs, progress)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _finish(
    program: Program, final_rlid: bool, task: Task, runs: Runs, progress: loop.Progress
) -> Result:
    def finish_one(task: Task, run: Runs, progress: loop.Progress) -> Result:
        model, settings, _ = _with_rates(program, run)
        result = loop.finish(model, task, run.splits, progress, settings)
        # A search whose result is not used is neither compiled nor run.
        return result if final_rlid else dataclasses.replace(result, rlid=jnp.float32(jnp.nan))

    return _map_over_runs(finish_one, 1, task, runs, progress)  # One search fills a device.
