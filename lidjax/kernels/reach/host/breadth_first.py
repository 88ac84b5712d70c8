"""Exact balls by a breadth-first search from each source, which costs only what it reaches.

It runs on the host, since the amount of work is not known in advance. A batch of sources is
searched at once. Each (source, node) pair is packed into one integer, so that a single sort finds
the pairs that are new, with no table of visited nodes and none of its cache misses.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int
from scipy import sparse

from lidjax.kernels import threads
from lidjax.kernels.reach.request import Request

_PAIRS_PER_BATCH = 2**18  # Few enough to stay in a core's cache.
_MAX_PAIRS_PER_BATCH = 2**24
_MIN_SOURCES_PER_BATCH = 256  # If 32 bits cannot number this many, pairs take 64.
_TRIAL_SOURCES = 64

Nodes = Int[np.ndarray, "sources"]


class Searched(NamedTuple):
    """What a search found, and what it took.

    Attributes:
        sizes: The size of each source's ball at each radius.
        pairs_per_source: How many pairs were sorted, on average.
        hops: How many hops were made before the last radius, or before nothing new was found.
    """

    sizes: Int[np.ndarray, "sources radii"]
    pairs_per_source: float
    hops: int


def trial(request: Request, max_pairs: float) -> Searched | None:
    """Searches from a few of the sources. Gives up past `max_pairs` pairs for each of them."""
    sources = request.sources
    drawn = np.random.default_rng(0).choice(
        sources, min(_TRIAL_SOURCES, len(sources)), replace=False
    )
    return _search_batch(request, drawn, min(max_pairs * len(drawn), _MAX_PAIRS_PER_BATCH))


def build(request: Request) -> int:
    """The number of sources in a batch, from what a few of them take."""
    tried = trial(request, math.inf)
    if tried is None:
        return 1
    most_sources = max(2 ** (32 - _source_shift(request.lists)), _MIN_SOURCES_PER_BATCH)
    return int(np.clip(_PAIRS_PER_BATCH // tried.pairs_per_source, 1, most_sources))


def search(batch_size: int, request: Request) -> Int[np.ndarray, "sources radii"]:
    def of_batch(batch: Nodes) -> np.ndarray:
        budget = _MAX_PAIRS_PER_BATCH if len(batch) > 1 else math.inf
        found = _search_batch(request, batch, budget)
        if found is not None:
            return found.sizes
        return np.concatenate([of_batch(half) for half in np.array_split(batch, 2)])

    sources = request.sources
    batches = [sources[some] for some in threads.slices(len(sources), batch_size)]
    return np.concatenate(list(threads.in_parallel(of_batch, batches)))


def _source_shift(lists: sparse.csr_array) -> int:
    """A pair's bits are, from the top: the source's place in its batch, the node, and a flag."""
    return (lists.shape[0] - 1).bit_length() + 1


def _search_batch(request: Request, sources: Nodes, max_pairs: float) -> Searched | None:
    """None if the search would sort more than `max_pairs` pairs."""
    lists, radii = request.lists, request.radii
    shift = _source_shift(lists)
    dtype: Any = np.uint32 if shift < 32 and len(sources) <= 2 ** (32 - shift) else np.uint64
    node_bits = dtype(2**shift - 1)
    source_starts = np.arange(len(sources), dtype=dtype) << shift

    frontier = source_starts | (sources.astype(dtype) << 1)
    earlier = frontier[:0]
    growth = np.zeros((len(radii), len(sources)), np.int32)
    growth[0] = 1
    num_pairs = hops = 0
    while hops < radii[-1] and len(frontier):
        nodes = ((frontier & node_bits) >> 1).astype(np.intp)
        degrees = lists.indptr[nodes + 1] - lists.indptr[nodes]
        num_pairs += len(earlier) + len(frontier) + int(degrees.sum(dtype=np.int64))
        if num_pairs > max_pairs:
            return None

        # Candidates get the flag, so they sort after a known pair with the same source and node.
        candidates = lists[nodes].indices.astype(dtype)
        candidates <<= 1
        candidates |= np.repeat((frontier & ~node_bits) | 1, degrees)
        pairs = np.concatenate([earlier, frontier, candidates])
        pairs.sort()
        is_new = (pairs & 1).astype(bool)
        is_new[1:] &= (pairs[1:] ^ pairs[:-1]) > 1

        # In an undirected graph, a hop leads back by one level at most.
        earlier = np.concatenate([earlier, frontier]) if request.directed else frontier
        frontier = pairs.compress(is_new) ^ 1
        hops += 1
        new_per_source = np.diff(np.searchsorted(frontier, source_starts), append=len(frontier))
        growth[np.searchsorted(radii, hops)] += new_per_source
    return Searched(growth.cumsum(axis=0, dtype=np.int32).T, num_pairs / len(sources), hops)
