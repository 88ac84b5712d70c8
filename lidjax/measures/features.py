"""How features vary along edges: the CS-GNN paper's λ_f and information gain."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from lidjax.errors import InputError, check_count
from lidjax.kernels import rows
from lidjax.kernels.adjacency import Adjacency, checked_weights
from lidjax.kernels.backend import blocks
from lidjax.kernels.prepared import adjacency_for
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.host import on_host, suits_host
from lidjax.measures.labels import check_convention

Block = Float[Array, "nodes block"]  # Some of the feature columns, dense and scaled to [0, 1].

_MOST_PRODUCTS_ON_HOST = 2**23  # Of an edge and a feature's value. They take about 50 ms.


def feature_smoothness(
    graph: Any, x: Any, *, convention: str = "equation", weights: Any = None, directed: bool = False
) -> Float[Array, ""]:
    """λ_f of the CS-GNN paper (Definition 3), which is larger where neighbours differ more.

        λ_f = Σ_v ‖Σ_{u ~ v} w_uv (x_v - x_u)‖² / (|E| d)

    Each of the d columns is first scaled to [0, 1]. Without `weights`, every w_uv is 1.

    Args:
        graph: Anything `as_graph` takes, or the result of `prepare`.
        x: [nodes, columns], dense or sparse.
        convention: "equation", or "published" for what gives the paper's tables:
            2 Σ_edges ‖x_v - x_u‖² / (|E| d), with self-loops counted in |E|.
        weights: [edges], as in `label_smoothness`. They are scaled to a mean of 1 over the edges,
            so their unit does not matter.
        directed: Take only a node's senders as its neighbours. A directed edge counts as half an
            edge in |E|, so a graph that lists every edge both ways keeps its value.

    Returns:
        A scalar, which is NaN for a graph without edges.

    Example:
        >>> import lidjax
        >>> path = ([0, 1], [1, 2])
        >>> float(lidjax.feature_smoothness(path, [[0.0], [0.5], [1.0]]))
        0.25
    """
    check_convention(convention, weights, directed)
    adjacency = adjacency_for(graph, directed)
    x = _checked_features(x, adjacency)
    if weights is not None:
        weights = checked_weights(weights, adjacency)
    elif convention == "equation" and _is_small(adjacency.matrix, x):
        return on_host(_feature_smoothness_in_scipy, adjacency.matrix, x)
    return _feature_smoothness(adjacency, x, weights, convention)


def information_gain(graph: Any, x: Any, *, bins: int = 16) -> Float[Array, ""]:
    """What the mean of a node's neighbours adds to its own features (CS-GNN, Definition 2).

        KL(surrounding ‖ context), in nats per column

    A node's context is its own features, and its surrounding is the mean of its neighbours'. Each
    node counts in proportion to its degree. A histogram in d dimensions would be almost empty, so
    the result is the mean, over the columns, of the divergence between two one-dimensional ones.

    Each bin starts with half a count. That keeps the result finite where a mean falls between the
    values of a discrete feature; there it grows with the log of the number of edges.

    Args:
        graph: Anything `as_graph` takes. Edge weights and direction are ignored.
        x: [nodes, columns], dense or sparse. Each column is scaled to [0, 1].
        bins: The number of equal bins in each histogram.

    Returns:
        A scalar, which is NaN for a graph without edges.

    Example:
        >>> import lidjax
        >>> two_pairs = ([0, 2], [1, 3])
        >>> float(lidjax.information_gain(two_pairs, [[0.0], [0.0], [1.0], [1.0]]))
        0.0
    """
    check_count("bins", bins, least=2)
    adjacency = adjacency_for(graph, directed=False)
    return _information_gain(adjacency, _checked_features(x, adjacency), bins)


def _checked_features(x: Any, adjacency: Adjacency) -> rows.Rows:
    x = rows.checked_rows(x)
    num_nodes = adjacency.matrix.shape[0]
    if x.shape[0] != num_nodes:
        raise InputError(
            f"x has {x.shape[0]} rows, but the graph has {num_nodes} nodes. "
            "If the last nodes have no edges, pass as_graph(graph, num_nodes=len(x))."
        )
    return rows.as_rows(*rows.shifted_to_origin(x))


def _is_small(matrix: SparseMatrix, x: rows.Rows) -> bool:
    if not suits_host(matrix, x):
        return False
    if isinstance(x, SparseMatrix) and x.shape[1] > _MOST_PRODUCTS_ON_HOST:
        return False  # SciPy's product sets memory aside for every column.
    values_per_row = x.widest if isinstance(x, SparseMatrix) else x.shape[1]
    return len(matrix.values) * values_per_row <= _MOST_PRODUCTS_ON_HOST


def _feature_smoothness_in_scipy(matrix: SparseMatrix, x: rows.Rows) -> Float[Array, ""]:
    """The equation without weights, in float64. Sparse features stay sparse."""
    dtype = rows.stored(x).dtype
    adjacency = _as_scipy(matrix)
    features: Any = _as_scipy(x) if isinstance(x, SparseMatrix) else x.astype(np.float64)
    degrees = adjacency.sum(axis=1)
    differences = (sparse.diags_array(degrees) - adjacency) @ features
    squares = (differences * differences).sum(axis=0)

    spans = features.max(axis=0) - features.min(axis=0)
    spans = spans.toarray().ravel() if sparse.issparse(spans) else spans
    scaled_squares = np.where(spans > 0, squares / spans**2, 0)
    return (scaled_squares.mean() / (degrees.sum() / 2)).astype(dtype)


def _as_scipy(matrix: SparseMatrix) -> sparse.csr_array:
    entries = matrix.values.astype(np.float64), (matrix.rows, matrix.columns)
    return sparse.csr_array(entries, matrix.shape)


@functools.partial(jax.jit, static_argnames="convention")
def _feature_smoothness(
    adjacency: Adjacency, x: rows.Rows, weights: Float[Array, "edges"] | None, convention: str
) -> Float[Array, ""]:
    matrix = adjacency.matrix
    if weights is not None:
        entry_weights = adjacency.entry_weights(weights)
        matrix = matrix.with_values(entry_weights / entry_weights.mean(where=entry_weights > 0))
    degrees = matrix.sum_rows(matrix.values)
    num_edges = degrees.sum() / 2

    def laplacian(block: Block) -> Block:
        return degrees[:, None] * block - matrix @ block

    def sum_over_nodes(block: Block) -> Float[Array, "block"]:
        return jnp.square(laplacian(block)).sum(axis=0)

    def sum_over_edges(block: Block) -> Float[Array, "block"]:
        # The sum is xᵀ L x, which needs no array of edges × columns. Centring limits its rounding.
        centered = block - block.mean(axis=0)
        return jnp.maximum(2 * (centered * laplacian(centered)).sum(axis=0), 0)

    if convention == "published":
        return _mean_over_columns(sum_over_edges, x) / (num_edges + adjacency.has_loop.sum())
    return _mean_over_columns(sum_over_nodes, x) / num_edges


@functools.partial(jax.jit, static_argnames="bins")
def _information_gain(adjacency: Adjacency, x: rows.Rows, bins: int) -> Float[Array, ""]:
    degrees = adjacency.degrees()

    def histogram(column: Float[Array, "nodes"]) -> Float[Array, "bins"]:
        bin_of_node = jnp.minimum((column * bins).astype(jnp.int32), bins - 1)
        counts = jnp.bincount(bin_of_node, degrees, length=bins) + 0.5
        return counts / counts.sum()

    def divergence(block: Block) -> Float[Array, "block"]:
        neighbor_means = adjacency.matrix @ block / jnp.maximum(degrees, 1)[:, None]
        surrounding = jax.vmap(histogram, in_axes=1)(neighbor_means)
        context = jax.vmap(histogram, in_axes=1)(block)
        return (surrounding * jnp.log(surrounding / context)).sum(axis=1)

    return jnp.where(degrees.any(), _mean_over_columns(divergence, x), jnp.nan)


def _mean_over_columns(
    per_column: Callable[[Block], Float[Array, "block"]], x: rows.Rows
) -> Float[Array, ""]:
    """The mean of `per_column` over the scaled columns. Only one block is dense at a time."""
    num_rows, num_columns = x.shape
    width = min(blocks().columns, num_columns)

    def of_block(start: Array) -> Float[Array, "block"]:
        if isinstance(x, SparseMatrix):
            block = jnp.zeros((num_rows, width), x.values.dtype)
            block = block.at[x.rows, x.columns - start].add(
                x.values, mode="drop", wrap_negative_indices=False
            )
        else:
            block = x[:, jnp.minimum(start + jnp.arange(width), num_columns - 1)]
        low, high = block.min(axis=0), block.max(axis=0)
        return per_column((block - low) / jnp.where(high > low, high - low, 1))

    results = jax.lax.map(of_block, jnp.arange(0, num_columns, width))
    return results.ravel()[:num_columns].mean()
