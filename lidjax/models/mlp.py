"""Baselines that see the features alone."""

from typing import Any

import flax.linen as nn

from lidjax.kernels.rows import Rows
from lidjax.models.base import Hidden, Linear, Model, Output, Stack


class MLP(Stack, kw_only=True):
    """Dense layers. The graph may be None, and `drop_edge` has no effect."""

    def structure(self, graph: Any, num_nodes: int, train: bool) -> None:
        return None

    def layer(self, edges: None, h: Rows, width: int, *, name: str, **_: Any) -> Hidden:
        return Linear(width, name=name)(h)


class LogisticRegression(Model, kw_only=True):
    """One dense layer. Having no hidden layer, it gives its logits as its representation."""

    @nn.compact
    def __call__(self, graph: Any, x: Any, *, train: bool = False) -> Output:
        logits = Linear(self.num_classes, name="head")(self.rows(x))
        return Output(logits, logits)
