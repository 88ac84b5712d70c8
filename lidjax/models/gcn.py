"""The graph convolutional network of Kipf & Welling (2017)."""

from typing import Any

import flax.linen as nn

from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.models.base import Hidden, Linear, Stack, smoothed


class GCN(Stack, kw_only=True):
    """A layer is Â H W + b, with Â = D^-½ (A + I) D^-½."""

    def layer(self, edges: SparseMatrix, h: Rows, width: int, *, name: str, **_: Any) -> Hidden:
        bias = self.param(f"{name}_bias", nn.initializers.zeros, (width,))
        return smoothed(edges, Linear(width, bias=False, name=name)(h)) + bias
