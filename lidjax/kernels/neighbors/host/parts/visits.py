"""Packs pairs of a query and a tile into visits, which the kernels take in one fixed shape."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Int

from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.host.parts import screen
from lidjax.kernels.ranges import joined_ranges

Indices = Int[np.ndarray, "pairs"]


class Visits(NamedTuple):
    """Each visit takes up to `visitors` queries to one tile.

    Attributes:
        slots: Each pair's place in the table of visits and visitors.
        places: The place of each pair's query among the coordinates on the device.
    """

    tiles: Int[np.ndarray, "visits"]
    visitors: int
    slots: Indices
    places: Indices

    def spread(self, per_pair: np.ndarray, padding: float = 0) -> np.ndarray:
        """The pairs' values in a table of [visits, visitors]."""
        table = np.full(len(self.tiles) * self.visitors, padding, per_pair.dtype)
        table[self.slots] = per_pair
        return table.reshape(-1, self.visitors)

    def run(
        self, kernel: Callable[..., Array], whole: screen.Visited, *more: Any, **static: int
    ) -> np.ndarray:
        """One of the kernels of `screen`, on every visit."""
        _, size, width = whole[1].shape
        per_step = max(blocks().visited // (size * max(self.visitors, width)), 1)
        lists = self.tiles, self.spread(self.places), *more
        return screen.run(kernel, whole, lists, per_step, steps=8, **static)


def as_visits(tiles: Indices, places: Indices) -> Visits:
    """`tiles` is sorted."""
    starts = np.flatnonzero(np.r_[True, tiles[1:] != tiles[:-1]][: len(tiles)])
    counts = np.diff(starts, append=len(tiles))
    # Larger visits multiply faster, but on average half of each tile's last visit is padding.
    visitors, per_tile = blocks().visitors, len(tiles) / max(len(counts), 1)
    if per_tile < visitors / 2:
        visitors //= 4
    elif per_tile > 8 * visitors or (counts % (4 * visitors) == 0).sum() > len(counts) / 2:
        visitors *= 4
    owners, slots = pack_into_lists(counts, visitors)
    return Visits(tiles[starts[owners]].astype(np.int32), visitors, slots, places)


def pack_into_lists(
    counts: Int[np.ndarray, "owners"], length: int
) -> tuple[Int[np.ndarray, "lists"], Int[np.ndarray, "items"]]:
    """Gives each owner as many lists of this length as its items need. Those are sorted by owner.

    Returns:
        The owner of each list, and each item's place in the flattened table of lists.
    """
    lists = -(-counts // length)
    first_slots = (np.cumsum(lists) - lists) * length
    return np.repeat(np.arange(len(counts)), lists), joined_ranges(first_slots, counts)
