"""Runs any experiment in a work folder: resuming, sharding, progress and the report.

An experiment is a module with three functions, all over the config's flat fields:
`groups(config)` gives its jobs, in groups that run together; `run(config, jobs, context)` gives
each job's rows; `report(config, rows)` gives the page.
"""

import dataclasses
import importlib
import platform
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

import filelock
import jax
from tqdm import tqdm

from lidjax.data.cache import content_hash
from lidjax.data.workfolder import WorkFolder, read_record, write_record
from lidjax.errors import InputError, check_choice
from lidjax.experiments.configuration import SWEEPS
from lidjax.report.document import Table
from lidjax.report.page import write_page
from lidjax.report.spreadsheet import write_csv
from lidjax.version import __version__

Config = Mapping[str, Any]
Row = dict[str, Any]

_EXPERIMENTS = ("quickstart", "train", "benchmarks")
# These only choose which jobs there are, or how they run, and never change a job's result.
_FREE_SECTIONS = ("seeds", "first_seed", "trials", "run", "cases", *SWEEPS)
_PRINTED_SECTIONS = ("The graph", "Results")
_PACKAGES = ("jax", "jaxlib", "flax", "optax", "jraph", "numpy", "orbax-checkpoint")


@dataclasses.dataclass(frozen=True)
class Job:
    id: str  # The same in every config that asks for this job.
    spec: Mapping[str, Any]  # All that defines it, as plain values.
    columns: Mapping[str, Any]  # Lead each of its rows, even if it fails.


@dataclasses.dataclass(frozen=True)
class Context:
    folder: WorkFolder
    group_id: str
    on_progress: Callable[[float], None]  # Takes the share of the group that is done.


@dataclasses.dataclass(frozen=True)
class Outcome:
    headline: list[Table]  # For the terminal.
    rows: list[Row]
    jobs_left: int  # To other shards or processes.


def default_workdir(config: Config) -> Path:
    """The same for the same config, so that repeating a command resumes it."""
    fields = sorted(item for item in config.items() if not item[0].startswith("run."))
    return Path("runs") / f"{config['experiment']}-{content_hash(fields)[:8]}"


def run_experiment(config: Config, workdir: Path, shard: tuple[int, int] = (0, 1)) -> Outcome:
    check_choice("experiment", config["experiment"], _EXPERIMENTS)
    experiment = importlib.import_module(f"lidjax.experiments.{config['experiment']}")
    folder, groups = WorkFolder(workdir), experiment.groups(config)
    jobs = [job for group in groups for job in group]
    _claim(folder, config, jobs)

    mine = [_pending(folder, group) for group in groups[shard[0] :: shard[1]]]
    layout = "{percentage:3.0f}%|{bar}| {n:.1f} of {total} jobs, {elapsed} spent, {remaining} left"
    with tqdm(total=sum(map(len, mine)), bar_format=layout, disable=None, leave=False) as bar:
        for group in filter(None, mine):
            _run_group(experiment, config, folder, group, bar)

    with filelock.FileLock(folder.lock("folder")):
        # Another process may have widened the config meanwhile, and its rows must not be lost.
        stored = read_record(folder.manifest)["config"]
        if stored != config:
            config, jobs = stored, [job for group in experiment.groups(stored) for job in group]
        records = [(job, record) for job in jobs if (record := folder.finished(job.id))]
        rows = [{**job.columns, **row} for job, record in records for row in record["rows"]]
        cells = [{k: v for k, v in row.items() if not isinstance(v, list | dict)} for row in rows]
        write_csv(workdir / "results.csv", cells)
        page = experiment.report(config, rows)
        write_page(page, workdir)
    opening = [section for section in page.sections if section.title in _PRINTED_SECTIONS]
    tables = [block for section in opening for block in section.blocks if isinstance(block, Table)]
    return Outcome(tables, rows, len(jobs) - len(records))


def _pending(folder: WorkFolder, jobs: Sequence[Job]) -> list[Job]:
    return [job for job in jobs if (folder.finished(job.id) or {"failed": True})["failed"]]


def _run_group(
    experiment: ModuleType, config: Config, folder: WorkFolder, jobs: list[Job], bar: tqdm
) -> None:
    group_id, before = content_hash([job.id for job in jobs]), bar.n

    def on_progress(share: float) -> None:
        bar.update(before + share * len(jobs) - bar.n)

    try:
        # The system frees this lock when its holder dies, so a kill leaves nothing stuck.
        lock = filelock.FileLock(folder.lock(group_id)).acquire(blocking=False)
    except filelock.Timeout:
        return on_progress(1)
    with lock:
        if _pending(folder, jobs):
            context, failed = Context(folder, group_id, on_progress), False
            try:
                results = experiment.run(config, jobs, context)
            except (InputError, OSError):
                raise
            except Exception as error:  # One job's fault must not cost the others theirs.
                cause = f"{type(error).__name__}: {error}".splitlines()[0]
                results, failed = [[{"status": f"failed: {cause}"}]] * len(jobs), True
                tqdm.write(f"{len(jobs)} jobs failed with {cause}", file=sys.stderr)
            for job, rows in zip(jobs, results, strict=True):
                if _pending(folder, [job]):
                    write_record(folder.result(job.id), spec=job.spec, rows=rows, failed=failed)
            if not failed:
                shutil.rmtree(folder.checkpoints(group_id), ignore_errors=True)
    return on_progress(1)


def _claim(folder: WorkFolder, config: Config, jobs: Sequence[Job]) -> None:
    """Records the config in a new folder, or in one whose config it only widens."""
    ids, environments = [job.id for job in jobs], []
    with filelock.FileLock(folder.lock("folder")):
        if folder.manifest.exists():
            stored = read_record(folder.manifest)
            _refuse_changes(folder, stored, config, ids)
            environments = stored["environments"]
        elif taken := [n for n in ("results.csv", "report.html") if (folder.path / n).exists()]:
            raise InputError(
                f"{folder.path} is not a work folder, and its {taken[0]} would be overwritten. "
                "Choose another --workdir."
            )
        if (environment := _environment()) not in environments:
            environments.append(environment)
        write_record(folder.manifest, config=config, environments=environments, jobs=ids)


def _refuse_changes(folder: WorkFolder, stored: Config, config: Config, ids: list[str]) -> None:
    old = stored["config"]
    if _binding(old) == _binding(config) and set(stored["jobs"]) <= set(ids):
        return
    differences = [
        f"  {name}: {old.get(name, 'not set')} there, {config.get(name, 'not set')} here"
        for name in sorted({*old, *config})
        if old.get(name) != config.get(name)
    ]
    raise InputError(
        f"{folder.path} holds the results of another config:\n"
        + ("\n".join(differences) or "  the data files have changed")
        + "\nChoose another --workdir. More seeds, more trials or a wider grid may share one."
    )


def _binding(config: Config) -> list[tuple[str, Any]]:
    return sorted(item for item in config.items() if item[0].split(".")[0] not in _FREE_SECTIONS)


def _environment() -> dict[str, Any]:
    return {
        "lidjax": __version__,
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in _PACKAGES},
        "device": f"{jax.device_count()} × {jax.devices()[0].device_kind} ({platform.machine()})",
    }
