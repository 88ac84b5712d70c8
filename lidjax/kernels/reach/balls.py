"""How many nodes lie within h hops: boolean matrix powers, one bit a source, in blocks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

from lidjax.errors import InputError, check_count
from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.backend import blocks, is_traced
from lidjax.kernels.prepared import layouts, prepare
from lidjax.kernels.reach.fanin import FanIn
from lidjax.kernels.rows import checked_mask
from lidjax.kernels.sharding import count_shards, on_shards, shared_out
from lidjax.kernels.sparse import SparseMatrix

_CHUNK = 1024  # Edges marked at once.
MOST_RADII = 10_000  # Each takes a count for every node.


def ball_sizes(
    graph: Any, radius: int, *, nodes: Any = None, edge_mask: Any = None, directed: bool = False
) -> Int[Array, "nodes radius"]:
    """The number of nodes within 1, 2, ..., `radius` hops of each node, itself included.

    Exact, in time proportional to nodes × edges / 32 and memory proportional to the edges. Under
    `jax.set_mesh`, the devices share the nodes.

    Args:
        graph: Anything `as_graph` takes; under `jit`, the result of `prepare` or `as_graph`.
        nodes: Count around these nodes only. A traced id that is out of range counts 0.
        edge_mask: False for entries of `as_graph(graph)` to leave out. An undirected edge
            survives if any of its entries does.
        directed: Follow edges from sender to receiver only.
    """
    check_count("radius", radius, most=MOST_RADII)
    return balls(graph, range(1, radius + 1), nodes=nodes, edge_mask=edge_mask, directed=directed)


def balls(
    graph: Any, radii: Sequence[int], *, nodes: Any, edge_mask: Any, directed: bool
) -> Int[Array, "nodes radii"]:
    """`ball_sizes` at any ascending radii."""
    graph = prepare(graph, directed=directed)
    # Bits that flow against the edges gather at each node the sources that it reaches.
    adjacency, fan = layouts(graph, along_edges=nodes is not None)
    num_nodes = adjacency.matrix.shape[0]
    if edge_mask is not None:
        edge_mask = checked_mask(edge_mask, len(graph.senders), "edge_mask")
    if nodes is not None:
        nodes = checked_nodes(nodes, num_nodes)
        if len(nodes) == 0:
            return jnp.zeros((0, len(radii)), jnp.int32)
    hops = np.array([min(radius, num_nodes) for radius in radii], np.int32)
    return _balls(adjacency, fan, hops, nodes, edge_mask, blocks().words_for(num_nodes))


def checked_nodes(nodes: Any, num_nodes: int) -> Any:
    nodes = jnp.asarray(nodes) if is_traced(nodes) else np.asarray(nodes)
    if nodes.ndim != 1 or (nodes.size and not jnp.issubdtype(nodes.dtype, jnp.integer)):
        raise InputError(
            f"nodes must be a 1-D array of node indices, but has shape {nodes.shape} and type "
            f"{nodes.dtype}. For a mask, pass np.flatnonzero(mask)."
        )
    if not is_traced(nodes) and (outside := (nodes < 0) | (nodes >= num_nodes)).any():
        raise InputError(
            f"nodes holds {nodes[outside][0]}, but the nodes are 0 to {num_nodes - 1}."
        )
    return nodes.astype(np.int32)


@functools.partial(jax.jit, static_argnums=5)
def _balls(
    adjacency: Adjacency,
    fan: FanIn | None,
    radii: Int[Array, "radii"],
    nodes: Int[Array, "sources"] | None,
    edge_mask: Bool[Array, "edges"] | None,
    words: int,
) -> Int[Array, "sources radii"]:
    num_nodes = adjacency.matrix.shape[0]
    alive = adjacency.matrix.values > 0 if edge_mask is None else adjacency.surviving(edge_mask)
    sources = jnp.arange(num_nodes, dtype=jnp.int32) if nodes is None else nodes
    fan = fan if fan is None or edge_mask is None else fan.keeping(alive)
    # A scatter cannot OR, so traced edges get a byte for each source and take its maximum.
    bits, lanes = (1, 4 * words) if fan is None else (32, words)
    lanes = min(lanes, -(-len(sources) // bits))
    filling = -len(sources) % (lanes * bits * count_shards())
    padded = jnp.pad(sources, (0, filling), constant_values=-1).reshape(-1, lanes, bits)
    gains_of = functools.partial(_gains, of_all=nodes is None)
    if nodes is None:
        gains = on_shards(gains_of, padded, adjacency, fan, alive, radii, add=True)
    else:
        gains = shared_out(gains_of, padded, adjacency, fan, alive, radii)
        gains = gains.swapaxes(0, 1).reshape(len(radii), -1)[:, : len(nodes)]
    return gains.cumsum(axis=0).T


def _gains(
    sources: Int[Array, "blocks lanes bits"],
    adjacency: Adjacency,
    fan: FanIn | None,
    alive: Bool[Array, "entries"],
    radii: Int[Array, "radii"],
    of_all: bool,
) -> Int[Array, "*blocks radii counted"]:
    """What each radius adds: to every node's ball, from all blocks, or to each source's own."""
    num_nodes, (_, lanes, bits) = adjacency.matrix.shape[0], sources.shape
    if fan is None:
        hop = scatter_hop(adjacency, alive, along_edges=not of_all)
        table_rows, dtype = num_nodes, jnp.uint8
    else:
        hop = functools.partial(fan.spread, combine=lax.bitwise_or)
        table_rows, dtype = fan.table_rows, jnp.uint32
    shifts = jnp.arange(bits, dtype=dtype)

    def count(table: Array) -> Int[Array, "counted"]:
        if of_all:
            return lax.population_count(table[:num_nodes]).sum(axis=1, dtype=jnp.int32)
        return ((table[:num_nodes, :, None] >> shifts) & 1).sum(axis=0, dtype=jnp.int32).ravel()

    def add_block(gains: Array, block: Int[Array, "lanes bits"]) -> Array:
        rows = jnp.where((block >= 0) & (block < num_nodes), block, table_rows)
        table = jnp.zeros((table_rows, lanes), dtype)
        table = table.at[rows, jnp.arange(lanes)[:, None]].add(1 << shifts[None], mode="drop")
        if of_all:
            table = _first_hop(adjacency.matrix, alive, table, block[0, 0], bits)
        return follow(hop, count, table, radii, gains, hops_done=int(of_all))

    zeros = jnp.zeros((len(radii), num_nodes if of_all else lanes * bits), jnp.int32)
    if of_all:
        return lax.scan(lambda total, block: (add_block(total, block), None), zeros, sources)[0]
    return lax.map(functools.partial(add_block, zeros), sources)


def follow(
    hop: Callable[[Array], Array],
    count: Callable[[Array], Array],
    table: Array,
    radii: Int[Array, "radii"],
    gains: Array,
    *,
    hops_done: int,
) -> Array:
    """Adds to `gains`, under each radius, how the count has changed since the radius before."""

    def advance(state: Any) -> Any:
        hops, _, table, before, gains = state
        table = hop(table)
        after = count(table)
        gains = gains.at[(radii <= hops).sum()].add(after - before)
        return hops + 1, (after != before).any(), table, after, gains

    reached = count(table)
    start = (jnp.int32(hops_done), jnp.bool(True), table, reached, gains.at[0].add(reached))
    return lax.while_loop(lambda s: (s[0] < radii[-1]) & s[1], advance, start)[-1]


def _first_hop(matrix: SparseMatrix, alive: Array, table: Array, first: Array, bits: int) -> Array:
    """For consecutive sources, it needs only their own edges, and no pass over the graph."""
    first = jnp.where(first < 0, matrix.shape[0], first)  # A block of filling alone.
    last = jnp.minimum(first + table.shape[1] * bits, matrix.shape[0])
    begin, end = matrix.offsets[first], matrix.offsets[last]

    def mark(chunk: Array, table: Array) -> Array:
        entries = begin + chunk * _CHUNK + jnp.arange(_CHUNK)
        rows = jnp.where((entries < end) & alive[entries], matrix.columns[entries], len(table))
        lane, bit = jnp.divmod(matrix.rows[entries] - first, bits)
        return table.at[rows, lane].add((1 << bit).astype(table.dtype), mode="drop")

    return lax.fori_loop(0, -((begin - end) // _CHUNK), mark, table)


def scatter_hop(adjacency: Adjacency, alive: Array, along_edges: bool) -> Callable[[Array], Array]:
    receivers, senders = adjacency.matrix.rows, adjacency.matrix.columns
    origins, targets = (senders, receivers) if along_edges else (receivers, senders)
    targets = jnp.where(alive, targets, adjacency.matrix.shape[0])
    return lambda table: table.at[targets].max(table[origins], mode="drop")
