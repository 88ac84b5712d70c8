"""Estimated ball sizes for every node, from HyperLogLog counters that flow along the edges.

A hash deals the nodes out to the registers, like cards, so each node has a register and a place in
it. A node's counter keeps, for each register, the earliest place of any node of its ball.

Two things make this more accurate than the textbook counter. The hash is a permutation, so the
registers are equally long. And a place is kept in a whole byte, not as a power of two. Each
register then tells how many nodes were passed before one was in the ball, and the
maximum-likelihood size is nodes × hits / places passed.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt8

from lidjax.data.graph import count_nodes
from lidjax.errors import check_count
from lidjax.kernels.prepared import prepare
from lidjax.kernels.reach.compiled.flow import (
    Flow,
    Schedule,
    add_growth,
    prepared_flow,
    words_per_node,
)
from lidjax.kernels.reach.request import check_result_size
from lidjax.kernels.rows import checked_mask
from lidjax.kernels.sharding import count_shards, on_shards

_LEVELS = 255  # A byte is 255 for the first place, and falls to 1. It is 0 in an empty register.


def sketched_balls(
    graph: Any,
    radii: Sequence[int],
    *,
    edge_mask: Any,
    directed: bool,
    registers: int,
    key: PRNGKeyArray,
) -> Int[Array, "nodes radii"]:
    """Ball sizes whose relative error has a standard deviation below 1 / √registers.

    Radius 1 is exact, and no ball is smaller than the one before it.
    """
    check_count("registers", registers, least=32, most=2**16)
    graph = prepare(graph, directed=directed)
    check_result_size(count_nodes(graph.graph), len(radii))
    if edge_mask is not None:
        edge_mask = checked_mask(edge_mask, len(graph.senders), "edge_mask")
    flow = prepared_flow(graph, edge_mask, along_edges=False)
    registers = min(int(registers), flow.num_nodes)
    lanes = min(4 * words_per_node(flow.num_nodes), registers)
    return _sketch(flow, Schedule.of(radii, flow.num_nodes), key, registers, lanes)


@functools.partial(jax.jit, static_argnames=("registers", "lanes"))
def _sketch(
    flow: Flow, schedule: Schedule, key: PRNGKeyArray, registers: int, lanes: int
) -> Int[Array, "nodes radii"]:
    num_nodes = flow.num_nodes
    padded_registers = registers + -registers % (lanes * count_shards())
    blocks = jnp.arange(padded_registers, dtype=jnp.int32).reshape(-1, lanes)
    hashes = jax.random.permutation(key, num_nodes)
    growth_of = functools.partial(_growth, registers=registers)
    growth = on_shards(growth_of, blocks, hashes, flow, schedule, add=True)
    hits, places_passed = growth.cumsum(axis=0).swapaxes(0, 1)
    estimates = jnp.round(num_nodes * (hits / places_passed)).astype(jnp.int32)

    one_hop = jnp.ones(num_nodes, jnp.int32).at[flow.targets].add(1, mode="drop")
    is_exact = (schedule.radii[:, None] == 1) | (one_hop == 1)
    return jax.lax.cummax(jnp.where(is_exact, one_hop, estimates.clip(one_hop, num_nodes))).T


def _growth(
    blocks: Int[Array, "blocks lanes"],
    hashes: Int[Array, "nodes"],
    flow: Flow,
    schedule: Schedule,
    registers: int,
) -> Float[Array, "radii 2 nodes"]:
    """What each radius adds to the hits and to the places passed, in these blocks of registers."""
    num_nodes = flow.num_nodes
    place, register = jnp.divmod(hashes, registers)
    starts = _level_starts(-(-num_nodes // registers))
    own_byte = (_LEVELS + 1 - jnp.searchsorted(starts, place, side="right")).astype(jnp.uint8)
    passed_by_byte = (starts[:-1] + 1 + starts[1:]).astype(np.float32)[::-1] / 2
    hop = functools.partial(flow.hop, combine=jax.lax.max)

    def add_block(growth: Array, block: Int[Array, "lanes"]) -> tuple[Array, None]:
        register_lengths = jnp.where(block < registers, -((block - num_nodes) // registers), 0)

        def count(table: UInt8[Array, "rows lanes"]) -> Float[Array, "2 nodes"]:
            counters = table[:num_nodes].astype(jnp.int32)
            passed = jnp.asarray(passed_by_byte).at[counters - 1].get(mode="clip")
            passed = jnp.where(counters > 0, passed, register_lengths)
            hits = (counters > 0).sum(axis=1, dtype=jnp.float32)
            return jnp.stack([hits, passed.sum(axis=1)])

        table = jnp.where(register[:, None] == block, own_byte[:, None], 0)
        table = jnp.pad(table, ((0, flow.table_rows - num_nodes), (0, 0)))
        return add_growth(growth, table, hop, count, schedule), None

    zeros = jnp.zeros((len(schedule.radii), 2, num_nodes), jnp.float32)
    return jax.lax.scan(add_block, zeros, blocks)[0]


def _level_starts(places: int) -> Int[np.ndarray, "levels+1"]:
    """The first place of each level. Early places have a level each, and late ones share."""
    return np.maximum(np.arange(_LEVELS + 1), np.geomspace(1, places + 1, _LEVELS + 1).round() - 1)
