"""Turns the graphs of other libraries into jraph's."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Int, Shaped
from scipy import sparse

from lidjax.data.arrays import as_host_array, from_torch
from lidjax.data.limits import LIMITS, check_size
from lidjax.errors import InputError, check_count

Ends = Int[np.ndarray | jax.Array, "edges"]


def as_graph(graph: Any, *, num_nodes: int | None = None) -> jraph.GraphsTuple:
    """Any graph as jraph's, with the order, direction and loops of its edges kept.

    Concrete edges are checked, and returned as NumPy int32. Traced ones pass unchecked.

    Args:
        graph: One of these.
            - A `(senders, receivers)` pair, or a [2, edges] array of NumPy, JAX or torch.
            - A sparse adjacency matrix, whose rows are the senders. A stored zero is no edge.
            - A NetworkX graph. Nodes named 0 to n - 1 keep their numbers, and any others are
              numbered in the graph's order. Undirected edges are followed by their reverses.
            - A PyTorch Geometric `Data`, with `edge_index` or `adj_t`. Beside the first, its
              `edge_attr` becomes the `edges`.
            - A `jraph.GraphsTuple`, padded or batched too, which keeps its features.
            - A `PreparedGraph` or a `Dataset`.
        num_nodes: For a list of edges, the default is the largest id plus one. A graph that
            knows its own size must agree.

    Returns:
        A graph whose `nodes` has a row for each node: an [n, 0] array, if it has no features.

    >>> import lidjax
    >>> graph = lidjax.as_graph(([0, 1], [1, 2]), num_nodes=4)
    >>> graph.receivers.tolist(), int(graph.n_node[0])
    ([1, 2], 4)
    """
    if num_nodes is not None:
        check_count("num_nodes", num_nodes, least=0)
    if isinstance(getattr(graph, "graph", None), jraph.GraphsTuple):
        graph = graph.graph
    if isinstance(graph, jraph.GraphsTuple):
        return _from_jraph(graph, num_nodes)
    pair, own_size = _edges_and_size(from_torch(graph))
    senders, receivers, num_nodes = _checked_edges(*pair, _agreed_size(own_size, num_nodes))
    return jraph.GraphsTuple(
        nodes=np.zeros((num_nodes, 0), np.float32),
        edges=_pyg_edge_attributes(graph),
        senders=senders,
        receivers=receivers,
        globals=None,
        n_node=np.array([num_nodes], np.int32),
        n_edge=np.array([len(senders)], np.int32),
    )


def count_nodes(graph: jraph.GraphsTuple) -> int:
    """The number of nodes of a graph from `as_graph`, known even while `jit` traces."""
    return jax.tree.leaves(graph.nodes)[0].shape[0]


def is_networkx(graph: Any) -> bool:
    """Whether it is a NetworkX graph, found out without importing NetworkX."""
    return hasattr(graph, "is_multigraph")


def is_pyg(graph: Any) -> bool:
    """Whether it is a PyTorch Geometric `Data` that has edges."""
    return any(getattr(graph, name, None) is not None for name in ("edge_index", "adj_t"))


def pyg_adjacency(data: Any) -> sparse.coo_array:
    """The adjacency matrix of a `Data` that holds only its transpose, `adj_t`."""
    transpose = data.adj_t
    if hasattr(transpose, "to_torch_sparse_coo_tensor"):  # From the package torch_sparse.
        transpose = transpose.to_torch_sparse_coo_tensor()
    return sparse.csr_array(as_host_array(transpose).T).tocoo()


def networkx_nodes(graph: Any) -> list[Hashable]:
    """The nodes of a NetworkX graph, in the order in which `as_graph` numbers them."""
    by_text = {str(node): node for node in graph}
    numbers = [str(number) for number in range(len(graph))]
    is_numbered = by_text.keys() == set(numbers)
    return [by_text[number] for number in numbers] if is_numbered else list(graph)


def _pyg_edge_attributes(graph: Any) -> Any:
    """Only `edge_index` lists the edges in the order of `edge_attr`."""
    if any(getattr(graph, name, None) is None for name in ("edge_index", "edge_attr")):
        return None
    return from_torch(graph.edge_attr)


def _from_jraph(graph: jraph.GraphsTuple, num_nodes: int | None) -> jraph.GraphsTuple:
    has_nodes = bool(jax.tree.leaves(graph.nodes))
    if has_nodes:
        num_nodes = _agreed_size(count_nodes(graph), num_nodes)
    elif not _is_traced(graph.n_node):
        num_nodes = _agreed_size(int(np.sum(np.asarray(graph.n_node))), num_nodes)
    senders, receivers = ((), ()) if graph.senders is None else (graph.senders, graph.receivers)
    senders, receivers, num_nodes = _checked_edges(senders, receivers, num_nodes)
    nodes = graph.nodes if has_nodes else np.zeros((num_nodes, 0), np.float32)
    return graph._replace(nodes=nodes, senders=senders, receivers=receivers)


def _edges_and_size(graph: Any) -> tuple[tuple[Any, Any], int | None]:
    """The senders and receivers, and the number of nodes if the graph states it."""
    if sparse.issparse(graph):
        if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
            raise InputError(
                f"An adjacency matrix must be square, but this one has shape {graph.shape}. "
                "If it holds features, pass it as the features."
            )
        return graph.nonzero(), graph.shape[0]
    if is_networkx(graph):
        number = {node: i for i, node in enumerate(networkx_nodes(graph))}
        edges = [(number[u], number[v]) for u, v in graph.edges()]
        if not graph.is_directed():
            edges += [(v, u) for u, v in edges if u != v]
        senders, receivers = np.array(edges, np.int32).reshape(-1, 2).T
        return (senders, receivers), len(graph)
    if is_pyg(graph) and getattr(graph, "edge_index", None) is None:
        return _edges_and_size(pyg_adjacency(graph))
    if is_pyg(graph):
        return _edges_and_size(from_torch(graph.edge_index))[0], getattr(graph, "num_nodes", None)
    if isinstance(graph, tuple | list) and len(graph) == 2:
        return (graph[0], graph[1]), None
    if isinstance(graph, np.ndarray | jax.Array) and graph.ndim == 2 and len(graph) == 2:
        return (graph[0], graph[1]), None
    shape = f" of shape {tuple(graph.shape)}" if hasattr(graph, "shape") else ""
    raise InputError(
        f"Cannot read a graph from this {type(graph).__name__}{shape}. Give (senders, receivers), "
        "a [2, edges] array (transpose a list of pairs), a SciPy sparse adjacency matrix, "
        "or a NetworkX, PyTorch Geometric or jraph graph."
    )


def _agreed_size(own_size: int | None, num_nodes: int | None) -> int | None:
    """The number of nodes that the graph or the caller states. If both do, they must agree."""
    if own_size is not None and num_nodes not in (None, own_size):
        raise InputError(
            f"The graph has {own_size:,} nodes, but {num_nodes:,} are expected. "
            "Give one row of features, and one label, for each node."
        )
    return num_nodes if own_size is None else own_size


def _is_traced(array: Any) -> bool:
    return isinstance(array, jax.core.Tracer)


def _checked_edges(senders: Any, receivers: Any, num_nodes: int | None) -> tuple[Ends, Ends, int]:
    traced = _is_traced(senders) or _is_traced(receivers)
    senders, receivers = map(jnp.asarray if traced else as_host_array, (senders, receivers))
    if senders.ndim != 1 or senders.shape != receivers.shape:
        raise InputError(
            f"The senders have shape {senders.shape} and the receivers {receivers.shape}. "
            "Give two flat arrays of the same length."
        )
    check_size("edges", len(senders))
    if num_nodes is not None:
        check_size("nodes", num_nodes)
    if not traced:
        _check_ends(senders, receivers, num_nodes)
        senders, receivers = np.asarray(senders, np.int32), np.asarray(receivers, np.int32)
    if num_nodes is None:
        if traced:
            raise InputError(
                "Under jit the number of nodes cannot be read from the edges. "
                "Call as_graph or prepare outside jit, or give num_nodes."
            )
        num_nodes = int(max(senders.max(initial=-1), receivers.max(initial=-1))) + 1
    return senders, receivers, int(num_nodes)


def _check_ends(
    senders: Shaped[np.ndarray, "edges"],
    receivers: Shaped[np.ndarray, "edges"],
    num_nodes: int | None,
) -> None:
    """Names the first edge with an end that is no node, which JAX would clamp silently."""
    bound = LIMITS["nodes"] if num_nodes is None else num_nodes
    is_valid = _are_nodes(senders, bound) & _are_nodes(receivers, bound)
    if is_valid.all():
        return
    edge = int(is_valid.argmin())
    rule = (
        f"Ids are whole numbers from 0 up to the limit of {bound:,} nodes"
        if num_nodes is None
        else f"The graph has {bound:,} nodes, with whole numbers from 0 as ids"
    )
    raise InputError(
        f"Edge {edge} ({senders.item(edge)!r} -> {receivers.item(edge)!r}) has an end that is "
        f"not a node. {rule}. Remove the edge, or renumber the nodes."
    )


def _are_nodes(ends: Shaped[np.ndarray, "edges"], bound: int) -> Shaped[np.ndarray, "edges"]:
    if ends.dtype.kind in "iu":
        return (ends >= 0) & (ends < bound)
    if ends.dtype.kind == "f":
        return (ends >= 0) & (ends < np.float64(bound)) & (ends == np.floor(ends))
    if ends.dtype.kind == "O":  # As when an id is too large for int64.
        return np.array([isinstance(e, Integral) and 0 <= int(e) < bound for e in ends], bool)
    return np.zeros(len(ends), bool)
