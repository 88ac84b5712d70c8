"""What the models share: their output, their inputs, dropout, and a stack of layers."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels import rows
from lidjax.kernels.backend import is_traced
from lidjax.kernels.prepared import undirected_adjacency
from lidjax.kernels.random import uniform_at
from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix

Hidden = Float[Array, "nodes width"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Output:
    logits: Float[Array, "nodes classes"]
    representation: Hidden  # The last hidden layer, after its activation and before dropout.


class Linear(nn.Module):
    """A dense layer that also takes sparse rows."""

    width: int
    bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.initializers.glorot_uniform()

    @nn.compact
    def __call__(self, x: Rows) -> Hidden:
        y = x @ jnp.asarray(self.param("kernel", self.kernel_init, (x.shape[1], self.width)))
        return y + self.param("bias", nn.initializers.zeros, (self.width,)) if self.bias else y


class Model(nn.Module, kw_only=True):
    """Called as `model(graph, x, train=...)`; training draws from the "dropout" stream.

    The graph is taken as undirected, without loops or repeats. `x` may be sparse. Rates may be
    traced, so that a sweep over them compiles once.
    """

    num_classes: int

    def rate_factors(self) -> dict[str, float]:
        """For some parameters, by name, a factor on the trainer's learning rate."""
        return {}

    def decay_factors(self) -> dict[str, float]:
        """Likewise on its weight decay."""
        return {}

    def rows(self, x: Any) -> Rows:
        return rows.as_rows(rows.checked_rows(x), transpose=True)

    def drop(self, x: Any, rate: Any, train: bool) -> Any:
        """Dropout of an array, or of the stored values of a sparse matrix."""
        if not _is_active(rate, train):
            return x
        values = rows.stored(x)
        counters = jnp.arange(values.size, dtype=jnp.uint32).reshape(values.shape)
        kept = uniform_at(self.make_rng("dropout"), counters) >= rate
        values = jnp.where(kept, values * (1 / (1 - rate)), 0)
        return x.with_values(values) if isinstance(x, SparseMatrix) else values

    def edges(self, graph: Any, num_nodes: int, drop_rate: Any, train: bool) -> SparseMatrix:
        """The 0/1 adjacency. DropEdge takes both directions of an edge together."""
        matrix = undirected_adjacency(graph).matrix
        if matrix.shape[0] != num_nodes:
            raise InputError(
                f"The graph has {matrix.shape[0]} nodes, but there are {num_nodes} rows. "
                "If the last nodes have no edges, pass as_graph(graph, num_nodes=...)."
            )
        matrix = jax.tree.map(jnp.asarray, matrix)
        if not _is_active(drop_rate, train):
            return matrix
        assert matrix.transpose is not None
        edge_ids = jnp.minimum(jnp.arange(len(matrix.values)), matrix.transpose.order)
        kept = uniform_at(self.make_rng("dropout"), edge_ids) >= drop_rate
        expected = jax.tree.map(lambda whole: whole * (1 - drop_rate), matrix.sampled_from)
        return dataclasses.replace(matrix, values=matrix.values * kept, sampled_from=expected)


class Stack(Model, kw_only=True):
    """`layers` graph layers, each but the last followed by a norm, an activation and dropout."""

    hidden: int = 64
    layers: int = 2
    dropout: float = 0.5
    input_dropout: bool = True  # Drop features too, not only hidden units.
    drop_edge: float = 0.0
    residual: bool = False  # Add a linear map of each layer's input to its output.
    norm: str = "none"  # Or "layer", "pair", or "batch": over all nodes, with no running mean.
    head: bool = False  # Make every graph layer a hidden one, and end on a dense layer.

    def layer(
        self, edges: Any, h: Rows, width: int, *, name: str, last: bool, train: bool
    ) -> Hidden:
        raise NotImplementedError

    def structure(self, graph: Any, num_nodes: int, train: bool) -> Any:
        """What `layer` gets as its `edges`."""
        return self.edges(graph, num_nodes, self.drop_edge, train)

    def activation(self, h: Hidden) -> Hidden:
        return nn.relu(h)

    @nn.compact
    def __call__(self, graph: Any, x: Any, *, train: bool = False) -> Output:
        check_count("layers", self.layers)
        check_count("hidden", self.hidden)
        h = self.rows(x)
        edges = self.structure(graph, h.shape[0], train)
        h = self.drop(h, self.dropout, train and self.input_dropout)
        for depth in range(self.layers):
            last = depth == self.layers - 1 and not self.head
            width = self.num_classes if last else self.hidden
            out = self.layer(edges, h, width, name=f"layer_{depth}", last=last, train=train)
            if self.residual:
                out += Linear(width, bias=False, name=f"skip_{depth}")(h)
            if last:
                return Output(out, representation if depth else out)
            representation: Hidden = self.activation(normalized(out, self.norm, f"norm_{depth}"))
            self.sow("intermediates", "layers", representation)
            h = self.drop(representation, self.dropout, train)
        return Output(Linear(self.num_classes, name="head")(h), representation)


def normalized(h: Hidden, norm: str, name: str) -> Hidden:
    check_choice("norm", norm, ("none", "layer", "batch", "pair"))
    if norm == "none":
        return h
    if norm == "pair":  # Zhao & Akoglu (2020).
        h -= h.mean(axis=0)
        return h * jax.lax.rsqrt(jnp.square(h).sum(axis=1).mean() + 1e-6)
    axis = -1 if norm == "layer" else 0
    return nn.LayerNorm(1e-5, reduction_axes=axis, use_fast_variance=False, name=name)(h)


def degrees(edges: SparseMatrix) -> Float[Array, "nodes 1"]:
    return edges @ jnp.ones((edges.shape[1], 1))


def neighbor_mean(edges: SparseMatrix, h: Hidden) -> Hidden:
    """0 for a node without neighbours."""
    return (edges @ h) / jnp.maximum(degrees(edges), 1)


def whole_degrees(edges: SparseMatrix) -> Float[Array, "nodes 1"]:
    """In the whole graph, if the edges are those sampled for a mini-batch."""
    return degrees(edges) if edges.sampled_from is None else edges.sampled_from[:, None]


def neighbor_sum(edges: SparseMatrix, h: Hidden) -> Hidden:
    """Sampled neighbours stand in for the others, so that the sum is right on average."""
    if edges.sampled_from is None:
        return edges @ h
    return neighbor_mean(edges, h) * whole_degrees(edges)


def smoothed(edges: SparseMatrix, h: Hidden) -> Hidden:
    """Â h, where Â = D^-½ (A + I) D^-½ and D counts the added loops."""
    scale = jax.lax.rsqrt(whole_degrees(edges) + 1)
    h *= scale
    return scale * (neighbor_sum(edges, h) + h)


def _is_active(rate: Any, train: bool) -> bool:
    if not is_traced(rate) and not 0 <= float(rate) < 1:
        raise InputError(f"A dropout or DropEdge rate must lie in [0, 1), but is {rate}.")
    return train and (is_traced(rate) or float(rate) > 0)
