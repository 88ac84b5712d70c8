"""Neighbour search over a host array that is too large to hold at once, a tile at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from lidjax.kernels.backend import blocks
from lidjax.kernels.sharding import count_shards

_BYTES_A_VALUE = 24  # The search holds a float32 row in up to six forms.

Host = Float[np.ndarray, "rows columns"]
Tile = tuple[Host, Bool[np.ndarray, "rows"]]  # Rows, and which are in use.
# From a tile of rows, one of queries, the columns' ranges, and the place of query 0 in the rows.
TileSearch = Callable[[Tile, Tile, np.ndarray, int | None], tuple[Any, Any]]


def outgrows(x: Any, memory_gb: float) -> bool:
    return isinstance(x, np.ndarray) and _BYTES_A_VALUE * x.size > 1e9 * memory_gb * count_shards()


def streamed(
    search: TileSearch, x: Tile, queries: Host | None, k: int, memory_gb: float, unit_rows: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each tile of queries meets each tile of rows, and keeps the k nearest so far."""
    fitting = int(1e9 * memory_gb / (2 * _BYTES_A_VALUE * x[0].shape[1]))
    # Longer tiles would only make the blocks of queries narrower.
    size = max(min(fitting, blocks().scores // blocks().queries), 1)
    asked = x if queries is None else (queries, np.ones(len(queries), bool))
    widths = _widths(x, size, unit_rows)
    indices = np.full((len(asked[0]), k), len(x[0]), np.int32)
    distances = np.full(indices.shape, np.inf)
    for first_query, query_tile in _tiles(asked, size):
        these = slice(first_query, first_query + len(query_tile[0]))
        for first_row, tile in _tiles(x, size * count_shards()):
            own = first_query - first_row if queries is None else None
            count = len(indices[these])
            rows, found = (np.asarray(a)[:count] for a in search(tile, query_tile, widths, own))
            # The sort is stable, so a missing neighbour keeps the index that it began with.
            both = np.hstack([distances[these], found])
            best = np.argsort(both, axis=1, kind="stable")[:, :k]
            distances[these] = np.take_along_axis(both, best, axis=1)
            rows = np.hstack([indices[these], rows + first_row])
            indices[these] = np.take_along_axis(rows, best, axis=1)
    return indices, distances.astype(found.dtype)


def _tiles(whole: Tile, most: int) -> Iterator[tuple[int, Tile]]:
    """Of one length, so that one program serves. The last is filled with rows out of use."""
    values, used = whole
    size = -(-len(values) // -(-len(values) // most))
    for start in range(0, len(values), size):
        part, missing = slice(start, start + size), max(start + size - len(values), 0)
        yield (
            start,
            (np.pad(values[part], ((0, missing), (0, 0))), np.pad(used[part], (0, missing))),
        )


def _widths(x: Tile, size: int, unit_rows: bool) -> Float[np.ndarray, "columns"]:
    """The sides of the whole bounding box, which decides what counts as a copy in every tile."""
    low, high = np.full((2, x[0].shape[1]), [[np.inf], [-np.inf]])
    for _, (values, used) in _tiles(x, size):
        rows = values[used]
        if unit_rows:
            rows = rows[rows.any(axis=1)].astype(np.float64)
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        if len(rows):
            low, high = np.minimum(low, rows.min(axis=0)), np.maximum(high, rows.max(axis=0))
    return (high - low).clip(0, np.finfo(np.float32).max).astype(np.float32)
