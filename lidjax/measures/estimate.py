"""The result of a measure that has a value for each node."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

CONVENTIONS = ("equation", "published")

Weights = Bool[Array, "n"] | Float[Array, "n"]  # A mask, or one with a gradient.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Estimate:
    """A measure of each node or row, and of the whole.

    Attributes:
        value: For the whole graph. It is NaN if no node is valid. With `per_graph`, it has an
            item for each graph of a batch.
        per_node: NaN where not valid.
        valid: False for a node that has no value, as when its distances tie.
        nodes: For a sample, the nodes that `per_node` and `valid` describe.
        interval: A 95% interval of `value`, for a sample and for `lid` without queries.
        recall: For an approximate search, the measured share of the true neighbours that it found.

    >>> import lidjax
    >>> estimate = lidjax.lid([[0.0], [1.0], [3.0], [7.0]], k=2)
    >>> round(float(estimate.value), 2), estimate.valid.tolist()
    (1.56, [True, True, True, True])
    """

    value: Float[Array, "*graphs"]
    per_node: Float[Array, "nodes"]
    valid: Bool[Array, "nodes"]
    nodes: Int[Array, "nodes"] | None = None
    interval: Float[Array, "2"] | None = None
    recall: Float[Array, ""] | None = None


def masked_mean(values: Float[Array, "n"], mask: Weights) -> Float[Array, ""]:
    """The mean over the mask, and 0 over an empty one."""
    return (jnp.where(mask, values, 0) * mask).sum() / jnp.maximum(mask.sum(), 1)


def clipped_mean(
    values: Float[Array, "n"], mask: Weights, mean_of: Callable[..., Array] = masked_mean
) -> Array:
    """The mean after clipping to three deviations, as in the LID paper's tables."""
    mean = mean_of(values, mask)
    variance = mean_of(jnp.square(values - mean), mask)
    reach = 3 * jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)
    return mean_of(jnp.clip(values, mean - reach, mean + reach), mask)
