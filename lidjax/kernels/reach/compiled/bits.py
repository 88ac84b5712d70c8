"""Exact balls by boolean matrix powers: every node carries one bit for each source of a block.

The time is proportional to sources × edges / 32 for each hop, whatever the balls' sizes.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from lidjax.kernels.backend import is_traced
from lidjax.kernels.prepared import prepare
from lidjax.kernels.reach.compiled.fanin import Table
from lidjax.kernels.reach.compiled.flow import (
    Flow,
    Schedule,
    add_growth,
    prepared_flow,
    words_per_node,
)
from lidjax.kernels.reach.request import Request
from lidjax.kernels.sharding import count_shards, on_shards, shared_out

# A CPU stores all that it is about to sum, here a word for each bit. So slabs are added up first.
_SLABS = 16

Block = Int[Array, "lanes bits"]  # The source behind each bit of a row, or -1 for padding.


def build(request: Request) -> Flow:
    """Bits flow along the edges from some nodes, which each count their own.

    For all nodes they flow against the edges, so that a node gets the bits of those it reaches.
    """
    prepared = prepare(request.graph, directed=request.directed)
    return prepared_flow(prepared, request.edge_mask, along_edges=request.nodes is not None)


def search(flow: Flow, request: Request) -> Int[Array, "sources radii"]:
    schedule, nodes = Schedule.of(request.radii.tolist(), flow.num_nodes), request.nodes
    if nodes is not None:
        return _balls_of_some(flow, schedule, nodes, _block_shape(flow, len(nodes)))
    block_shape = _block_shape(flow, flow.num_nodes)
    most_entries = len(flow.origins)
    if not is_traced(flow.offsets):
        offsets = np.asarray(flow.offsets)
        block_offsets = np.append(offsets[:: block_shape[0] * block_shape[1]], offsets[-1])
        most_entries = max(int(np.diff(block_offsets).max()), 1)
    return _balls_of_all(flow, schedule, block_shape, most_entries)


def _block_shape(flow: Flow, num_sources: int) -> tuple[int, int]:
    """A table's lanes, and the sources in each. A scatter has no OR, so takes a byte for each."""
    words = words_per_node(flow.num_nodes)
    lanes, bits = (4 * words, 1) if flow.fan is None else (words, 32)
    return min(lanes, -(-num_sources // bits)), bits


@functools.partial(jax.jit, static_argnames=("block_shape", "most_entries"))
def _balls_of_all(
    flow: Flow, schedule: Schedule, block_shape: tuple[int, int], most_entries: int
) -> Int[Array, "nodes radii"]:
    def total_growth(blocks: Array, flow: Flow, schedule: Schedule) -> Int[Array, "radii nodes"]:
        def count(table: Table) -> Int[Array, "nodes"]:
            return lax.population_count(table[: flow.num_nodes]).sum(axis=1, dtype=jnp.int32)

        def add_block(growth: Array, block: Block) -> tuple[Array, None]:
            table = _first_hop(flow, block, most_entries)
            return add_growth(growth, table, _hop(flow), count, schedule, hops_done=1), None

        zeros = jnp.zeros((len(schedule.radii), flow.num_nodes), jnp.int32)
        return lax.scan(add_block, zeros, blocks)[0]

    blocks = _in_blocks(jnp.arange(flow.num_nodes, dtype=jnp.int32), block_shape)
    return on_shards(total_growth, blocks, flow, schedule, add=True).cumsum(axis=0).T


@functools.partial(jax.jit, static_argnames="block_shape")
def _balls_of_some(
    flow: Flow, schedule: Schedule, sources: Int[Array, "sources"], block_shape: tuple[int, int]
) -> Int[Array, "sources radii"]:
    lanes, bits = block_shape
    num_radii = len(schedule.radii)

    def growth_by_block(blocks: Array, flow: Flow, schedule: Schedule) -> Array:
        def count(table: Table) -> Int[Array, "lanes*bits"]:
            shifts = jnp.arange(bits, dtype=table.dtype)[None, None]
            rows = jnp.pad(table[: flow.num_nodes], ((0, -flow.num_nodes % _SLABS), (0, 0)))
            is_set = ((slab[:, :, None] >> shifts) & 1 for slab in jnp.split(rows, _SLABS))
            return functools.reduce(jnp.add, is_set).sum(axis=0, dtype=jnp.int32).ravel()

        def of_block(block: Block) -> Int[Array, "radii lanes*bits"]:
            zeros = jnp.zeros((num_radii, lanes * bits), jnp.int32)
            return add_growth(zeros, _initial_table(flow, block), _hop(flow), count, schedule)

        return lax.map(of_block, blocks)

    growth = shared_out(growth_by_block, _in_blocks(sources, block_shape), flow, schedule)
    return growth.cumsum(axis=1).swapaxes(1, 2).reshape(-1, num_radii)[: len(sources)]


def _hop(flow: Flow) -> functools.partial[Table]:
    return functools.partial(flow.hop, combine=lax.bitwise_or)


def _in_blocks(sources: Array, block_shape: tuple[int, int]) -> Int[Array, "blocks lanes bits"]:
    """Padded so that every device gets the same number of blocks."""
    num_padding = -len(sources) % (block_shape[0] * block_shape[1] * count_shards())
    return jnp.pad(sources, (0, num_padding), constant_values=-1).reshape(-1, *block_shape)


def _initial_table(flow: Flow, block: Block) -> Table:
    """Each source's bit, in its own row."""
    lanes, bits = block.shape
    dtype = jnp.uint8 if bits == 1 else jnp.uint32
    rows = jnp.where((block >= 0) & (block < flow.num_nodes), block, flow.table_rows)
    own_bits = 1 << jnp.arange(bits, dtype=dtype)[None]
    table = jnp.zeros((flow.table_rows, lanes), dtype)
    return table.at[rows, jnp.arange(lanes)[:, None]].add(own_bits, mode="drop")


def _first_hop(flow: Flow, block: Block, most_entries: int) -> Table:
    """The table after one hop. For consecutive sources that reads only their own entries."""
    assert flow.offsets is not None
    table = _initial_table(flow, block)
    first_source = jnp.where(block[0, 0] < 0, flow.num_nodes, block[0, 0])  # All may be padding.
    end_source = jnp.minimum(first_source + block.size, flow.num_nodes)
    entries = flow.offsets[first_source] + jnp.arange(most_entries)
    rows = jnp.where(entries < flow.offsets[end_source], flow.targets[entries], len(table))
    lane, bit = jnp.divmod(flow.origins[entries] - first_source, block.shape[1])
    return table.at[rows, lane].add((1 << bit).astype(table.dtype), mode="drop")
