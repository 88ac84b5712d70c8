"""Gives the distances that a search found a gradient, without differentiating the search."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lidjax.kernels import rows
from lidjax.kernels.neighbors.compiled import metrics

Parts = tuple[rows.Rows, rows.Rows | None]  # The values and the residual of `Points`.


@jax.custom_jvp
def with_gradient(distances: Array, x: Parts, q: Parts, picked: Array) -> Array:
    """The distances as found. Only the chosen pairs are differentiated, and only when asked."""
    return distances


@with_gradient.defjvp
def _distance_tangents(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    _, (x, x_residual), (q, q_residual), picked = primals
    distances, queries = with_gradient(*primals), jnp.arange(len(picked))

    def gaps(x: rows.Rows, q: rows.Rows) -> Array:
        return jnp.subtract(*metrics.aligned(q, queries, x, picked))

    gap, gap_tangent = jax.jvp(gaps, (x, q), (tangents[1][0], tangents[2][0]))
    gap += metrics.residual_gaps(q_residual, queries, x_residual, picked)
    smooth = (jnp.isfinite(distances) & (distances > 0))[..., None]
    direction = jnp.where(smooth, gap, 0) / jnp.where(smooth, distances[..., None], 1)
    return distances, (direction * gap_tangent).sum(axis=-1)
