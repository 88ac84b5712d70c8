"""Runs any experiment in a work folder: resuming, sharding, progress and the report.

An experiment is a module with three functions, all over the config's flat fields:
`groups(config)` gives its jobs, in groups that run together; `run(config, jobs, context)` gives
each job's rows; `report(config, rows)` gives the page. In a cluster every process runs every group,
and only the leader touches the folder.
"""

import contextlib
import dataclasses
import importlib
import itertools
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
import numpy as np
from tqdm import tqdm

from lidjax.data.cache import content_hash
from lidjax.errors import InputError, check_choice
from lidjax.kernels.sharding import from_leader, is_leader
from lidjax.report.document import Table
from lidjax.report.page import write_page
from lidjax.report.spreadsheet import write_csv
from lidjax.runs.configuration import SWEEPS
from lidjax.runs.workfolder import WorkFolder, read_record, write_record
from lidjax.version import __version__

Config = Mapping[str, Any]
Row = dict[str, Any]

_EXPERIMENTS = ("quickstart", "train", "benchmarks", "papers", "beyond")
# These only choose which jobs there are, or how they run, and never change a job's result.
_FREE_SECTIONS = ("seeds", "first_seed", "trials", "run", "cases", "studies", "budget", *SWEEPS)
# A folder from before one of these fields existed ran as if with this value.
_LATER_FIELDS = {"train.batch_size": 0, "train.fanout": 10, "model.topology_hops": 2}
_PRINTED_SECTIONS = ("The graph", "Results")
_PACKAGES = ("jax", "jaxlib", "flax", "optax", "jraph", "numpy", "orbax-checkpoint")
_MOST_MAPS = 30_000


@dataclasses.dataclass(frozen=True)
class Job:
    id: str  # The same in every config that asks for this job.
    spec: Mapping[str, Any]  # All that defines it, as plain values.
    columns: Mapping[str, Any]  # Lead each of its rows, even if it fails.
    cost: float = 1.0  # Its time, relative to the other jobs'. It only steers the progress bar.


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
    if is_leader():
        _claim(folder, config, jobs)

    pending = from_leader(np.array([is_leader() and _is_pending(folder, job) for job in jobs]))
    wanted = {job.id for job in itertools.compress(jobs, pending)}
    mine = [[job for job in group if job.id in wanted] for group in groups[shard[0] :: shard[1]]]
    with _progress_bar(sum(job.cost for group in mine for job in group)) as bar:
        for group in filter(None, mine):
            _run_group(experiment, config, folder, group, bar)
            shed_compiled_programs()
    if not is_leader():
        return Outcome([], [], 0)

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


def shed_compiled_programs() -> None:
    """A CPU program holds hundreds of memory maps, and XLA crashes at Linux's limit of 65,530."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > _MOST_MAPS:
        jax.clear_caches()


def _progress_bar(total: float) -> tqdm:
    """In a log file, it takes a line a minute."""
    pause = 0.1 if sys.stderr.isatty() else 60
    layout = "{percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left" + "\n" * (pause > 1)
    pace = {"delay": pause, "mininterval": pause, "maxinterval": pause, "smoothing": 0}
    return tqdm(total=total, bar_format=layout, disable=not is_leader(), leave=False, **pace)


def _is_pending(folder: WorkFolder, job: Job) -> bool:
    return (folder.finished(job.id) or {"failed": True})["failed"]


def _run_group(
    experiment: ModuleType, config: Config, folder: WorkFolder, jobs: list[Job], bar: tqdm
) -> None:
    group_id, before = content_hash([job.id for job in jobs]), bar.n
    cost = sum(job.cost for job in jobs)

    def on_progress(share: float) -> None:
        bar.update(min(before + share * cost, bar.total) - bar.n)

    with contextlib.ExitStack() as held:
        if from_leader(is_leader() and _reserve(held, folder, group_id, jobs)):
            context = Context(folder, group_id, on_progress)
            results, failed = _attempt(experiment, config, jobs, context)
            for job, rows in zip(jobs, results, strict=True):
                if is_leader() and _is_pending(folder, job):
                    write_record(folder.result(job.id), spec=job.spec, rows=rows, failed=failed)
            if is_leader() and not failed:
                shutil.rmtree(folder.checkpoints(group_id), ignore_errors=True)
    on_progress(1)


def _reserve(held: contextlib.ExitStack, folder: WorkFolder, name: str, jobs: list[Job]) -> bool:
    """False if another launch is running these jobs, or has finished them."""
    try:
        # The system frees this lock when its holder dies, so a kill leaves nothing stuck.
        held.enter_context(filelock.FileLock(folder.lock(name)).acquire(blocking=False))
    except filelock.Timeout:
        return False
    return any(_is_pending(folder, job) for job in jobs)


def _attempt(
    experiment: ModuleType, config: Config, jobs: list[Job], context: Context
) -> tuple[list[list[Row]], bool]:
    """Each job's rows, and whether the group failed. That must not cost the others theirs."""
    try:
        return experiment.run(config, jobs, context), False
    except Exception as error:
        # The processes of a cluster could not go on in step.
        if isinstance(error, InputError | OSError) or jax.process_count() > 1:
            raise
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        tqdm.write(f"{len(jobs)} jobs failed with {cause}", file=sys.stderr)
        return [[{"status": f"failed: {cause}"}]] * len(jobs), True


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
    old = {name: v for name, v in _LATER_FIELDS.items() if name in config} | stored["config"]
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
