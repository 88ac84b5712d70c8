"""The k nearest rows found so far for each query: first guessed, and then improved."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from lidjax.kernels import threads
from lidjax.kernels.neighbors.rounding import TOLERANCE

MISSING = -1  # The row of a neighbour that has not been found.
_MOST_PENDING = 2**21  # Pairs that wait to be merged.
_LEAST_THREADED = 2**14
_SPARE = 2  # Guesses beyond k: the query itself, and one that the screening may have misjudged.
_LEAST_GROUPS = 32
_KEYS_AT_ONCE = 2**21

Fields = TypeVar("Fields", bound=tuple)
Indices = Int[np.ndarray, "pairs"]
Found = tuple[Int[np.ndarray, "queries k"], Float[np.ndarray, "queries k"]]
# From queries, a tile for each and a number of groups, to the keys of `screen.group_winners`.
Winners = Callable[[Indices, Indices, int], Int[np.ndarray, "pairs groups"]]


class Pairs(NamedTuple):
    """Measured pairs of a query and a row, in any order."""

    queries: Indices
    rows: Indices
    distances: Float[np.ndarray, "pairs"]

    def where(self, keep: np.ndarray) -> "Pairs":
        picked = np.flatnonzero(keep)
        return Pairs(*(field.take(picked) for field in self))

    def both_ways(self) -> "Pairs":
        """When the queries are the rows, one distance serves both ends."""
        return join([self, Pairs(self.rows, self.queries, self.distances)])


def join(parts: Iterable[Fields]) -> Fields:
    """Named tuples of arrays, joined field by field."""
    first, *others = parts
    return type(first)(*map(np.concatenate, zip(first, *others, strict=True)))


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


def nothing_found(num_queries: int, k: int) -> Best:
    return Best(
        rows=np.full((num_queries, k), MISSING, np.int32),
        distances=np.full((num_queries, k), np.inf, np.float32),
        radius=np.full(num_queries, np.inf, np.float32),
    )


def first_guesses(
    winners: Winners,
    measure: Callable[[Indices, Indices], Pairs],
    homes: Int[np.ndarray, "queries"],
    real: Bool[np.ndarray, "tiles size"],
    k: int,
) -> Best:
    """Looks in each query's home tile, and in as many of the tiles beside it as k calls for.

    A query whose guesses were mostly its own copies tries again with four times as many.
    """
    num_tiles, size = real.shape

    def guess(queries: Indices, count: int) -> Best:
        groups = min(max(_LEAST_GROUPS, 1 << (2 * count - 1).bit_length()), size)
        span = min(-(-2 * count // size), num_tiles)
        first = np.clip(homes[queries] - span // 2, 0, num_tiles - span)
        keys = np.hstack([winners(queries, first + step, groups) for step in range(span)])
        if span == 1:
            places = first[:, None] * size + np.sort(keys, axis=1)[:, :count] % size
        else:
            picked = np.argsort(keys, axis=1)[:, :count]
            slots = np.take_along_axis(keys, picked, axis=1) % size
            places = (first[:, None] + picked // groups) * size + slots
        distances = measure(np.repeat(queries, places.shape[1]), places.ravel()).distances
        distances = np.where(real.ravel()[places], distances.reshape(places.shape), np.inf)
        return from_guesses(places, distances, k)

    best = nothing_found(len(homes), k)
    lacking, count = np.arange(len(homes), dtype=np.int32), k + _SPARE
    for _ in range(3):
        for step in threads.slices(len(lacking), _KEYS_AT_ONCE // max(4 * count, _LEAST_GROUPS)):
            for whole, part in zip(best, guess(lacking[step], count), strict=True):
                whole[lacking[step]] = part
        if count >= real.size:
            break
        lacking, count = lacking[np.isinf(best.radius[lacking])], 4 * count
    return best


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
        return join(threads.in_parallel(of_some, shares))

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
