"""Many runs of one model shape, trained together on all devices, with checkpoints."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from lidjax.data.dataset import Split
from lidjax.kernels.backend import blocks
from lidjax.kernels.sharding import every_device, from_leader, is_leader, shared_out
from lidjax.kernels.threads import count_workers, for_each, in_parallel
from lidjax.runs.jobs import Stopped
from lidjax.runs.store import checkpoints
from lidjax.runs.train.optimizers import Optimizer
from lidjax.runs.train.quick_compile import FOR_MANY_CALLS, FOR_ONE_CALL, compiled_quickly
from lidjax.trainer import loop, rlid
from lidjax.trainer.losses import Loss
from lidjax.trainer.result import Result
from lidjax.trainer.settings import Settings
from lidjax.trainer.task import Task

_EPOCHS_PER_CALL = 10  # Full-batch epochs between two looks at the clock and the progress bar.

Tree = TypeVar("Tree")
Search = Literal["compiled", "host", "none"]  # For the RLID of the best epoch.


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
        quick_compile: Whether a CPU should spend less time on optimising it.
    """

    model: nn.Module
    settings: Settings
    optimizer: Optimizer | None = None
    loss: Loss | None = None
    side_by_side: int = 1
    quick_compile: bool = False


class Status(NamedTuple):
    """How far the runs of a group have come.

    Attributes:
        epochs: The number of epochs that each run has done.
        done: Whether each run has stopped.
        curves: Each run's curves so far, by name.
    """

    epochs: Int[np.ndarray, "runs"]
    done: Bool[np.ndarray, "runs"]
    curves: dict[str, Float[np.ndarray, "runs epochs"]]


def fit_group(
    program: Program,
    task: Task,
    runs: Runs,
    *,
    folder: Path,
    memory_gb: float,
    checkpoint_seconds: float,
    on_progress: Callable[[Status], None],
    final_rlid: bool = True,
    while_compiling: Callable[[], None] = lambda: None,
) -> Result:
    """Does `fit` for each run, and resumes from the newest checkpoint in `folder` if there is one.

    The runs are split into parts, and each call of a compiled program trains one part. On one CPU,
    each run is a part, and threads train several at once. Otherwise all runs form one part. A
    checkpoint holds the progress of all runs, so it does not depend on the devices.

    Args:
        program: What the runs share.
        task: Their data.
        runs: What differs between them.
        folder: For this group's checkpoints.
        memory_gb: What the runs that are trained at once may take together.
        checkpoint_seconds: The time between two checkpoints.
        on_progress: Is called every few epochs. If it raises `Stopped`, a checkpoint is saved.
        final_rlid: Whether to measure the RLID of each run's best epoch.
        while_compiling: Work for a CPU's other core, while the epochs are compiled.
    """
    num_parts, num_threads = 1, 1
    search: Search = "compiled" if final_rlid else "none"
    if blocks().side_by_side:
        side_by_side = _count_fitting(program, task, runs, memory_gb, most=len(runs.keys))
        program = dataclasses.replace(program, side_by_side=int(from_leader(side_by_side)))
    elif jax.device_count() == 1:
        # Many steps of one run use a single core, so that runs in turn leave the others idle.
        num_parts = len(runs.keys)
        search = "host" if final_rlid else "none"  # It compiles in a quarter of the time.
        _compile_in_threads(program, task, runs, search, while_compiling)
        num_threads = _count_fitting(
            program, task, runs, memory_gb, min(count_workers(), num_parts)
        )
    parts = _split(runs, num_parts)
    start, advance_until, finish = _stages(program)

    def for_each_part(compute: Callable[..., Any], *by_part: Sequence[Any]) -> list[Any]:
        return _in_threads(compute, num_threads, parts, *by_part)

    def advance(until: int, part: Runs, progress: loop.Progress) -> loop.Progress:
        return advance_until(program, task, part, progress, until)

    def finish_part(part: Runs, progress: loop.Progress) -> Result:
        result, rows = finish(program, search, task, part, progress)
        if rows is None:
            return result
        values = map(rlid.final_rlid, np.asarray(rows), np.asarray(progress.state.key))
        return dataclasses.replace(result, rlid=np.array(list(values)))

    progresses = _resumed(for_each_part(functools.partial(start, program, task)), folder)
    status = _status(progresses)
    epochs_per_call = 1 if program.settings.batch_size else _EPOCHS_PER_CALL
    last_saved = time.monotonic()
    while not status.done.all():
        until = int(status.epochs.max()) + epochs_per_call
        progresses = for_each_part(functools.partial(advance, until), progresses)
        status = _status(progresses)
        is_due = time.monotonic() - last_saved >= checkpoint_seconds
        is_saved = is_due and not status.done.all()
        if is_leader() and is_saved:
            _save_checkpoint(_joined(progresses), folder)
            last_saved = time.monotonic()
        try:
            on_progress(status)
        except Stopped:
            if is_leader() and not is_saved:
                _save_checkpoint(_joined(progresses), folder)
            raise
    return _joined(for_each_part(finish_part, progresses))


