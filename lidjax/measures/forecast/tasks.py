"""The kinds of task, in one table: each one's targets, likelihood and scores.

Arrays here have a row for each class or target, and a column for each node.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float

from lidjax.measures.host import library_of

MIN_LABELS = 30
MIN_PER_CLASS = 5  # One for each fold.

Outputs = Float[Array, "*folds outputs nodes"]

_LEAST_SHARE = 1e-30  # Stands for the share of a class that does not occur, whose log is needed.


class Targets(NamedTuple):
    """What the probes learn.

    Attributes:
        values: One-hot classes, labels of 0 and 1, or standardised quantities. 0 where unknown.
        known: 1 where a value is known, and 0 elsewhere.
    """

    values: Float[Array, "outputs nodes"]
    known: Float[Array, "outputs nodes"]

    @property
    def is_labelled(self) -> Bool[Array, "nodes"]:
        return self.known.any(axis=0)

    def mean(self, values: Outputs) -> Float[Array, "outputs 1"]:
        """Of each output, over the nodes where it is known."""
        counts = self.known.sum(axis=1, keepdims=True)
        return (self.known * values).sum(axis=1, keepdims=True) / counts.clip(1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """A generalised linear model of one kind of labels.

    Attributes:
        scores: The names of the scores that can be forecast.
        targets: From checked labels and the number of outputs.
        is_enough: Whether the labels vary enough, given that there are `MIN_LABELS` of them.
        predictions: From logits, the expected targets.
        logits: The inverse of that.
        curvature: From predictions and a direction, the terms of the loss's second derivative.
        max_step: How far a node's logits may typically move in the first step.
    """

    scores: tuple[str, ...]
    targets: Callable[[Array, int], Targets]
    is_enough: Callable[[Targets], Bool[Array, ""]]
    predictions: Callable[[Outputs], Outputs]
    logits: Callable[[Outputs], Outputs]
    curvature: Callable[[Outputs, Outputs], Outputs]
    max_step: float = 0.35


def _one_hot(labels: Array, num_classes: int) -> Targets:
    values = (labels[None] == np.arange(num_classes)[:, None]).astype(np.float32)
    return Targets(values, library_of(labels).broadcast_to(values.max(axis=0), values.shape))


def _indicators(labels: Array, _: int) -> Targets:
    return Targets((labels.T == 1).astype(np.float32), (labels.T >= 0).astype(np.float32))


def _standardized(labels: Array, _: int) -> Targets:
    """A target that does not vary cannot be scored, and counts as unknown."""
    xp = library_of(labels)
    is_known = ~xp.isnan(labels.T)
    least = xp.where(is_known, labels.T, np.inf).min(axis=1, keepdims=True)
    raw = Targets(xp.where(is_known, labels.T - least, 0), is_known.astype(np.float32))
    deviations = raw.known * (raw.values - raw.mean(raw.values))
    spread = xp.sqrt(raw.mean(deviations**2))
    return Targets(deviations / xp.where(spread > 0, spread, 1), raw.known * (spread > 0))


def _has_large_classes(targets: Targets) -> Bool[Array, ""]:
    sizes = targets.values.sum(axis=1)
    is_large = sizes >= MIN_PER_CLASS
    return (is_large.sum() >= 2) & (2 * (sizes * is_large).sum() >= sizes.sum())


def _has_a_mixed_label(targets: Targets) -> Bool[Array, ""]:
    positives, counts = targets.values.sum(axis=1), targets.known.sum(axis=1)
    return ((positives >= MIN_PER_CLASS) & (counts - positives >= MIN_PER_CLASS)).any()


def _softmax(logits: Outputs) -> Outputs:
    odds = library_of(logits).exp(logits - logits.max(axis=-2, keepdims=True))
    return odds / odds.sum(axis=-2, keepdims=True)


def _log(shares: Outputs) -> Outputs:
    return library_of(shares).log(shares.clip(_LEAST_SHARE))


TASKS = {
    "classification": Task(
        scores=("accuracy", "roc_auc"),
        targets=_one_hot,
        is_enough=_has_large_classes,
        predictions=_softmax,
        logits=_log,
        curvature=lambda p, d: p * (d - (p * d).sum(axis=-2, keepdims=True)) ** 2,
    ),
    "regression": Task(
        scores=("r2",),
        targets=_standardized,
        is_enough=lambda targets: targets.known.any(),
        predictions=lambda logits: logits,
        logits=lambda predictions: predictions,
        curvature=lambda _, d: d**2,
        max_step=np.inf,  # The loss is quadratic, so Newton's step is exact.
    ),
    "multilabel": Task(
        scores=("roc_auc",),
        targets=_indicators,
        is_enough=_has_a_mixed_label,
        predictions=lambda logits: 1 / (1 + library_of(logits).exp(-logits)),
        logits=lambda shares: _log(shares) - _log(1 - shares),
        curvature=lambda p, d: p * (1 - p) * d**2,
    ),
}
