"""The adjacency matrix of a list of edges: no loops, no repeats, and undirected unless asked."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from lidjax.data.arrays import as_host_array
from lidjax.data.graph import count_nodes
from lidjax.errors import InputError
from lidjax.kernels.backend import is_traced
from lidjax.kernels.products import Transpose
from lidjax.kernels.sharding import on_any_mesh
from lidjax.kernels.sparse import SparseMatrix, from_scipy


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Adjacency:
    """An adjacency matrix, and how it relates to the edges as they were listed.

    Attributes:
        matrix: A 1 at (receiver, sender) for each edge.
        entry_of_edge: The entry that each listed edge became. If the graph is undirected, a second
            row holds the entry of its reverse. A loop points one past the last entry.
        has_loop: Whether a loop was listed at each node.
    """

    matrix: SparseMatrix
    entry_of_edge: Int[Array, "directions edges"]
    has_loop: Bool[Array, "nodes"]

    def degrees(self) -> Float[Array, "nodes"]:
        """Each node's number of neighbours, or of senders if the graph is directed."""
        return self.matrix.sum_rows(self.matrix.values)

    def among(self, kept: Bool[Array, "nodes"]) -> "Adjacency":
        """With the value 0 for every edge that has an end outside these nodes."""
        matrix = self.matrix
        values = matrix.values * (kept[matrix.rows] & kept[matrix.columns])
        return Adjacency(matrix.with_values(values), self.entry_of_edge, self.has_loop & kept)

    def surviving(self, edge_mask: Bool[Array, "edges"]) -> Bool[Array, "entries"]:
        """The entries for which some listed edge is kept."""
        none_kept = jnp.zeros(len(self.matrix.values), bool)
        return none_kept.at[self.entry_of_edge].max(edge_mask[None], mode="drop")

    def entry_weights(self, weights: Float[Array, "edges"]) -> Float[Array, "entries"]:
        """Each entry's weight, from those of the listed edges. Padding gets 0.

        Repeats in one direction add up. An undirected edge gets the mean over the directions in
        which it is listed, so listing it once or both ways makes no difference.
        """
        weights = jnp.asarray(weights, jnp.promote_types(jnp.result_type(weights), jnp.float32))
        total = num_directions = jnp.zeros(len(self.matrix.values), weights.dtype)
        for entries in self.entry_of_edge:
            total = total.at[entries].add(weights, mode="drop")
            num_directions += jnp.zeros_like(total).at[entries].set(1, mode="drop")
        return total / jnp.maximum(num_directions, 1)


def adjacency_of(graph: jraph.GraphsTuple, directed: bool) -> Adjacency:
    """Built on the host if the edges are known there. Traced edges leave padding at the end."""
    if is_traced(graph.senders, graph.receivers):
        return _traced_adjacency(graph, directed)
    return _host_adjacency(graph, directed)


def neighbor_lists(graph: jraph.GraphsTuple, directed: bool) -> sparse.csr_array:
    """The adjacency matrix alone, for edges that are on the host. Row v lists v's senders."""
    num_nodes = _checked_num_nodes(graph)
    senders, receivers = np.asarray(graph.senders), np.asarray(graph.receivers)
    listed = sparse.csr_array((senders != receivers, (receivers, senders)), (num_nodes, num_nodes))
    listed.eliminate_zeros()  # These were the loops.
    return listed if directed else listed + listed.T


def checked_weights(weights: Any, adjacency: Adjacency) -> Float[Array | np.ndarray, "edges"]:
    """One finite weight of at least 0 for each listed edge, scaled so that the largest is 1."""
    weights = weights if is_traced(weights) else as_host_array(weights)
    num_edges = adjacency.entry_of_edge.shape[1]
    if weights.shape != (num_edges,):
        raise InputError(
            f"weights has shape {weights.shape}, but the graph lists {num_edges} edges. "
            "Give one weight for each edge of as_graph(graph), in its order."
        )
    if is_traced(weights):
        return weights / jnp.where(weights.any(), weights.max(initial=0), 1)
    if weights.dtype.kind not in "biuf":
        raise InputError(f"weights must hold real numbers, but has type {weights.dtype}.")
    is_bad = ~(np.isfinite(weights) & (weights >= 0))
    if is_bad.any():
        edge = is_bad.argmax()
        raise InputError(
            f"Edge {edge} has the weight {weights[edge]}. Weights must be finite and at least 0."
        )
    largest = weights.max(initial=0) or 1
    return (weights.astype(np.float64) / largest).astype(np.float32)


