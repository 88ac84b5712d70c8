"""SplineCNN (Fey et al., 2018), as its authors use it on citation graphs."""

import dataclasses
from typing import Any

import flax.linen as nn

from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.models.edges import degrees, neighbor_mean, one_if_zero
from lidjax.models.layers import Linear
from lidjax.models.needs import Needs
from lidjax.models.output import Hidden
from lidjax.models.stack import Stack

# Uniform within ±1 / sqrt(2 × inputs) and ±1 / sqrt(inputs), as in the authors' code.
_KNOT_INIT = nn.initializers.variance_scaling(1 / 6, "fan_in", "uniform")
_ROOT_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class SplineCNN(Stack, kw_only=True):
    """SplineCNN (Fey et al., 2018). With ELU between them, a layer is

        h_i' = mean_j h_j ((1 - u_i) W_0 + u_i W_1) + h_i W_root + b

    where u_i is the degree of node i divided by the largest degree. The kernel is thus an open
    spline of degree 1 with two knots, over that one coordinate.

    Attributes:
        num_classes: The number of outputs.
        hidden, layers: The width of the hidden layers, and the number of layers.
        dropout, input_dropout: The share of units dropped in training, and whether features are.
        drop_edge: The share of edges dropped in training.
        residual: Add a linear map of each layer's input to its output.
        norm: "none", "layer", "batch" or "pair", before each activation.
        head: Make all the layers hidden ones, and add a dense layer that gives the logits.
        directed: Pass messages only from senders to receivers.
        weighted: Use the weighted mean, and weighted degrees.

    >>> import jax, numpy as np
    >>> from lidjax import models
    >>> graph, x = ([0, 1], [1, 2]), np.eye(3)
    >>> model = models.SplineCNN(num_classes=2, hidden=8)
    >>> initialize = jax.jit(lambda key: model.init_with_output(key, graph, x))
    >>> output, variables = initialize(jax.random.key(0))
    >>> output.logits.shape, output.representation.shape
    ((3, 2), (3, 8))
    """

    hidden: int = 16

    def needs(self) -> Needs:
        reason = "SplineCNN needs the whole graph for its largest degree. Set batch_size to 0."
        return dataclasses.replace(super().needs(), whole_graph_only=reason)

    def activation(self, h: Hidden) -> Hidden:
        return nn.elu(h)

    def layer(self, edges: SparseMatrix, h: Rows, width: int, *, name: str, **_: Any) -> Hidden:
        both_knots = Linear(2 * width, bias=False, kernel_init=_KNOT_INIT, name=f"{name}_knots")
        means = neighbor_mean(edges, both_knots(h))
        degree = degrees(edges)
        u = degree / one_if_zero(degree.max())
        root = Linear(width, kernel_init=_ROOT_INIT, name=f"{name}_root")(h)
        return (1 - u) * means[:, :width] + u * means[:, width:] + root
