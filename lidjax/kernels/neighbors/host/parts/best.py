"""The k nearest rows found so far for each query, kept on the host."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from lidjax.kernels import threads
from lidjax.kernels.neighbors.rounding import TOLERANCE

MISSING = -1  # The row of a neighbour that has not been found.
_MOST_PENDING = 2**21  # Pairs that wait to be merged.
_LEAST_THREADED = 2**14

Found = tuple[Int[np.ndarray, "queries k"], Float[np.ndarray, "queries k"]]


class Pairs(NamedTuple):
    """Measured pairs of a query and a row, in any order."""

    queries: Int[np.ndarray, "pairs"]
    rows: Int[np.ndarray, "pairs"]
    distances: Float[np.ndarray, "pairs"]

    def where(self, keep: np.ndarray) -> "Pairs":
        picked = np.flatnonzero(keep)
        return Pairs(*(field.take(picked) for field in self))

    def both_ways(self) -> "Pairs":
        """When the queries are the rows, one distance serves both ends."""
        return join([self, Pairs(self.rows, self.queries, self.distances)])


def join(parts: Iterable[Pairs]) -> Pairs:
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def in_batches(stream: Iterable[Pairs], least: int) -> Iterator[Pairs]:
    """The pairs, joined into batches of at least so many. The last may have fewer, but not none."""
    pending: list[Pairs] = []
    count = 0
    for pairs in stream:
        pending.append(pairs)
        count += len(pairs.rows)
        if count >= least:
            yield join(pending)
            pending, count = [], 0
    if count:
        yield join(pending)


class Best(NamedTuple):
    rows: Int[np.ndarray, "queries k"]
    distances: Float[np.ndarray, "queries k"]  # Ascending; inf where the row is missing.
    radius: Float[np.ndarray, "queries"]  # Only a row nearer than this is still of interest.


def stacked(parts: Iterable[Best]) -> Best:
    return Best(*map(np.concatenate, zip(*parts, strict=True)))


def nothing_found(num_queries: int, k: int) -> Best:
    return Best(
        rows=np.full((num_queries, k), MISSING, np.int32),
        distances=np.full((num_queries, k), np.inf, np.float32),
        radius=np.full(num_queries, np.inf, np.float32),
    )


def from_guesses(
    rows: Int[np.ndarray, "queries guesses"],
    distances: Float[np.ndarray, "queries guesses"],
    k: int,
) -> Best:
    """A start for the search: the k-th nearest guess gives each query its first radius.

    The search will find the guesses within that radius again. Only those that tie with the k-th
    are kept, so that no row is listed twice.
    """
    missing = ((0, 0), (0, max(k - rows.shape[1], 0)))
    rows, distances = np.pad(rows, missing), np.pad(distances, missing, constant_values=np.inf)
    radius = np.sort(distances, axis=1)[:, k - 1] * np.float32(1 - TOLERANCE)
    distances = np.where(distances >= radius[:, None], distances, np.float32(np.inf))
    return Best(*nearest_of(rows, distances, k), radius)


def nearest_of(
    rows: Int[np.ndarray, "queries found"], distances: Float[np.ndarray, "queries found"], k: int
) -> tuple[Int[np.ndarray, "queries k"], Float[np.ndarray, "queries k"]]:
    rows, distances = _from_keys(np.sort(_keys(distances, rows), axis=1)[:, :k])
    return np.where(np.isinf(distances), MISSING, rows), distances


def of_interest(best: Best, pairs: Pairs) -> Pairs:
    return pairs.where(pairs.distances < best.radius.take(pairs.queries))


def merged(best: Best, stream: Iterable[Pairs], workers: int = 1) -> Best:
    """`best` with the nearest of these pairs, which are new and `of_interest`."""

    def merge(best: Best, pairs: Pairs) -> Best:
        if workers == 1 or len(pairs.rows) < _LEAST_THREADED:
            return _merge(best, pairs)

        def of_some(some: slice) -> Best:
            own = pairs.where((some.start <= pairs.queries) & (pairs.queries < some.stop))
            own = own._replace(queries=own.queries - some.start)
            return _merge(Best(*(field[some] for field in best)), own)

        shares = threads.slices(len(best.rows), -(-len(best.rows) // workers))
        return stacked(threads.in_parallel(of_some, shares))

    return functools.reduce(merge, in_batches(stream, _MOST_PENDING), best)


def _merge(best: Best, pairs: Pairs) -> Best:
    """Lays each query's new pairs beside its old ones, and sorts each such row of a table."""
    k = best.rows.shape[1]
    new_keys, offsets = _by_query(_keys(pairs.distances, pairs.rows), pairs.queries, len(best.rows))
    new_keys = np.append(new_keys, _keys(np.float32(np.inf), np.int32(MISSING)))
    starts, counts = offsets[:-1], np.diff(offsets)

    keys = _keys(best.distances, best.rows)
    # Queries with like numbers of new pairs share a table, so that little of it is padding.
    fewest, most = 1, max(k // 2, 4)
    while fewest <= counts.max():
        queries = np.flatnonzero((counts >= fewest) & (counts <= most))
        places = np.arange(most, dtype=np.int32)
        picked = np.where(places < counts[queries, None], starts[queries, None] + places, -1)
        table = np.hstack([keys.take(queries, axis=0), new_keys.take(picked)])
        table.sort(axis=1)
        keys[queries] = table[:, :k]
        fewest, most = most + 1, 2 * most
    rows, distances = _from_keys(keys)
    radius = np.minimum(best.radius, distances[:, -1] * np.float32(1 - TOLERANCE))
    return Best(np.where(np.isinf(distances), MISSING, rows), distances, radius)


def _by_query(keys: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The keys sorted by query, and where each query's begin.

    To transpose a sparse matrix, SciPy runs a counting sort, which is far faster than `argsort`.
    """
    one_per_column = np.arange(len(keys) + 1, dtype=np.int32)
    table = sparse.csc_array((keys, queries, one_per_column), (count, len(keys))).tocsr()
    return table.data, table.indptr


def _keys(distances: np.ndarray | np.float32, rows: np.ndarray | np.int32) -> np.ndarray:
    """Integers that sort by distance and then by row. The bits of a distance sort as it does."""
    keys = np.left_shift(distances.view(np.int32), 32, dtype=np.int64)
    keys |= rows.astype(np.uint32)
    return keys


def _from_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys.astype(np.int32), (keys >> 32).astype(np.int32).view(np.float32)
