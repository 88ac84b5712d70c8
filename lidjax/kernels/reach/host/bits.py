"""The compiled method of bits, in NumPy. On a CPU it is the faster, and compiles nothing.

Every node carries one bit for each source of a block, and a hop is the OR of its neighbours' rows.
The rows are sorted by degree, so that a batch of them takes one dense gather and one reduction.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt64
from scipy import sparse

from lidjax.kernels import threads
from lidjax.kernels.reach.request import Request
from lidjax.kernels.sparse import joined_ranges

_WORDS_PER_NODE = 16
_SMALL_TABLE_WORDS = 2**17  # If the bits of all sources fit in so few, they form a single block.
_WORDS_PER_BATCH = 2**18  # With fewer, the threads would mostly wait for Python's global lock.
_LEAST_FILL = 0.7  # In a batch, the shortest list's length over the longest's.
_LEAST_SHARE_OF_LEAVES = 0.2  # With fewer, removing the leaves takes longer than it saves.

Radii = Int[np.ndarray, "radii"]
Table = UInt64[np.ndarray, "nodes words"]


class _Batch(NamedTuple):
    """Consecutive rows of a table, and the rows of their neighbours."""

    rows: slice
    neighbors: Int[np.ndarray, "width rows"]


class _Layout(NamedTuple):
    """A graph, arranged for tables that hold `words` 64-bit words for each node."""

    words: int
    row_of_node: Int[np.ndarray, "nodes"]
    batches: list[_Batch]


def build(request: Request) -> Bool[np.ndarray, "nodes"] | None:
    """The leaves of an undirected graph, if it has enough of them to take them out."""
    if request.directed:
        return None
    is_leaf = _leaves(request.lists)
    has_enough = np.count_nonzero(is_leaf) >= _LEAST_SHARE_OF_LEAVES * request.num_nodes
    return is_leaf if has_enough else None


def search(
    is_leaf: Bool[np.ndarray, "nodes"] | None, request: Request
) -> Int[np.ndarray, "sources radii"]:
    """It counts around every node, however few are asked for."""
    lists, radii = request.lists, request.radii
    if is_leaf is not None:
        sizes = _balls_without_leaves(lists, is_leaf, radii)
    else:
        incoming = lists.T.tocsr() if request.directed else lists
        sizes = _sources_within(_layout(lists), np.arange(request.num_nodes), incoming, radii)
    return sizes.T if request.nodes is None else sizes.T[request.nodes]


def _leaves(lists: sparse.csr_array) -> Bool[np.ndarray, "nodes"]:
    """The nodes whose only neighbour has other neighbours too."""
    is_leaf = np.diff(lists.indptr) == 1
    is_leaf[is_leaf] = ~is_leaf[lists.indices[lists.indptr[:-1][is_leaf]]]
    return is_leaf


def _balls_without_leaves(
    lists: sparse.csr_array, is_leaf: Bool[np.ndarray, "nodes"], radii: Radii
) -> Int[np.ndarray, "radii nodes"]:
    """No shortest path passes through a leaf, and it is one hop farther away than its parent."""
    inner = np.flatnonzero(~is_leaf)
    inner_lists = lists[inner][:, inner]
    parents = np.searchsorted(inner, lists.indices[lists.indptr[:-1][is_leaf]])
    layout = _layout(inner_lists)

    hops = np.union1d(radii, radii - 1)
    sizes = _sources_within(layout, np.arange(len(inner)), inner_lists, hops)
    sizes[hops > 0] += _sources_within(layout, parents, inner_lists, hops[hops > 0] - 1)

    balls = np.empty((len(radii), len(is_leaf)), np.int32)
    balls[:, inner] = sizes[hops.searchsorted(radii)]
    balls[:, is_leaf] = sizes[hops.searchsorted(radii - 1)][:, parents]
    balls[radii == 1] += is_leaf  # At 0 hops, the parent's ball does not hold the leaf yet.
    return balls


def _layout(lists: sparse.csr_array) -> _Layout:
    num_nodes = lists.shape[0]
    words = -(-num_nodes // 64)
    if words * num_nodes > _SMALL_TABLE_WORDS:
        words = _WORDS_PER_NODE

    degrees = np.diff(lists.indptr)
    by_degree = np.argsort(degrees)
    row_of_node = np.empty_like(by_degree)
    row_of_node[by_degree] = np.arange(num_nodes)
    neighbor_rows = row_of_node.take(lists.indices)
    degrees = degrees.take(by_degree).astype(np.intp)
    first_entries = lists.indptr.take(by_degree).astype(np.intp)
    last_entries = first_entries + degrees - 1
    slots = np.arange(degrees[-1])[:, None]

    # A short list is padded with its last neighbour, which an OR ignores. Empty lists get no batch.
    batches, stop = [], num_nodes
    while stop and (width := int(degrees[stop - 1])):
        first_long_enough = int(degrees.searchsorted(math.ceil(_LEAST_FILL * width)))
        most_rows = max(_WORDS_PER_BATCH // (words * width), 1)
        rows = slice(max(first_long_enough, stop - most_rows), stop)
        entries = np.minimum(first_entries[rows] + slots[:width], last_entries[rows])
        batches.append(_Batch(rows, neighbor_rows.take(entries)))
        stop = rows.start
    return _Layout(words, row_of_node, batches)


def _sources_within(
    layout: _Layout, sources: Int[np.ndarray, "sources"], incoming: sparse.csr_array, radii: Radii
) -> Int[np.ndarray, "radii nodes"]:
    """How many of the sources each node reaches. Row v of `incoming` leads to node v."""
    growth = np.zeros((len(radii), len(layout.row_of_node)), np.int32)
    of_block = functools.partial(_growth_from_block, layout, sources, incoming, radii)
    for found in threads.in_parallel(of_block, threads.slices(len(sources), 64 * layout.words)):
        for radius_index, new_sources in found.items():
            growth[radius_index] += new_sources
    for radius_index in range(1, len(radii)):  # `cumsum` is slow along the first axis.
        growth[radius_index] += growth[radius_index - 1]
    return growth.take(layout.row_of_node, axis=1)


def _growth_from_block(
    layout: _Layout, sources: np.ndarray, incoming: sparse.csr_array, radii: Radii, block: slice
) -> dict[int, Int[np.ndarray, "nodes"]]:
    """By the index of a radius, how many more sources of the block each row reaches within it."""
    num_nodes, own_rows = len(layout.row_of_node), layout.row_of_node.take(sources[block])
    places = np.arange(len(own_rows))
    own_words, own_bits = places >> 6, np.uint64(1) << (places & 63).astype(np.uint64)
    table, next_table, scratch = _workspace(layout)

    own_cells = own_rows * layout.words + own_words
    np.add.at(table.ravel(), own_cells, own_bits)  # No bit is added twice, so adding is an OR.

    # The first hop needs only the sources' own lists. But a hub is a source once for each of its
    # leaves, and then those lists can be far longer than all that a whole hop reads.
    starts = incoming.indptr.take(sources[block])
    lengths = incoming.indptr.take(sources[block] + 1) - starts
    own_lists_are_short = lengths.sum() <= incoming.nnz

    growth = {0: np.bincount(own_rows, minlength=num_nodes)}
    reached = growth[0]
    for hop in range(1, radii[-1] + 1):
        if hop == 1 and own_lists_are_short:
            rows = layout.row_of_node.take(incoming.indices.take(joined_ranges(starts, lengths)))
            cells = rows * layout.words + own_words.repeat(lengths)
            np.add.at(table.ravel(), cells, own_bits.repeat(lengths))
            new_sources = np.bincount(rows, minlength=num_nodes)
        else:
            _hop(layout, table, next_table, scratch)
            table, next_table = next_table, table
            np.bitwise_or.at(table.ravel(), own_cells, own_bits)
            new_sources = _count_bits(table) - reached
        if not new_sources.any():
            break
        reached = reached + new_sources
        radius_index = int(radii.searchsorted(hop))
        growth[radius_index] = growth.get(radius_index, 0) + new_sources
    return growth


def _workspace(layout: _Layout) -> tuple[Table, Table, UInt64[np.ndarray, "gathered words"]]:
    """Two tables of zeros, and room for the largest gather.

    They are one array, since `malloc` keeps that for the next block. It would give several back
    to the system, and touching new pages takes as long as a hop.
    """
    num_nodes = len(layout.row_of_node)
    most_gathered = max((batch.neighbors.size for batch in layout.batches), default=0)
    memory = np.empty((2 * num_nodes + most_gathered, layout.words), np.uint64)
    memory[: 2 * num_nodes] = 0
    return memory[:num_nodes], memory[num_nodes : 2 * num_nodes], memory[2 * num_nodes :]


def _hop(layout: _Layout, table: Table, result: Table, scratch: np.ndarray) -> None:
    """Writes the OR of each node's neighbours into `result`."""
    for rows, neighbors in layout.batches:
        gathered = scratch[: neighbors.size].reshape(*neighbors.shape, -1)
        table.take(neighbors, axis=0, out=gathered, mode="clip")  # Any other mode makes a copy.
        np.bitwise_or.reduce(gathered, axis=0, out=result[rows], initial=None)


def _count_bits(table: Table) -> Int[np.ndarray, "nodes"]:
    """`einsum` sums short rows twice as fast as `sum` does."""
    return np.einsum("ij->i", np.bitwise_count(table).astype(np.uint16))
