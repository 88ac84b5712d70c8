"""The measures in float64, by full distance matrices and breadth-first search."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

EPS = 2.0**-23


def nearest(x, k, *, queries=None, mask=None, metric="euclidean", skip_copies=False):
    x = np.asarray(x, np.float64)
    q = x if queries is None else np.asarray(queries, np.float64)
    used = np.ones(len(x), bool) if mask is None else np.array(mask)
    asked = used.copy() if queries is None else np.ones(len(q), bool)
    if metric == "cosine":
        used, asked = used & x.any(axis=1), asked & q.any(axis=1)
        x, q = (a / np.linalg.norm(a, axis=1, keepdims=True).clip(1e-300) for a in (x, q))
    distances = cdist(q != 0, x != 0, "jaccard") if metric == "jaccard" else cdist(q, x)
    if skip_copies:
        distances[distances == 0 if metric == "jaccard" else _copies(q, x, used)] = np.inf
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    distances[~asked], distances[:, ~used] = np.inf, np.inf
    return np.sort(np.pad(distances, ((0, 0), (0, k)), constant_values=np.inf), axis=1)[:, :k]


def _copies(q, x, used):
    """Rows that agree in every column up to float32 rounding, if they are float32 at all."""
    precision = EPS if (np.float32(x) == x).all() else 2.0**-52
    scales = []
    for column in x[used].T:
        typical = 2 ** np.log2(abs(column[column != 0])).mean() if column.any() else 0
        scales.append(min(np.ptp(column), 64 * typical) if (column % 1).any() else 0)

    def of_query(a):
        sizes = np.maximum(abs(a), abs(x))
        summed = 16 * np.minimum(sizes.max(axis=1, keepdims=True), scales)
        return (abs(a - x) <= precision * np.maximum(sizes, summed)).all(axis=1)

    return np.array([of_query(a) for a in q])


def mean_log_ratios(x, k):
    distances = nearest(x, k + 1, skip_copies=True)
    return np.log(distances[:, -1:] / distances[:, :-1]).mean(axis=1)


def adjacency(senders, receivers, num_nodes, directed=False):
    dense = np.zeros((num_nodes, num_nodes))
    dense[senders, receivers] = 1
    np.fill_diagonal(dense, 0)
    return dense if directed else np.maximum(dense, dense.T)


def hops(senders, receivers, num_nodes, directed=False):
    return shortest_path(sparse.csr_array(adjacency(senders, receivers, num_nodes, directed)))


def ball_sizes(senders, receivers, num_nodes, radii, directed=False):
    distances = hops(senders, receivers, num_nodes, directed)
    return np.stack([(distances <= radius).sum(axis=1) for radius in radii], axis=1)


def messy_edges(seed, num_nodes=40, num_edges=90):
    """With a hub, loops, repeats, and a last node that is isolated."""
    senders, receivers = np.random.default_rng(seed).integers(num_nodes - 1, size=(2, num_edges))
    senders[: num_edges // 4] = 0
    receivers[-2:] = senders[-2:]
    senders[-4], receivers[-4] = receivers[-5], senders[-5]
    senders[-3], receivers[-3] = senders[-5], receivers[-5]
    return senders, receivers
