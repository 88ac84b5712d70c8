"""The graph convolutional network of Kipf & Welling (2017)."""

from typing import Any

import flax.linen as nn

from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.models.edges import gcn_propagate
from lidjax.models.layers import Linear
from lidjax.models.output import Hidden
from lidjax.models.stack import Stack


class GCN(Stack, kw_only=True):
    """The graph convolutional network (Kipf & Welling, 2017). With ReLU between them, a layer is

        H' = Â H W + b,    Â = D^-½ (A + I) D^-½

    where D holds the row sums of A + I.

    Attributes:
        num_classes: The number of outputs.
        hidden, layers: The width of the hidden layers, and the number of layers.
        dropout, input_dropout: The share of units dropped in training, and whether features are.
        drop_edge: The share of edges dropped in training.
        residual: Add a linear map of each layer's input to its output.
        norm: "none", "layer", "batch" or "pair", before each activation.
        head: Make all the layers hidden ones, and add a dense layer that gives the logits.
        directed: Pass messages only from senders to receivers.
        weighted: A holds the weights in the graph's `edges`. The added loops have weight 1.

    >>> import jax, numpy as np
    >>> from lidjax import models
    >>> graph, x = ([0, 1], [1, 2]), np.eye(3)
    >>> model = models.GCN(num_classes=2, hidden=8)
    >>> output, variables = model.init_with_output(jax.random.key(0), graph, x)
    >>> output.logits.shape, output.representation.shape
    ((3, 2), (3, 8))
    """

    def layer(self, edges: SparseMatrix, h: Rows, width: int, *, name: str, **_: Any) -> Hidden:
        bias = self.param(f"{name}_bias", nn.initializers.zeros, (width,))
        projected = Linear(width, bias=False, name=name)(h)
        return gcn_propagate(edges, projected) + bias
