"""Hands coordinates to the estimators that read more than distances."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, Int
from scipy import sparse

from lidjax.errors import InputError, check_choice
from lidjax.kernels import rows
from lidjax.kernels.backend import is_traced
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.estimate import Estimate
from lidjax.measures.estimators.record import Estimator, Offsets

MAX_CLOUD_ROWS = 2500  # The estimators of a whole cloud read every pair, so they take a sample.
_NUMBERS_PER_BATCH = 2**23
_MAX_HOST_BATCH = 512


def geometry_of_rows(
    estimator: Estimator,
    x: Any,
    indices: Int[Array, "queries neighbors"],
    *,
    queries: Any = None,
    mask: Any = None,
    metric: str = "euclidean",
) -> Float[Array, "queries ..."] | None:
    """The estimator's `geometry` of each query's neighbours, or None if it has no such function.

    `indices` is what `knn` found with these arguments.
    """
    if estimator.geometry is None:
        return None
    x = rows.checked_rows(x, mask=mask)
    queries = x if queries is None else rows.checked_rows(queries)
    if all(isinstance(a, np.ndarray) for a in (x, queries, indices)):
        return _map_on_host(x, queries, indices, estimator.geometry, metric == "cosine")
    if metric != "cosine":
        x, queries = rows.shifted_to_origin(x, queries, mask=mask)
    x, queries = rows.as_rows(x), rows.as_rows(queries)
    return _map_neighborhoods(x, queries, indices, estimator.geometry, metric == "cosine")


def estimate_whole_cloud(
    estimator: Estimator, x: Any, k: int, *, mask: Any = None, metric: str = "euclidean"
) -> Estimate:
    """Runs a global estimator on the host. Every row in the mask gets the cloud's value."""
    check_choice("metric", metric, ("euclidean", "cosine"))
    x = rows.checked_rows(x, mask=mask)
    mask = rows.checked_mask(mask, x.shape[0])

    def on_host(x: Any, mask: Any) -> np.ndarray:
        assert estimator.whole_cloud is not None
        points = _dense_sample(x, np.asarray(mask), metric == "cosine")
        enough_rows = len(points) > estimator.neighbors(k)
        return np.asarray(estimator.whole_cloud(points, k) if enough_rows else np.nan, np.float32)

    scalar = jax.ShapeDtypeStruct((), np.float32)
    if not is_traced(x, mask):
        value: Any = on_host(x, mask)
    elif isinstance(x, np.ndarray | jax.Array):
        x = jax.lax.stop_gradient(x)
        value = jax.pure_callback(on_host, scalar, x, mask, vmap_method="sequential")
    else:
        raise InputError("Under jit, a global estimator needs dense rows. Call it outside jit.")
    xp: Any = jnp if is_traced(value) else np
    valid = mask & xp.isfinite(value)
    return jax.device_put(Estimate(value, xp.where(valid, value, np.float32(np.nan)), valid))


def pairwise_distances(points: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "rows rows"]:
    """For the sample of a whole cloud, which has at most MAX_CLOUD_ROWS rows."""
    return scipy.spatial.distance.squareform(scipy.spatial.distance.pdist(points))


