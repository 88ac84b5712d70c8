"""CS-GNN (Hou et al., 2020): attention that is sized by λ_f and thinned by λ_l."""

import dataclasses
import functools
import math
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lidjax.errors import InputError, check_count
from lidjax.kernels.per_device import varying_like
from lidjax.kernels.prepared import undirected_adjacency
from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.edges.features import feature_smoothness
from lidjax.measures.edges.labels import count_label_changes
from lidjax.models.base import Model
from lidjax.models.edges import degrees, entry_attributes, listed_weights
from lidjax.models.embeddings import topology_features
from lidjax.models.layers import Linear, normalize
from lidjax.models.needs import Derived, Embedding, Needs
from lidjax.models.output import Hidden, Output

Coefficients = Float[Array, "entries"]


class CSGNN(Model, kw_only=True):
    """The context-surrounding GNN (Hou et al., 2020).

    With t the topology features and e an edge's side information, a round is

        p_i = W_p [h_i ‖ t_i],    a_ij = softmax_j ELU(p_i · (p_i - W_q h_j))
        h_i' = ReLU(W_l [h_i ‖ sum_j a_ij [h_j ‖ e_ij]])

    Before the sum, each a_ij below the ⌈2|E| λ_l⌉-th smallest is set to 0. Ties with that one stay.
    Where h has d columns, p has ⌈d sqrt(λ_f)⌉. The logits are a dense layer on [h ‖ t].

    The call takes three more arguments. `topology` is t, which is `topology_features(graph)`, best
    with standardised columns and then rows of length 1. `labels` holds the training labels and -1
    elsewhere, and gives λ_l. On a graph without labels, `label_changes` gives λ_l instead, as an
    integer numerator and denominator. With neither, nothing is dropped.

    Messages always go both ways along an edge. If a jraph graph has an `edges` array, that is e.

    Attributes:
        num_classes: The number of outputs.
        feature_smoothness: λ_f, in the published convention. At 1, p is as wide as h.
        hidden, layers: The width and the number of the rounds.
        dropout, drop_edge: The shares of units and of edges that are dropped in training.
        input_dropout: Whether features are dropped too.
        residual: Add each round's input to its output, where their widths agree.
        norm: "none", "layer", "batch" or "pair", on the projection and before each ReLU.
        project: Map the features to `hidden` columns before the first round.
        attention: If False, a_ij gives the plain mean of the neighbours.
        dropping: If False, no a_ij is set to 0.
        concatenate: If False, W_l takes the sum of h_i and its surrounding.
        flip_sign: Score by W_q h_j - p_i, as the authors' code does. It validated better.
        rescale: Scale the kept a_ij up to their total before dropping, as the authors' code does.
        attention_rate: W_p and W_q learn at this share of the learning rate.
        directed: Add two flags to e_ij: whether j → i is listed, and whether i → j is.
        weighted: Read `edges` as weights w, and put ln(1 + w) in e_ij.
        data_options: The fields that only a config has, with their defaults: whether to compute
            `topology`, over how many `topology_hops`, and whether to measure λ_f for a
            `narrow_context`.
        derived_fields: The fields that a run measures on its data, so that a config has none.

    >>> import jax, numpy as np
    >>> from lidjax import models
    >>> graph, x = ([0, 1], [1, 2]), np.eye(3)
    >>> model = models.CSGNN(num_classes=2, hidden=8, feature_smoothness=0.25)
    >>> variables = jax.eval_shape(lambda key: model.init(key, graph, x), jax.random.key(0))
    >>> variables["params"]["q_0"]["kernel"].shape  # The attention has 8 × sqrt(0.25) columns.
    (8, 4)
    """

    feature_smoothness: float = 1.0
    hidden: int = 64
    layers: int = 2
    dropout: float = 0.2
    input_dropout: bool = False
    drop_edge: float = 0.0
    residual: bool = False
    norm: str = "none"
    project: bool = True
    attention: bool = True
    dropping: bool = True
    concatenate: bool = True
    flip_sign: bool = True
    rescale: bool = False
    attention_rate: float = 1.0

    data_options: ClassVar = {"topology": True, "topology_hops": 2, "narrow_context": True}
    derived_fields: ClassVar = ("feature_smoothness",)

    @classmethod
    def derived(cls, options: dict[str, Any]) -> Derived:
        inputs, fields = {}, {}
        if options["topology"]:
            hops = options["topology_hops"]
            compute = functools.partial(topology_features, hops=hops)
            inputs["topology"] = Embedding(f"topology-{hops}", compute, unit_rows=True)
        if options["narrow_context"]:
            fields["feature_smoothness"] = _published_smoothness
        return Derived(inputs=inputs, fields=fields, from_labels={"label_changes": _label_changes})

    def needs(self) -> Needs:
        # Direction is side information here. The messages themselves go both ways.
        needs = dataclasses.replace(super().needs(), directed=False, edge_features=True)
        if self.directed:
            reason = "Mini-batches do not keep CS-GNN's edge directions. Set batch_size to 0."
            needs = dataclasses.replace(needs, whole_graph_only=reason)
        if self.dropping:
            reason = "CS-GNN drops neighbours by λ_l, which needs classes. Set dropping to False."
            needs = dataclasses.replace(needs, classification_only=reason)
        return needs

    def scales_messages_by_weight(self) -> bool:
        return False

    def rate_factors(self) -> dict[str, float]:
        names = [f"{matrix}_{depth}" for matrix in ("p", "q") for depth in range(self.layers)]
        return dict.fromkeys(names, self.attention_rate)

    @nn.compact
    def __call__(
        self,
        graph: Any,
        x: Any,
        *,
        train: bool = False,
        labels: Int[Array, "nodes"] | None = None,
        topology: Float[Array, "nodes t"] | None = None,
        label_changes: Int[Array, "2"] | None = None,
    ) -> Output:
        check_count("layers", self.layers)
        check_count("hidden", self.hidden)
        if not self.feature_smoothness >= 0:
            raise InputError(
                f"feature_smoothness must be 0 or more, not {self.feature_smoothness}."
            )
        h = self.drop(self.rows(x), self.dropout, train and self.input_dropout)
        adjacency = self.edges(graph, h.shape[0], self.drop_edge, train)
        side_information = self._side_information(graph)
        if label_changes is None and labels is not None and self.dropping:
            label_changes = _label_changes(graph, labels)
        drop_rank = None
        if label_changes is not None and self.dropping:
            drop_rank = _drop_rank(adjacency, label_changes)
        if topology is not None:
            topology = self.drop(jnp.asarray(topology), self.dropout, train)
        if self.project:
            h = normalize(Linear(self.hidden, name="input")(h), self.norm, "norm_input")

        for depth in range(self.layers):
            attention = self._attention(adjacency, h, topology, depth)
            if drop_rank is not None:
                attention = drop_smallest(attention, adjacency.values > 0, drop_rank, self.rescale)
            self.sow("intermediates", "coefficients", attention)
            out = self._combine(adjacency.with_values(attention), h, side_information, depth)
            if self.residual and (self.project or depth > 0):
                out += h
            representation = nn.relu(normalize(out, self.norm, f"norm_{depth}"))
            self.sow("intermediates", "layers", representation)
            h = self.drop(representation, self.dropout, train)
        logits = _LinearWithTopology(self.num_classes, bias=True, name="head")(h, topology)
        return Output(logits, representation)

    def _attention(
        self, adjacency: SparseMatrix, h: Rows, topology: Hidden | None, depth: int
    ) -> Coefficients:
        """a_ij for each entry, before any is dropped."""
        receivers = adjacency.rows
        if not self.attention:
            return adjacency.values / jnp.maximum(degrees(adjacency)[receivers, 0], 1)
        width = max(math.ceil(h.shape[1] * math.sqrt(self.feature_smoothness)), 1)
        p = _LinearWithTopology(width, bias=False, name=f"p_{depth}")(h, topology)
        q = Linear(width, bias=False, name=f"q_{depth}")(h)
        scores = (p * p).sum(axis=1)[receivers] - adjacency.inner_products(p, q)
        scores = nn.elu(-scores if self.flip_sign else scores)

        # ELU stays above -1, so a dropped edge with that score is never a node's largest.
        scores = jnp.where(adjacency.values > 0, scores, -1)
        largest = jraph.segment_max(
            jax.lax.stop_gradient(scores), receivers, len(p), indices_are_sorted=True
        )
        numerators = adjacency.values * jnp.exp(scores - largest[receivers])
        return numerators / jnp.maximum(adjacency.sum_rows(numerators), 1)[receivers]

    def _combine(
        self, attention: SparseMatrix, h: Rows, side_information: Array | None, depth: int
    ) -> Hidden:
        """W_l [h_i ‖ sum_j a_ij [h_j ‖ e_ij]], as a sum over the blocks of W_l."""
        messages = Linear(self.hidden, bias=False, name=f"surrounding_{depth}")(h)
        context = messages
        if self.concatenate:
            context = Linear(self.hidden, bias=False, name=f"context_{depth}")(h)
        out = context + attention @ messages
        if side_information is not None:
            from_edges = attention.sum_rows(attention.values[:, None] * side_information)
            out += Linear(self.hidden, bias=False, name=f"edges_{depth}")(from_edges)
        return out

    def _side_information(self, graph: Any) -> Float[Array, "entries columns"] | None:
        """e_ij for each entry: the attributes or the weight, and then the direction."""
        adjacency = undirected_adjacency(graph)
        columns = []
        if self.weighted:
            columns.append(jnp.log1p(adjacency.entry_weights(listed_weights(graph)))[:, None])
        elif (attributes := entry_attributes(graph, adjacency)) is not None:
            columns.append(attributes)
        if self.directed:
            # A listed edge becomes two entries: first at its receiver, and then at its sender.
            zeros = jnp.zeros((len(adjacency.matrix.values), 1))
            columns += [zeros.at[end].set(1, mode="drop") for end in adjacency.entry_of_edge]
        return jnp.hstack(columns) if columns else None


