"""SplineCNN (Fey et al., 2018), as its authors use it on citation graphs."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.models.base import Hidden, Linear, Stack, degrees, neighbor_mean


class SplineCNN(Stack, kw_only=True):
    """h_i' = mean_j h_j ((1 - u_i) W_0 + u_i W_1) + h_i W_root + b.

    This is an open spline of degree 1 with two knots, over one coordinate: u_i, the receiver's
    degree over the largest degree.
    """

    hidden: int = 16

    def activation(self, h: Hidden) -> Hidden:
        return nn.elu(h)

    def layer(self, edges: SparseMatrix, h: Rows, width: int, *, name: str, **_: Any) -> Hidden:
        knot_init, root_init = (
            nn.initializers.variance_scaling(scale, "fan_in", "uniform") for scale in (1 / 6, 1 / 3)
        )
        knots = neighbor_mean(edges, Linear(2 * width, False, knot_init, name=f"{name}_knots")(h))
        degree = degrees(edges)
        u = degree / jnp.maximum(degree.max(), 1)
        root = Linear(width, kernel_init=root_init, name=f"{name}_root")(h)
        return (1 - u) * knots[:, :width] + u * knots[:, width:] + root
