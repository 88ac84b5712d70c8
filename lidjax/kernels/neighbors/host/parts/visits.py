"""Packs pairs of a query and a tile into visits, which the kernels take in one fixed shape."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Int

from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.host.parts import screen
from lidjax.kernels.neighbors.host.parts.best import Indices
from lidjax.kernels.sparse import joined_ranges


class Lists(NamedTuple):
    """Items in padded lists of one length. An owner has as many lists as its items need."""

    owners: Int[np.ndarray, "lists"]
    length: int
    slots: Int[np.ndarray, "items"]  # Each item's place in the flattened table of lists.

    def spread(self, per_item: np.ndarray, padding: float = 0) -> np.ndarray:
        """The items' values in a table of [lists, length]."""
        table = np.full(len(self.owners) * self.length, padding, per_item.dtype)
        table[self.slots] = per_item
        return table.reshape(-1, self.length)


def as_lists(owners: Indices, counts: Indices, length: int) -> Lists:
    """The items are sorted by owner, and these owners have so many each."""
    lists = -(-counts // length)
    first_slots = (np.cumsum(lists) - lists) * length
    return Lists(owners.repeat(lists).astype(np.int32), length, joined_ranges(first_slots, counts))


def as_visits(tiles: Indices) -> Lists:
    """A visit takes a list of queries to the tile that owns it. `tiles` is sorted."""
    starts = np.flatnonzero(np.r_[True, tiles[1:] != tiles[:-1]][: len(tiles)])
    counts = np.diff(starts, append=len(tiles))
    # Larger visits multiply faster, but on average half of each tile's last visit is padding.
    visitors, per_tile = blocks().visitors, len(tiles) / max(len(counts), 1)
    if per_tile < visitors / 2:
        visitors //= 4
    elif per_tile > 8 * visitors or (counts % (4 * visitors) == 0).sum() > len(counts) / 2:
        visitors *= 4
    return as_lists(tiles[starts], counts, visitors)


def run_visits(
    kernel: Callable[..., Array],
    whole: screen.Visited,
    visits: Lists,
    *per_pair: Any,
    **static: int,
) -> np.ndarray:
    """One of the kernels of `screen`, on every visit. It gets the queries' places first."""
    _, size, width = whole[1].shape
    # `any_within` keeps only the best of a visit's scores, so more visits fit in the cache.
    pairs = 2 * blocks().visited if kernel is screen.any_within else blocks().visited
    per_step = max(pairs // (size * max(visits.length, width)), 1)
    lists = visits.owners, *map(visits.spread, per_pair)
    return screen.run(kernel, whole, lists, per_step, steps=32, **static)
