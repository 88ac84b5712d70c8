"""The simple graph under a list of edges: no loops, no repeats, and undirected unless asked."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lidjax.data.graph import count_nodes
from lidjax.kernels.backend import is_traced
from lidjax.kernels.sparse import SparseMatrix, Transpose


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Adjacency:
    matrix: SparseMatrix  # A 1 at (receiver, sender) for each edge.
    # The entry that each listed edge became, one way and (if undirected) the other.
    # A loop points one past the last entry.
    entry_of_edge: Int[Array, "ways edges"]
    has_loop: Bool[Array, "nodes"]

    def degrees(self) -> Float[Array, "nodes"]:
        return self.matrix.sum_rows(self.matrix.values)

    def surviving(self, edge_mask: Bool[Array, "edges"]) -> Bool[Array, "entries"]:
        """The entries for which some listed edge is kept."""
        nothing = jnp.zeros(len(self.matrix.values), bool)
        return nothing.at[self.entry_of_edge].max(edge_mask[None], mode="drop")


def adjacency_of(graph: jraph.GraphsTuple, directed: bool) -> Adjacency:
    """Built on the host if the edges are known there. Traced edges leave padding at the end."""
    num_nodes, traced = count_nodes(graph), is_traced(graph.senders, graph.receivers)
    xp: Any = jnp if traced else np
    senders, receivers = xp.asarray(graph.senders), xp.asarray(graph.receivers)
    ways = [(receivers, senders)] if directed else [(receivers, senders), (senders, receivers)]
    # One loop more keeps every array non-empty, as XLA's gather needs.
    rows, columns = (
        xp.concatenate([*ends, xp.zeros(1, "int32")]) for ends in zip(*ways, strict=True)
    )
    rows = xp.where(rows == columns, num_nodes, rows)  # Loops sort last.

    order = _sorting(rows, columns, num_nodes)
    rows, columns = rows[order], columns[order]
    real = rows < num_nodes
    first = real & xp.append(True, (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1]))
    kept: Any
    if traced:
        kept = jnp.flatnonzero(first, size=len(first), fill_value=len(first) - 1)
    else:
        kept = np.flatnonzero(first) if first.any() else np.array([len(first) - 1])
    entry = _scatter(len(order), order, xp.where(real, xp.cumsum(first) - 1, len(kept)))
    rows, columns, real = rows[kept], columns[kept], real[kept]

    def offsets(sorted_ids: Any) -> Any:
        return xp.searchsorted(sorted_ids, xp.arange(num_nodes + 1)).astype("int32")

    padded_columns = xp.where(real, columns, num_nodes)
    by_column = _sorting(padded_columns, rows, num_nodes).astype("int32")
    row_offsets, rows = offsets(rows), xp.minimum(rows, num_nodes - 1).astype("int32")
    matrix = SparseMatrix(
        values=real.astype("float32"),
        rows=rows,
        columns=columns.astype("int32"),
        offsets=row_offsets,
        shape=(num_nodes, num_nodes),
        widest=num_nodes if traced else int(np.diff(row_offsets).max()),
        transpose=Transpose(by_column, rows[by_column], offsets(padded_columns[by_column])),
    )
    looped = xp.where(senders == receivers, senders, num_nodes)
    has_loop = _scatter(num_nodes + 1, looped, xp.ones_like(looped))[:-1] > 0
    return Adjacency(matrix, entry[:-1].reshape(len(ways), -1), has_loop)


def _sorting(major: Any, minor: Any, num_nodes: int) -> Any:
    if isinstance(major, np.ndarray):
        return np.argsort(major.astype(np.int64) * (num_nodes + 1) + minor)
    return jnp.lexsort((minor, major))


def _scatter(length: int, indices: Any, values: Any) -> Any:
    if isinstance(indices, jax.Array):
        return jnp.zeros(length, jnp.int32).at[indices].set(values.astype(jnp.int32))
    result = np.zeros(length, np.int32)
    result[indices] = values
    return result
