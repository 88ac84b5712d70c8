"""Turns the graphs of other libraries into jraph's."""

from typing import Any

import jax
import jraph
import numpy as np
from scipy import sparse

from lidjax.errors import InputError


def as_graph(graph: Any, *, num_nodes: int | None = None) -> jraph.GraphsTuple:
    """Keeps the order, direction and loops of the edges."""
    if isinstance(graph, jraph.GraphsTuple):
        return graph
    if sparse.issparse(graph):
        entries = graph.tocoo()
        graph, num_nodes = (entries.row, entries.col), entries.shape[0]
    senders, receivers = (np.asarray(ends, np.int32) for ends in graph)
    if num_nodes is None:
        num_nodes = int(max(senders.max(), receivers.max())) + 1
    if len(senders) and max(senders.max(), receivers.max()) >= num_nodes:
        raise InputError("An edge ends at a node that does not exist.")
    return jraph.GraphsTuple(
        nodes=np.zeros((num_nodes, 0), np.float32),
        edges=None,
        senders=senders,
        receivers=receivers,
        globals=None,
        n_node=np.array([num_nodes], np.int32),
        n_edge=np.array([len(senders)], np.int32),
    )


def count_nodes(graph: jraph.GraphsTuple) -> int:
    """The number of nodes of a graph from `as_graph`, known even while `jit` traces."""
    return jax.tree.leaves(graph.nodes)[0].shape[0]
