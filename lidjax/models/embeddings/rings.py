"""struc2vec's distance: how the degrees differ, ring by ring, around two nodes. Needs numba."""

import numba
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse


def ring_distances(
    adjacency: sparse.csr_array,
    pairs: Int[np.ndarray, "pairs 2"],
    *,
    compress: bool,
    max_hops: int | None,
) -> Float[np.ndarray, "layers pairs"]:
    """f_k for each pair, or inf once either node has no ring k.

        f_k(u, v) = f_{k−1}(u, v) + DTW(sorted degrees k hops from u, those k hops from v)

    Args:
        compress: Whether a run of equal degrees is warped as one item.
        max_hops: The last k, or None to go as far as the graph does.
    """
    num_nodes = adjacency.shape[0]
    degrees, degree_ids = np.unique(np.diff(adjacency.indptr), return_inverse=True)
    max_hops = num_nodes if max_hops is None else max_hops
    by_node = [
        _count_degrees_by_ring(adjacency.indptr, adjacency.indices, degree_ids, node, max_hops)
        for node in range(num_nodes)
    ]
    counts = np.zeros((max(map(len, by_node)), num_nodes, len(degrees)), np.int32)
    for node, node_counts in enumerate(by_node):
        counts[: len(node_counts), node] = node_counts
    by_ring = [_compare_rings(rings, degrees, pairs, compress) for rings in counts]
    return np.cumsum(by_ring, axis=0)


@numba.njit
def _count_degrees_by_ring(
    offsets: Int[np.ndarray, "nodes+1"],
    neighbors: Int[np.ndarray, "entries"],
    degree_ids: Int[np.ndarray, "nodes"],
    source: int,
    max_hops: int,
) -> Int[np.ndarray, "rings degrees"]:
    """How many nodes of each degree lie at each distance from `source`. A breadth-first search."""
    hops = np.full(len(degree_ids), -1, np.int32)
    queue = np.empty(len(degree_ids), np.int32)
    hops[source], queue[0] = 0, source
    done, found = 0, 1  # The nodes in queue[done:found] are still to be visited.
    while done < found and hops[queue[done]] < max_hops:
        node = queue[done]
        done += 1
        for neighbor in neighbors[offsets[node] : offsets[node + 1]]:
            if hops[neighbor] < 0:
                hops[neighbor], queue[found] = hops[node] + 1, neighbor
                found += 1
    counts = np.zeros((hops.max() + 1, degree_ids.max() + 1), np.int32)
    for node in queue[:found]:
        counts[hops[node], degree_ids[node]] += 1
    return counts


@numba.njit
def _compare_rings(
    rings: Int[np.ndarray, "nodes degrees"],
    degrees: Int[np.ndarray, "degrees"],
    pairs: Int[np.ndarray, "pairs 2"],
    compress: bool,
) -> Float[np.ndarray, "pairs"]:
    """The distance between the two nodes of each pair in one ring, or inf if either is empty."""
    distances = np.full(len(pairs), np.inf)
    for pair in range(len(pairs)):
        a, a_counts = _degree_sequence(rings[pairs[pair, 0]], degrees, compress)
        b, b_counts = _degree_sequence(rings[pairs[pair, 1]], degrees, compress)
        if len(a) and len(b):
            distances[pair] = _time_warping_distance(a, a_counts, b, b_counts)
    return distances


@numba.njit
def _degree_sequence(
    ring: Int[np.ndarray, "degrees"], degrees: Int[np.ndarray, "degrees"], compress: bool
) -> tuple[Int[np.ndarray, "items"], Int[np.ndarray, "items"]]:
    """A ring's degrees in ascending order, and how many nodes each item stands for."""
    if compress:
        return degrees[ring > 0], ring[ring > 0]
    return np.repeat(degrees, ring), np.ones(ring.sum(), np.int32)


@numba.njit(error_model="numpy")
def _time_warping_distance(
    a: Int[np.ndarray, "a"],
    a_counts: Int[np.ndarray, "a"],
    b: Int[np.ndarray, "b"],
    b_counts: Int[np.ndarray, "b"],
) -> float:
    """Dynamic time warping at the cost ((max + ½) / (min + ½) − 1) × the larger count."""
    row = np.full(len(b), np.inf)  # Only one row of the table of least costs is kept.
    for i in range(len(a)):
        left = np.inf
        diagonal = 0.0 if i == 0 else np.inf
        for j in range(len(b)):
            cost = abs(a[i] - b[j]) / (min(a[i], b[j]) + 0.5) * max(a_counts[i], b_counts[j])
            left = cost + min(left, min(diagonal, row[j]))
            diagonal, row[j] = row[j], left
    return row[-1]
