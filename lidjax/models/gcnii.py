"""GCNII, the deep graph convolutional network of Chen et al. (2020)."""

from typing import Any, Self

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from lidjax.errors import check_count
from lidjax.models.base import Hidden, Linear, Model, Output, smoothed


class GCNII(Model, kw_only=True):
    """A dense layer gives H_0. Then, for l = 1 to `layers`, with β = ln(1 + theta / l):

        S = (1 - alpha) Â H + alpha H_0,    H = ReLU((1 - β) S + β S W_l)

    and a dense layer gives the logits. The layers run in a scan, so depth costs no compile time.
    """

    hidden: int = 64
    layers: int = 16
    dropout: float = 0.5
    drop_edge: float = 0.0
    alpha: float = 0.1
    theta: float = 0.5
    kernel_decay: float = 1.0  # The W_l get this many times the trainer's weight decay.

    def decay_factors(self) -> dict[str, float]:
        return {"kernels": self.kernel_decay}

    @nn.compact
    def __call__(self, graph: Any, x: Any, *, train: bool = False) -> Output:
        check_count("layers", self.layers)
        check_count("hidden", self.hidden)
        x = self.rows(x)
        edges = self.edges(graph, x.shape[0], self.drop_edge, train)
        initial = nn.relu(Linear(self.hidden, name="input")(self.drop(x, self.dropout, train)))
        shape = (self.layers, self.hidden, self.hidden)
        kernels = self.param("kernels", nn.initializers.glorot_uniform(batch_axis=0), shape)
        betas = jnp.log1p(self.theta / jnp.arange(1, self.layers + 1))[:, None, None]

        def layer(model: Self, h: Hidden, kernel: Float[Array, "w w"]) -> tuple[Hidden, Hidden]:
            h = smoothed(edges, model.drop(h, self.dropout, train))
            h = nn.relu(((1 - self.alpha) * h + self.alpha * initial) @ kernel)
            return h, h

        blended = (1 - betas) * jnp.eye(self.hidden) + betas * kernels
        scan = nn.scan(layer, variable_broadcast="params", split_rngs={"dropout": True})
        h, hidden = scan(self, initial, blended)
        for one in hidden if self.is_mutable_collection("intermediates") else ():
            self.sow("intermediates", "layers", one)
        return Output(Linear(self.num_classes, name="head")(self.drop(h, self.dropout, train)), h)
