"""Whether a run has learned next to nothing, and why."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from lidjax.data.dataset import Split
from lidjax.trainer.kinds import Kind
from lidjax.trainer.result import Result
from lidjax.trainer.scores import LOWER_IS_BETTER, Logits, Mask, Scalar
from lidjax.trainer.settings import Settings

# A run has collapsed if it gains less than this share of what a constant prediction leaves open.
_MIN_GAIN = 0.1

# Beyond these, a setting is the likely cause of a collapse.
_USUAL_LEARNING_RATES = (1e-4, 0.1)
_MOST_USUAL_DECAY = 0.03
_MOST_USUAL_LAYERS = 4
_FEWEST_USUAL_EPOCHS = 20
_MEMORIZING_GAP = 0.25  # Between the training and the validation score.


def has_collapsed(
    kind: Kind,
    name: str | None,
    logits: Logits,
    labels: Any,
    split: Split,
    val_scores: Mapping[str, Scalar],
    last_training_score: Scalar | None,
) -> Bool[Array, ""]:
    """Whether a model barely beats a constant at its best epoch, or has lost its lead by its last.

    Args:
        kind: Of the task.
        name: The score to judge by.
        logits: Those of the best epoch.
        labels: Only the training and validation labels are read.
        split: The run's split.
        val_scores: The scores of these logits on the validation nodes.
        last_training_score: That score at the last epoch, if it has a curve.
    """
    if name is None or kind.constant_logits is None:
        return (logits == logits[0]).all()
    constant = kind.constant_logits(labels, split.train, logits.shape[1])
    constant = jnp.broadcast_to(constant, logits.shape)
    score, perfect = kind.scores[name], 0 if name in LOWER_IS_BETTER else 1

    def gain(value: Scalar, mask: Mask) -> Scalar:
        """From 0 for a constant to 1 for a perfect prediction. It is 1 if those are the same."""
        baseline = score(constant, labels, mask)
        return jnp.where(baseline == perfect, 1, (value - baseline) / (perfect - baseline))

    best_gain = gain(val_scores[name], split.val)
    collapsed = best_gain < _MIN_GAIN
    if "roc_auc" in kind.scores:
        # Where one class dominates, a model can rank the nodes well and still name no other.
        beyond_chance = jnp.maximum(0.1, 1.5 / jnp.sqrt(jnp.sum(split.val)))
        collapsed &= ~(val_scores["roc_auc"] > 0.5 + beyond_chance)
    if last_training_score is not None:
        has_faded = gain(last_training_score, split.train) < jnp.minimum(_MIN_GAIN, best_gain / 2)
        collapsed |= has_faded & (best_gain >= _MIN_GAIN)
    return collapsed


def likely_cause(
    result: Result, kind: Kind, settings: Settings, model: Mapping[str, Any], scaling: str
) -> str:
    """Why one run collapsed, from its curves, its settings, and its `model` and scaling fields."""
    last_epoch = int(result.epochs) - 1
    training_score, validation_score = (
        float(result.curves[f"{part}_{kind.main_score}"][last_epoch]) for part in ("train", "val")
    )
    lowest_rate, highest_rate = _USUAL_LEARNING_RATES
    is_deep = model.get("layers", 0) > _MOST_USUAL_LAYERS and not model.get("residual", True)
    signs = {
        "no_signal": training_score - max(validation_score, 0) > _MEMORIZING_GAP,
        "penalty": settings.rlid_weight != 0,
        "learning_rate": settings.learning_rate > highest_rate,
        "weight_decay": settings.weight_decay > _MOST_USUAL_DECAY,
        "too_short": settings.learning_rate <= lowest_rate or result.epochs < _FEWEST_USUAL_EPOCHS,
        "depth": is_deep,
        "scaling": scaling in ("none", "rows"),
    }
    return next((cause for cause, is_seen in signs.items() if is_seen), "no_signal")
