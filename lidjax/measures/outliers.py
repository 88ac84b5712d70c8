"""Outlier scores from nearest neighbours: the distance, LOF and DAO."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from lidjax.errors import check_choice, check_count
from lidjax.kernels.neighbors import Index, Neighbors, as_index, knn
from lidjax.kernels.sharding import on_any_mesh
from lidjax.measures.estimators import mean_log_ratio, reciprocal
from lidjax.measures.lid import check_enough_rows

Distances = Float[Array, "queries k"]
Indices = Int[Array, "queries k"]


class Reference(NamedTuple):
    """What a score needs to know about the rows that are a query's neighbours.

    Attributes:
        radii: Each row's distance to its k-th neighbour, or to the nearest row that is not a
            copy of it, whichever is greater.
        mean_reaches: The mean over each row's neighbours of max(distance, neighbour's radius).
        dimensions: Each row's LID. A row whose distances tie gets that of all rows.
    """

    radii: Float[Array, "rows"]
    mean_reaches: Float[Array, "rows"]
    dimensions: Float[Array, "rows"]


@on_any_mesh
def outlier_scores(
    x: Any, k: int = 20, *, queries: Any = None, method: str = "distance", metric: str = "euclidean"
) -> Float[Array, "queries"]:
    """A score for each row, which is higher the less the row resembles the others.

    With r(q) the distance from q to its k-th neighbour, and means over q's neighbours o:

        distance:  r(q)
        lof:       mean reach(q) / reach(o),  where reach(q) = mean max(‖q - o‖, r(o))
        dao:       log mean (r(q) / r(o)) ^ LID(o)

    LOF is the local outlier factor (Breunig et al., 2000), and is near 1 for an ordinary row. DAO
    is dimensionality-aware outlier detection (Anderberg et al., 2024). Its log is returned, since
    the power overflows, so it is near 0 for an ordinary row.

    Copies of a row count among its neighbours. In LOF and DAO, a row with k or more copies takes
    the distance to the nearest other row as its r, which would otherwise be 0.

    Args:
        x: [rows, columns], dense or sparse, or an `index`. Scale columns of different units first.
        k: The number of neighbours.
        queries: [queries, columns], new rows to score against `x`. By default each row of `x` is
            scored against the others.
        method: "distance", "lof" or "dao".
        metric: As in `knn`.

    Returns:
        The scores, which are never NaN. A row that has no neighbours scores infinity: one of zeros
        under the cosine metric, one outside an index's mask, or a traced one that is not finite.

    Example:
        >>> import lidjax
        >>> lidjax.outlier_scores([[0.0], [1.0], [3.0], [20.0]], k=2).tolist()
        [3.0, 2.0, 3.0, 19.0]
    """
    check_choice("method", method, METHODS)
    check_count("k", k)
    reads_reference = METHODS[method].reads_reference
    needs_own_neighbors = queries is None or reads_reference
    x = as_index(x, metric=metric)
    check_enough_rows(x, k, k, x.mask, own_row=needs_own_neighbors)
    own = knn(x, k) if needs_own_neighbors else None
    found = own if queries is None else knn(x, k, queries=queries)
    assert found is not None
    reference = None if own is None else reference_for(x, own, method)
    return scores_from_neighbors(found.indices, found.distances, reference, method)


def reference_for(x: Index, own: Neighbors, method: str) -> Reference | None:
    """Describes the rows of `x` from their own neighbours, if the method needs that."""
    if not METHODS[method].reads_reference:
        return None
    num_rows, k = own.indices.shape
    distinct = knn(x, min(k + 1, num_rows - 1), skip_copies=True)
    return _reference(own.indices, own.distances, distinct.distances)


@functools.partial(jax.jit, static_argnames="method")
def scores_from_neighbors(
    indices: Indices, distances: Distances, reference: Reference | None, method: str
) -> Float[Array, "queries"]:
    """`outlier_scores` after its searches."""
    scores = METHODS[method].score(indices, distances, reference)
    largest = jnp.finfo(scores.dtype).max
    return jnp.where(jnp.isfinite(distances[:, -1]), jnp.minimum(scores, largest), jnp.inf)


@jax.jit
def _reference(
    indices: Indices, distances: Distances, distinct_distances: Float[Array, "rows k+1"]
) -> Reference:
    nearest_distinct = jnp.nan_to_num(distinct_distances[:, 0], posinf=0)
    radii = _positive(jnp.maximum(distances[:, -1], nearest_distinct))

    dimensions = jnp.ones_like(radii)
    if distinct_distances.shape[1] > 1:
        inverses, has_neighbors = mean_log_ratio(distinct_distances)
        overall = reciprocal(inverses.mean(where=has_neighbors), 1)
        dimensions = jnp.where(inverses > 0, reciprocal(inverses, 1), overall)
    return Reference(radii, _mean_reaches(indices, distances, radii), dimensions)


def _positive(lengths: Array) -> Array:
    """Makes lengths safe to divide by. They are 0 only if all rows are copies of each other."""
    limits = jnp.finfo(lengths.dtype)
    return lengths.clip(limits.tiny, limits.max)


def _mean_reaches(indices: Indices, distances: Distances, radii: Array) -> Array:
    return _positive(jnp.maximum(distances, radii[indices]).mean(axis=1))


def _distance(indices: Indices, distances: Distances, reference: None) -> Array:
    return distances[:, -1]


def _lof(indices: Indices, distances: Distances, reference: Reference) -> Array:
    mean_reaches = _mean_reaches(indices, distances, reference.radii)
    return (mean_reaches[:, None] / reference.mean_reaches[indices]).mean(axis=1)


def _log_dao(indices: Indices, distances: Distances, reference: Reference) -> Array:
    neighbor_radii = reference.radii[indices]
    radii = jnp.where(distances[:, -1:] > 0, distances[:, -1:], neighbor_radii[:, :1])
    log_terms = reference.dimensions[indices] * (jnp.log(radii) - jnp.log(neighbor_radii))
    return jax.nn.logsumexp(log_terms, axis=1) - jnp.log(indices.shape[1])


@dataclasses.dataclass(frozen=True)
class Method:
    """A score from each query's neighbours, and whether it reads their `Reference`."""

    score: Callable[[Indices, Distances, Any], Float[Array, "queries"]]
    reads_reference: bool


METHODS = {
    "distance": Method(_distance, reads_reference=False),
    "lof": Method(_lof, reads_reference=True),
    "dao": Method(_log_dao, reads_reference=True),
}
