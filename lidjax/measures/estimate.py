"""The result of a measure that has a value for each node."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

CONVENTIONS = ("equation", "published")

Weights = Bool[Array, "n"] | Float[Array, "n"]  # A mask, or one with a gradient.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Estimate:
    value: Float[Array, ""]  # For the whole graph; NaN if no node is valid.
    per_node: Float[Array, "nodes"]  # NaN where not valid.
    valid: Bool[Array, "nodes"]
    nodes: Int[Array, "nodes"] | None = None  # For a sample, those that the two above describe.
    interval: Float[Array, "2"] | None = None  # 95%, for a sample, and for `lid` without queries.


def masked_mean(values: Float[Array, "n"], mask: Weights) -> Float[Array, ""]:
    """The mean over the mask, and 0 over an empty one."""
    return (jnp.where(mask, values, 0) * mask).sum() / jnp.maximum(mask.sum(), 1)


def clipped_mean(values: Float[Array, "n"], mask: Weights) -> Float[Array, ""]:
    """The mean after clipping to three deviations, as in the LID paper's tables."""
    mean = masked_mean(values, mask)
    variance = masked_mean(jnp.square(values - mean), mask)
    reach = 3 * jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)
    return masked_mean(jnp.clip(values, mean - reach, mean + reach), mask)