class _LinearWithTopology(nn.Module):
    """A dense layer on [h ‖ t]. It does not concatenate them, so a sparse h stays sparse."""

    width: int
    bias: bool

    @nn.compact
    def __call__(self, h: Rows, topology: Hidden | None) -> Hidden:
        out = Linear(self.width, bias=self.bias, name="h")(h)
        if topology is not None:
            out += Linear(self.width, bias=False, name="t")(topology)
        return out


def drop_smallest(
    attention: Coefficients, is_edge: Bool[Array, "entries"], rank: Int[Array, ""], rescale: bool
) -> Coefficients:
    """Sets to 0 the coefficients below the rank-th smallest of those that belong to an edge."""
    # Non-negative floats have the same order as their bit patterns. So the threshold can be found
    # one bit at a time, from the highest, which is faster than a sort.
    values = jax.lax.stop_gradient(attention).astype(jnp.float32)
    bits = jax.lax.bitcast_convert_type(values, jnp.int32)
    bits = jnp.where(is_edge, bits, jnp.iinfo(jnp.int32).max)

    def try_bit(position: Array, threshold: Array) -> Array:
        raised = threshold | (jnp.int32(1 << 30) >> jnp.int32(position))
        return jnp.where((bits < raised).sum() < rank, raised, threshold)

    threshold = jax.lax.fori_loop(0, 31, try_bit, varying_like(jnp.int32(0), bits, rank))
    kept = jnp.where(bits < threshold, 0, attention)
    if rescale:
        kept *= attention.sum() / jnp.where(kept.any(), kept.sum(), 1)
    return kept


