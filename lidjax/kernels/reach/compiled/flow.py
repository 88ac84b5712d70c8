"""Sends a table of values along a graph's edges, hop by hop, and counts what has arrived."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.backend import on_cpu
from lidjax.kernels.prepared import PreparedGraph, layouts
from lidjax.kernels.reach.compiled.fanin import FanIn, Table

_MAX_UNCHECKED_HOPS = 4
_MAX_TABLE_WORDS = 2**27


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Flow:
    """A graph's edges, as paths that values take from an origin to a target.

    Attributes:
        origins: The origin of each adjacency entry.
        targets: The target of each entry. That of a masked or padding entry lies past the table.
        offsets: Where each origin's entries start, or None if they are not sorted by origin.
        fan: Each target's origins, or None if the edges are traced.
        num_nodes: The number of nodes.
    """

    origins: Int[Array, "entries"]
    targets: Int[Array, "entries"]
    offsets: Int[Array, "nodes+1"] | None
    fan: FanIn | None
    num_nodes: int = dataclasses.field(metadata={"static": True})

    @property
    def table_rows(self) -> int:
        """The nodes come first in a table. Any further rows are working space."""
        return self.num_nodes if self.fan is None else self.fan.table_rows

    def hop(self, table: Table, combine: Callable[[Array, Array], Array]) -> Table:
        """Combines each node's row with its origins'. On traced edges it takes their maximum."""
        if self.fan is None:
            return table.at[self.targets].max(table[self.origins], mode="drop")
        return self.fan.spread(table, combine)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Schedule:
    """The radii at which to count, and how often to check whether the flow has stopped.

    A check makes the host wait for an accelerator, so a few hops run without any.

    Attributes:
        radii: Ascending numbers of hops.
        fixed_hops: The last radius, if it is small enough to run without checks, or else None.
        hops_per_check: Otherwise, the number of hops between checks.
    """

    radii: Int[Array | np.ndarray, "radii"]
    fixed_hops: int | None = dataclasses.field(metadata={"static": True})
    hops_per_check: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, radii: Sequence[int], num_nodes: int) -> Self:
        hops = np.array([min(radius, num_nodes) for radius in radii], np.int32)
        fixed_hops = int(hops[-1]) if hops[-1] <= _MAX_UNCHECKED_HOPS else None
        return cls(hops, fixed_hops, 1 if on_cpu() else _MAX_UNCHECKED_HOPS)


def words_per_node(num_nodes: int) -> int:
    """The width of a table in 32-bit words. It is less on a large graph, so that the table fits.

    XLA vectorises a CPU's gathers only from 32 words, which makes them three times as fast.
    """
    return min(32 if on_cpu() else 128, max(_MAX_TABLE_WORDS // (num_nodes + 1), 8))


def prepared_flow(graph: PreparedGraph, edge_mask: Any, *, along_edges: bool) -> Flow:
    """The flow from senders to receivers, or against the edges."""
    adjacency, fan = layouts(graph, along_edges=along_edges)
    matrix = adjacency.matrix
    if along_edges:
        flow = Flow(matrix.columns, matrix.rows, None, fan, matrix.shape[0])
    else:
        flow = Flow(matrix.rows, matrix.columns, matrix.offsets, fan, matrix.shape[0])
    has_padding = fan is None or matrix.widest == 0
    return _masked(flow, adjacency, edge_mask) if has_padding or edge_mask is not None else flow


@jax.jit
def _masked(flow: Flow, adjacency: Adjacency, edge_mask: Bool[Array, "edges"] | None) -> Flow:
    is_kept = adjacency.matrix.values > 0 if edge_mask is None else adjacency.surviving(edge_mask)
    targets = jnp.where(is_kept, flow.targets, flow.table_rows)
    fan = None if flow.fan is None else flow.fan.keeping(is_kept)
    return dataclasses.replace(flow, targets=targets, fan=fan)


def add_growth(
    growth: Array,
    table: Table,
    hop: Callable[[Table], Table],
    count: Callable[[Table], Array],
    schedule: Schedule,
    *,
    hops_done: int = 0,
) -> Array:
    """Adds to `growth`, for each radius, how `count(table)` changed since the radius before."""

    def advance(_: Any, state: Any) -> Any:
        hops, _, table, before, growth = state
        table = hop(table)
        after = count(table)
        next_radius = (schedule.radii <= hops).sum()
        growth = growth.at[next_radius].add(after - before, mode="drop")
        return hops + 1, (after != before).any(), table, after, growth

    def is_unfinished(state: Any) -> Bool[Array, ""]:
        hops, has_changed, *_ = state
        return (hops < schedule.radii[-1]) & has_changed

    def advance_until_check(state: Any) -> Any:
        return lax.fori_loop(0, schedule.hops_per_check, advance, state)

    reached = count(table)
    start = (jnp.int32(hops_done), jnp.bool(True), table, reached, growth.at[0].add(reached))
    if schedule.fixed_hops is not None:
        return lax.fori_loop(hops_done, schedule.fixed_hops, advance, start)[-1]
    return lax.while_loop(is_unfinished, advance_until_check, start)[-1]
