"""Neighbour lists as trees of a fixed width, so that combining them is a few dense gathers."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, Shaped

_BRANCHES = 8


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FanIn:
    """Levels of indices into one table: the nodes, an empty row, then each level's results.

    A list too long for the last level, which has a column for each node, is cut into pieces that
    earlier levels combine. Memory is proportional to the edges, whatever the largest degree.
    """

    levels: tuple[Int[Array, "width _"], ...]
    entries: tuple[Int[Array, "width _"], ...]  # The adjacency entry behind each index, or -1.

    @property
    def num_nodes(self) -> int:
        return self.levels[-1].shape[1]

    @property
    def table_rows(self) -> int:
        return 1 + sum(level.shape[1] for level in self.levels)

    def keeping(self, alive: Bool[Array, "entries"]) -> Self:
        levels = (
            jnp.where((entries < 0) | alive[entries], level, self.num_nodes)
            for level, entries in zip(self.levels, self.entries, strict=True)
        )
        return dataclasses.replace(self, levels=tuple(levels))

    def spread(
        self, table: Shaped[Array, "table_rows lanes"], combine: Callable[[Array, Array], Array]
    ) -> Shaped[Array, "table_rows lanes"]:
        """Combines each node's row with its neighbours'. Zeros must be neutral to `combine`."""

        def gather(level: Array) -> Array:
            def combined() -> Array:
                rows = table.at[level].get(mode="promise_in_bounds", wrap_negative_indices=False)
                return functools.reduce(combine, rows)  # lax.reduce is not vectorised on bytes.

            # Always true. The branch keeps XLA from fusing the gather into the update of the table
            # that it reads, which would run on one thread, an element at a time.
            return jax.lax.cond(level[0, 0] >= 0, combined, lambda: jnp.zeros_like(combined()))

        start = self.num_nodes + 1
        for level in self.levels[:-1]:
            table = jax.lax.dynamic_update_slice_in_dim(table, gather(level), start, axis=0)
            start += level.shape[1]
        nodes = combine(table[: self.num_nodes], gather(self.levels[-1]))
        return jax.lax.dynamic_update_slice_in_dim(table, nodes, 0, axis=0)


def fan_in(offsets: np.ndarray, neighbors: np.ndarray, entries: np.ndarray) -> FanIn:
    """From neighbour lists in CSR form, on the host."""
    num_nodes, lengths = len(offsets) - 1, np.diff(offsets)
    items = np.stack([neighbors, entries])[:, : offsets[-1]]
    last_width = 4 if lengths.mean() < 2 * _BRANCHES else _BRANCHES
    levels, next_row = [], num_nodes + 1

    def level(
        items: np.ndarray, columns: np.ndarray, slots: np.ndarray, shape: tuple
    ) -> np.ndarray:
        padded = np.empty((2, *shape), np.int32)
        padded[0], padded[1] = num_nodes, -1
        padded[:, slots, columns] = items
        return padded

    while True:
        owners = np.repeat(np.arange(num_nodes), lengths)
        places = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
        if lengths.max() <= last_width:
            levels.append(level(items, owners, places, (last_width, num_nodes)))
            return FanIn(tuple(a[0] for a in levels), tuple(a[1] for a in levels))
        # Each piece shortens its list by _BRANCHES - 1; cut no more pieces than a list needs.
        needed = -(-np.maximum(lengths - last_width, 0) // (_BRANCHES - 1))
        pieces = np.minimum(needed, -(-lengths // _BRANCHES))
        cut = places < _BRANCHES * pieces[owners]
        piece = (np.cumsum(pieces) - pieces)[owners] + places // _BRANCHES
        shape = (_BRANCHES, pieces.sum())
        levels.append(level(items[:, cut], piece[cut], places[cut] % _BRANCHES, shape))
        stays = ~cut | (places % _BRANCHES == 0)  # A piece takes the place of its first item.
        items = np.where(cut, [next_row + piece, np.full_like(piece, -1)], items)[:, stays]
        lengths, next_row = np.bincount(owners[stays], minlength=num_nodes), next_row + shape[1]
