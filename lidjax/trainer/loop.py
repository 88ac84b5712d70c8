"""A training run: epochs in one compiled loop, with early stopping on the validation nodes.

`fit` is `start`, `advance` and `finish`. The runner calls those itself, to save checkpoints.
"""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lidjax.data.dataset import Split
from lidjax.kernels.backend import loop_instead_of_vmap_on_cpu
from lidjax.models.output import Hidden
from lidjax.trainer.batches import evaluate
from lidjax.trainer.checks import check_model, checked_split, warn_of_unused_edge_features
from lidjax.trainer.collapse import has_collapsed
from lidjax.trainer.inside import Recording, empty_recording, with_this_epoch
from lidjax.trainer.kinds import KINDS
from lidjax.trainer.losses import Loss, task_loss
from lidjax.trainer.penalty import has_penalty
from lidjax.trainer.result import Result
from lidjax.trainer.rlid import RLID_NAMES, final_rlid, recorded_rlids
from lidjax.trainer.scores import LOWER_IS_BETTER, Mask, Scalar
from lidjax.trainer.settings import Settings, check_settings
from lidjax.trainer.step import Optimizer, State, init, step
from lidjax.trainer.targets import centered_labels
from lidjax.trainer.task import Task, prepared_for, with_scaled_features


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Progress:
    """All that a run needs in order to continue. Checkpoints store it by these field names."""

    state: State
    best_variables: Any
    best_score: Scalar
    best_epoch: Int[Array, ""]
    curves: dict[str, Float[Array, "epochs"]]
    diverged: Bool[Array, ""]
    done: Bool[Array, ""]
    inside: Recording


def fit(
    model: nn.Module,
    task: Task,
    split: Split,
    key: PRNGKeyArray,
    settings: Settings | None = None,
    optimizer: Optimizer | None = None,
    loss: Loss | None = None,
) -> Result:
    """Trains a model, and keeps the epoch that does best on the validation nodes.

    It is pure, so `jax.vmap` turns it into many runs: over keys, splits, settings or dropout rates.

    Args:
        model: A built-in model, one from `models.wrap`, or any linen module that is called as
            `model(graph, x, train=...)` and returns an `Output`. If its call has a `labels`
            parameter, it gets the training labels, with all others unknown.
        task: From `make_task`.
        split: The training, validation and test nodes, as masks or indices.
        key: Decides the initial parameters, and all the randomness of training.
        settings: The default is `Settings()`.
        optimizer: Any optax optimiser. It takes the place of Adam, and of the settings'
            `learning_rate` and `weight_decay`.
        loss: A function `loss(output, task, mask)` that returns a number, in place of the task's
            default. It gets the training mask in training, and the validation mask for the
            validation loss. The task that it gets holds no label from outside the mask.

    >>> import jax, numpy as np
    >>> from lidjax import models, training
    >>> labels = np.arange(10) % 2
    >>> task = training.make_task(None, np.eye(2)[labels], labels)
    >>> split = training.random_split(labels, seed=0)
    >>> model = models.LogisticRegression(num_classes=2)
    >>> settings = training.Settings(epochs=200, stop_on="loss")
    >>> result = training.fit(model, task, split, jax.random.key(0), settings)
    >>> float(result.test["accuracy"])
    1.0
    """
    settings = settings or Settings()
    check_settings(settings)
    check_model(model, task)
    warn_of_unused_edge_features(model, task)
    split = checked_split(task, split, getattr(model, "num_classes", None))
    task = prepared_for(model, task)
    fixed = (model, optimizer, loss, has_penalty(settings))
    try:
        hash(fixed)
    except TypeError:  # Something holds a list or a traced rate, so jit cannot cache by it.
        return jax.jit(functools.partial(_fit, *fixed))(task, split, key, settings)
    return _cached_fit(*fixed, task, split, key, settings)


def _fit(
    model: nn.Module,
    optimizer: Optimizer | None,
    loss: Loss | None,
    penalized: bool,
    task: Task,
    split: Split,
    key: PRNGKeyArray,
    settings: Settings,
) -> Result:
    if not penalized:  # jit has traced the weight. A plain 0 keeps the search out of the program.
        settings = dataclasses.replace(settings, rlid_weight=0.0)

    def run() -> Result:
        progress = start(model, task, split, key, settings, optimizer=optimizer)
        progress = advance(
            model, task, split, progress, settings, settings.epochs, optimizer=optimizer, loss=loss
        )
        return finish(model, task, split, progress, settings)

    return loop_instead_of_vmap_on_cpu(run)


_cached_fit = jax.jit(_fit, static_argnums=(0, 1, 2, 3))


def start(
    model: nn.Module,
    task: Task,
    split: Split,
    key: PRNGKeyArray,
    settings: Settings,
    *,
    optimizer: Optimizer | None = None,
) -> Progress:
    """A run before its first epoch."""
    state = init(model, task, split, key, optimizer=optimizer)
    names = ["loss", "val_loss", *RLID_NAMES]
    if main_score := KINDS[task.kind].main_score:
        names += [f"train_{main_score}", f"val_{main_score}"]
    return Progress(
        state=state,
        best_variables=state.variables,
        best_score=jnp.float32(-jnp.inf),
        best_epoch=jnp.int32(0),
        curves={name: jnp.full(settings.epochs, jnp.nan, jnp.float32) for name in names},
        diverged=jnp.bool(False),
        done=jnp.bool(False),
        inside=empty_recording(model, state, task, split, settings),
    )


