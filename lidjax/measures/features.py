"""How features vary along edges: the CS-GNN paper's λ_f and information gain."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels import rows
from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.backend import blocks
from lidjax.kernels.prepared import undirected_adjacency
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.estimate import CONVENTIONS


def feature_smoothness(graph: Any, x: Any, *, convention: str = "equation") -> Float[Array, ""]:
    """λ_f: larger where neighbours' features differ more. NaN for a graph without edges.

        equation:   sum_v ‖sum_{u ~ v} (x_v - x_u)‖² / (|E| d)     (Definition 3)
        published:  2 sum_{edges} ‖x_v - x_u‖² / (|E| d), with self-loops counted in |E|

    Each of the d columns is first scaled to [0, 1]. The graph is taken as undirected.
    """
    check_choice("convention", convention, CONVENTIONS)
    return _feature_smoothness(*_checked(graph, x), convention)


def information_gain(graph: Any, x: Any, *, bins: int = 16) -> Float[Array, ""]:
    """KL(surrounding ‖ context) in nats a column, for the mean aggregator (Definition 2).

    A node's context is its own features and its surrounding the mean of its neighbours'; it
    counts in proportion to its degree. A histogram in d dimensions would be almost empty, so this
    is the mean over the columns of the divergence between two one-dimensional histograms, with
    `bins` bins over [0, 1]. Half a count in each bin keeps it finite where a mean falls between
    the values that a discrete feature takes; there the result grows with the log of the edges.
    """
    check_count("bins", bins, least=2)
    return _information_gain(*_checked(graph, x), bins)


def _checked(graph: Any, x: Any) -> tuple[Adjacency, rows.Rows]:
    adjacency, x = undirected_adjacency(graph), rows.checked_rows(x)
    if x.shape[0] != adjacency.matrix.shape[0]:
        raise InputError(
            f"x has {x.shape[0]} rows, but the graph has {adjacency.matrix.shape[0]} nodes. "
            "If the last nodes have no edges, pass as_graph(graph, num_nodes=len(x))."
        )
    return adjacency, rows.as_rows(*rows.shifted_to_origin(x))


@functools.partial(jax.jit, static_argnums=2)
def _feature_smoothness(adjacency: Adjacency, x: rows.Rows, convention: str) -> Float[Array, ""]:
    matrix, degrees = adjacency.matrix, adjacency.degrees()
    num_edges = degrees.sum() / 2

    def by_node(block: Array) -> Array:
        return jnp.square(degrees[:, None] * block - matrix @ block).sum(axis=0)

    def by_edge(block: Array) -> Array:
        # The sum over the edges is xᵀ L x, which needs no array of edges × columns.
        block -= block.mean(axis=0)
        return jnp.maximum(2 * (block * (degrees[:, None] * block - matrix @ block)).sum(axis=0), 0)

    if convention == "published":
        return _mean_over_columns(by_edge, x) / (num_edges + adjacency.has_loop.sum())
    return _mean_over_columns(by_node, x) / num_edges


@functools.partial(jax.jit, static_argnums=2)
def _information_gain(adjacency: Adjacency, x: rows.Rows, bins: int) -> Float[Array, ""]:
    degrees = adjacency.degrees()

    def histogram(column: Array) -> Array:
        index = jnp.minimum((column * bins).astype(jnp.int32), bins - 1)
        counts = jnp.bincount(index, degrees, length=bins) + 0.5
        return counts / counts.sum()

    def divergence(block: Array) -> Array:
        means = adjacency.matrix @ block / jnp.maximum(degrees, 1)[:, None]
        surrounding, context = (jax.vmap(histogram, 1)(values) for values in (means, block))
        return (surrounding * jnp.log(surrounding / context)).sum(axis=1)

    return jnp.where(degrees.any(), _mean_over_columns(divergence, x), jnp.nan)


def _mean_over_columns(
    f: Callable[[Float[Array, "nodes block"]], Float[Array, "block"]], x: rows.Rows
) -> Float[Array, ""]:
    """Applies f to the columns scaled to [0, 1], of which only a block is ever dense."""
    num_rows, num_columns = x.shape
    width = min(blocks().columns, num_columns)

    def one_block(start: Array) -> Array:
        if isinstance(x, SparseMatrix):
            block = jnp.zeros((num_rows, width), x.values.dtype)
            block = block.at[x.rows, x.columns - start].add(
                x.values, mode="drop", wrap_negative_indices=False
            )
        else:
            block = x[:, jnp.minimum(start + jnp.arange(width), num_columns - 1)]
        low, high = block.min(axis=0), block.max(axis=0)
        return f((block - low) / jnp.where(high > low, high - low, 1))

    return jax.lax.map(one_block, jnp.arange(0, num_columns, width)).ravel()[:num_columns].mean()
