"""`ball_sizes`: checks its input, and hands it to the method that `choose` picks."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from lidjax.data.graph import as_graph, count_nodes
from lidjax.errors import InputError, check_count
from lidjax.kernels.backend import is_traced
from lidjax.kernels.prepared import PreparedGraph
from lidjax.kernels.reach.choose import METHODS, choose
from lidjax.kernels.reach.request import Request, check_result_size, holds_neighbor_lists
from lidjax.kernels.rows import checked_mask, refuse_masked_cells
from lidjax.kernels.sharding import on_any_mesh

MAX_RADII = 10_000  # Each takes a count for every node.


@on_any_mesh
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
    graph: Any,
    radii: Sequence[int],
    *,
    nodes: Any,
    edge_mask: Any,
    directed: bool,
    method: str = "auto",
) -> Int[Array | np.ndarray, "nodes radii"]:
    """`ball_sizes` at any ascending radii. What the host has counted stays there."""
    if edge_mask is None and holds_neighbor_lists(graph, directed):
        num_nodes = graph.shape[0]
    else:
        is_prepared = isinstance(graph, PreparedGraph) and graph.directed == directed
        edges = graph.graph if isinstance(graph, PreparedGraph) else as_graph(graph)
        graph, num_nodes = graph if is_prepared else edges, count_nodes(edges)
        if edge_mask is not None:
            edge_mask = checked_mask(edge_mask, len(edges.senders), "edge_mask")
    if nodes is not None:
        nodes = checked_nodes(nodes, num_nodes)
        if len(nodes) == 0:
            return np.zeros((0, len(radii)), np.int32)
    check_result_size(num_nodes if nodes is None else len(nodes), len(radii))
    hops = np.array([min(radius, num_nodes) for radius in radii], np.int32)
    request = Request(graph, num_nodes, hops, nodes, edge_mask, directed)
    module = METHODS[choose(request) if method == "auto" else method].module
    return module.search(module.build(request), request)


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