def _map_on_host(
    x: np.ndarray,
    queries: np.ndarray,
    indices: Any,
    geometry: Callable[[Offsets], Array],
    cosine: bool,
) -> Any:
    """Gathers batches of one size in NumPy, so that one program serves any number of rows."""
    count, columns = indices.shape[1], x.shape[1]
    size = int(np.clip(_NUMBERS_PER_BATCH // (count**2 * columns), 1, _MAX_HOST_BATCH))
    batches = []
    for start in range(0, len(indices), size):
        batch = np.minimum(np.arange(start, start + size), len(indices) - 1)
        complete = indices[batch, -1] < len(x)
        centres = queries[batch, None].astype(np.float64)
        neighbors = x[np.minimum(indices[batch], len(x) - 1)].astype(np.float64)
        with np.errstate(invalid="ignore"):  # A masked or zero row gives NaN, and is not complete.
            if cosine:
                centres /= np.linalg.norm(centres, axis=2, keepdims=True)
                neighbors /= np.linalg.norm(neighbors, axis=2, keepdims=True)
            offsets = np.where(complete[:, None, None], neighbors - centres, 1)
        offsets /= np.linalg.norm(offsets, axis=2).max(axis=1)[:, None, None]
        with jax.core.eval_context():
            batches.append(np.asarray(_map_batch(offsets, geometry)))
    return np.concatenate(batches)[: len(indices)]


@functools.partial(jax.jit, static_argnames="geometry")
def _map_batch(offsets: Any, geometry: Callable[[Offsets], Array]) -> Array:
    return jax.vmap(geometry)(offsets)


@functools.partial(jax.jit, static_argnames=("geometry", "cosine"))
def _map_neighborhoods(
    x: rows.Rows,
    queries: rows.Rows,
    indices: Int[Array, "queries neighbors"],
    geometry: Callable[[Offsets], Array],
    cosine: bool,
) -> Float[Array, "queries ..."]:
    num_rows, num_columns = x.shape

    def points_at(matrix: rows.Rows, picked: Int[Array, "picked"]) -> Float[Array, "picked _"]:
        points = _dense_rows(matrix, jnp.minimum(picked, matrix.shape[0] - 1))
        return _unit_length(points) if cosine else points

    def of_query(query_and_neighbors: tuple[Array, Array]) -> Array:
        query, neighbors = query_and_neighbors
        offsets = points_at(x, neighbors) - points_at(queries, query[None])
        # A row that lacks neighbours is not used, but must not put a NaN in the gradient.
        offsets = jnp.where(neighbors[-1] < num_rows, offsets, 1)
        offsets /= jax.lax.stop_gradient(abs(offsets).max())  # So that no square overflows.
        return geometry(offsets / jnp.sqrt(jnp.square(offsets).sum(axis=1).max()))

    batch_size = max(_NUMBERS_PER_BATCH // (indices.shape[1] ** 2 * num_columns), 1)
    return jax.lax.map(of_query, (jnp.arange(len(indices)), indices), batch_size=batch_size)


def _dense_rows(x: rows.Rows, picked: Int[Array, "picked"]) -> Float[Array, "picked columns"]:
    if not isinstance(x, SparseMatrix):
        return x[picked]
    columns, values = x.padded_rows(picked)
    zeros = jnp.zeros((len(picked), x.shape[1]), values.dtype)
    return zeros.at[jnp.arange(len(picked))[:, None], columns].add(values, mode="drop")


def _unit_length(points: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """A row of zeros stays as it is."""
    peaks = jax.lax.stop_gradient(abs(points).max(axis=1, keepdims=True))
    scaled = points / jnp.where(peaks > 0, peaks, 1)
    squared_lengths = jnp.square(scaled).sum(axis=1, keepdims=True)
    return scaled / jnp.sqrt(jnp.where(peaks > 0, squared_lengths, 1))


def _dense_sample(x: Any, mask: np.ndarray, cosine: bool) -> Float[np.ndarray, "sample columns"]:
    """Distinct, finite rows of the mask, at most MAX_CLOUD_ROWS of them, always the same ones."""
    picked = np.random.default_rng(0).permutation(np.flatnonzero(mask))[:MAX_CLOUD_ROWS]
    if sparse.issparse(x):
        sample = sparse.csr_array(x)[picked]
        points = sample[:, np.unique(sample.indices)].toarray().astype(np.float64)
    else:
        points = np.asarray(x)[picked].astype(np.float64)
    points = points[np.isfinite(points).all(axis=1)]
    if cosine:
        points = points[points.any(axis=1)]
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    _, first_copies = np.unique(points, axis=0, return_index=True)
    return points[np.sort(first_copies)]
