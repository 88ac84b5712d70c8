"""RLID as a term of a loss (Eq. 5 of the LID paper)."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels import rows
from lidjax.kernels.backend import is_traced
from lidjax.kernels.neighbors import Index, as_index, knn
from lidjax.kernels.neighbors.segments import checked_segments
from lidjax.kernels.sharding import on_any_mesh
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.estimate import masked_mean
from lidjax.measures.estimators import (
    checked_estimator,
    geometry_of_rows,
    inverse_dimensions,
    reciprocal,
)
from lidjax.measures.lid import check_enough_rows, neighbors_needed

FORMS = ("harmonic", "equation", "published", "log")

_MIN_DISTANCE = 1e-20  # The gradient grows as 1 / distance, and below this could overflow float32.


@on_any_mesh
def rlid_penalty(
    h: Any,
    k: int = 4,
    *,
    mask: Any = None,
    segments: Any = None,
    form: str = "harmonic",
    key: PRNGKeyArray | None = None,
    num_queries: int | None = None,
    metric: str = "euclidean",
    estimator: str = "mle",
    even_gradient: bool = False,
) -> Float[Array, ""]:
    """A differentiable local dimension of the rows of `h`, to add to a loss.

    A positive weight on it lowers the dimension, and a negative one raises it. With m a row's
    inverse dimension, as in `lid`, the forms are:

        harmonic:   1 / mean(m)
        equation:   mean(1 / m), the LID paper's Eq. 5, whose gradient is huge near ties
        published:  1 / mean(S), with S as in `lid` but without the clipping
        log:        -mean(log m), the log of the geometric mean of the dimensions

    Args:
        h: [rows, columns], usually a model's last hidden layer.
        k: The size of a neighbourhood, as in `lid`.
        mask: [rows], False for rows to leave out, such as padding.
        segments: [rows], as in `knn`. Neighbours come from a row's own segment, and the mean is
            over the rows of all segments.
        form: One of the four above.
        key: Draws the queries.
        num_queries: Measure only this many rows, drawn without replacement. Their neighbours
            still come from all rows.
        metric: "euclidean", "cosine" or "precomputed", as in `knn`.
        estimator: What gives m: any estimator of `lid` that has a value for each row.
        even_gradient: Give the gradient of every row that has one the same length, their mean.
            A row's gradient grows as 1 / distance, so otherwise a few near ties make up most of
            it. The value stays the same. `h` must be dense, and only reverse mode works.

    Returns:
        A scalar. It and its gradient are finite for any finite `h`, and 0 if no row is valid.
        If a traced `h` holds a NaN or an infinity, the value is NaN, so that divergence shows.

    Example:
        >>> import jax, lidjax
        >>> h = jax.numpy.array([[0.0], [1.0], [3.0], [7.0]])
        >>> value, gradient = jax.value_and_grad(lidjax.rlid_penalty)(h, 2)
        >>> round(float(value), 2), gradient.shape
        (1.08, (4, 1))
    """
    checked = as_index(h if isinstance(h, Index) else rows.checked_rows(h, "h", mask), mask, metric)
    h, mask, metric = checked.matrix, checked.mask, checked.metric
    _check_options(form, metric, estimator)
    count = neighbors_needed(k, form, estimator)
    check_enough_rows(h, k, count, None)
    if num_queries is not None:
        check_count("num_queries", num_queries)
        if key is None:
            raise InputError("num_queries draws rows at random, so it needs a `key`. Pass one.")

    if even_gradient and isinstance(h, SparseMatrix):
        raise InputError("even_gradient needs a dense h. Make it dense, or leave it out.")
    if even_gradient and is_traced(h):
        h = _with_even_gradient(h)

    queries, query_segments, is_used = None, None, mask
    if key is not None and num_queries is not None and num_queries < h.shape[0]:
        if metric == "euclidean":
            (h,) = rows.shifted_to_origin(h, mask=mask)
        h = rows.as_rows(h)
        if isinstance(h, SparseMatrix):
            raise InputError("num_queries needs a dense h. Make it dense, or leave it out.")
        drawn, queries, is_used = _draw_queries(h, mask, key, num_queries)
        if segments is not None:
            query_segments = rows.rows_at(checked_segments(segments, h.shape[0]), drawn)

    search: Any = {"queries": queries, "mask": mask, "metric": metric}
    found = knn(
        h, count, segments=segments, query_segments=query_segments, skip_copies=True, **search
    )
    geometry = geometry_of_rows(checked_estimator(estimator), h, found.indices, **search)
    penalty = _penalty(found.distances, geometry, is_used, form, estimator)
    if not is_traced(h):
        return penalty
    return jnp.where(_has_diverged(rows.as_rows(h), mask, metric), jnp.nan, penalty)


def _check_options(form: str, metric: str, estimator: str) -> None:
    check_choice("form", form, FORMS)
    check_choice("metric for a gradient", metric, ("euclidean", "cosine", "precomputed"))
    if checked_estimator(estimator, metric).whole_cloud is not None:
        raise InputError(
            f"{estimator} has no value for each row, and no gradient. Use mle or mom instead."
        )
    if form == "published" and estimator != "mle":
        raise InputError("The published form has its own estimator. Leave `estimator` out.")


def unit_and_norm(x: Array, axis: int | None = None) -> tuple[Array, Array]:
    """x / ‖x‖, which is 0 where x is, and ‖x‖. Near ties a gradient is too large to square."""
    largest = abs(x).max(axis, keepdims=True, initial=0)
    scaled = x / jnp.where(largest > 0, largest, 1)
    norm = jnp.sqrt(jnp.square(scaled).sum(axis, keepdims=True))
    return scaled / jnp.where(norm > 0, norm, 1), largest * norm


@jax.custom_vjp
def _with_even_gradient(h: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    return h


def _evened(_: None, gradient: Float[Array, "rows columns"]) -> tuple[Array]:
    directions, lengths = unit_and_norm(gradient, axis=1)
    mean_length = masked_mean(lengths[:, 0], lengths[:, 0] > 0)
    return ((mean_length * directions).astype(gradient.dtype),)


_with_even_gradient.defvjp(lambda h: (h, None), _evened)


@functools.partial(jax.jit, static_argnames="num_queries")
def _draw_queries(
    h: Array, mask: Bool[Array, "rows"], key: PRNGKeyArray, num_queries: int
) -> tuple[Int[Array, "queries"], Float[Array, "queries columns"], Bool[Array, "queries"]]:
    """Random rows, and whether each is in the mask, which may hold fewer than are asked for."""
    priority = jnp.where(mask, jax.random.uniform(key, mask.shape, jnp.float32), -1)
    drawn = jax.lax.top_k(priority, num_queries)[1]
    return drawn, jnp.where(mask[drawn, None], h[drawn], 0), mask[drawn]


@functools.partial(jax.jit, static_argnames=("form", "estimator"))
def _penalty(
    distances: Float[Array, "queries neighbors"],
    geometry: Float[Array, "queries ..."] | None,
    is_used: Bool[Array, "queries"],
    form: str,
    estimator: str,
) -> Float[Array, ""]:
    distances = jnp.where(is_used[:, None] & (distances > _MIN_DISTANCE), distances, 0)
    inverses, has_neighbors = inverse_dimensions(distances, estimator, geometry)
    valid = inverses > 0
    if form == "equation":
        return masked_mean(reciprocal(inverses, 0), valid)
    if form == "log":
        return masked_mean(-jnp.log(jnp.where(valid, inverses, 1)), valid)
    num_terms = distances.shape[1] - 1 if form == "published" else 1
    return reciprocal(num_terms * masked_mean(inverses, has_neighbors), 0)


def _has_diverged(h: rows.Rows, mask: Bool[Array, "rows"], metric: str) -> Bool[Array, ""]:
    """Whether a row in the mask is not finite. The search would silently pass over it."""
    if isinstance(h, SparseMatrix):
        return (~jnp.isfinite(h.values) & jnp.asarray(mask)[h.rows]).any()
    is_used = mask[:, None] & mask[None] if metric == "precomputed" else mask[:, None]
    return (~jnp.isfinite(h) & is_used).any()
