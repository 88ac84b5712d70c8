"""Runs any experiment in a work folder: resuming, sharding, progress and the report.

An experiment is a module with three functions, all over the config's flat fields:

- `groups(config)` gives its jobs, in groups that run together.
- `run(config, jobs, context)` runs one group, and gives each job's rows.
- `report(config, rows)` gives the page.

It may also have `describe_inputs(jobs)`, whose sentences are shown before the jobs start.

In a cluster every process runs every group, and only the leader touches the folder.
"""

import contextlib
import dataclasses
import itertools
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

import filelock
import jax
import numpy as np
from tqdm import tqdm

from lidjax.data.disk.cache import content_hash
from lidjax.errors import InputError
from lidjax.kernels.sharding import from_leader, is_leader
from lidjax.report.document import Table, counted
from lidjax.report.page import write_page
from lidjax.report.spreadsheet import write_csv
from lidjax.runs import cluster
from lidjax.runs.config.configuration import Config
from lidjax.runs.jobs import Context, Job, Row, Stopped
from lidjax.runs.predict.format_1 import confirmed_reading
from lidjax.runs.store import manifest
from lidjax.runs.store.workfolder import WorkFolder, read_record, write_record
from lidjax.runs.train import tensorboard

_PRINTED_SECTIONS = ("The graph", "Results")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a launch found.

    Attributes:
        headline: The tables to print.
        rows: Those of every finished job in the folder.
        jobs_left: How many are left to other shards or processes.
    """

    headline: list[Table]
    rows: list[Row]
    jobs_left: int


def run_experiment(
    experiment: ModuleType,
    config: Config,
    workdir: Path,
    shard: tuple[int, int] = (0, 1),
    tell: Callable[[str], None] = lambda message: None,
    should_stop: Callable[[], bool] = lambda: False,
    after_group: Callable[[], None] = lambda: None,
) -> Outcome:
    """Runs the jobs that `workdir` lacks, then writes its table and its report.

    Args:
        experiment: The module with the three functions.
        config: Flat fields, as from `configuration.flatten`.
        workdir: A new folder, or one that holds some of this config's results.
        shard: An index and a count. Only that share of the groups is run.
        tell: Gets what the user should know before the jobs start.
        should_stop: Is asked every few epochs and after each group. If it says so in any process,
            all save their progress and raise `Stopped`.
        after_group: Is called when a group is done, and its programs are no longer needed.
    """
    folder, groups = WorkFolder(workdir), experiment.groups(config)
    jobs = list(itertools.chain(*groups))
    shard_index, num_shards = shard
    own_groups = groups[shard_index::num_shards]
    cluster.check_same_work(_hash_of_work(config, own_groups))
    if is_leader():
        manifest.claim(folder, config, jobs, confirmed_reading(folder, config))
        if hasattr(experiment, "describe_inputs"):
            for sentence in experiment.describe_inputs(jobs):
                tell(sentence)

    is_pending = from_leader(np.array([is_leader() and _is_pending(folder, job) for job in jobs]))
    pending_ids = {job.id for job in itertools.compress(jobs, is_pending)}
    pending_groups = [[job for job in group if job.id in pending_ids] for group in own_groups]
    with _progress_bar(sum(job.cost for job in itertools.chain(*pending_groups))) as bar:
        for group in filter(None, pending_groups):
            _run_group(experiment, config, folder, group, bar, should_stop)
            after_group()
    if not is_leader():
        return Outcome([], [], 0)
    with filelock.FileLock(folder.lock("folder")):
        return _write_results(experiment, config, folder, jobs)


def _hash_of_work(config: Config, groups: Sequence[Sequence[Job]]) -> str:
    jobs = [[(job.id, job.fingerprint) for job in group] for group in groups]
    return content_hash(sorted(manifest.binding_fields(config).items()), jobs)


def _progress_bar(total: float) -> tqdm:
    layout = "{percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"
    seconds = 0.1
    if not sys.stderr.isatty():  # A log file gets a line a minute.
        layout, seconds = layout + "\n", 60
    return tqdm(
        total=total,
        bar_format=layout,
        disable=not is_leader(),
        leave=False,
        delay=seconds,
        mininterval=seconds,
        maxinterval=seconds,
        smoothing=0,
    )


def _is_pending(folder: WorkFolder, job: Job) -> bool:
    record = folder.finished(job.id)
    return record is None or record["failed"]


def _run_group(
    experiment: ModuleType,
    config: Config,
    folder: WorkFolder,
    jobs: list[Job],
    bar: tqdm,
    should_stop: Callable[[], bool],
) -> None:
    group_id = content_hash([job.id for job in jobs])
    cost_before, cost = bar.n, sum(job.cost for job in jobs)

    def on_progress(share: float) -> None:
        bar.update(min(cost_before + share * cost, bar.total) - bar.n)
        if cluster.in_any_process(should_stop()):
            raise Stopped

    with contextlib.ExitStack() as locks:
        if from_leader(is_leader() and _reserve(locks, folder, group_id, jobs)):
            context = Context(folder, group_id, on_progress)
            rows_by_job, failed = _attempt(experiment, config, jobs, context)
            for job, rows in zip(jobs, rows_by_job, strict=True):
                if is_leader() and _is_pending(folder, job):
                    write_record(folder.result(job.id), spec=job.spec, rows=rows, failed=failed)
            if is_leader() and not failed:
                shutil.rmtree(folder.checkpoints(group_id), ignore_errors=True)
    on_progress(1)


def _reserve(
    locks: contextlib.ExitStack, folder: WorkFolder, group_id: str, jobs: list[Job]
) -> bool:
    """Locks a group. False if another launch is running its jobs, or has finished them."""
    try:
        # The system frees this lock when its holder dies, so a kill leaves nothing stuck.
        locks.enter_context(filelock.FileLock(folder.lock(group_id)).acquire(blocking=False))
    except filelock.Timeout:
        return False
    return any(_is_pending(folder, job) for job in jobs)


def _attempt(
    experiment: ModuleType, config: Config, jobs: list[Job], context: Context
) -> tuple[list[list[Row]], bool]:
    """Each job's rows, and whether the group failed. A failure does not stop the other groups."""
    try:
        return experiment.run(config, jobs, context), False
    except (InputError, OSError):
        raise  # Bad input or a full disk would fail the other groups too.
    except Exception as error:
        if jax.process_count() > 1:
            raise  # The processes of a cluster could not go on in step.
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        tqdm.write(f"{counted(len(jobs), 'job')} failed with {cause}", file=sys.stderr)
        return [[{"status": f"failed: {cause}"}]] * len(jobs), True


