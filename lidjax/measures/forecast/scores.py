"""Accuracy, ROC AUC and R², each taken apart by node and by class."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from lidjax.measures.forecast.tasks import Outputs, Targets
from lidjax.measures.host import library_of

PerNode = Float[Array, "nodes"]


class Parts(NamedTuple):
    """A score's parts. Those of a node without a label are 0.

    Attributes:
        credits: What each node contributes. Their mean over the labelled nodes is the score.
        influences: How each node moves the score. Their spread gives its standard error.
        per_class: The score of each class or target, or NaN if it has none.
    """

    credits: PerNode
    influences: PerNode
    per_class: Float[Array, "outputs"]


def accuracy(predictions: Outputs, targets: Targets) -> Parts:
    is_predicted = predictions.argmax(axis=0)[None] == np.arange(len(predictions))[:, None]
    hits = is_predicted * targets.values
    credits, labelled = hits.sum(axis=0), targets.known[0]
    influences = labelled * (credits - credits.sum() / labelled.sum())
    return Parts(credits, influences, hits.sum(axis=1) / targets.values.sum(axis=1))


def roc_auc(predictions: Outputs, targets: Targets) -> Parts:
    """The mean over the classes, each against the rest. The influences are DeLong's."""
    xp = library_of(predictions)
    is_positive, is_negative = targets.values > 0, targets.known > targets.values
    rows = predictions, is_positive, is_negative
    if xp is np:
        wins = np.stack(list(map(_share_of_pairs_won, *rows)))
    else:
        wins = jax.lax.map(lambda row: _share_of_pairs_won(*row), rows)

    positives = targets.values.sum(axis=1, keepdims=True)
    negatives = targets.known.sum(axis=1, keepdims=True) - positives
    weights = targets.known / xp.where(is_positive, positives, negatives).clip(1)
    credits = weights * wins / 2  # Each pair is counted at both of its nodes.
    areas = credits.sum(axis=1, keepdims=True)
    return _averaged(credits, weights * (wins - areas), (positives * negatives > 0), targets)


def r2(predictions: Outputs, targets: Targets) -> Parts:
    """The mean over the targets, which have a variance of 1."""
    counts = targets.known.sum(axis=1, keepdims=True)
    weights, errors = targets.known / counts.clip(1), (predictions - targets.values) ** 2
    influences = weights * (targets.mean(errors) * targets.values**2 - errors)
    return _averaged(weights * (1 - errors), influences, counts > 0, targets)


def _share_of_pairs_won(
    scores: PerNode, is_positive: Bool[Array, "nodes"], is_negative: Bool[Array, "nodes"]
) -> PerNode:
    """Of a node's pairs with the other side, the share in the right order. A tie counts half."""
    xp = library_of(scores)

    def share_below(side: Bool[Array, "nodes"]) -> PerNode:
        ordered = xp.sort(xp.where(side, scores, np.inf))
        twice = xp.searchsorted(ordered, scores, "left") + xp.searchsorted(ordered, scores, "right")
        return (twice / (2 * xp.maximum(side.sum(), 1))).astype(np.float32)

    return xp.where(is_positive, share_below(is_negative), 1 - share_below(is_positive))


def _averaged(
    credits: Outputs, influences: Outputs, is_scored: Bool[Array, "outputs 1"], targets: Targets
) -> Parts:
    """The mean over the outputs that have a score. Each output's credits add up to its score."""
    factor = is_scored * (targets.is_labelled.sum() / is_scored.sum()).astype(np.float32)
    per_class = library_of(credits).where(is_scored[:, 0], credits.sum(axis=1), np.nan)
    return Parts((factor * credits).sum(axis=0), (factor * influences).sum(axis=0), per_class)


SCORES: dict[str, Callable[[Outputs, Targets], Parts]] = {
    "accuracy": accuracy,
    "roc_auc": roc_auc,
    "r2": r2,
}
