"""Changes to a dataset's features, on the host."""

import jraph
import numpy as np
from scipy import sparse

from lidjax.data.dataset import Features
from lidjax.data.graph import count_nodes


def rows_summing_to_one(x: Features) -> Features:
    """Each row over the sum of its magnitudes. A zero row stays zero."""
    totals = np.asarray(abs(x).sum(axis=1, dtype=np.float64))
    totals = np.where(totals > 0, totals, 1)
    if not sparse.issparse(x):
        return (x / totals[:, None]).astype(np.result_type(x.dtype, np.float32))
    csr = sparse.csr_array(x)
    values = (csr.data / np.repeat(totals, np.diff(csr.indptr))).astype(np.float32)
    return sparse.csr_array((values, csr.indices, csr.indptr), shape=csr.shape)


def binarized(x: Features) -> Features:
    return (x != 0).astype(np.float32)


def standardized(x: Features) -> Features:
    """Columns of mean 0 and variance 1, which are dense. A constant column becomes 0."""
    dense = sparse.csr_array(x).toarray() if sparse.issparse(x) else np.asarray(x)
    spread = dense.std(axis=0)
    return ((dense - dense.mean(axis=0)) / np.where(spread > 0, spread, 1)).astype(np.float32)


def simple_adjacency(graph: jraph.GraphsTuple) -> sparse.csr_array:
    """The undirected 0/1 matrix of a graph, without loops."""
    senders, receivers = np.asarray(graph.senders), np.asarray(graph.receivers)
    apart, shape = senders != receivers, (count_nodes(graph),) * 2
    listed = sparse.csr_array(
        (np.ones(apart.sum(), bool), (senders[apart], receivers[apart])), shape
    )
    return (listed + listed.T).astype(np.float32)


def structural_features(graph: jraph.GraphsTuple) -> Features:
    """Stand-ins for missing features: log degrees, and summaries of the neighbours' log degrees."""
    adjacency = simple_adjacency(graph)
    counts = adjacency.sum(axis=1)
    degree = np.log1p(counts)
    one_way = [
        np.bincount(ends, minlength=len(counts)) for ends in (graph.senders, graph.receivers)
    ]
    mean, square = (adjacency @ values / np.maximum(counts, 1) for values in (degree, degree**2))
    greatest = adjacency.multiply(degree).max(axis=1).toarray()
    least = adjacency.multiply(degree).min(axis=1, explicit=True).toarray()
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    return standardized(np.stack([degree, *np.log1p(one_way), mean, spread, least, greatest], 1))
