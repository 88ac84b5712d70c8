"""Changes to a dataset's features, on the host."""

from collections.abc import Callable

import jraph
import numpy as np
from scipy import sparse

from lidjax.data.dataset import Features
from lidjax.data.graph import count_nodes


def rows_summing_to_one(x: Features) -> Features:
    """Divides each row by the sum of its magnitudes. A row of zeros stays as it is."""
    totals = np.asarray(abs(x).sum(axis=1, dtype=np.float64))
    totals = np.where(totals > 0, totals, 1)
    if not sparse.issparse(x):
        return (x / totals[:, None]).astype(np.result_type(x.dtype, np.float32))
    csr = sparse.csr_array(x)
    values = (csr.data / np.repeat(totals, np.diff(csr.indptr))).astype(np.float32)
    return sparse.csr_array((values, csr.indices, csr.indptr), shape=csr.shape)


def binarized(x: Features) -> Features:
    """Replaces every value but 0 with 1."""
    return (x != 0).astype(np.float32)


def standardized(x: Features) -> Features:
    """Gives each column mean 0 and variance 1, as a dense array. A constant column becomes 0."""
    dense = sparse.csr_array(x).toarray() if sparse.issparse(x) else np.asarray(x)
    spread = dense.std(axis=0)
    return ((dense - dense.mean(axis=0)) / np.where(spread > 0, spread, 1)).astype(np.float32)


SCALINGS: dict[str, Callable[[Features], Features]] = {
    "auto": lambda x: x,  # The trainer does this one, so that `fit` has it too.
    "none": lambda x: x,
    "rows": rows_summing_to_one,
    "standard": standardized,
}


def simple_adjacency(graph: jraph.GraphsTuple) -> sparse.csr_array:
    """The undirected 0/1 matrix of a graph, without self-loops."""
    senders, receivers = np.asarray(graph.senders), np.asarray(graph.receivers)
    not_loop = senders != receivers
    ends = senders[not_loop], receivers[not_loop]
    num_nodes = count_nodes(graph)
    directed = sparse.csr_array((np.ones(len(ends[0]), bool), ends), (num_nodes, num_nodes))
    return (directed + directed.T).astype(np.float32)


def structural_features(graph: jraph.GraphsTuple) -> Features:
    """Stand-ins for missing features: the standardised `degree_statistics`."""
    return standardized(degree_statistics(graph))


def degree_statistics(graph: jraph.GraphsTuple) -> np.ndarray:
    """For each node its log degrees, and summaries of its neighbours' log degrees."""
    adjacency = simple_adjacency(graph)
    degree = adjacency.sum(axis=1)
    log_degree = np.log1p(degree)
    log_out_degree = np.log1p(np.bincount(graph.senders, minlength=len(degree)))
    log_in_degree = np.log1p(np.bincount(graph.receivers, minlength=len(degree)))

    mean = adjacency @ log_degree / np.maximum(degree, 1)
    mean_square = adjacency @ log_degree**2 / np.maximum(degree, 1)
    spread = np.sqrt(np.maximum(mean_square - mean**2, 0))
    of_neighbors = adjacency.multiply(log_degree)
    least = of_neighbors.min(axis=1, explicit=True).toarray()
    greatest = of_neighbors.max(axis=1).toarray()
    columns = [log_degree, log_out_degree, log_in_degree, mean, spread, least, greatest]
    return np.stack(columns, axis=1)
