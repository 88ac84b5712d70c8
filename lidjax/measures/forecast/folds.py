"""Fits a probe on all folds at once, and predicts each label without having read it.

A probe is linear in its inputs Φ, so a gradient step moves its logits by Φ Φᵀ times the residuals.
That product, the probe's kernel, is all that the fit needs: it holds no weights.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.measures.forecast.tasks import Outputs, Targets, Task
from lidjax.measures.host import library_of

NUM_FOLDS = 5

_MAX_STEPS = 30
_PATIENCE = 3  # The fit stops after so many steps without progress.
_LEAST_PROGRESS = 0.002  # The share by which a step must lower the held-out error.
_LEAST_DIVISOR = 1e-30  # A fold with nothing left to learn divides 0 by 0.

Kernel = Callable[[Outputs], Outputs]


class Folds(NamedTuple):
    """For each fold, 1 at the known targets that it learns from, and at those that it predicts."""

    train: Float[Array, "folds outputs nodes"]
    held_out: Float[Array, "folds outputs nodes"]


class _State(NamedTuple):
    logits: Outputs
    predictions: Outputs
    direction: Outputs
    last_residuals: Outputs
    last_slope: Float[Array, "folds 1 1"]
    best_logits: Outputs
    best_error: Float[Array, ""]
    last_progress: Int[Array, ""]
    step: Int[Array, ""]


def draw_folds(targets: Targets, num_train_parts: int) -> Folds:
    """Deals the labelled nodes into parts, class by class. Each fold predicts one of the parts."""
    xp = library_of(targets.values)
    chance = np.random.default_rng(1).random(targets.values.shape[1], np.float32)
    order = xp.lexsort((chance, targets.values.argmax(axis=0), ~targets.is_labelled))
    parts = xp.argsort(order) % NUM_FOLDS
    offsets = (parts[None, None] - np.arange(NUM_FOLDS)[:, None, None]) % NUM_FOLDS
    is_train = (offsets > 0) & (offsets <= num_train_parts)
    return Folds(is_train * targets.known[None], (offsets == 0) * targets.known[None])


def constant_logits(task: Task, targets: Targets) -> Outputs:
    """The best logits that are the same for every node."""
    logits = task.logits(targets.mean(targets.values))
    return library_of(logits).broadcast_to(logits, targets.values.shape)


def squared_error(task: Task, logits: Outputs, targets: Targets) -> Float[Array, ""]:
    """The Brier score, by which training also picks its best epoch."""
    return (targets.known * (task.predictions(logits) - targets.values) ** 2).sum()


def held_out_logits(kernel: Kernel, task: Task, targets: Targets, folds: Folds) -> Outputs:
    """Each labelled node's logits, from the fold that held it out.

    The fit is by conjugate gradients (Polak and Ribière), from a constant. Stopping early restrains
    it as a ridge penalty would, and one run passes through every strength. All folds stop at the
    step with the least held-out error.
    """
    xp = library_of(targets.values)
    num_train = folds.train.max(axis=1, keepdims=True).sum(axis=2, keepdims=True)

    def total(terms: Outputs) -> Float[Array, "folds 1 1"]:
        return terms.sum(axis=(1, 2), keepdims=True)

    def take_step(state: _State) -> _State:
        residuals = folds.train * (targets.values[None] - state.predictions)
        descent = kernel(residuals)
        slope = total(residuals * descent)
        momentum = (slope - total(state.last_residuals * descent)) / state.last_slope
        direction = descent + momentum.clip(0) * state.direction

        # Newton's step along the direction. The first are short, or they would pass a weak signal.
        on_train = folds.train * direction
        curvature = total(task.curvature(state.predictions, on_train))
        newton = total(residuals * direction) / curvature.clip(_LEAST_DIVISOR)
        reach = xp.sqrt(total((on_train**2).max(axis=1, keepdims=True)) / num_train)
        max_step = task.max_step * (1 + state.step.astype(np.float32))
        length = xp.minimum(newton, max_step / reach.clip(_LEAST_DIVISOR))
        logits = state.logits + length * direction

        held_out = (folds.held_out * logits).sum(axis=0)
        error = squared_error(task, held_out, targets)
        is_best = error < state.best_error
        is_progress = error < (1 - _LEAST_PROGRESS) * state.best_error
        return _State(
            logits=logits,
            predictions=task.predictions(logits),
            direction=direction,
            last_residuals=residuals,
            last_slope=slope.clip(_LEAST_DIVISOR),
            best_logits=xp.where(is_best, held_out, state.best_logits),
            best_error=xp.where(is_best, error, state.best_error),
            last_progress=xp.where(is_progress, state.step + 1, state.last_progress),
            step=state.step + 1,
        )

    def goes_on(state: _State) -> Array:
        return (state.step < _MAX_STEPS) & (state.step < state.last_progress + _PATIENCE)

    constant, zeros = constant_logits(task, targets), xp.zeros_like(folds.train)
    state = _State(
        logits=zeros + constant[None],
        predictions=zeros + task.predictions(constant)[None],
        direction=zeros,
        last_residuals=zeros,
        last_slope=xp.ones_like(num_train),
        best_logits=constant,
        best_error=squared_error(task, constant, targets),
        last_progress=xp.asarray(0),
        step=xp.asarray(0),
    )
    if xp is not np:
        return jax.lax.while_loop(goes_on, take_step, state).best_logits
    while goes_on(state):
        state = take_step(state)
    return state.best_logits
