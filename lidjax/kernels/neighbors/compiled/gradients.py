"""Gives the distances that a search found a gradient, without differentiating the search."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lidjax.kernels import rows
from lidjax.kernels.neighbors.compiled import metrics


@jax.custom_jvp
def with_gradient(distances: Array, x: rows.Rows, q: rows.Rows, picked: Array) -> Array:
    """The distances as found. Only the chosen pairs are differentiated, and only when asked."""
    return distances


@with_gradient.defjvp
def _distance_tangents(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    _, x, q, picked = primals
    distances = with_gradient(*primals)

    def gaps(x: rows.Rows, q: rows.Rows) -> Array:
        return jnp.subtract(*metrics.aligned(q, jnp.arange(len(picked)), x, picked))

    gap, gap_tangent = jax.jvp(gaps, (x, q), tangents[1:3])
    smooth = (jnp.isfinite(distances) & (distances > 0))[..., None]
    direction = jnp.where(smooth, gap, 0) / jnp.where(smooth, distances[..., None], 1)
    return distances, (direction * gap_tangent).sum(axis=-1)
