"""How features vary along edges: the CS-GNN paper's λ_f and information gain."""

import functools
import math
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
from lidjax.kernels.backend import blocks, is_traced
from lidjax.kernels.prepared import adjacency_for
from lidjax.kernels.sharding import on_any_mesh
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.batch import Batch, batch_of, ratio
from lidjax.measures.edges.labels import check_convention
from lidjax.measures.host import on_host, suits_host

Block = Float[Array, "nodes block"]  # Some of the feature columns, dense and scaled to [0, 1].
PerColumn = Float[Array, "*graphs block"]

_MOST_PRODUCTS_ON_HOST = 2**23  # Of an edge and a feature's value. They take about 50 ms.


@on_any_mesh
def feature_smoothness(
    graph: Any,
    x: Any,
    *,
    mask: Any = None,
    convention: str = "equation",
    weights: Any = None,
    directed: bool = False,
    per_graph: bool = False,
) -> Float[Array, "*graphs"]:
    """λ_f of the CS-GNN paper (Definition 3), which is larger where neighbours differ more.

        λ_f = Σ_v ‖Σ_{u ~ v} w_uv (x_v - x_u)‖² / (|E| d)

    Each of the d columns is first scaled to [0, 1]. Without `weights`, every w_uv is 1.

    Args:
        graph: Anything `as_graph` takes, or the result of `prepare`.
        x: [nodes, columns], dense or sparse.
        mask: [nodes], False for nodes to leave out, with their edges and their features.
        convention: "equation", or "published" for what gives the paper's tables:
            2 Σ_edges ‖x_v - x_u‖² / (|E| d), with self-loops counted in |E|.
        weights: [edges], as in `label_smoothness`. They are scaled to a mean of 1 over the edges,
            so their unit does not matter.
        directed: Take only a node's senders as its neighbours. A directed edge counts as half an
            edge in |E|, so a graph that lists every edge both ways keeps its value.
        per_graph: Give a value for each graph of a jraph batch, each scaled by itself. The batch's
            padding never counts.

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
    reads_isolated = convention == "published" or not per_graph  # They can widen a column's range.
    num_nodes = adjacency.matrix.shape[0]
    batch = batch_of(graph, num_nodes, mask, per_graph, reads_isolated=reads_isolated)
    x = _checked_features(x, batch)
    if weights is not None:
        weights = checked_weights(weights, adjacency)
    elif convention == "equation" and _suits_scipy(adjacency.matrix, x, batch):
        return on_host(_feature_smoothness_in_scipy, adjacency.matrix, x)
    return _feature_smoothness(adjacency, x, batch, weights, convention)


@on_any_mesh
def information_gain(
    graph: Any, x: Any, *, mask: Any = None, bins: int = 16, per_graph: bool = False
) -> Float[Array, "*graphs"]:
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
        mask: [nodes], False for nodes to leave out, with their edges and their features.
        bins: The number of equal bins in each histogram.
        per_graph: Give a value for each graph of a jraph batch, each scaled by itself. The batch's
            padding never counts.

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
    num_nodes = adjacency.matrix.shape[0]
    batch = batch_of(graph, num_nodes, mask, per_graph, reads_isolated=not per_graph)
    return _information_gain(adjacency, _checked_features(x, batch), batch, bins)


def _checked_features(x: Any, batch: Batch) -> rows.Rows:
    num_nodes = len(batch.kept)
    is_masked = not _keeps_all(batch) and np.shape(x)[:1] == (num_nodes,)
    mask = batch.kept if is_masked else None
    x = rows.checked_rows(x, mask=mask)
    if x.shape[0] != num_nodes:
        raise InputError(
            f"x has {x.shape[0]} rows, but the graph has {num_nodes} nodes. "
            "If the last nodes have no edges, pass as_graph(graph, num_nodes=len(x))."
        )
    return rows.as_rows(*rows.shifted_to_origin(x, mask=mask))


def _keeps_all(batch: Batch) -> bool:
    return not is_traced(batch.kept) and bool(np.asarray(batch.kept).all())


def _suits_scipy(matrix: SparseMatrix, x: rows.Rows, batch: Batch) -> bool:
    if not (suits_host(matrix, x) and _keeps_all(batch) and batch.graph_of_node is None):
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
    adjacency: Adjacency,
    x: rows.Rows,
    batch: Batch,
    weights: Float[Array, "edges"] | None,
    convention: str,
) -> Float[Array, "*graphs"]:
    adjacency = adjacency.among(batch.kept)
    matrix = adjacency.matrix
    if weights is not None:
        entry_weights = matrix.values * adjacency.entry_weights(weights)
        means = batch.mean(entry_weights, entry_weights > 0, matrix.rows)
        divisors = batch.spread(jnp.where(means > 0, means, 1), matrix.rows)
        matrix = matrix.with_values(entry_weights / divisors)
    degrees = matrix.sum_rows(matrix.values)
    num_edges = batch.sum(degrees) / 2

    def laplacian(block: Block) -> Block:
        return degrees[:, None] * block - matrix @ block

    def sum_over_nodes(block: Block) -> PerColumn:
        return batch.sum(jnp.square(laplacian(block)))

    def sum_over_edges(block: Block) -> PerColumn:
        # The sum is xᵀ L x, which needs no array of edges × columns. Centring limits its rounding.
        means = batch.sum(block) / jnp.maximum(batch.count(batch.kept), 1)[..., None]
        centered = block - batch.spread(means)
        return jnp.maximum(2 * batch.sum(centered * laplacian(centered)), 0)

    if convention == "published":
        num_listed = num_edges + batch.count(adjacency.has_loop)
        return ratio(_mean_over_columns(sum_over_edges, x, batch), num_listed)
    return ratio(_mean_over_columns(sum_over_nodes, x, batch), num_edges)


@functools.partial(jax.jit, static_argnames="bins")
def _information_gain(
    adjacency: Adjacency, x: rows.Rows, batch: Batch, bins: int
) -> Float[Array, "*graphs"]:
    adjacency = adjacency.among(batch.kept)
    degrees = adjacency.degrees()
    first_bin = 0 if batch.graph_of_node is None else bins * batch.graph_of_node

    def histogram(column: Float[Array, "nodes"]) -> Float[Array, "*graphs bins"]:
        bin_of_node = first_bin + jnp.minimum((column * bins).astype(jnp.int32), bins - 1)
        counts = jnp.bincount(bin_of_node, degrees, length=bins * math.prod(batch.shape)) + 0.5
        counts = counts.reshape(*batch.shape, bins)
        return counts / counts.sum(axis=-1, keepdims=True)

    def divergence(block: Block) -> PerColumn:
        neighbor_means = adjacency.matrix @ block / jnp.maximum(degrees, 1)[:, None]
        histograms = jax.vmap(histogram, in_axes=1, out_axes=-2)
        surrounding, context = histograms(neighbor_means), histograms(block)
        return (surrounding * jnp.log(surrounding / context)).sum(axis=-1)

    return jnp.where(batch.sum(degrees) > 0, _mean_over_columns(divergence, x, batch), jnp.nan)


def _mean_over_columns(
    per_column: Callable[[Block], PerColumn], x: rows.Rows, batch: Batch
) -> Float[Array, "*graphs"]:
    """The mean of `per_column` over the scaled columns. Only one block is dense at a time."""
    num_rows, num_columns = x.shape
    width = min(blocks().columns, num_columns)

    def of_block(start: Array) -> PerColumn:
        if isinstance(x, SparseMatrix):
            block = jnp.zeros((num_rows, width), x.values.dtype)
            block = block.at[x.rows, x.columns - start].add(
                x.values, mode="drop", wrap_negative_indices=False
            )
        else:
            block = x[:, jnp.minimum(start + jnp.arange(width), num_columns - 1)]
        low, high = -batch.max(-block), batch.max(block)
        shifted = jnp.where(batch.kept[:, None], block - batch.spread(low), 0)
        return per_column(shifted / batch.spread(jnp.where(high > low, high - low, 1)))

    results = jax.lax.map(of_block, jnp.arange(0, num_columns, width))
    by_column = jnp.moveaxis(results, 0, -2).reshape(*batch.shape, -1)
    return by_column[..., :num_columns].mean(axis=-1)
