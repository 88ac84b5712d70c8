"""`ball_sizes`: checks its input, and picks the faster of two exact methods."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from scipy import sparse

from lidjax.data.graph import as_graph, count_nodes
from lidjax.data.limits import LIMITS
from lidjax.errors import InputError, check_count
from lidjax.kernels.backend import is_traced
from lidjax.kernels.prepared import PreparedGraph, prepare
from lidjax.kernels.reach import bits, host_bits, search
from lidjax.kernels.reach.fanin import on_cpu
from lidjax.kernels.reach.flow import Schedule, host_flow, prepared_flow
from lidjax.kernels.reach.lists import holds_neighbor_lists, outgoing_lists
from lidjax.kernels.rows import checked_mask, refuse_masked_cells
from lidjax.kernels.sharding import count_shards

MAX_RADII = 10_000  # Each takes a count for every node.

# In the time that the search takes for one pair, a CPU moves this many bits across an edge.
_BITS_PER_PAIR = 3000
_ACCELERATOR_SPEEDUP = 50  # A guess, from memory bandwidth. It only affects the choice of method.
_MIN_BITS_FOR_TRIAL = 2e10  # Below this, bits finish in about a tenth of a second anyway.


def ball_sizes(
    graph: Any, radius: int, *, nodes: Any = None, edge_mask: Any = None, directed: bool = False
) -> Int[Array, "nodes radius"]:
    """The number of nodes within 1, 2, ..., `radius` hops of each node, itself included.

    The counts are exact, and memory is proportional to the edges. Where the balls are a small part
    of the graph, a plain call takes time in proportion to what they hold. Otherwise, and always
    under `jit`, the time is proportional to nodes × edges / 32, and the devices of `jax.set_mesh`
    share the nodes. Every edge is one hop: weights are ignored.

    Args:
        graph: Anything `as_graph` takes; under `jit`, the result of `prepare` or `as_graph`.
        radius: The largest number of hops, up to 10,000. A result of over 16 GB is refused.
        nodes: Count around these nodes only. A traced id that is out of range counts 0.
        edge_mask: [edges], False for edges of `as_graph(graph)` to leave out. An undirected edge
            stays if it is kept in either direction.
        directed: Follow edges from sender to receiver only.

    Example:
        >>> import lidjax
        >>> path = ([0, 1, 2], [1, 2, 3])
        >>> lidjax.ball_sizes(path, 2).tolist()
        [[2, 3], [3, 4], [3, 4], [2, 3]]
    """
    check_count("radius", radius, most=MAX_RADII)
    sizes = balls(graph, range(1, radius + 1), nodes=nodes, edge_mask=edge_mask, directed=directed)
    return jax.device_put(sizes) if isinstance(sizes, np.ndarray) else sizes


def balls(
    graph: Any, radii: Sequence[int], *, nodes: Any, edge_mask: Any, directed: bool
) -> Int[Array | np.ndarray, "nodes radii"]:
    """`ball_sizes` at any ascending radii. What the host has counted stays there."""
    stays_on_host = nodes is None and on_cpu() and count_shards() == 1
    if stays_on_host and edge_mask is None and holds_neighbor_lists(graph, directed):
        check_result_size(graph.shape[0], len(radii))
        return _all_balls_on_host(graph, Schedule.of(radii, graph.shape[0]), directed)

    edges = graph.graph if isinstance(graph, PreparedGraph) else as_graph(graph)
    num_nodes = count_nodes(edges)
    if edge_mask is not None:
        edge_mask = checked_mask(edge_mask, len(edges.senders), "edge_mask")
    if nodes is not None:
        nodes = checked_nodes(nodes, num_nodes)
        if len(nodes) == 0:
            return np.zeros((0, len(radii)), np.int32)
    check_result_size(num_nodes if nodes is None else len(nodes), len(radii))
    schedule = Schedule.of(radii, num_nodes)
    is_prepared = isinstance(graph, PreparedGraph) and graph.directed == directed
    graph = graph if is_prepared else edges

    lists = None
    if not is_traced(edges.senders, edges.receivers, nodes, edge_mask):
        if stays_on_host:
            lists = outgoing_lists(graph, edge_mask, directed)
            return _all_balls_on_host(lists, schedule, directed)
        sources = np.arange(num_nodes) if nodes is None else nodes
        bits_per_hop = _bits_per_hop(num_nodes, len(edges.senders))
        if not is_prepared or _worth_a_trial(len(sources), bits_per_hop, schedule):
            lists = outgoing_lists(graph, edge_mask, directed)
            sizes = _search_if_faster(lists, sources, schedule, directed)
            if sizes is not None:
                return sizes

    along_edges = nodes is not None
    # A mask stays an argument of the kernel, so that another mask does not compile again.
    if lists is None or is_prepared or edge_mask is not None:
        flow = prepared_flow(prepare(graph, directed=directed), edge_mask, along_edges=along_edges)
    else:
        reverse = directed and not along_edges
        flow = host_flow(lists.T.tocsr() if reverse else lists, directed=directed)
    if nodes is None:
        return bits.balls_of_all(flow, schedule)
    return bits.balls_of_some(flow, schedule, nodes)


def check_result_size(num_nodes: int, num_radii: int) -> None:
    """Refuses a table of ball sizes that is too large, before any memory is set aside for it."""
    if num_nodes * num_radii > LIMITS["values"]:
        gigabytes = 4 * num_nodes * num_radii / 1e9
        raise InputError(
            f"The balls of {num_nodes:,} nodes at {num_radii:,} radii would take {gigabytes:,.0f} "
            "GB. Lower the number of hops, or count exactly around a few `nodes`."
        )


def checked_nodes(nodes: Any, num_nodes: int) -> Any:
    """Node indices as a flat int32 array. Refuses one out of range, unless they are traced."""
    refuse_masked_cells(nodes, "nodes")
    nodes = jnp.asarray(nodes) if is_traced(nodes) else np.asarray(nodes)
    if nodes.ndim != 1 or (nodes.size and not jnp.issubdtype(nodes.dtype, jnp.integer)):
        raise InputError(
            f"nodes must be a 1-D array of node indices, but has shape {nodes.shape} and type "
            f"{nodes.dtype}. For a mask, pass np.flatnonzero(mask)."
        )
    if not is_traced(nodes):
        is_outside = (nodes < 0) | (nodes >= num_nodes)
        if is_outside.any():
            raise InputError(
                f"nodes holds {nodes[is_outside][0]}, but the nodes are 0 to {num_nodes - 1}."
            )
    return nodes.astype(np.int32)


def _all_balls_on_host(
    lists: sparse.csr_array, schedule: Schedule, directed: bool
) -> Int[np.ndarray, "nodes radii"]:
    sizes = _search_if_faster(lists, np.arange(lists.shape[0]), schedule, directed)
    if sizes is None:
        return host_bits.balls_of_all(lists, np.asarray(schedule.radii), directed)
    return sizes


def _bits_per_hop(num_nodes: int, num_entries: int) -> float:
    """The work of one hop for one source, in bits moved by one CPU."""
    speedup = count_shards() * (1 if on_cpu() else _ACCELERATOR_SPEEDUP)
    return (num_entries + 4 * num_nodes) / speedup


def _worth_a_trial(num_sources: int, bits_per_hop: float, schedule: Schedule) -> bool:
    return num_sources * bits_per_hop * int(schedule.radii[-1]) >= _MIN_BITS_FOR_TRIAL


def _search_if_faster(
    lists: sparse.csr_array, sources: np.ndarray, schedule: Schedule, directed: bool
) -> Int[np.ndarray, "sources radii"] | None:
    """The balls by a search, if a trial on a few sources shows that it beats the bits."""
    bits_per_hop = _bits_per_hop(lists.shape[0], lists.nnz)
    if not _worth_a_trial(len(sources), bits_per_hop, schedule):
        return None
    radii = np.asarray(schedule.radii)
    pairs_per_hop = bits_per_hop / _BITS_PER_PAIR
    tried = search.trial(lists, sources, radii, directed, pairs_per_hop * int(radii[-1]))
    if tried is None:
        return None
    pairs_per_source = tried.pairs / len(tried.sizes)
    if pairs_per_source > pairs_per_hop * tried.hops:
        return None
    return search.searched_balls(lists, sources, radii, directed, pairs_per_source)
