"""Ball sizes for every node, from HyperLogLog counters that flow along the edges.

A hash deals the nodes out to the registers, and a node's counter keeps, for each register, the
earliest place in it that any node of the ball has. Two things make this more accurate than the
textbook counter. The hash is a permutation, so the registers are equally long, and a place is kept
in a whole byte, not as a power of two. Each register then tells how many nodes were passed before
one was in the ball, and the maximum-likelihood size is nodes × hits / places passed.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt8

from lidjax.errors import check_count
from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.backend import blocks
from lidjax.kernels.prepared import layouts, prepare
from lidjax.kernels.reach import balls as reach
from lidjax.kernels.reach.fanin import FanIn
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
    """Each has a relative deviation below 1 / √registers. Radius 1 is exact, and none shrinks."""
    check_count("registers", registers, least=32, most=2**16)
    graph = prepare(graph, directed=directed)
    adjacency, fan = layouts(graph, along_edges=False)
    if edge_mask is not None:
        edge_mask = checked_mask(edge_mask, len(graph.senders), "edge_mask")
    num_nodes = adjacency.matrix.shape[0]
    hops = np.array([min(radius, num_nodes) for radius in radii], np.int32)
    lanes = 4 * blocks().words_for(num_nodes)
    return _sketch(adjacency, fan, hops, edge_mask, key, int(registers), lanes)


@functools.partial(jax.jit, static_argnums=(5, 6))
def _sketch(
    adjacency: Adjacency,
    fan: FanIn | None,
    radii: Int[Array, "radii"],
    edge_mask: Bool[Array, "edges"] | None,
    key: PRNGKeyArray,
    registers: int,
    lanes: int,
) -> Int[Array, "nodes radii"]:
    num_nodes = adjacency.matrix.shape[0]
    registers = min(registers, num_nodes)
    lanes = min(lanes, registers)
    alive = adjacency.matrix.values > 0 if edge_mask is None else adjacency.surviving(edge_mask)
    fan = fan if fan is None or edge_mask is None else fan.keeping(alive)
    padded = registers + -registers % (lanes * count_shards())
    lanes_of = jnp.arange(padded, dtype=jnp.int32).reshape(-1, lanes)
    whole = (jax.random.permutation(key, num_nodes), adjacency, fan, alive, radii)
    gains = on_shards(functools.partial(_gains, registers=registers), lanes_of, *whole, add=True)
    hits, passed = gains.cumsum(axis=0).swapaxes(0, 1)
    sizes = jnp.round(num_nodes * (hits / passed)).astype(jnp.int32)

    one_hop = 1 + jnp.bincount(adjacency.matrix.columns, jnp.int32(alive), length=num_nodes)
    exact = (radii[:, None] == 1) | (one_hop == 1)
    return jax.lax.cummax(jnp.where(exact, one_hop, sizes.clip(one_hop, num_nodes))).T


def _gains(
    some: Int[Array, "blocks lanes"],
    hashes: Int[Array, "nodes"],
    adjacency: Adjacency,
    fan: FanIn | None,
    alive: Bool[Array, "entries"],
    radii: Int[Array, "radii"],
    registers: int,
) -> Float[Array, "radii 2 nodes"]:
    """What each radius adds to the hits and to the places passed, over some of the registers."""
    num_nodes = len(hashes)
    if fan is None:
        hop, table_rows = reach.scatter_hop(adjacency, alive, along_edges=False), num_nodes
    else:
        hop, table_rows = functools.partial(fan.spread, combine=jax.lax.max), fan.table_rows

    place, register = jnp.divmod(hashes, registers)
    starts = _level_starts(-(-num_nodes // registers))
    byte = (_LEVELS + 1 - jnp.searchsorted(starts, place, side="right")).astype(jnp.uint8)
    passed_by_byte = (starts[:-1] + 1 + starts[1:]).astype(np.float32)[::-1] / 2

    def add_block(gains: Array, block: Int[Array, "lanes"]) -> tuple[Array, None]:
        lengths = jnp.where(block < registers, -((block - num_nodes) // registers), 0)

        def count(table: UInt8[Array, "rows lanes"]) -> Float[Array, "2 nodes"]:
            counters = table[:num_nodes].astype(jnp.int32)
            passed = jnp.asarray(passed_by_byte).at[counters - 1].get(mode="clip")
            passed = jnp.where(counters > 0, passed, lengths)
            return jnp.stack([(counters > 0).sum(axis=1, dtype=jnp.float32), passed.sum(axis=1)])

        table = jnp.where(register[:, None] == block, byte[:, None], 0)
        table = jnp.pad(table, ((0, table_rows - num_nodes), (0, 0)))
        return reach.follow(hop, count, table, radii, gains, hops_done=0), None

    return jax.lax.scan(add_block, jnp.zeros((len(radii), 2, num_nodes), jnp.float32), some)[0]


def _level_starts(places: int) -> Int[np.ndarray, "levels+1"]:
    """The first place of each level. Early places have one each, and late ones share."""
    return np.maximum(np.arange(_LEVELS + 1), np.geomspace(1, places + 1, _LEVELS + 1).round() - 1)