def _write_results(
    experiment: ModuleType, config: Config, folder: WorkFolder, jobs: Sequence[Job]
) -> Outcome:
    # Another launch may have widened the config meanwhile, and its rows must not be lost.
    latest = read_record(folder.manifest)
    if latest["jobs"] != [job.id for job in jobs]:
        own_paths = {name: config[name] for name in manifest.FILE_FIELDS if name in config}
        config = latest["config"] | own_paths
        jobs = list(itertools.chain(*experiment.groups(config)))

    records = [(job, record) for job in jobs if (record := folder.finished(job.id))]
    rows = [{**job.columns, **row} for job, record in records for row in record["rows"]]
    # Not every model has every swept field, but those columns all come before the scores.
    first_columns = dict.fromkeys(name for job, _ in records for name in job.columns)
    write_csv(folder.table, [_flat_cells(first_columns | row) for row in rows])
    page = experiment.report(config, rows)
    write_page(page, folder.path)
    if config.get("run.tensorboard"):
        tensorboard.write_missing_logs(folder, records)

    printed = [section for section in page.sections if section.title in _PRINTED_SECTIONS]
    tables = [block for section in printed for block in section.blocks if isinstance(block, Table)]
    return Outcome(tables, rows, len(jobs) - len(records))


def _flat_cells(row: Row) -> Row:
    return {name: value for name, value in row.items() if not isinstance(value, list | dict)}
