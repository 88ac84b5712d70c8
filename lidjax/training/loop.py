"""A training run: epochs in one compiled loop, with early stopping on the validation nodes."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lidjax.data.dataset import Split
from lidjax.errors import InputError
from lidjax.kernels.backend import batched_as_suits, is_traced
from lidjax.kernels.neighbors import knn
from lidjax.kernels.rows import checked_mask
from lidjax.measures.lid import estimate_lid
from lidjax.measures.sampling import draw_nodes
from lidjax.measures.summary import MOST_EXACT, SAMPLE
from lidjax.training.batches import predict
from lidjax.training.scores import SCORES, accuracy, cross_entropy
from lidjax.training.settings import Settings, check_settings
from lidjax.training.step import State, in_any_run, init, step
from lidjax.training.task import Task

CURVES = ("loss", "val_loss", "train_accuracy", "val_accuracy", "rlid", "rlid_published")
_RLID_K = 4


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Result:
    """Parameters, scores and RLID are those of the best validation epoch."""

    variables: Any
    best_epoch: Int[Array, ""]  # From 1.
    epochs: Int[Array, ""]  # How many were run.
    val: dict[str, Float[Array, ""]]  # "accuracy", "micro_f1", "macro_f1" and "roc_auc".
    test: dict[str, Float[Array, ""]]
    rlid: Float[Array, ""]  # Harmonic, k = 4, without dropout. Sampled on a large graph.
    curves: dict[str, Float[Array, "epochs"]]  # NaN where nothing was recorded.
    diverged: Bool[Array, ""]  # The run ended on a loss or an output that was not finite.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Progress:
    """All that a run needs in order to go on."""

    state: State
    best_variables: Any
    best_score: Float[Array, ""]
    best_epoch: Int[Array, ""]
    curves: dict[str, Float[Array, "epochs"]]
    diverged: Bool[Array, ""]
    done: Bool[Array, ""]


def fit(
    model: nn.Module, task: Task, split: Split, key: PRNGKeyArray, settings: Settings | None = None
) -> Result:
    """One run from one key. It is pure: vmap it over keys, splits, settings or a model's rates.

    `model` is any flax module called as `model(graph, x, train=...)` that returns an `Output`. One
    that has a `labels` parameter gets the training labels, with -1 elsewhere.
    """
    settings = settings or Settings()
    check_settings(settings)
    check_split(task, split, getattr(model, "num_classes", None))
    try:
        hash(model)
    except TypeError:  # It holds a list or a traced rate, so jit cannot take it as static.
        return jax.jit(functools.partial(_fit, model, settings=settings))(task, split, key)
    if not is_traced(settings.rlid_weight) and settings.rlid_weight == 0:
        return _jitted_fit(model, task, split, key, settings, penalized=False)
    return _jitted_fit(model, task, split, key, settings, penalized=True)


def check_split(task: Task, split: Split, num_classes: int | None) -> None:
    parts = [checked_mask(getattr(split, p), len(task.labels), p) for p in ("train", "val", "test")]
    if is_traced(task.labels, parts):
        return
    labels, masks = np.asarray(task.labels), np.asarray(parts)
    if (shared := masks.sum(axis=0) > 1).any():
        raise InputError(f"Node {shared.argmax()} is in two parts of the split. Keep them apart.")
    if not (masks[:2] & (labels >= 0)).any(axis=1).all():
        raise InputError("The split's train and val parts must each hold a labelled node.")
    if num_classes is not None and (largest := labels[masks[0] | masks[1]].max()) >= num_classes:
        raise InputError(f"The labels reach {largest}, but the model has {num_classes} classes.")


def _fit(model: nn.Module, task: Task, split: Split, key: Array, settings: Settings) -> Result:
    def run() -> Result:
        progress = start(model, task, split, key, settings)
        progress = advance(model, task, split, progress, settings, until=settings.epochs)
        return finish(model, task, split, progress, settings)

    return batched_as_suits(run)


@functools.partial(jax.jit, static_argnames=("model", "penalized"))
def _jitted_fit(
    model: nn.Module, task: Task, split: Split, key: Array, settings: Settings, penalized: bool
) -> Result:
    settings = settings if penalized else dataclasses.replace(settings, rlid_weight=0.0)
    return _fit(model, task, split, key, settings)


def start(model: nn.Module, task: Task, split: Split, key: Array, settings: Settings) -> Progress:
    state = init(model, task, split, key)
    curves = {name: jnp.full(settings.epochs, jnp.nan, jnp.float32) for name in CURVES}
    worst, no = jnp.float32(-jnp.inf), jnp.bool(False)
    return Progress(state, state.variables, worst, jnp.int32(0), curves, diverged=no, done=no)


def advance(
    model: nn.Module, task: Task, split: Split, progress: Progress, settings: Settings, until: Any
) -> Progress:
    """Trains up to epoch `until`. Under vmap, a run that has stopped stays as it is."""

    def epoch(progress: Progress) -> Progress:
        state = step(model, progress.state, task, split, settings)
        output = predict(model, state.variables, task, split, settings)
        recorded = {
            "loss": state.loss,
            "val_loss": cross_entropy(output.logits, task.labels, split.val),
            "train_accuracy": accuracy(output.logits, task.labels, split.train),
            "val_accuracy": accuracy(output.logits, task.labels, split.val),
            **_recorded_rlids(output.representation, state, settings),
        }
        diverged = ~(jnp.isfinite(state.loss) & jnp.isfinite(recorded["val_loss"]))
        score = jnp.nan_to_num(SCORES[settings.score](output.logits, task.labels, split.val))
        score = -recorded["val_loss"] if settings.stop_on == "loss" else score
        best_variables, best_score, best_epoch = optax.tree.where(
            (score > progress.best_score) & ~diverged,
            (state.variables, jnp.float32(score), state.epoch),
            (progress.best_variables, progress.best_score, progress.best_epoch),
        )
        stale = state.epoch - best_epoch >= (settings.patience or settings.epochs)
        curves = {
            name: curve.at[progress.state.epoch].set(jnp.float32(recorded[name]))
            for name, curve in progress.curves.items()
        }
        done = diverged | stale | (state.epoch >= settings.epochs)
        return Progress(state, best_variables, best_score, best_epoch, curves, diverged, done)

    return jax.lax.while_loop(lambda p: ~p.done & (p.state.epoch < until), epoch, progress)


def finish(
    model: nn.Module, task: Task, split: Split, progress: Progress, settings: Settings
) -> Result:
    """The only place where test labels are read."""
    output = predict(model, progress.best_variables, task, split, settings)
    sample = SAMPLE if len(task.labels) > MOST_EXACT else 0
    val, test = (
        {name: score(output.logits, task.labels, mask) for name, score in SCORES.items()}
        for mask in (split.val, split.test)
    )
    return Result(
        variables=progress.best_variables,
        best_epoch=progress.best_epoch,
        epochs=progress.state.epoch,
        val=val,
        test=test,
        rlid=_rlids(output.representation, sample, progress.state)["rlid"],
        curves=progress.curves,
        diverged=progress.diverged,
    )


def _rlids(h: Float[Array, "nodes width"], sample: int, state: State) -> dict[str, Array]:
    """A sample is the same at every epoch, so that a curve moves only when the model does."""
    if len(h) < _RLID_K + 2:
        return _no_rlids()
    queries = None
    if 0 < sample < len(h):
        key = jax.random.fold_in(state.key, 2**31)
        queries = h[draw_nodes(key, np.ones(len(h), bool), max(sample, 2))]
    distances = knn(h, _RLID_K + 1, queries=queries, skip_copies=True).distances
    return {
        "rlid": jnp.float32(estimate_lid(distances, "harmonic", "equation").value),
        "rlid_published": jnp.float32(estimate_lid(distances[:, :-1], "mean", "published").value),
    }


def _no_rlids() -> dict[str, Array]:
    return dict.fromkeys(("rlid", "rlid_published"), jnp.float32(jnp.nan))


def _recorded_rlids(h: Array, state: State, settings: Settings) -> dict[str, Array]:
    if not settings.rlid_every:
        return _no_rlids()
    due = state.epoch % settings.rlid_every == 0
    measured = functools.partial(_rlids, h, settings.rlid_queries, state)
    return optax.tree.where(due, jax.lax.cond(in_any_run(due), measured, _no_rlids), _no_rlids())
