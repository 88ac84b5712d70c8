"""Baselines that see only the features."""

from typing import Any

import flax.linen as nn

from lidjax.kernels.rows import Rows
from lidjax.models.base import Model
from lidjax.models.layers import Linear
from lidjax.models.needs import Needs
from lidjax.models.output import Hidden, Output
from lidjax.models.stack import Stack


class MLP(Stack, kw_only=True):
    """Dense layers, H' = H W + b, with ReLU between them. The graph is ignored, and may be None.

    Attributes:
        num_classes: The number of outputs.
        hidden, layers: The width of the hidden layers, and the number of layers.
        dropout, input_dropout: The share of units dropped in training, and whether features are.
        residual: Add a linear map of each layer's input to its output.
        norm: "none", "layer", "batch" or "pair", before each activation.
        head: Make all the layers hidden ones, and add a dense layer that gives the logits.

    >>> import jax, numpy as np
    >>> from lidjax import models
    >>> model = models.MLP(num_classes=2, hidden=8)
    >>> output, variables = model.init_with_output(jax.random.key(0), None, np.eye(3))
    >>> output.logits.shape, output.representation.shape
    ((3, 2), (3, 8))
    """

    def needs(self) -> Needs:
        return Needs(graph=False, hops=0, whole_graph_only=super().needs().whole_graph_only)

    def layer(self, edges: None, h: Rows, width: int, *, name: str, **_: Any) -> Hidden:
        return Linear(width, name=name)(h)


class LogisticRegression(Model, kw_only=True):
    """One dense layer, X W + b. The graph is ignored, and may be None.

    There is no hidden layer, so the logits are also the representation. In a regression task, this
    is linear regression.

    Attributes:
        num_classes: The number of outputs.

    >>> import jax, numpy as np
    >>> from lidjax import models
    >>> model = models.LogisticRegression(num_classes=2)
    >>> output, variables = model.init_with_output(jax.random.key(0), None, np.eye(3))
    >>> output.logits.shape
    (3, 2)
    """

    def needs(self) -> Needs:
        # One layer alone would need weights so large that their decay would stop it.
        return Needs(graph=False, hops=0, feature_gain=4.0)

    @nn.compact
    def __call__(self, graph: Any, x: Any, *, train: bool = False) -> Output:
        logits = Linear(self.num_classes, name="head")(self.rows(x))
        return Output(logits, logits)
