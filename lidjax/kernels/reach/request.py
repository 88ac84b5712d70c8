"""What every exact method is asked, and the graph as the host reads it."""

import dataclasses
import functools
from typing import Any

import jraph
import numpy as np
from jaxtyping import Int
from scipy import sparse

from lidjax.data.limits import LIMITS
from lidjax.errors import InputError
from lidjax.kernels.adjacency import neighbor_lists
from lidjax.kernels.backend import is_traced
from lidjax.kernels.prepared import PreparedGraph, adjacency_for


@dataclasses.dataclass(frozen=True)
class Request:
    """The arguments of `ball_sizes`, checked.

    Attributes:
        graph: Prepared with the same `directed`, or as `as_graph` gives it, or its `lists`.
        radii: Ascending numbers of hops, none above the number of nodes.
        nodes: Those to count around, or None for all.
    """

    graph: PreparedGraph | jraph.GraphsTuple | sparse.csr_array
    num_nodes: int
    radii: Int[np.ndarray, "radii"]
    nodes: Int[Any, "sources"] | None
    edge_mask: Any
    directed: bool

    @property
    def is_traced(self) -> bool:
        if sparse.issparse(self.graph):
            return is_traced(self.nodes)
        return is_traced(self.graph.senders, self.graph.receivers, self.nodes, self.edge_mask)

    @property
    def sources(self) -> Int[np.ndarray, "sources"]:
        return np.arange(self.num_nodes) if self.nodes is None else self.nodes

    @functools.cached_property
    def lists(self) -> sparse.csr_array:
        """Row v holds the nodes that v leads to by the kept edges, without loops or repeats."""
        graph = self.graph
        if sparse.issparse(graph):
            return graph
        if isinstance(graph, PreparedGraph) and self.edge_mask is None:
            matrix: Any = adjacency_for(graph, self.directed).matrix
            offsets, receivers = map(np.asarray, (matrix.transpose.offsets, matrix.transpose.rows))
            entries = np.ones(len(receivers), bool), receivers, offsets
            return sparse.csr_array(entries, matrix.shape)
        edges = graph.graph if isinstance(graph, PreparedGraph) else graph
        kept = slice(None) if self.edge_mask is None else np.asarray(self.edge_mask)
        senders, receivers = np.asarray(edges.senders)[kept], np.asarray(edges.receivers)[kept]
        return neighbor_lists(edges._replace(senders=receivers, receivers=senders), self.directed)


def check_result_size(num_nodes: int, num_radii: int) -> None:
    """Refuses a table of ball sizes that is too large, before any memory is set aside for it."""
    if num_nodes * num_radii > LIMITS["values"]:
        gigabytes = 4 * num_nodes * num_radii / 1e9
        raise InputError(
            f"The balls of {num_nodes:,} nodes at {num_radii:,} radii would take {gigabytes:,.0f} "
            "GB. Lower the number of hops, or count exactly around a few `nodes`."
        )


def holds_neighbor_lists(graph: Any, directed: bool) -> bool:
    """Whether a graph is a `Request.lists` already. Checking is far quicker than converting."""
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