def _label_changes(graph: Any, labels: Int[Array, "nodes"]) -> Int[Array, "2"]:
    """λ_l as a fraction: the entries that join different labels, and those that join known ones."""
    counts = count_label_changes(undirected_adjacency(graph), jnp.asarray(labels), jnp.bool(True))
    return jnp.stack(counts)


def _drop_rank(adjacency: SparseMatrix, label_changes: Int[Array, "2"]) -> Int[Array, ""]:
    """⌈2|E| λ_l⌉, and 0 if no edge joins two labelled nodes."""
    num_different, num_known = jnp.asarray(label_changes)
    num_entries = (adjacency.values > 0).sum()
    return ceil_of_share(num_entries, num_different, jnp.maximum(num_known, 1))


def ceil_of_share(total: Array, part: Array, whole: Array) -> Int[Array, ""]:
    """⌈total × part / whole⌉ exactly, for int32 arguments whose product does not fit."""
    estimate = jnp.round(total * (part / whole)).astype(total.dtype)
    # Both products wrap around, but their difference is small, and so it is still right.
    excess = estimate * whole - total * part
    return estimate - excess // whole


def _published_smoothness(graph: Any, x: Any) -> float:
    """λ_f as the paper's tables compute it, and 0 for a graph without edges."""
    return float(np.nan_to_num(feature_smoothness(graph, x, convention="published")))