def _checked_num_nodes(graph: jraph.GraphsTuple) -> int:
    if count_nodes(graph) == 0:
        raise InputError(
            "The graph has no nodes. If it only has no edges, pass as_graph(graph, num_nodes=...)."
        )
    return count_nodes(graph)


def _host_adjacency(graph: jraph.GraphsTuple, directed: bool) -> Adjacency:
    senders, receivers = np.asarray(graph.senders), np.asarray(graph.receivers)
    lists = neighbor_lists(graph, directed)
    matrix: Any = from_scipy(lists, transpose=True)
    num_entries = len(matrix.values)

    entries = np.full(len(senders), num_entries, np.int32)
    is_loop = senders == receivers
    if lists.nnz:
        ids = np.arange(num_entries, dtype=np.int32)
        id_table = sparse.csr_array((ids, matrix.columns, matrix.offsets), matrix.shape)
        entries = np.where(is_loop, entries, id_table[receivers, senders])
    else:  # The one entry is padding, and belongs to no node's list.
        offsets = np.zeros_like(matrix.offsets)
        transpose = dataclasses.replace(matrix.transpose, offsets=offsets)
        matrix = dataclasses.replace(matrix, offsets=offsets, transpose=transpose, widest=0)
    entry_of_edge: Any = entries[None]
    if not directed:  # In a symmetric matrix, sorting by column sends each entry to its reverse.
        reverse = np.append(matrix.transpose.order, np.int32(num_entries))
        entry_of_edge = np.stack([entries, reverse[entries]])

    has_loop: Any = np.zeros(matrix.shape[0], bool)
    has_loop[senders[is_loop]] = True
    return Adjacency(matrix, entry_of_edge, has_loop)


@on_any_mesh
def _traced_adjacency(graph: jraph.GraphsTuple, directed: bool) -> Adjacency:
    num_nodes = _checked_num_nodes(graph)
    senders, receivers = jnp.asarray(graph.senders), jnp.asarray(graph.receivers)
    ends = [receivers, senders]
    num_directions = 1 if directed else 2
    extra_loop = jnp.zeros(1, jnp.int32)  # XLA cannot gather from an empty array.
    rows = jnp.concatenate([*ends[:num_directions], extra_loop])
    columns = jnp.concatenate([*ends[::-1][:num_directions], extra_loop])
    capacity = len(rows)

    # Sort by row and column, with the loops last. The first of equal pairs becomes an entry.
    rows = jnp.where(rows == columns, num_nodes, rows)
    order = jnp.lexsort((columns, rows))
    rows, columns = rows[order], columns[order]
    is_edge = rows < num_nodes
    is_first = is_edge & jnp.append(True, (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1]))
    entries = jnp.where(is_edge, jnp.cumsum(is_first) - 1, capacity).astype(jnp.int32)
    entry_of_edge = jnp.zeros_like(entries).at[order].set(entries)[:-1].reshape(num_directions, -1)
    kept = jnp.flatnonzero(is_first, size=capacity, fill_value=capacity - 1)
    rows, columns, is_edge = rows[kept], columns[kept], is_edge[kept]

    def offsets_of(sorted_nodes: Array) -> Array:
        return jnp.searchsorted(sorted_nodes, jnp.arange(num_nodes + 1)).astype(jnp.int32)

    padded_columns = jnp.where(is_edge, columns, num_nodes)
    by_column = jnp.lexsort((rows, padded_columns)).astype(jnp.int32)
    clipped_rows = jnp.minimum(rows, num_nodes - 1).astype(jnp.int32)
    column_offsets = offsets_of(padded_columns[by_column])
    matrix = SparseMatrix(
        values=is_edge.astype(jnp.float32),
        rows=clipped_rows,
        # Padding lies in the last row and column, so that both orders of the entries are sorted.
        columns=jnp.minimum(padded_columns, num_nodes - 1).astype(jnp.int32),
        offsets=offsets_of(rows),
        shape=(num_nodes, num_nodes),
        widest=num_nodes,
        transpose=Transpose(by_column, clipped_rows[by_column], column_offsets),
    )
    has_loop = jnp.zeros(num_nodes, bool).at[senders].max(senders == receivers, mode="drop")
    return Adjacency(matrix, entry_of_edge, has_loop)
