"""Each node's share of neighbours that have its own class."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lidjax.kernels.prepared import undirected_adjacency
from lidjax.kernels.rows import checked_mask
from lidjax.kernels.sharding import on_any_mesh
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.edges.labels import checked_labels
from lidjax.measures.host import for_products, library_of, on_host, suits_host


@on_any_mesh
def node_homophily(graph: Any, labels: Any, *, mask: Any = None) -> Float[Array, "nodes"]:
    """For each node, the share of its labelled neighbours that have its class.

    The graph is taken as undirected, without loops or repeats.

    Args:
        graph: Anything `as_graph` takes, or the result of `prepare`.
        labels: [nodes], a class index for each node. -1 and NaN mean unknown.
        mask: [nodes], False for nodes whose label should be taken as unknown.

    Returns:
        Values from 0 to 1. NaN for a node with no label, or with no labelled neighbour.

    Example:
        >>> import lidjax
        >>> path = ([0, 1, 2], [1, 2, 3])
        >>> lidjax.node_homophily(path, [0, 0, 1, -1]).tolist()
        [1.0, 0.5, 0.0, nan]
    """
    matrix = undirected_adjacency(graph).matrix
    num_nodes = matrix.shape[0]
    arrays = matrix, checked_labels(labels, num_nodes), checked_mask(mask, num_nodes)
    if suits_host(arrays):
        return on_host(_node_homophily, *arrays)
    return _compiled_node_homophily(*arrays)


def _node_homophily(
    matrix: SparseMatrix, labels: Int[Array, "nodes"], mask: Bool[Array, "nodes"]
) -> Float[Array, "nodes"]:
    is_known = mask & (labels >= 0)
    known = is_known[:, None].astype(np.float32)
    is_alike = labels[matrix.rows] == labels[matrix.columns]
    num_alike = for_products(matrix.with_values(matrix.values * is_alike)) @ known
    num_known = for_products(matrix) @ known
    return library_of(labels).where(is_known, (num_alike / num_known)[:, 0], np.nan)


_compiled_node_homophily = jax.jit(_node_homophily)
