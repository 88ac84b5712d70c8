"""The shape that most models share: a stack of layers of one kind."""

from typing import Any, TypeGuard

import flax.linen as nn
import jax.numpy as jnp

from lidjax.errors import check_count
from lidjax.kernels.rows import Rows
from lidjax.kernels.trees import Trees
from lidjax.models.base import Model
from lidjax.models.layers import Linear, normalize
from lidjax.models.output import Hidden, Output


class Stack(Model, kw_only=True):
    """Layers of one kind, with a norm, an activation and dropout after each hidden one.

    A subclass defines `layer`.

    Attributes:
        hidden: The width of the hidden layers.
        layers: The number of layers.
        dropout: The share of hidden units that are dropped in training.
        input_dropout: Whether features are dropped too.
        drop_edge: The share of edges that are dropped in training.
        residual: Add a linear map of each layer's input to its output.
        norm: "none", "layer", "pair", or "batch", which is over all nodes.
        head: Make all the layers hidden ones, and add a dense layer that gives the logits.
    """

    hidden: int = 64
    layers: int = 2
    dropout: float = 0.2
    input_dropout: bool = False
    drop_edge: float = 0.0
    residual: bool = False
    norm: str = "none"
    head: bool = False

    def layer(
        self, edges: Any, h: Rows, width: int, *, name: str, last: bool, train: bool
    ) -> Hidden:
        """Maps `h` to `width` columns. The names of its parameters must start with `name`."""
        raise NotImplementedError

    def structure(self, graph: Any, num_nodes: int, train: bool) -> Any:
        """What `layer` gets as its `edges`: the adjacency matrix, if the model reads a graph."""
        return self.edges(graph, num_nodes, self.drop_edge, train) if self.needs().graph else None

    def activation(self, h: Hidden) -> Hidden:
        return nn.relu(h)

    def skips_leaves(self, edges: Any) -> TypeGuard[Trees]:
        """Whether `edges` is a mini-batch in which the next layer reads no output of a leaf.

        `layer` may then return the rows of the parents alone.
        """
        return isinstance(edges, Trees) and edges.only_roots

    @nn.compact
    def __call__(self, graph: Any, x: Any, *, train: bool = False) -> Output:
        check_count("layers", self.layers)
        check_count("hidden", self.hidden)
        h = self.rows(x)
        num_nodes = h.shape[0]
        edges = self.structure(graph, num_nodes, train)
        h = self.drop(h, self.dropout, train and self.input_dropout)

        def apply_layer(edges: Any, h: Rows, depth: int, last: bool) -> tuple[Any, Hidden]:
            """The edges for the next layer, and this layer's output."""
            width = self.num_classes if last else self.hidden
            out = self.layer(edges, h, width, name=f"layer_{depth}", last=last, train=train)
            if self.skips_leaves(edges):
                edges, out = edges.without_leaves(), out[: edges.num_parents]
            if self.residual:
                out += Linear(width, bias=False, name=f"skip_{depth}")(h)[: len(out)]
            return edges, out

        num_hidden = self.layers if self.head else self.layers - 1
        representation = None
        for depth in range(num_hidden):
            edges, out = apply_layer(edges, h, depth, last=False)
            representation = self.activation(normalize(out, self.norm, f"norm_{depth}"))
            self.sow("intermediates", "layers", representation)
            h = self.drop(representation, self.dropout, train)

        if self.head:
            logits = Linear(self.num_classes, name="head")(h)
        else:
            _, logits = apply_layer(edges, h, num_hidden, last=True)
        if representation is None:
            representation = logits
        return Output(
            _with_zero_rows(logits, num_nodes), _with_zero_rows(representation, num_nodes)
        )


def _with_zero_rows(h: Hidden, num_nodes: int) -> Hidden:
    """Gives a row again to each node that the layers have skipped."""
    return h if len(h) == num_nodes else jnp.pad(h, ((0, num_nodes - len(h)), (0, 0)))
