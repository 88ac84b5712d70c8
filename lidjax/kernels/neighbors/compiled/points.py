"""Brings rows of any kind to the form that the compiled search takes, with all their digits."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy import sparse

from lidjax.kernels import backend, rows
from lidjax.kernels.neighbors.compiled.directions import unit_rows
from lidjax.kernels.neighbors.compiled.metrics import Points
from lidjax.kernels.neighbors.rounding import EPSILON
from lidjax.kernels.neighbors.source import Source, as_source
from lidjax.kernels.sparse import SparseMatrix, from_jax, from_scipy

_TWO_FLOAT32_EPSILON = 2.0**-48


def as_points(
    matrices: Sequence[Any], masks: Sequence[Any], metric: str
) -> tuple[list[Points], str]:
    """The rows and, unless they are their own queries, the queries; and the metric that is left."""
    if _keeps_more_digits_on_host(matrices, metric):
        on_host = [np.asarray(matrix) for matrix in matrices]
        points, metric = _in_two_parts(on_host, masks, unit=metric == "cosine"), "euclidean"
    else:
        points = _as_points(matrices, masks, metric)
    return (points if backend.is_traced(points) else jax.device_put(points)), metric


def prepared(points: list[Points], metric: str) -> list[Points]:
    """The first step inside the program: finite rows alone, and of length 1 for the cosine."""
    if metric == "precomputed":
        return _finite_tables(points)
    points = _without_empty_columns([_finite(side) for side in points])
    return [unit_rows(side) for side in points] if metric == "cosine" else points


def _keeps_more_digits_on_host(matrices: Sequence[Any], metric: str) -> bool:
    """Whether the rows are at hand, and would be rounded by float32 or by scaling to length 1."""
    if backend.is_traced(matrices) or not all(isinstance(m, np.ndarray | Array) for m in matrices):
        return False
    if isinstance(matrices[0], Array) and not _holds_long_integers(matrices[0]):
        return False  # Rows on a device stay there, and the queries bring their own residual.
    if metric == "cosine":
        return isinstance(matrices[0], np.ndarray) and not rows.jax_has_float64()
    return metric == "euclidean" and any(map(rows.outgrows_float32, matrices))


def _as_points(matrices: Sequence[Any], masks: Sequence[Any], metric: str) -> list[Points]:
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
    points = [Points(v, used, precision=precision) for v, used in zip(values, masks, strict=True)]
    queries = matrices[-1]
    if (
        metric in ("euclidean", "cosine")
        and isinstance(matrices[0], Array)
        and rows.outgrows_float32(queries)
    ):
        residual: Any = np.float32(queries - np.float32(queries))
        points[-1] = dataclasses.replace(points[-1], residual=residual)
    return points


def _in_two_parts(matrices: list[np.ndarray], masks: Sequence[Any], unit: bool) -> list[Points]:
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
