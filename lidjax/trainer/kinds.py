"""The kinds of task, in one table: each one's labels, loss and scores."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lidjax.errors import InputError, check_choice
from lidjax.kernels.backend import is_traced
from lidjax.trainer import scores
from lidjax.trainer.scores import Logits, Mask, Scalar

Score = Callable[[Logits, Any, Mask], Scalar]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Kind:
    """What the trainer must know about a kind of task.

    Attributes:
        name: As `make_task` takes it.
        checked_labels: Converts a user's array of labels, or refuses it.
        unknown: The value of a label that is not known.
        loss: The default loss. None if the user must give one.
        scores: The reported scores, by name. The first is the main one.
        probabilities: Turns logits into probabilities. None if they are not logits.
        brier_score: The squared error of those probabilities.
        constant_logits: From the labels and a mask, the best output that ignores the input.
        standardized: Whether the model learns the labels in units of their standard deviation.
    """

    name: str
    checked_labels: Callable[[Any], Any]
    unknown: float = -1
    loss: Score | None = None
    scores: Mapping[str, Score] = dataclasses.field(default_factory=dict)
    probabilities: Callable[[Logits], Logits] | None = None
    brier_score: Score | None = None
    constant_logits: Callable[[Any, Mask, int], Float[Array, "outputs"]] | None = None
    standardized: bool = False

    @property
    def main_score(self) -> str | None:
        """The score that is recorded at each epoch."""
        return next(iter(self.scores), None)

    def choosing_score(self, name: str) -> str | None:
        """The score by which runs are compared. The default, "accuracy", means the main score."""
        if name == "accuracy":
            return self.main_score
        check_choice(f"score of a {self.name} task", name, self.scores)
        return name

    def is_labelled(self, labels: Any) -> Mask:
        """Which nodes have at least one known label."""
        is_known = labels >= 0 if self.unknown == -1 else labels == labels  # Only NaN is unequal.
        return is_known.reshape(len(labels), -1).any(axis=1)


def _checked_classes(labels: Any) -> Any:
    if labels.ndim != 1:
        raise InputError(
            f"labels must hold one class for each node, but has shape {labels.shape}. "
            'For several labels on a node, pass kind="multilabel".'
        )
    if labels.dtype.kind not in "iu":
        raise InputError(
            f"labels must be integers, with -1 for unknown, not {labels.dtype}. "
            'For real values, pass kind="regression".'
        )
    return labels.astype(np.int32)


def _checked_targets(labels: Any) -> Any:
    labels = _as_number_columns(labels, "regression")
    with np.errstate(over="ignore"):
        targets = labels.astype(np.float32)
    if not is_traced(targets) and np.isinf(targets).any():
        node, column = np.argwhere(np.isinf(targets))[0]
        raise InputError(
            f"The label of node {node} is {labels[node, column]}, which is not a finite float32. "
            "Rescale the labels, or use NaN for one that is unknown."
        )
    return targets


def _checked_indicators(labels: Any) -> Any:
    labels = _as_number_columns(labels, "multilabel")
    if is_traced(labels):
        return jnp.nan_to_num(labels, nan=-1).astype(np.int32)
    labels = np.nan_to_num(labels, nan=-1)
    is_valid = np.isin(labels, (-1, 0, 1))
    if not is_valid.all():
        node, column = np.argwhere(~is_valid)[0]
        raise InputError(
            "A multilabel task has a column for each label, holding 1, 0, or -1 for unknown, "
            f"but node {node} has {labels[node, column]} in column {column}."
        )
    return labels.astype(np.int32)


def _as_number_columns(labels: Any, kind: str) -> Any:
    if labels.dtype.kind not in "biuf" or labels.ndim not in (1, 2) or labels.size == 0:
        raise InputError(
            f"The labels of a {kind} task must be numbers of shape [nodes] or [nodes, outputs], "
            f"but are {labels.dtype} of shape {labels.shape}."
        )
    return labels.reshape(len(labels), -1)


def _class_counts(labels: Any, mask: Mask, num_outputs: int) -> Float[Array, "outputs"]:
    return jax.nn.one_hot(labels, num_outputs).sum(axis=0, where=mask[:, None])


def _mean_targets(labels: Any, mask: Mask, num_outputs: int) -> Float[Array, "outputs"]:
    return scores.mean_and_variance(labels, mask)[0]


def _label_majorities(labels: Any, mask: Mask, num_outputs: int) -> Float[Array, "outputs"]:
    """Positive for a label that most nodes have."""
    return jnp.sum(2.0 * labels - 1, axis=0, where=(labels >= 0) & mask[:, None])


_KINDS = (
    Kind(
        name="classification",
        checked_labels=_checked_classes,
        loss=scores.cross_entropy,
        scores=scores.SCORES,
        probabilities=jax.nn.softmax,
        brier_score=scores.brier_score,
        constant_logits=_class_counts,
    ),
    Kind(
        name="regression",
        checked_labels=_checked_targets,
        unknown=np.nan,
        loss=scores.mean_squared_error,
        scores={"r2": scores.r2, "mae": scores.mae, "rmse": scores.rmse},
        constant_logits=_mean_targets,
        standardized=True,
    ),
    Kind(
        name="multilabel",
        checked_labels=_checked_indicators,
        loss=scores.binary_cross_entropy,
        scores={
            "micro_f1": scores.multilabel_micro_f1,
            "macro_f1": scores.multilabel_macro_f1,
            "roc_auc": scores.multilabel_roc_auc,
            "average_precision": scores.average_precision,
        },
        probabilities=jax.nn.sigmoid,
        brier_score=scores.multilabel_brier_score,
        constant_logits=_label_majorities,
    ),
    Kind(name="unlabelled", checked_labels=_checked_classes),
)
KINDS = {kind.name: kind for kind in _KINDS}

ALL_SCORES = tuple(dict.fromkeys(name for kind in _KINDS for name in kind.scores))
