"""Losses and scores of a model's outputs, over the nodes of a mask. Unknown labels never count."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from lidjax.measures.estimate import masked_mean

Logits = Float[Array, "nodes outputs"]
Classes = Int[Array, "nodes"]  # -1 is unknown.
Indicators = Int[Array, "nodes outputs"]  # 0 or 1, and -1 is unknown.
Targets = Float[Array, "nodes outputs"]  # NaN is unknown.
Mask = Bool[Array | np.ndarray, "nodes"]
Scalar = Float[Array, ""]


def cross_entropy(logits: Logits, labels: Classes, mask: Mask) -> Scalar:
    true_logits = (logits * jax.nn.one_hot(labels, logits.shape[1])).sum(axis=1)
    return masked_mean(jax.nn.logsumexp(logits, axis=1) - true_logits, (labels >= 0) & mask)


def accuracy(logits: Logits, labels: Classes, mask: Mask) -> Scalar:
    return masked_mean(logits.argmax(axis=1) == labels, (labels >= 0) & mask)


def brier_score(logits: Logits, labels: Classes, mask: Mask) -> Scalar:
    """The squared error of the probabilities. Unlike the loss, no one sure mistake can swamp it."""
    errors = jax.nn.softmax(logits) - jax.nn.one_hot(labels, logits.shape[1])
    return masked_mean(jnp.square(errors).sum(axis=1), (labels >= 0) & mask)


def macro_f1(logits: Logits, labels: Classes, mask: Mask) -> Scalar:
    """The mean F1 of the classes that occur among the labels or the predictions."""
    predicted, counted = logits.argmax(axis=1), (labels >= 0) & mask

    def count_by_class(classes: Classes, where: Mask) -> Int[Array, "outputs"]:
        return jnp.bincount(classes, where.astype(jnp.int32), length=logits.shape[1])

    hits = count_by_class(labels, counted & (predicted == labels))
    occurrences = count_by_class(labels, counted) + count_by_class(predicted, counted)
    return masked_mean(_f1(hits, occurrences), occurrences > 0)


def roc_auc(logits: Logits, labels: Classes, mask: Mask) -> Scalar:
    """The mean over the classes that occur, each against the rest. NaN if only one occurs."""
    counted, num_classes = (labels >= 0) & mask, logits.shape[1]

    def against_the_rest(label: Int[Array, ""]) -> Scalar:
        # Log odds have the same order as probabilities, but do not saturate into ties.
        rest = jnp.arange(num_classes) != label
        log_odds = logits[:, label] - jax.nn.logsumexp(logits, axis=1, where=rest)
        return _binary_roc_auc(log_odds, counted & (labels == label), counted & (labels != label))

    num_areas = 1 if num_classes == 2 else num_classes  # Two classes have the same area.
    return jnp.nanmean(jax.lax.map(against_the_rest, jnp.arange(num_areas)))


def binary_cross_entropy(logits: Logits, labels: Indicators, mask: Mask) -> Scalar:
    losses = optax.sigmoid_binary_cross_entropy(logits, labels.astype(logits.dtype))
    return masked_mean(losses, (labels >= 0) & mask[:, None])


def multilabel_brier_score(logits: Logits, labels: Indicators, mask: Mask) -> Scalar:
    return masked_mean(jnp.square(jax.nn.sigmoid(logits) - labels), (labels >= 0) & mask[:, None])


def multilabel_micro_f1(logits: Logits, labels: Indicators, mask: Mask) -> Scalar:
    """The F1 of all the decisions together. A label is predicted where its logit is positive."""
    hits, occurrences = _multilabel_counts(logits, labels, mask)
    return _f1(hits.sum(), occurrences.sum())


def multilabel_macro_f1(logits: Logits, labels: Indicators, mask: Mask) -> Scalar:
    """The mean F1 of the labels that are true or predicted for some node."""
    hits, occurrences = _multilabel_counts(logits, labels, mask)
    return masked_mean(_f1(hits, occurrences), occurrences > 0)


def multilabel_roc_auc(logits: Logits, labels: Indicators, mask: Mask) -> Scalar:
    """The mean over the labels that have both a positive and a negative node."""
    columns = (logits.T, (labels.T == 1) & mask, (labels.T == 0) & mask)
    return jnp.nanmean(jax.lax.map(lambda column: _binary_roc_auc(*column), columns))


def average_precision(logits: Logits, labels: Indicators, mask: Mask) -> Scalar:
    """The mean, over the labels that have a positive node, of the precision at each positive."""

    def of_one_label(column: tuple[Array, Mask, Mask]) -> Scalar:
        scores, is_positive, is_counted = column

        def count_at_least_as_high(among: Mask) -> Int[Array, "nodes"]:
            return among.sum() - jnp.searchsorted(_sorted_among(scores, among), scores, "left")

        precisions = count_at_least_as_high(is_positive) / count_at_least_as_high(is_counted)
        return jnp.where(is_positive, precisions, 0).sum() / is_positive.sum()

    columns = (logits.T, (labels.T == 1) & mask, (labels.T >= 0) & mask)
    return jnp.nanmean(jax.lax.map(of_one_label, columns))


def mean_squared_error(predictions: Logits, labels: Targets, mask: Mask) -> Scalar:
    errors, counted = _errors(predictions, labels, mask)
    return masked_mean(jnp.square(errors), counted)


def mae(predictions: Logits, labels: Targets, mask: Mask) -> Scalar:
    """The mean absolute error of each target, averaged over the targets."""
    errors, counted = _errors(predictions, labels, mask)
    return jnp.nanmean(jnp.mean(abs(errors), axis=0, where=counted))


def rmse(predictions: Logits, labels: Targets, mask: Mask) -> Scalar:
    """The root mean squared error of each target, averaged over the targets."""
    errors, counted = _errors(predictions, labels, mask)
    return jnp.nanmean(jnp.sqrt(jnp.mean(jnp.square(errors), axis=0, where=counted)))


def r2(predictions: Logits, labels: Targets, mask: Mask) -> Scalar:
    """1 - (mean squared error) / (variance of the labels), averaged over the targets that vary."""
    errors, counted = _errors(predictions, labels, mask)
    squared_errors = jnp.mean(jnp.square(errors), axis=0, where=counted)
    _, variances = mean_and_variance(labels, mask)
    return jnp.nanmean(jnp.where(variances > 0, 1 - squared_errors / variances, jnp.nan))


def mean_and_variance(labels: Targets, mask: Mask) -> tuple[Array, Array]:
    """Of each target over the mask. The variance of a constant target is exactly 0."""
    counted = ~jnp.isnan(labels) & mask[:, None]
    smallest = jnp.min(labels, axis=0, where=counted, initial=jnp.inf)
    shifted = jnp.where(counted, labels - smallest, 0)
    return smallest + shifted.mean(axis=0, where=counted), shifted.var(axis=0, where=counted)


def _errors(predictions: Logits, labels: Targets, mask: Mask) -> tuple[Array, Array]:
    """The errors, and which of them count. The others are 0, so no NaN reaches a gradient."""
    counted = ~jnp.isnan(labels) & mask[:, None]
    return jnp.where(counted, predictions - labels, 0), counted


def _f1(hits: Array, occurrences: Array) -> Array:
    """`occurrences` is the number of true labels plus the number of predicted ones."""
    return 2 * hits / jnp.maximum(occurrences, 1)


def _multilabel_counts(logits: Logits, labels: Indicators, mask: Mask) -> tuple[Array, Array]:
    """The arguments of `_f1`, for each label."""
    counted = (labels >= 0) & mask[:, None]
    predicted, true = counted & (logits > 0), counted & (labels == 1)
    return (predicted & true).sum(axis=0), predicted.sum(axis=0) + true.sum(axis=0)


def _binary_roc_auc(scores: Float[Array, "nodes"], is_positive: Mask, is_negative: Mask) -> Scalar:
    """The chance that a positive scores above a negative. A tie counts half."""
    negatives = _sorted_among(scores, is_negative)
    num_below = jnp.searchsorted(negatives, scores, "left")
    num_below_or_tied = jnp.searchsorted(negatives, scores, "right")
    wins = jnp.where(is_positive, (num_below + num_below_or_tied) / 2, 0)
    return wins.sum() / is_positive.sum() / is_negative.sum()


def _sorted_among(scores: Float[Array, "nodes"], mask: Mask) -> Float[Array, "nodes"]:
    """The scores of the mask in ascending order, padded with infinity."""
    return jnp.sort(jnp.where(mask, scores, jnp.inf))


# The scores of classification. With one label for each node, micro-F1 is accuracy.
SCORES = {"accuracy": accuracy, "micro_f1": accuracy, "macro_f1": macro_f1, "roc_auc": roc_auc}

LOWER_IS_BETTER = ("mae", "rmse")