def bytes_per_run(program: Program, task: Task, runs: Runs) -> int:
    """The device memory that one more run takes, read from the compiled epochs of one run."""
    one_run, progress = _one_run(program, task, runs)
    _, advance, _ = _stages(program)
    memory = advance.lower(program, task, one_run, progress, 0).compile().memory_analysis()
    assert memory is not None
    # The task is shared by all runs. The progress is held twice: as argument and as result.
    return memory.temp_size_in_bytes + 2 * memory.output_size_in_bytes


def even_share(count: int, most: int) -> int:
    """The largest size up to `most` that divides `count`, so that one shape serves all."""
    return max(size for size in range(1, min(most, count) + 1) if count % size == 0)


def _stages(program: Program) -> tuple[Any, Any, Any]:
    """`_start`, `_advance` and `_finish`, compiled as the program asks."""
    if not program.quick_compile or jax.default_backend() != "cpu":
        return _start, _advance, _finish
    return (
        compiled_quickly(_start, num_static=1, level=FOR_ONE_CALL),
        compiled_quickly(_advance, num_static=1, level=FOR_MANY_CALLS),
        compiled_quickly(_finish, num_static=2, level=FOR_ONE_CALL),
    )


def _one_run(program: Program, task: Task, runs: Runs) -> tuple[Runs, loop.Progress]:
    """The first run, and the shapes of its progress."""
    one_run = jax.tree.map(lambda leaf: leaf[:1], runs)
    return one_run, jax.eval_shape(functools.partial(_start, program), task, one_run)


def _compile_in_threads(
    program: Program, task: Task, runs: Runs, search: Search, meanwhile: Callable[[], None]
) -> None:
    """Compiles the epochs, which take longest, beside all the rest. JAX keeps the programs."""
    one_run, progress = _one_run(program, task, runs)
    start, advance, finish = _stages(program)
    # Only one thread can trace at a time. The short stages go first, to give the other its work.
    short_stages = [
        start.lower(program, task, one_run),
        finish.lower(program, search, task, one_run, progress),
    ]

    def compile_epochs() -> None:
        advance.lower(program, task, one_run, progress, 0).compile()

    def do_the_rest() -> None:
        for stage in short_stages:
            stage.compile()
        meanwhile()

    for_each(lambda work: work(), [compile_epochs, do_the_rest])


def _count_fitting(program: Program, task: Task, runs: Runs, memory_gb: float, most: int) -> int:
    """How many runs fit in memory at once: at least 1, and at most `most`."""
    if most == 1:
        return 1
    num_fitting = int(1e9 * memory_gb // bytes_per_run(program, task, runs))
    return min(max(num_fitting, 1), most)


def _in_threads(
    compute: Callable[..., Any], num_threads: int, *by_call: Sequence[Any]
) -> list[Any]:
    """`map(compute, *by_call)`, with so many calls running at once."""

    def compute_to_the_end(arguments: tuple[Any, ...]) -> Any:
        with every_device():
            return jax.block_until_ready(compute(*arguments))

    calls = zip(*by_call, strict=True)
    if num_threads == 1:
        return list(map(compute_to_the_end, calls))
    return list(in_parallel(compute_to_the_end, calls, threads=num_threads))


def _split(by_run: Tree, num_parts: int) -> list[Tree]:
    """Equal parts of host arrays that have a leading axis of runs."""
    leaves, structure = jax.tree.flatten(by_run)
    pieces = [np.split(leaf, num_parts) for leaf in leaves]
    return [jax.tree.unflatten(structure, part) for part in zip(*pieces, strict=True)]


def _joined(parts: Sequence[Tree]) -> Tree:
    """The reverse of `_split`. The arrays are on the host."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def _status(progresses: Sequence[loop.Progress]) -> Status:
    statuses: Any = [(part.state.epoch, part.done, part.curves) for part in progresses]
    return Status(*_joined(statuses))


def _resumed(progresses: list[loop.Progress], folder: Path) -> list[loop.Progress]:
    """The progress of each part at the newest checkpoint, or as given if there is none."""
    if not from_leader(is_leader() and checkpoints.has_progress(folder)):
        return progresses
    progress = _joined(progresses)
    if is_leader():
        progress = checkpoints.restore_progress(folder, progress)
    return _split(from_leader(progress), len(progresses))


def _save_checkpoint(progress: loop.Progress, folder: Path) -> None:
    checkpoints.save_progress(folder, progress, epoch=int(progress.state.epoch.max()))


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
    program: Program, search: Search, task: Task, runs: Runs, progress: loop.Progress
) -> tuple[Result, Array | None]:
    """The results, and the rows whose RLID is left to the host."""

    def finish_one(task: Task, run: Runs, progress: loop.Progress) -> tuple[Result, Array | None]:
        model, settings, _ = _with_rates(program, run)
        if search == "compiled":
            return loop.finish(model, task, run.splits, progress, settings), None
        result, rows = loop.scored(model, task, run.splits, progress, settings)
        return result, rows if search == "host" else None

    return _map_over_runs(finish_one, 1, task, runs, progress)  # One search fills a device.
