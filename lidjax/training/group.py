"""Many runs of one model shape, trained together, with checkpoints."""

import dataclasses
import functools
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, UInt32

from lidjax.data.dataset import Split
from lidjax.kernels.backend import blocks
from lidjax.training import checkpoints, loop
from lidjax.training.step import Settings, init
from lidjax.training.task import Task, model_arguments

_EPOCHS_A_CALL = 10  # Between two looks at the clock and the progress bar.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Runs:
    """What differs between the runs of a group. Every array has a leading axis of runs."""

    keys: UInt32[Array | np.ndarray, "runs 2"]
    splits: Split
    model_rates: dict[str, Any]  # Fields of the model.
    train_rates: dict[str, Any]  # Fields of the settings.


def fit_group(
    model: nn.Module,
    task: Task,
    settings: Settings,
    runs: Runs,
    *,
    folder: Path,
    checkpoint_seconds: float,
    on_progress: Callable[[float], None],
) -> loop.Result:
    """`fit` for each run, going on from the newest checkpoint in `folder` if there is one."""
    progress = _start(model, settings, task, runs)
    saved = sorted(folder.glob("[0-9]" * 9))
    if saved:
        progress = checkpoints.restore(saved[-1], progress)
    last_save = time.monotonic()
    while not np.all(progress.done):
        epoch = int(np.max(progress.state.epoch))
        if time.monotonic() - last_save >= checkpoint_seconds and epoch:
            newest = folder / f"{epoch:09d}"
            if newest not in saved:
                checkpoints.save(newest, progress)
                for older in saved:
                    shutil.rmtree(older)
                saved, last_save = [newest], time.monotonic()
        on_progress(epoch / settings.epochs)
        progress = _advance(model, settings, task, runs, progress, epoch + _EPOCHS_A_CALL)
    return jax.device_get(_finish(model, settings, task, runs, progress))


def group_size(model: nn.Module, task: Task, split: Split, count: int, memory_gb: float) -> int:
    """The most runs that fit the budget together and divide `count`, so that one shape serves."""
    most = min(blocks().runs, int(memory_gb * 1e9 // _bytes_of_a_run(model, task, split)))
    return max(size for size in range(1, max(most, 1) + 1) if count % size == 0)


def _bytes_of_a_run(model: nn.Module, task: Task, split: Split) -> int:
    """An estimate from shapes alone: what the backward pass keeps, and the copies of parameters."""

    def kept(task: Task, key: Array) -> tuple[Any, Any]:
        variables = init(model, task, split, key).variables
        arguments, keywords = model_arguments(model, task, split)

        def forward(params: Any) -> Any:
            all_variables = {**variables, "params": params}
            options = {"train": True, "rngs": {"dropout": key}, "mutable": True, **keywords}
            return model.apply(all_variables, *arguments, **options)[0]

        return variables, jax.vjp(forward, variables["params"])

    variables, activations = (
        sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
        for tree in jax.eval_shape(kept, task, jax.random.PRNGKey(0))
    )
    return 10 * variables + 2 * activations + 8 * min(blocks().scores, len(task.labels) ** 2)


def _of_one_run(model: nn.Module, settings: Settings, run: Runs) -> tuple[nn.Module, Settings]:
    return model.clone(**run.model_rates), dataclasses.replace(settings, **run.train_rates)


def _each(f: Callable[..., Any], *batches: Any) -> Any:
    if blocks().side_by_side:
        return jax.vmap(f)(*batches)
    return jax.lax.map(lambda items: f(*items), batches)


_jit = functools.partial(jax.jit, static_argnames=("model", "settings"))


@_jit
def _start(model: nn.Module, settings: Settings, task: Task, runs: Runs) -> loop.Progress:
    return _each(lambda run: loop.start(model, task, run.splits, run.keys, settings), runs)


@_jit
def _advance(
    model: nn.Module,
    settings: Settings,
    task: Task,
    runs: Runs,
    progress: loop.Progress,
    until: int,
) -> loop.Progress:
    def one(run: Runs, progress: loop.Progress) -> loop.Progress:
        own_model, own_settings = _of_one_run(model, settings, run)
        return loop.advance(own_model, task, run.splits, progress, own_settings, until)

    return _each(one, runs, progress)


@_jit
def _finish(
    model: nn.Module, settings: Settings, task: Task, runs: Runs, progress: loop.Progress
) -> loop.Result:
    def one(run_and_progress: tuple[Runs, loop.Progress]) -> loop.Result:
        run, progress = run_and_progress
        return loop.finish(_of_one_run(model, settings, run)[0], task, run.splits, progress)

    return jax.lax.map(one, (runs, progress))  # One search at a time is enough to fill a device.
