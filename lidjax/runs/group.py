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
from lidjax.kernels.backend import blocks
from lidjax.kernels.sharding import every_device, from_leader, is_leader, shared_out
from lidjax.runs import checkpoints
from lidjax.training import loop
from lidjax.training.batches import batch_around
from lidjax.training.settings import Settings
from lidjax.training.step import init
from lidjax.training.task import Task, model_arguments

_EPOCHS_A_CALL = 10  # Full-batch epochs between two looks at the clock and the progress bar.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Runs:
    """What differs between the runs of a group. Every array has a leading axis of runs."""

    keys: UInt32[Array | np.ndarray, "runs 2"]
    splits: Split
    model_rates: dict[str, Any]  # Fields of the model.
    train_rates: dict[str, Any]  # Fields of the settings.


@dataclasses.dataclass(frozen=True)
class _Plan:
    """What is compiled in."""

    model: nn.Module
    settings: Settings
    side_by_side: int  # The most runs that one device holds at once.


def fit_group(
    model: nn.Module,
    task: Task,
    settings: Settings,
    runs: Runs,
    *,
    folder: Path,
    memory_gb: float,
    checkpoint_seconds: float,
    on_progress: Callable[[float], None],
    final_rlid: bool = True,
) -> loop.Result:
    """`fit` for each run, going on from the newest checkpoint in `folder` if there is one.

    Every device ends each call with the progress of all runs, so a checkpoint does not depend on
    how many there are.
    """
    fitting = 1
    if blocks().side_by_side:
        split = jax.tree.map(lambda masks: masks[0], runs.splits)
        fitting = max(int(1e9 * memory_gb // bytes_of_a_run(model, task, split, settings)), 1)
    plan = _Plan(model, settings, fitting)
    saved = sorted(folder.glob("[0-9]" * 9)) if is_leader() else []
    with every_device():
        progress = _start(plan, task, runs)
    if from_leader(bool(saved)):
        progress = from_leader(checkpoints.restore(saved[-1], progress) if saved else progress)
    last_save, stride = time.monotonic(), 1 if settings.batch_size else _EPOCHS_A_CALL
    while not np.asarray(progress.done).all():
        epoch = int(np.asarray(progress.state.epoch).max())
        newest, due = folder / f"{epoch:09d}", time.monotonic() - last_save >= checkpoint_seconds
        if is_leader() and due and epoch and newest not in saved:
            checkpoints.save(newest, progress)
            for older in saved:
                shutil.rmtree(older)
            saved, last_save = [newest], time.monotonic()
        on_progress(epoch / settings.epochs)
        with every_device():
            progress = _advance(plan, task, runs, progress, epoch + stride)
    with every_device():
        return jax.device_get(_finish(plan, final_rlid, task, runs, progress))


def even_share(count: int, most: int) -> int:
    """The largest size up to `most` that divides `count`, so that one shape serves all."""
    return max(size for size in range(1, min(most, count) + 1) if count % size == 0)


def bytes_of_a_run(model: nn.Module, task: Task, split: Split, settings: Settings) -> int:
    """An estimate from shapes alone: what the backward pass keeps, and the copies of parameters."""

    def kept(task: Task, split: Split, key: Array) -> tuple[Any, Any]:
        if settings.batch_size:
            roots = jnp.arange(min(settings.batch_size, len(task.labels)))
            task, split = batch_around(roots, model, task, split, settings, key)
        variables = init(model, task, split, key).variables
        arguments, keywords = model_arguments(model, task, split)

        def forward(params: Any) -> Any:
            all_variables = {**variables, "params": params}
            options = {"train": True, "rngs": {"dropout": key}, "mutable": True, **keywords}
            return model.apply(all_variables, *arguments, **options)[0]

        return variables, jax.vjp(forward, variables["params"])

    variables, activations = (
        sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
        for tree in jax.eval_shape(kept, task, split, jax.random.PRNGKey(0))
    )
    return 10 * variables + 2 * activations + 8 * min(blocks().scores, len(task.labels) ** 2)


def _each(f: Callable[..., Any], side_by_side: int, task: Task, *batches: Any) -> Any:
    def on_one_device(share: tuple[Any, ...], task: Task) -> Any:
        width = even_share(len(share[0].keys), side_by_side)
        batch_size = width if width > 1 else None
        return jax.lax.map(lambda items: f(task, *items), share, batch_size=batch_size)

    return shared_out(on_one_device, batches, task)


def _of_one_run(plan: _Plan, run: Runs) -> tuple[nn.Module, Settings]:
    model = plan.model.clone(**run.model_rates)
    return model, dataclasses.replace(plan.settings, **run.train_rates)


@functools.partial(jax.jit, static_argnums=0)
def _start(plan: _Plan, task: Task, runs: Runs) -> loop.Progress:
    def one(task: Task, run: Runs) -> loop.Progress:
        return loop.start(plan.model, task, run.splits, jnp.asarray(run.keys), plan.settings)

    return _each(one, plan.side_by_side, task, runs)


@functools.partial(jax.jit, static_argnums=0)
def _advance(
    plan: _Plan, task: Task, runs: Runs, progress: loop.Progress, until: int
) -> loop.Progress:
    def one(task: Task, run: Runs, progress: loop.Progress) -> loop.Progress:
        model, settings = _of_one_run(plan, run)
        return loop.advance(model, task, run.splits, progress, settings, until)

    return _each(one, plan.side_by_side, task, runs, progress)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _finish(
    plan: _Plan, final_rlid: bool, task: Task, runs: Runs, progress: loop.Progress
) -> loop.Result:
    def one(task: Task, run: Runs, progress: loop.Progress) -> loop.Result:
        model, settings = _of_one_run(plan, run)
        result = loop.finish(model, task, run.splits, progress, settings)
        # A search whose result is not used is neither compiled nor run.
        return result if final_rlid else dataclasses.replace(result, rlid=jnp.float32(jnp.nan))

    return _each(one, 1, task, runs, progress)  # One search at a time fills a device.
