"""GCNII, the deep graph convolutional network of Chen et al. (2020)."""

from typing import Any, Self

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from lidjax.errors import check_count
from lidjax.kernels.per_device import varying_like
from lidjax.models.base import Model
from lidjax.models.edges import gcn_propagate
from lidjax.models.layers import Linear, matmul
from lidjax.models.output import Hidden, Output


class GCNII(Model, kw_only=True):
    """A deep GCN with initial residuals and identity mapping (Chen et al., 2020).

    A dense layer with ReLU gives H_0. Then, for l = 1 to `layers`, with Â as in `GCN`,

        S = (1 - alpha) Â H + alpha H_0
        H' = ReLU((1 - β) S + β S W_l),    β = ln(1 + theta / l)

    and a dense layer gives the logits. The layers run in a scan, so depth costs no compile time.

    Attributes:
        num_classes: The number of outputs.
        hidden, layers: The width and the number of the graph layers.
        dropout, drop_edge: The shares of units and of edges that are dropped in training.
        input_dropout: Whether features are dropped too.
        alpha: The share of H_0 in each layer's input.
        theta: How far the layers may depart from the identity. The paper calls it λ.
        kernel_decay: The W_l get this many times the trainer's weight decay.
        directed, weighted: As in `GCN`.

    >>> import jax, numpy as np
    >>> from lidjax import models
    >>> graph, x = ([0, 1], [1, 2]), np.eye(3)
    >>> model = models.GCNII(num_classes=2, hidden=8, layers=4)
    >>> initialize = jax.jit(lambda key: model.init_with_output(key, graph, x))
    >>> output, variables = initialize(jax.random.key(0))
    >>> output.logits.shape, output.representation.shape
    ((3, 2), (3, 8))
    """

    hidden: int = 64
    layers: int = 16
    dropout: float = 0.2
    input_dropout: bool = False
    drop_edge: float = 0.0
    alpha: float = 0.1
    theta: float = 0.5
    kernel_decay: float = 1.0

    def decay_factors(self) -> dict[str, float]:
        return {"kernels": self.kernel_decay}

    @nn.compact
    def __call__(self, graph: Any, x: Any, *, train: bool = False) -> Output:
        check_count("layers", self.layers)
        check_count("hidden", self.hidden)
        x = self.rows(x)
        adjacency = self.edges(graph, x.shape[0], self.drop_edge, train)
        initial = nn.relu(
            Linear(self.hidden, name="input")(
                self.drop(x, self.dropout, train and self.input_dropout)
            )
        )

        shape = (self.layers, self.hidden, self.hidden)
        kernels = self.param("kernels", nn.initializers.glorot_uniform(batch_axis=0), shape)
        betas = jnp.log1p(self.theta / jnp.arange(1, self.layers + 1))[:, None, None]
        near_identities = (1 - betas) * jnp.eye(self.hidden) + betas * kernels

        def layer(model: Self, h: Hidden, kernel: Float[Array, "w w"]) -> tuple[Hidden, Hidden]:
            propagated = gcn_propagate(adjacency, model.drop(h, self.dropout, train))
            support = (1 - self.alpha) * propagated + self.alpha * initial
            h = nn.relu(matmul(support, kernel))
            return h, h

        scan = nn.scan(layer, variable_broadcast="params", split_rngs={"dropout": True})
        also_read = adjacency, near_identities, self.alpha, self.dropout, self.scope.rngs  # type: ignore[union-attr]
        representation, all_layers = scan(self, varying_like(initial, also_read), near_identities)
        if self.is_mutable_collection("intermediates"):
            for h in all_layers:
                self.sow("intermediates", "layers", h)
        dropped = self.drop(representation, self.dropout, train)
        return Output(Linear(self.num_classes, name="head")(dropped), representation)
