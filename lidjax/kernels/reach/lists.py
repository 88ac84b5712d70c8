"""A graph on the host, as a sparse matrix in which row v lists the nodes that v leads to.

The lists hold no loops and no repeats. Only the places of the matrix's entries count.
"""

from typing import Any

import jraph
import numpy as np
from scipy import sparse

from lidjax.data.limits import LIMITS
from lidjax.kernels.adjacency import neighbor_lists
from lidjax.kernels.prepared import PreparedGraph, adjacency_for


def outgoing_lists(
    graph: PreparedGraph | jraph.GraphsTuple, edge_mask: Any, directed: bool
) -> sparse.csr_array:
    """The lists of the edges that a checked mask keeps, or of all."""
    if isinstance(graph, PreparedGraph) and edge_mask is None:
        matrix = adjacency_for(graph, directed).matrix
        assert matrix.transpose is not None
        offsets, receivers = np.asarray(matrix.transpose.offsets), np.asarray(matrix.transpose.rows)
        return sparse.csr_array((np.ones(len(receivers), bool), receivers, offsets), matrix.shape)
    edges = graph.graph if isinstance(graph, PreparedGraph) else graph
    kept = slice(None) if edge_mask is None else np.asarray(edge_mask)
    senders, receivers = np.asarray(edges.senders)[kept], np.asarray(edges.receivers)[kept]
    return neighbor_lists(edges._replace(senders=receivers, receivers=senders), directed)


def holds_neighbor_lists(graph: Any, directed: bool) -> bool:
    """Whether a user's graph is such a matrix already. Checking is far quicker than converting."""
    if not (sparse.issparse(graph) and graph.format == "csr" and graph.ndim == 2):
        return False
    num_nodes, neighbors = graph.shape[0], graph.indices
    fits = num_nodes <= LIMITS["nodes"] and 0 < len(neighbors) <= LIMITS["edges"]
    if not fits or graph.shape[1] != num_nodes or len(neighbors) != graph.nnz:
        return False
    if neighbors.min() < 0 or neighbors.max() >= num_nodes:  # SciPy leaves this unchecked.
        return False
    if not graph.has_canonical_format or not graph.data.all() or graph.diagonal().any():
        return False
    if directed:
        return True
    by_column = graph.tocsc()
    same_degrees = np.array_equal(by_column.indptr, graph.indptr)
    return same_degrees and np.array_equal(by_column.indices, neighbors)
