"""The graph attention network of Veličković et al. (2018)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Float

from lidjax.errors import InputError, check_count
from lidjax.kernels import products
from lidjax.kernels.products import take_rows
from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.models.edges import degrees, full_degrees
from lidjax.models.layers import Linear, matmul
from lidjax.models.output import Hidden
from lidjax.models.stack import Stack

_NEGATIVE_SLOPE = 0.2

PerNode = Float[Array, "nodes heads"]
PerEdge = Float[Array, "entries heads"]


class GAT(Stack, kw_only=True):
    """The graph attention network (Veličković et al., 2018). Each head of a layer computes

        h_i' = sum_j α_ij W h_j,    α_ij = softmax_j LeakyReLU(a · [W h_i ‖ W h_j])

    over node i and its neighbours j. The activation is ELU, and dropout also falls on α.

    Attributes:
        heads: The heads of a hidden layer. They share its `hidden` columns between them.
        output_heads: The heads of the output layer, which are averaged.
        num_classes: The number of outputs.
        hidden, layers: The width of the hidden layers, and the number of layers.
        dropout, input_dropout: The share of units dropped in training, and whether features are.
        drop_edge: The share of edges dropped in training.
        residual: Add a linear map of each layer's input to its output.
        norm: "none", "layer", "batch" or "pair", before each activation.
        head: Make all the layers hidden ones, and add a dense layer that gives the logits.
        directed: Pass messages only from senders to receivers.
        weighted: In the softmax, an edge of weight w counts as w edges, and the node itself as 1.

    >>> import jax, numpy as np
    >>> from lidjax import models
    >>> graph, x = ([0, 1], [1, 2]), np.eye(3)
    >>> model = models.GAT(num_classes=2, hidden=8, heads=2)
    >>> initialize = jax.jit(lambda key: model.init_with_output(key, graph, x))
    >>> output, variables = initialize(jax.random.key(0))
    >>> output.logits.shape, output.representation.shape
    ((3, 2), (3, 8))
    """

    heads: int = 8
    output_heads: int = 1

    def activation(self, h: Hidden) -> Hidden:
        return nn.elu(h)

    def layer(
        self,
        edges: SparseMatrix,
        h: Rows,
        width: int,
        *,
        name: str,
        last: bool,
        train: bool,
    ) -> Hidden:
        heads = self.output_heads if last else self.heads
        check_count("heads", heads)
        if not last and width % heads:
            raise InputError(f"hidden={width} must be a multiple of heads={heads}.")
        head_width = width if last else width // heads
        by_head = (h.shape[0], heads, head_width)

        z = Linear(heads * head_width, bias=False, name=name)(h)
        receiver_scores = self._node_scores(z, heads, f"{name}_receiver")
        sender_scores = self._node_scores(z, heads, f"{name}_sender")
        edge_weights, self_weights = self._softmax_terms(edges, receiver_scores, sender_scores)
        totals = edges.sum_rows(edge_weights) + self_weights
        edge_weights = self.drop(edge_weights, self.dropout, train)
        self_weights = self.drop(self_weights, self.dropout, train)

        from_neighbors = products.matmul(edges.pattern, edge_weights, z.reshape(by_head))
        out = from_neighbors.reshape(z.shape) + _repeat_columns(self_weights, head_width) * z
        out *= _repeat_columns(1 / totals, head_width)
        if last:
            out = out.reshape(by_head).mean(axis=1)
        return out + self.param(f"{name}_bias", nn.initializers.zeros, (width,))

    def _node_scores(self, z: Hidden, heads: int, name: str) -> PerNode:
        """One half of a · [z_i ‖ z_j], for all heads in one product."""
        vectors = self.param(name, nn.initializers.glorot_uniform(), (heads, z.shape[1] // heads))
        return matmul(z, block_diag(*vectors).T)

    def _softmax_terms(
        self, edges: SparseMatrix, receiver_scores: PerNode, sender_scores: PerNode
    ) -> tuple[PerEdge, PerNode]:
        """The numerators of the softmax: one for each edge, and one for each node itself."""
        receivers, senders = edges.rows, edges.columns
        self_scores = nn.leaky_relu(receiver_scores + sender_scores, _NEGATIVE_SLOPE)
        scores = take_rows(receiver_scores, receivers) + take_rows(sender_scores, senders)
        scores = nn.leaky_relu(scores, _NEGATIVE_SLOPE)
        scores = jnp.where(edges.values[:, None] > 0, scores, -jnp.inf)

        # Subtracting each node's largest score keeps exp from overflowing.
        largest = jraph.segment_max(
            jax.lax.stop_gradient(scores), receivers, len(self_scores), indices_are_sorted=True
        )
        largest = jnp.maximum(largest, jax.lax.stop_gradient(self_scores))
        edge_weights = jnp.exp(scores - take_rows(largest, receivers))
        self_weights = jnp.exp(self_scores - largest)
        if self.weighted:
            edge_weights *= edges.values[:, None]
        if edges.sampled_from is not None:
            # A mini-batch holds only a share of the neighbours, so the node gets that share too.
            sampled = jnp.maximum(degrees(edges), 1)
            self_weights *= sampled / jnp.maximum(full_degrees(edges), 1)
        return edge_weights, self_weights


def _repeat_columns(values: PerNode, times: int) -> Hidden:
    """`jnp.repeat` along the columns, as a product, whose gradient is much faster on a CPU."""
    copies = np.eye(values.shape[1], dtype=values.dtype).repeat(times, axis=1)
    return jnp.matmul(values, copies, precision="highest")