def advance(
    model: nn.Module,
    task: Task,
    split: Split,
    progress: Progress,
    settings: Settings,
    until: Any,
    *,
    optimizer: Optimizer | None = None,
    loss: Loss | None = None,
) -> Progress:
    """Trains up to epoch `until`. Under vmap, a run that has stopped stays as it is."""
    kind = KINDS[task.kind]
    choosing_score = kind.choosing_score(settings.score)
    is_default = (settings.stop_on, settings.score, loss) == ("auto", Settings.score, None)
    if not settings.batch_size:  # A mini-batch scales its own rows.
        task = with_scaled_features(model, task)

    def one_epoch(progress: Progress) -> Progress:
        state = step(model, progress.state, task, split, settings, optimizer=optimizer, loss=loss)
        output = evaluate(model, state.variables, task, split, settings, loss is not None)
        val_loss = task_loss(loss, output, task, split.val, state.variables)
        recorded = {"loss": state.loss, "val_loss": val_loss}
        recorded |= recorded_rlids(output.representation, state, settings)
        labels = centered_labels(task, state.variables)
        if name := kind.main_score:
            recorded[f"train_{name}"] = kind.scores[name](output.logits, labels, split.train)
            recorded[f"val_{name}"] = kind.scores[name](output.logits, labels, split.val)

        if is_default and kind.brier_score is not None:
            score = -kind.brier_score(output.logits, labels, split.val)
        elif settings.stop_on == "loss" or choosing_score is None:
            score = -val_loss
        else:
            sign = -1 if choosing_score in LOWER_IS_BETTER else 1
            score = sign * kind.scores[choosing_score](output.logits, labels, split.val)
            score = jnp.nan_to_num(score)  # An undefined score must still give a best epoch.
        inside = with_this_epoch(progress.inside, model, state, task, split, settings)
        progress = dataclasses.replace(progress, inside=inside)
        return _after_epoch(progress, state, score, recorded, settings)

    def should_continue(progress: Progress) -> Bool[Array, ""]:
        return ~progress.done & (progress.state.epoch < until)

    return jax.lax.while_loop(should_continue, one_epoch, progress)


def finish(
    model: nn.Module, task: Task, split: Split, progress: Progress, settings: Settings
) -> Result:
    """Scores the best epoch, and measures its RLID."""
    result, representation = scored(model, task, split, progress, settings)
    return dataclasses.replace(result, rlid=final_rlid(representation, progress.state.key))


def scored(
    model: nn.Module, task: Task, split: Split, progress: Progress, settings: Settings
) -> tuple[Result, Hidden]:
    """The result without its RLID, and the rows for that. Only here are test labels read."""
    kind = KINDS[task.kind]
    output = evaluate(model, progress.best_variables, task, split, settings)
    labels = centered_labels(task, progress.best_variables)

    def scores_on(mask: Mask) -> dict[str, Scalar]:
        has_nodes = (mask & kind.is_labelled(labels)).any()
        return {
            name: jnp.where(has_nodes, score(output.logits, labels, mask), jnp.nan)
            for name, score in kind.scores.items()
        }

    scores = jax.lax.map(scores_on, jnp.stack([split.val, split.test]))  # So they compile once.
    val, test = ({name: both[part] for name, both in scores.items()} for part in range(2))
    judged_by = kind.choosing_score(settings.score)
    curve = progress.curves.get(f"train_{judged_by}")
    last_score = None if curve is None else curve[progress.state.epoch - 1]
    has_parameters = bool(jax.tree.leaves(progress.best_variables["params"]))
    result = Result(
        variables=progress.best_variables,
        best_epoch=progress.best_epoch,
        epochs=progress.state.epoch,
        val=val,
        test=test,
        rlid=jnp.float32(jnp.nan),
        curves=progress.curves,
        diverged=progress.diverged,
        collapsed=has_collapsed(kind, judged_by, output.logits, labels, split, val, last_score),
        at_cap=(progress.best_epoch == settings.epochs) & has_parameters,
        inside=progress.inside,
    )
    return result, output.representation


def _after_epoch(
    progress: Progress, state: State, score: Scalar, recorded: dict[str, Scalar], settings: Settings
) -> Progress:
    """Records an epoch, keeps it if it is the best so far, and decides whether to stop."""
    diverged = ~(jnp.isfinite(state.loss) & jnp.isfinite(recorded["val_loss"]))
    is_best = (score > progress.best_score) & ~diverged
    best_variables, best_score, best_epoch = optax.tree.where(
        is_best,
        (state.variables, jnp.float32(score), state.epoch),
        (progress.best_variables, progress.best_score, progress.best_epoch),
    )
    curves = {
        name: curve.at[progress.state.epoch].set(jnp.float32(recorded[name]))
        for name, curve in progress.curves.items()
    }
    out_of_patience = state.epoch - best_epoch >= (settings.patience or settings.epochs)
    done = diverged | out_of_patience | (state.epoch >= settings.epochs)
    best = best_variables, best_score, best_epoch
    return Progress(state, *best, curves, diverged, done, progress.inside)
