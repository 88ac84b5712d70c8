"""Reading a graph's weights and attributes, and aggregating over a node's neighbours.

`adjacency` is a sparse matrix with an entry at (receiver, sender) for each edge. The entry's value
is 1 or the edge's weight, and 0 if the edge was dropped or is only padding.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float

from lidjax.data.graph import as_graph
from lidjax.errors import InputError
from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.backend import is_traced
from lidjax.kernels.products import take_rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.models.output import Hidden


def listed_weights(graph: Any) -> Float[Array, "edges"]:
    """The weight of each edge as it is listed, from the `edges` of a jraph graph."""
    graph = as_graph(graph)
    num_edges = len(graph.senders)
    if getattr(graph.edges, "shape", None) not in ((num_edges,), (num_edges, 1)):
        raise InputError(
            f"weighted=True needs one weight for each of the graph's {num_edges:,} edges. "
            "Give them as as_graph(graph)._replace(edges=weights), or set weighted=False."
        )
    if not is_traced(graph.edges):
        weights = np.asarray(graph.edges, np.float32).ravel()
        is_valid = np.isfinite(weights) & (weights >= 0)
        if not is_valid.all():
            edge = is_valid.argmin()
            raise InputError(
                f"Edge weights must be finite and 0 or more, but edge {edge} has {weights[edge]}. "
                "Correct or remove it, or set weighted=False."
            )
    return jnp.asarray(graph.edges, jnp.float32).ravel()


def entry_attributes(graph: Any, adjacency: Adjacency) -> Float[Array, "entries attributes"] | None:
    """For each entry, the mean of the attributes of the listed edges that were merged into it."""
    attributes = as_graph(graph).edges
    if attributes is None:
        return None
    attributes = jnp.asarray(attributes, jnp.float32)
    attributes = attributes.reshape(len(attributes), math.prod(attributes.shape[1:]))
    num_directions, num_entries = len(adjacency.entry_of_edge), len(adjacency.matrix.rows)
    in_each_direction = jnp.tile(attributes, (num_directions, 1))
    return jraph.segment_mean(in_each_direction, adjacency.entry_of_edge.ravel(), num_entries)


def one_if_zero(divisor: Array) -> Array:
    """Makes it safe to divide by the degree of an isolated node."""
    return jnp.where(divisor > 0, divisor, 1)


def degrees(adjacency: SparseMatrix) -> Float[Array, "nodes 1"]:
    """The number, or the total weight, of the edges into each node."""
    return adjacency @ jnp.ones((adjacency.shape[1], 1))


def full_degrees(adjacency: SparseMatrix) -> Float[Array, "nodes 1"]:
    """The degrees in the whole graph, even if the edges were sampled for a mini-batch."""
    if adjacency.sampled_from is None:
        return degrees(adjacency)
    return adjacency.sampled_from[:, None]


def neighbor_mean(adjacency: SparseMatrix, h: Hidden) -> Hidden:
    """The weighted mean of each node's neighbours, and 0 if it has none."""
    return (adjacency @ h) / one_if_zero(degrees(adjacency))


def neighbor_sum(adjacency: SparseMatrix, h: Hidden) -> Hidden:
    """The weighted sum of each node's neighbours. In a mini-batch, an unbiased estimate of it."""
    if adjacency.sampled_from is None:
        return adjacency @ h
    return neighbor_mean(adjacency, h) * full_degrees(adjacency)


def gcn_propagate(adjacency: SparseMatrix, h: Hidden) -> Hidden:
    """Â h, where Â = D^-½ (A + I) D^-½ and D holds the degrees of A + I."""
    scale = jax.lax.rsqrt(full_degrees(adjacency) + 1)
    receiver_scale = scale
    if adjacency.sampled_from is not None:  # As in `neighbor_sum`.
        receiver_scale *= full_degrees(adjacency) / one_if_zero(degrees(adjacency))
    # Scaling the entries is less work than scaling h, and XLA does it once for all epochs.
    factors = take_rows(receiver_scale, adjacency.rows) * take_rows(scale, adjacency.columns)
    normalized = adjacency.with_values(adjacency.values * factors[:, 0])
    return normalized @ h + jnp.square(scale) * h
