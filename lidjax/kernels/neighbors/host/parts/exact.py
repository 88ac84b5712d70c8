"""The measuring step that every method on the host ends with."""

import itertools

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from lidjax.kernels.neighbors.host.parts import screen
from lidjax.kernels.neighbors.host.parts.best import Indices, Pairs
from lidjax.kernels.neighbors.host.parts.tiling import Tiled
from lidjax.kernels.neighbors.request import Request
from lidjax.kernels.neighbors.rounding import copy_tolerance
from lidjax.kernels.neighbors.source import Matrix, difference, row_lengths

_ENTRIES_AT_ONCE = 2**17

Distances = Float[np.ndarray, "pairs"]


def measure(
    request: Request, tiled_queries: Tiled, tiled_rows: Tiled, queries: Indices, rows: Indices
) -> Pairs:
    """The distances of these pairs, given by their places in the tiled clouds.

    A pair that does not count, such as a row and itself, has the distance inf.
    """
    distances = screen.pair_distances(tiled_queries.values, tiled_rows.values, queries, rows)
    if request.among_themselves:
        distances[queries == rows] = np.inf
    query_ids = tiled_queries.members.take(queries)
    close = np.flatnonzero(distances < request.queries.close.take(query_ids))
    distances[close] = exact_distances(request, query_ids[close], tiled_rows.members[rows[close]])
    return Pairs(queries, rows, distances)


def measure_few(request: Request, queries: Indices, rows: Indices) -> Pairs:
    """`measure` on the host, by rows of the clouds. For a few pairs a kernel starts too slowly."""
    gaps = request.rows.values.take(rows, axis=0)
    gaps -= request.queries.values.take(queries, axis=0)
    distances = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
    close = np.flatnonzero(distances < request.queries.close.take(queries))
    if len(close):
        distances[close] = exact_distances(request, queries[close], rows[close])
    return Pairs(queries, rows, distances)


def exact_distances(request: Request, queries: Indices, rows: Indices) -> Distances:
    """From the numbers as the user stored them, in float64. A skipped copy has the distance inf."""
    asked, searched = request.queries, request.rows
    distances = np.empty(len(rows))
    for step in _steps(request, queries, rows):
        a = asked.source.read(asked.ids[queries[step]])
        b = searched.source.read(searched.ids[rows[step]])
        gaps = difference(a, b)
        found = row_lengths(gaps) * searched.scale
        suspects = np.flatnonzero(found <= asked.copy_reach[queries[step]])
        if request.skip_copies and len(suspects):
            copies = _are_copies(a[suspects], b[suspects], gaps[suspects], request)
            found[suspects[copies]] = np.inf
        distances[step] = found
    return distances


def _steps(request: Request, queries: Indices, rows: Indices) -> list[slice]:
    """Slices of the pairs that can be read at once. Sparse rows may differ greatly in length."""
    if not sparse.issparse(request.rows.values):
        return request.rows.source.steps(len(rows))
    entries = sum(
        cloud.values.indptr[picked + 1] - cloud.values.indptr[picked]
        for cloud, picked in ((request.queries, queries), (request.rows, rows))
    )
    starts = np.unique(np.cumsum(entries) // _ENTRIES_AT_ONCE, return_index=True)[1]
    return [slice(start, stop) for start, stop in itertools.pairwise([*starts, len(rows)])]


def _are_copies(a: Matrix, b: Matrix, gaps: Matrix, request: Request) -> Bool[np.ndarray, "pairs"]:
    if not row_lengths(gaps).any():
        return np.ones(gaps.shape[0], bool)  # This common case needs no pass over all rows.
    scales, precision = request.rows.source.column_scales, request.queries.precision
    a, b = abs(a.astype(np.float64)), abs(b.astype(np.float64))
    if not sparse.issparse(gaps):
        sizes = np.maximum(a, b)
        tolerances = copy_tolerance(sizes, sizes.max(axis=1, keepdims=True), scales, precision)
        return (abs(gaps) <= tolerances).all(axis=1)
    sizes = a.maximum(b)
    peaks = np.repeat(sizes.max(axis=1).toarray().ravel(), np.diff(sizes.indptr))
    sizes.data = copy_tolerance(sizes.data, peaks, scales[sizes.indices], precision)
    return (abs(gaps) - sizes).max(axis=1).toarray().ravel() <= 0
