"""CS-GNN (Hou et al., 2020): attention that is sized by λ_f and thinned by λ_l."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Int

from lidjax.data.graph import as_graph
from lidjax.errors import InputError, check_count
from lidjax.kernels.prepared import undirected_adjacency
from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.labels import count_label_changes
from lidjax.models.base import Hidden, Linear, Model, Output, degrees, normalized

Coefficients = Float[Array, "entries"]


class CSGNN(Model, kw_only=True):
    """With t the topology features and e the edge attributes, a round is

        p_i = W_p [h_i ‖ t_i],    a_ij = softmax_j ELU(p_i · (p_i - W_q h_j))
        h_i' = ReLU(W_l [h_i ‖ sum_j a_ij [h_j ‖ e_ij]])

    after setting to 0 each a_ij below the ⌈2|E| λ_l⌉-th smallest; ties with that one stay. p has
    ⌈d sqrt(λ_f)⌉ columns, where h has d. The logits are a dense layer on [h ‖ t].

    Call it with `labels`, the training labels and -1 elsewhere, which give λ_l; without them
    nothing is dropped. `topology` is t: `topology_features(graph)`, best with standardised columns
    and then rows of length 1. A jraph graph's `edges` array, if it has one, is e.
    """

    feature_smoothness: float = 1.0  # The published λ_f. At 1, p is as wide as h.
    hidden: int = 64
    layers: int = 2
    dropout: float = 0.5
    drop_edge: float = 0.0
    residual: bool = False  # Add each round's input to its output, where the widths agree.
    norm: str = "none"  # Or "layer" or "batch", on the projection and before each ReLU.
    project: bool = True  # Map the features to `hidden` columns before the first round.
    attention: bool = True  # Otherwise, the plain mean of the neighbours.
    dropping: bool = True
    concatenate: bool = True  # Otherwise, W_l takes the sum of h_i and its surrounding.
    # Where the authors' code departs from their paper. Validation accuracy chose the defaults.
    flip_sign: bool = True  # Score by W_q h_j - p_i, as the code does.
    rescale: bool = False  # Scale the kept coefficients up, to the total before dropping.
    attention_rate: float = 1.0  # W_p and W_q learn at this share of the learning rate.

    def rate_factors(self) -> dict[str, float]:
        return {f"{w}_{depth}": self.attention_rate for w in "pq" for depth in range(self.layers)}

    @nn.compact
    def __call__(
        self,
        graph: Any,
        x: Any,
        *,
        train: bool = False,
        labels: Int[Array, "nodes"] | None = None,
        topology: Float[Array, "nodes t"] | None = None,
    ) -> Output:
        check_count("layers", self.layers)
        check_count("hidden", self.hidden)
        if not self.feature_smoothness >= 0:
            raise InputError(
                f"feature_smoothness must be 0 or more, not {self.feature_smoothness}."
            )
        h = self.drop(self.rows(x), self.dropout, train)
        edges = self.edges(graph, h.shape[0], self.drop_edge, train)
        attributes = _edge_attributes(graph)
        rank = _drop_rank(graph, edges, labels) if self.dropping and labels is not None else None
        if topology is not None:
            topology = self.drop(jnp.asarray(topology), self.dropout, train)
        if self.project:
            h = normalized(Linear(self.hidden, name="input")(h), self.norm, "norm_input")

        for depth in range(self.layers):
            weights = self._coefficients(edges, h, topology, depth)
            if rank is not None:
                weights = drop_smallest(weights, edges.values > 0, rank, self.rescale)
            self.sow("intermediates", "coefficients", weights)
            z = Linear(self.hidden, bias=False, name=f"surrounding_{depth}")(h)
            own = Linear(self.hidden, False, name=f"context_{depth}")(h) if self.concatenate else z
            out = own + edges.with_values(weights) @ z
            if attributes is not None:
                gathered = edges.sum_rows(weights[:, None] * attributes)
                out += Linear(self.hidden, bias=False, name=f"edges_{depth}")(gathered)
            if self.residual and (self.project or depth):
                out += h
            representation = nn.relu(normalized(out, self.norm, f"norm_{depth}"))
            self.sow("intermediates", "layers", representation)
            h = self.drop(representation, self.dropout, train)
        logits = _Joint(self.num_classes, bias=True, name="head")(h, topology)
        return Output(logits, representation)

    def _coefficients(
        self, edges: SparseMatrix, h: Rows, topology: Hidden | None, depth: int
    ) -> Coefficients:
        if not self.attention:
            return edges.values / jnp.maximum(degrees(edges)[edges.rows, 0], 1)
        width = max(math.ceil(h.shape[1] * math.sqrt(self.feature_smoothness)), 1)
        p = _Joint(width, bias=False, name=f"p_{depth}")(h, topology)
        q = Linear(width, bias=False, name=f"q_{depth}")(h)
        scores = (p * p).sum(axis=1)[edges.rows] - edges.inner_products(p, q)
        scores = nn.elu(-scores if self.flip_sign else scores)
        # ELU stays above -1, so that is a safe score for an absent edge and peak for a lone node.
        scores = jnp.where(edges.values > 0, scores, -1)
        peaks = jraph.segment_max(jax.lax.stop_gradient(scores), edges.rows, len(p), True)
        weights = edges.values * jnp.exp(scores - peaks[edges.rows])
        return weights / jnp.maximum(edges.sum_rows(weights), 1)[edges.rows]


class _Joint(nn.Module):
    """A dense layer on [h ‖ t] that leaves a sparse h sparse."""

    width: int
    bias: bool

    @nn.compact
    def __call__(self, h: Rows, topology: Hidden | None) -> Hidden:
        out = Linear(self.width, self.bias, name="h")(h)
        return out if topology is None else out + Linear(self.width, False, name="t")(topology)


def drop_smallest(
    weights: Coefficients, live: Bool[Array, "entries"], rank: Int[Array, ""], rescale: bool
) -> Coefficients:
    """Zeroes the live weights that are below the rank-th smallest of them."""
    # Non-negative floats sort as their bits do, so the threshold is found bit by bit.
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(weights).astype("float32"), jnp.int32)
    bits = jnp.where(live, bits, jnp.iinfo(jnp.int32).max)

    def try_bit(place: Array, threshold: Array) -> Array:
        raised = threshold | (jnp.int32(1 << 30) >> jnp.int32(place))
        return jnp.where((bits < raised).sum() < rank, raised, threshold)

    kept = jnp.where(bits < jax.lax.fori_loop(0, 31, try_bit, jnp.int32(0)), 0, weights)
    return kept * (weights.sum() / jnp.where(kept.any(), kept.sum(), 1)) if rescale else kept


def _drop_rank(graph: Any, edges: SparseMatrix, labels: Int[Array, "nodes"]) -> Int[Array, ""]:
    """⌈2|E| λ_l⌉, and 0 if no edge joins two labelled nodes."""
    adjacency = undirected_adjacency(graph)
    different, known = count_label_changes(adjacency, jnp.asarray(labels), jnp.bool(True))
    return ceil_of_share((edges.values > 0).sum(), different, jnp.maximum(known, 1))


def ceil_of_share(total: Array, part: Array, whole: Array) -> Int[Array, ""]:
    """⌈total × part / whole⌉, exactly. The products overflow, but not their difference."""
    guess = jnp.round(total * (part / whole)).astype(total.dtype)
    return guess - (guess * whole - total * part) // whole


def _edge_attributes(graph: Any) -> Float[Array, "entries attributes"] | None:
    """Both directions of an edge get the mean of the attributes listed for it."""
    listed = as_graph(graph).edges
    if listed is None:
        return None
    adjacency = undirected_adjacency(graph)
    entries = adjacency.entry_of_edge
    listed = jnp.asarray(listed, jnp.float32)
    listed = listed.reshape(len(listed), math.prod(listed.shape[1:]))
    return jraph.segment_mean(jnp.tile(listed, (2, 1)), entries.ravel(), len(adjacency.matrix.rows))
