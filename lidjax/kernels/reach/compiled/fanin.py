"""Neighbour lists as trees of a fixed width, so that combining them is a few dense gathers."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, Shaped

from lidjax.kernels.backend import on_cpu

_PIECE_WIDTH = 8

Table = Shaped[Array, "table_rows lanes"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FanIn:
    """Levels of indices into a table whose rows are the nodes, one empty row, then the pieces.

    The last level has a column for each node, which lists the rows to combine into it. A list that
    is too long for it is cut into pieces, which earlier levels combine into rows of their own. So
    memory is proportional to the edges, whatever the largest degree.

    Attributes:
        levels: The table row to read for each slot. Padding reads the empty row.
        entries: The adjacency entry behind each slot, or -1 for a piece or for padding.
    """

    levels: tuple[Int[Array, "width _"], ...]
    entries: tuple[Int[Array, "width _"], ...]

    @property
    def num_nodes(self) -> int:
        return self.levels[-1].shape[1]

    @property
    def table_rows(self) -> int:
        return 1 + sum(level.shape[1] for level in self.levels)

    def keeping(self, is_kept: Bool[Array, "entries"]) -> Self:
        """The same lists, with padding in place of the entries that are not kept."""
        levels = (
            jnp.where((entries < 0) | is_kept[entries], level, self.num_nodes)
            for level, entries in zip(self.levels, self.entries, strict=True)
        )
        return dataclasses.replace(self, levels=tuple(levels))

    def spread(self, table: Table, combine: Callable[[Array, Array], Array]) -> Table:
        """Combines each node's row with its neighbours'. Zeros must be neutral to `combine`."""

        def combine_and_store(table: Table, level: Array, start: int, own: list[Array]) -> Table:
            def combined() -> Array:
                unchecked: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
                rows = [table.at[slot].get(**unchecked) for slot in level]
                return functools.reduce(combine, own + rows)  # lax.reduce is slow on bytes.

            return jax.lax.dynamic_update_slice_in_dim(table, _unfused(combined, level), start, 0)

        start = self.num_nodes + 1
        for level in self.levels[:-1]:
            table = combine_and_store(table, level, start, own=[])
            start += level.shape[1]
        return combine_and_store(table, self.levels[-1], 0, own=[table[: self.num_nodes]])


def _unfused(compute: Callable[[], Array], level: Array) -> Array:
    """`compute()`, kept apart from the update of the table that it reads.

    XLA would fuse the two on a CPU, and then run them on one thread, an element at a time. A branch
    that is always taken prevents that. An accelerator gets none: it would wait for the host.
    """
    if not on_cpu():
        return compute()
    return jax.lax.cond(level[0, 0] >= 0, compute, lambda: jnp.zeros_like(compute()))


def fan_in(offsets: np.ndarray, neighbors: np.ndarray, entries: np.ndarray) -> FanIn:
    """Builds the levels on the host, from neighbour lists in CSR form.

    `entries` gives the adjacency entry of each neighbour.
    """
    num_nodes, num_entries = len(offsets) - 1, int(offsets[-1])
    last_width = 4 if num_entries < 2 * _PIECE_WIDTH * num_nodes else _PIECE_WIDTH

    # Items are numbered: the entries, one item of padding, then the pieces as they are made.
    # A node's list is a range of items, followed by a range that the latest cut left over.
    padding, next_piece = num_entries, num_entries + 1
    starts, lengths = offsets[:-1].astype(np.int32), np.diff(offsets).astype(np.int32)
    leftover_starts, leftover_lengths = np.zeros_like(starts), np.zeros_like(lengths)
    levels = []
    while len(long := np.flatnonzero(lengths > last_width)):
        # A piece shortens its list by _PIECE_WIDTH - 1. Cut no more pieces than the list needs.
        enough_pieces = -(-(lengths[long] - last_width) // (_PIECE_WIDTH - 1))
        num_pieces = np.minimum(enough_pieces, -(-lengths[long] // _PIECE_WIDTH))
        first_pieces = np.cumsum(num_pieces, dtype=np.int32) - num_pieces
        pieces = np.arange(num_pieces.sum(), dtype=np.int32)
        piece_starts = np.repeat(starts[long] - _PIECE_WIDTH * first_pieces, num_pieces)
        list_ends = np.repeat(starts[long] + lengths[long], num_pieces)
        items = piece_starts + _PIECE_WIDTH * pieces + _slots(_PIECE_WIDTH)
        levels.append(np.where(items < list_ends, items, padding))

        leftover_starts[long] = starts[long] + _PIECE_WIDTH * num_pieces
        leftover_lengths[long] = np.maximum(lengths[long] - _PIECE_WIDTH * num_pieces, 0)
        starts[long], lengths[long] = next_piece + first_pieces, num_pieces
        next_piece += len(pieces)

    slots = _slots(last_width)
    items = np.where(slots < lengths, starts, leftover_starts - lengths) + slots
    levels.append(np.where(slots < lengths + leftover_lengths, items, padding))

    later_rows = np.arange(num_nodes, num_nodes + next_piece - num_entries)
    row_of_item = np.concatenate([neighbors[:num_entries], later_rows], dtype=np.int32)
    rows: Any = tuple(row_of_item.take(items) for items in levels)
    entry_of_item: Any = np.concatenate([entries[:num_entries], [-1]], dtype=np.int32)
    return FanIn(rows, tuple(entry_of_item.take(items, mode="clip") for items in levels))


def _slots(width: int) -> Int[np.ndarray, "width 1"]:
    return np.arange(width, dtype=np.int32)[:, None]
