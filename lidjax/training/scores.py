"""Scores of logits over a mask of nodes, each from 0 to 1. A label of -1 never counts."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lidjax.measures.estimate import masked_mean

Logits = Float[Array, "nodes classes"]
Labels = Int[Array, "nodes"]
Mask = Bool[Array | np.ndarray, "nodes"]


def cross_entropy(logits: Logits, labels: Labels, mask: Mask) -> Float[Array, ""]:
    chosen = (logits * jax.nn.one_hot(labels, logits.shape[1])).sum(axis=1)
    return masked_mean(jax.nn.logsumexp(logits, axis=1) - chosen, (labels >= 0) & mask)


def accuracy(logits: Logits, labels: Labels, mask: Mask) -> Float[Array, ""]:
    return masked_mean(logits.argmax(axis=1) == labels, (labels >= 0) & mask)


def macro_f1(logits: Logits, labels: Labels, mask: Mask) -> Float[Array, ""]:
    """The mean F1 of the classes that occur among the labels or the predictions."""
    predicted, counted = logits.argmax(axis=1), (labels >= 0) & mask

    def per_class(classes: Labels, where: Mask) -> Array:
        return jnp.bincount(classes, where.astype(jnp.int32), length=logits.shape[1])

    hits = per_class(labels, counted & (predicted == labels))
    sizes = per_class(labels, counted) + per_class(predicted, counted)
    return masked_mean(2 * hits / jnp.maximum(sizes, 1), sizes > 0)


def roc_auc(logits: Logits, labels: Labels, mask: Mask) -> Float[Array, ""]:
    """The mean over the classes that occur, each against the rest. NaN if only one occurs."""
    counted = (labels >= 0) & mask

    def against_rest(label: Array) -> Array:
        # Log odds rank as probabilities do, but do not saturate into ties.
        rest = jnp.arange(logits.shape[1]) != label
        odds = logits[:, label] - jax.nn.logsumexp(logits, axis=1, where=rest)
        positive, negative = counted & (labels == label), counted & (labels != label)
        negatives = jnp.sort(jnp.where(negative, odds, jnp.inf))
        below = sum(jnp.searchsorted(negatives, odds, side) for side in ("left", "right")) / 2
        return jnp.where(positive, below, 0).sum() / positive.sum() / negative.sum()

    classes = 1 if logits.shape[1] == 2 else logits.shape[1]  # Two classes have the same area.
    return jnp.nanmean(jax.lax.map(against_rest, jnp.arange(classes)))


# With one label a node, micro-F1 is accuracy.
SCORES = {"accuracy": accuracy, "micro_f1": accuracy, "macro_f1": macro_f1, "roc_auc": roc_auc}
