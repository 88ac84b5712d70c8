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
    degrees, kinds = np.unique(np.diff(adjacency.indptr), return_inverse=True)
    limit = len(kinds) if max_hops is None else max_hops
    each = [
        _census(adjacency.indptr, adjacency.indices, kinds, v, limit) for v in range(len(kinds))
    ]
    counts = np.zeros((max(map(len, each)), len(kinds), len(degrees)), np.int32)
    for node, census in enumerate(each):
        counts[: len(census), node] = census
    return np.cumsum([_compare(rings, degrees, pairs, compress) for rings in counts], axis=0)


@numba.njit
def _census(
    offsets: Int[np.ndarray, "nodes+1"],
    neighbors: Int[np.ndarray, "entries"],
    kinds: Int[np.ndarray, "nodes"],
    source: int,
    limit: int,
) -> Int[np.ndarray, "rings kinds"]:
    """How many nodes of each kind lie at each distance from `source`, by breadth-first search."""
    hops = np.full(len(kinds), -1, np.int32)
    queue = np.empty(len(kinds), np.int32)
    hops[source], queue[0], done, found = 0, source, 0, 1
    while done < found and hops[queue[done]] < limit:
        node = queue[done]
        done += 1
        for neighbor in neighbors[offsets[node] : offsets[node + 1]]:
            if hops[neighbor] < 0:
                hops[neighbor], queue[found] = hops[node] + 1, neighbor
                found += 1
    counts = np.zeros((hops.max() + 1, kinds.max() + 1), np.int32)
    for node in queue[:found]:
        counts[hops[node], kinds[node]] += 1
    return counts


@numba.njit
def _compare(
    rings: Int[np.ndarray, "nodes kinds"],
    degrees: Int[np.ndarray, "kinds"],
    pairs: Int[np.ndarray, "pairs 2"],
    compress: bool,
) -> Float[np.ndarray, "pairs"]:
    distances = np.full(len(pairs), np.inf)
    for pair in range(len(pairs)):
        a, a_counts = _sequence(rings[pairs[pair, 0]], degrees, compress)
        b, b_counts = _sequence(rings[pairs[pair, 1]], degrees, compress)
        if len(a) and len(b):
            distances[pair] = _warp(a, a_counts, b, b_counts)
    return distances


@numba.njit
def _sequence(
    ring: Int[np.ndarray, "kinds"], degrees: Int[np.ndarray, "kinds"], compress: bool
) -> tuple[Int[np.ndarray, "items"], Int[np.ndarray, "items"]]:
    """A ring's degrees in ascending order, and how many nodes each item stands for."""
    if compress:
        return degrees[ring > 0], ring[ring > 0]
    return np.repeat(degrees, ring), np.ones(ring.sum(), np.int32)


@numba.njit(error_model="numpy")
def _warp(
    a: Int[np.ndarray, "a"],
    a_counts: Int[np.ndarray, "a"],
    b: Int[np.ndarray, "b"],
    b_counts: Int[np.ndarray, "b"],
) -> float:
    """Dynamic time warping at the cost ((max + ½) / (min + ½) − 1) × the larger count."""
    row = np.full(len(b), np.inf)
    for i in range(len(a)):
        left, diagonal = np.inf, np.inf if i else 0.0
        for j in range(len(b)):
            cost = abs(a[i] - b[j]) / (min(a[i], b[j]) + 0.5) * max(a_counts[i], b_counts[j])
            left = cost + min(left, min(diagonal, row[j]))
            diagonal, row[j] = row[j], left
    return row[-1]
