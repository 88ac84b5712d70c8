"""The search as one compiled program, for traced rows, several devices, and accelerators.

Nothing about the rows is known while it is traced, so it scores every pair.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy import sparse

from lidjax.kernels import backend, rows
from lidjax.kernels.neighbors.compiled import metrics
from lidjax.kernels.neighbors.compiled.gradients import with_gradient
from lidjax.kernels.neighbors.compiled.loop import Found, search_groups, top
from lidjax.kernels.neighbors.compiled.metrics import Points
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.neighbors.rounding import EPSILON
from lidjax.kernels.neighbors.source import Source, as_source
from lidjax.kernels.sharding import count_shards, on_shards, shared_out
from lidjax.kernels.sparse import SparseMatrix, from_jax, from_scipy
from lidjax.kernels.threads import Progress

_TWO_FLOAT32_EPSILON = 2.0**-48
_METRICS = {
    "euclidean": metrics.euclidean,
    "cosine": metrics.euclidean,  # On unit rows.
    "jaccard": metrics.jaccard,
    "precomputed": metrics.precomputed,
}


def build(x: rows.CheckedRows) -> rows.CheckedRows:
    """The program lays the rows out itself, in a form that suits the queries too."""
    return x


def search(x: rows.CheckedRows, request: Request, progress: Progress) -> Answer:
    """A missing neighbour has the number of rows as its index. One program reports no progress."""
    sides = [x] if request.among_themselves else [x, request.queries]
    matrices, masks = [side.matrix for side in sides], [side.mask for side in sides]
    from_numpy = all(isinstance(array, np.ndarray) for array in matrices + masks)
    if not from_numpy or x.metric == "precomputed" or count_shards() > 1:
        return Answer(*_search_arrays(matrices, masks, request))

    # NumPy rows are padded, so that a few programs serve all numbers of rows.
    def padded(array: np.ndarray, mode: Any) -> np.ndarray:
        spare = rows.padded_size(len(array), least=64) - len(array)
        return np.pad(array, [(0, spare)] + [(0, 0)] * (array.ndim - 1), mode)

    matrices = [padded(matrix, "edge") for matrix in matrices]
    with jax.core.eval_context():
        found = _search_arrays(matrices, [padded(mask, "constant") for mask in masks], request)
        indices, distances = (np.asarray(part)[: request.queries.shape[0]] for part in found)
        return Answer(*jax.device_put((np.minimum(indices, x.shape[0]), distances)))


def _search_arrays(matrices: list[Any], masks: list[Any], request: Request) -> Found:
    """The lists hold the rows and, unless they are their own queries, the queries."""
    points, metric = as_points(matrices, masks, request.rows.metric)
    return _search(points, request.k, metric, request.skip_copies, backend.blocks())


def as_points(matrices: list[Any], masks: list[Any], metric: str) -> tuple[list[Points], str]:
    """The rows and queries with all their digits, and the metric that is left to apply."""
    if _keeps_more_digits_on_host(matrices, metric):
        on_host = [np.asarray(matrix) for matrix in matrices]
        return _in_two_parts(on_host, masks, unit=metric == "cosine"), "euclidean"
    return _as_points(matrices, masks, metric), metric


def _keeps_more_digits_on_host(matrices: list[Any], metric: str) -> bool:
    """Whether the rows are at hand, and would be rounded by float32 or by scaling to length 1."""
    if backend.is_traced(matrices) or not all(isinstance(m, np.ndarray | Array) for m in matrices):
        return False
    if metric == "cosine":
        return isinstance(matrices[0], np.ndarray) and not rows.jax_has_float64()
    return metric == "euclidean" and any(map(rows.outgrows_float32, matrices))


def _as_points(matrices: list[Any], masks: list[Any], metric: str) -> list[Points]:
    """The rows in the layout that is faster for them, dense or sparse, and the queries alike."""
    if metric == "euclidean" and all(map(_holds_long_integers, matrices)):
        return list(map(_integers_in_two_parts, matrices, masks))
    values = [rows.as_rows(matrix) for matrix in matrices]
    searched = values[0]
    if isinstance(searched, SparseMatrix) and rows.stays_sparse(
        len(searched.values), searched.shape
    ):
        values = [searched, *map(_as_sparse, matrices[1:])]
    else:
        values = list(map(rows.as_dense, values))
    precision = max(float(jnp.finfo(rows.stored(v).dtype).eps) for v in values)
    return [Points(v, used, precision=precision) for v, used in zip(values, masks, strict=True)]


def _in_two_parts(matrices: list[np.ndarray], masks: list[Any], unit: bool) -> list[Points]:
    """Host rows as float32 values and what those leave over, so that they keep 48 bits."""

    def finite_rows(matrix: np.ndarray, mask: Any) -> Source:
        known = True if backend.is_traced(mask) else np.asarray(mask)
        return as_source(matrix, known & np.isfinite(matrix).all(axis=1), unit)

    def split(source: Source, mask: Any) -> Points:
        exact, used = np.zeros(source.matrix.shape), np.zeros(len(source.matrix), bool)
        exact[source.used] = source.read_about(source.used, origin)
        used[source.used] = True
        values: Any = exact.astype(np.float32)
        residual = (exact - values).astype(np.float32)
        return Points(values, mask & used, residual, scales, precision)

    sources = list(map(finite_rows, matrices, masks))
    origin, precision = sources[0].origin, sources[-1].precision_beside(sources[0].precision)
    precision = precision and max(precision, _TWO_FLOAT32_EPSILON)
    scales: Any = np.float32(sources[0].column_scales) if len(sources[0].used) else None
    return list(map(split, sources, masks))


def _holds_long_integers(matrix: Any) -> bool:
    return isinstance(matrix, jax.Array) and matrix.dtype in (np.int32, np.uint32)


def _integers_in_two_parts(matrix: Array, mask: Any) -> Points:
    """Float32 holds 24 of their 32 bits."""
    low_bits = jnp.where(abs(jnp.float32(matrix)) < 1 / EPSILON, 0, matrix & 255)
    return Points(jnp.float32(matrix - low_bits), mask, jnp.float32(low_bits), precision=0.0)


def _as_sparse(matrix: Any) -> SparseMatrix:
    if isinstance(matrix, SparseMatrix):
        return matrix
    if not backend.is_traced(matrix):
        return from_scipy(matrix if sparse.issparse(matrix) else np.asarray(matrix, np.float32))
    if isinstance(matrix, jax.Array):
        from jax.experimental.sparse import BCOO  # It is slow to import.

        matrix = BCOO.fromdense(matrix, nse=matrix.size)
    return from_jax(matrix)


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4))
def _search(
    points: list[Points],
    k: int,
    metric: str,
    skip_copies: bool,
    blocks: backend.Blocks,
) -> Found:
    points = _finite_tables(points) if metric == "precomputed" else [_finite(p) for p in points]
    if metric == "cosine":
        points = [metrics.unit_rows(p) for p in points]
    points = _without_empty_columns(points)
    x, q = points[0], points[-1]
    own_row = jnp.int32(0) if len(points) == 1 else None

    def run(asked: Array, x: Points, q: Points, own_row: Array | None) -> Found:
        bound = _METRICS[metric](x, q, blocks)
        indices, distances = search_groups(
            bound, x, q, asked, k, own_row=own_row, skip_copies=skip_copies, blocks=blocks
        )
        return indices, distances * metrics.power_of_two(bound.unit_exponent)

    # Sparse rows and tables stay whole on every device, and the queries are shared out instead.
    queries, fixed = jnp.arange(len(q.used), dtype=jnp.int32), jax.lax.stop_gradient((x, q))
    if count_shards() > 1 and metric != "precomputed" and not isinstance(x.values, SparseMatrix):
        indices, distances = _by_shards_of_rows(run, queries, *fixed, own_row)
    else:
        indices, distances = shared_out(run, queries, *fixed, own_row)
    picked = jnp.minimum(indices, len(x.used) - 1)
    if metric == "precomputed":
        looked_up = jnp.asarray(q.values)[queries[:, None], picked]
        distances = jnp.where(jnp.isinf(distances), jnp.inf, looked_up)
    elif metric != "jaccard":
        distances = with_gradient(distances, x.values, q.values, picked)
    return indices, distances


def _by_shards_of_rows(
    run: Callable[..., Found], queries: Array, x: Points, q: Points, own_row: Array | None
) -> Found:
    """Each device searches its own rows for all queries, and the nearest of their finds win."""
    scales = metrics.column_scales(x)

    def on_one_device(share: Any, queries: Array, q: Points, scales: Array, own_row: Any) -> Found:
        (values, used, residual), ids = share
        own = None if own_row is None else own_row - ids[0]
        own_rows = Points(values, used, residual, scales, x.precision)
        indices, distances = run(queries, own_rows, q, own)
        return indices + ids[0], distances

    parts = (x.values, x.used, x.residual)
    padded = jax.tree.map(lambda a: metrics.pad_rows(a, count_shards()), parts)
    ids = jnp.arange(len(padded[0]), dtype=jnp.int32)
    found = on_shards(on_one_device, (padded, ids), queries, q, scales, own_row)
    indices, distances = (a.swapaxes(0, 1).reshape(len(q.used), -1) for a in found)
    negated, picked = top(-distances, found[0].shape[-1])
    indices = jnp.take_along_axis(indices, picked, axis=1)
    return jnp.where(jnp.isinf(negated), len(x.used), indices), -negated


def _finite(points: Points) -> Points:
    """Takes rows that are not finite out of use, and clears all rows that are not in use."""
    used = points.used & (rows.row_sums(points.values, lambda v: 1.0 - jnp.isfinite(v)) == 0)
    values = rows.map_values(points.values, lambda v, keep: jnp.where(keep, v, 0), used)
    return dataclasses.replace(points, values=values, used=used)


def _finite_tables(tables: list[Points]) -> list[Points]:
    """A point with a NaN spoils a column as well as a row. Only that point is taken out of use."""
    x, q = tables[0], tables[-1]
    distances = jnp.asarray(q.values)
    finite = jnp.isfinite(distances) & (distances >= 0)
    others = x.used & ~jnp.eye(len(x.used), dtype=bool)
    used = x.used & (jnp.isfinite(jnp.asarray(x.values)) & others).any(axis=1)
    query_used = (used if len(tables) == 1 else q.used) & (finite | ~used).all(axis=1)
    q = Points(jnp.where(finite, distances, jnp.inf), query_used)
    return [q] if len(tables) == 1 else [Points(x.values, used), q]


def _without_empty_columns(points: list[Points]) -> list[Points]:
    """A block of sparse queries is made dense, so columns that hold no entry are dropped first."""
    matrices = [p.values for p in points if isinstance(p.values, SparseMatrix)]
    entries = sum(len(matrix.values) for matrix in matrices)
    if not matrices or matrices[0].shape[1] <= entries:
        return points
    columns = jnp.unique(
        jnp.concatenate([matrix.columns for matrix in matrices]),
        size=entries,
        fill_value=matrices[0].shape[1],
    )

    def narrowed(matrix: SparseMatrix) -> SparseMatrix:
        renumbered = jnp.searchsorted(columns, matrix.columns).astype(jnp.int32)
        shape = (matrix.shape[0], entries)
        return dataclasses.replace(matrix, columns=renumbered, shape=shape, transpose=None)

    return [
        dataclasses.replace(p, values=narrowed(m)) for p, m in zip(points, matrices, strict=True)
    ]
