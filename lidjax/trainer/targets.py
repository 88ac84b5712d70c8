"""Regression targets of any unit and offset, without losing their digits to float32.

A time of 1.7e9 seconds has steps of 128 in float32. So the trainer computes with deviations from
the training labels' mean, and adds that mean again only for the user.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Shaped

from lidjax.kernels.backend import is_traced
from lidjax.models.output import Output
from lidjax.trainer.kinds import KINDS
from lidjax.trainer.scores import Logits, Mask, mean_and_variance
from lidjax.trainer.task import Task

# This collection of the variables holds the training labels' "mean" in float32, the "remainder"
# that the true mean has beyond it, and their "scale".
TARGETS = "targets"

_MOST_OFFSET = 256  # In units of the scale. Beyond it, float32 keeps under five digits of that.


def target_statistics(task: Task, train: Mask) -> dict[str, Array]:
    """The collection `TARGETS`, from the training labels."""
    mean = jnp.nan_to_num(mean_and_variance(task.labels, train)[0])
    remainder, variance = mean_and_variance(_deviations(task, mean), train)
    scale = jnp.sqrt(jnp.where(variance > 0, variance, 1))
    return {"mean": mean, "remainder": jnp.nan_to_num(remainder), "scale": scale}


def centered_labels(task: Task, variables: dict[str, Any]) -> Shaped[Array, "nodes *outputs"]:
    """The labels that `run_model`'s logits are compared with: in regression, less their mean."""
    if not KINDS[task.kind].standardized:
        return task.labels
    return _deviations(task, variables[TARGETS]["mean"])


def centered_predictions(standardized: Logits, variables: dict[str, Any]) -> Logits:
    """A model's own output as deviations from the mean, in the labels' units."""
    targets = variables[TARGETS]
    return targets.get("remainder", 0) + targets["scale"] * standardized


def with_mean(output: Output, task: Task, variables: dict[str, Any]) -> Output:
    """`run_model`'s output as users get it. It is in float64 if it must be and can be."""
    if not KINDS[task.kind].standardized:
        return output
    mean, scale = variables[TARGETS]["mean"], variables[TARGETS]["scale"]
    if not is_traced(output.logits, mean) and (abs(mean) > _MOST_OFFSET * scale).any():
        in_float64: Any = np.asarray(mean, np.float64) + np.asarray(output.logits)
        return dataclasses.replace(output, logits=in_float64)
    return dataclasses.replace(output, logits=mean + output.logits)


def _deviations(task: Task, mean: Array) -> Array:
    """Close numbers are subtracted exactly, and only then do the remainders count."""
    deviations = task.labels - mean
    return deviations if task.label_remainders is None else deviations + task.label_remainders
