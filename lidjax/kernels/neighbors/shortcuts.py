"""Common steps of the search, in the forms that XLA runs several times as fast on a CPU."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from lidjax.kernels.backend import on_cpu
from lidjax.kernels.neighbors.rounding import product


def take(array: Array, indices: Array | int) -> Array:
    """`array[indices]`, without the cost of checking the indices."""
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def squared_lengths(vectors: Float[Array, "*lead width"]) -> Float[Array, "*lead"]:
    """On a CPU as a product, which sums short rows five times as fast."""
    if not on_cpu():
        return jnp.square(vectors).sum(axis=-1)
    squares = lax.optimization_barrier(jnp.square(vectors))
    return product("...w,w->...", squares, jnp.ones(vectors.shape[-1], vectors.dtype))


def bits_for_tags(count: int) -> int:
    """A mask of the last bits, enough of them for any number below `count`."""
    return (1 << (count - 1).bit_length()) - 1


def tagged(costs: Any, tags: Any) -> Any:
    """Integers that sort nearly as the costs do, and hold the tags in their last bits.

    Their `min` and `sort` are far faster than an `argmin` or an `argpartition` of the costs.
    """
    return costs.view(np.int32) & ~bits_for_tags(tags.size) | tags
