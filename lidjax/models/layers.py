"""The dense layer and the normalisations that the models share."""

import contextlib

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lidjax.errors import check_choice
from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.models.output import Hidden

NORMS = ("none", "layer", "batch", "pair")


def full_precision() -> contextlib.AbstractContextManager:
    """Makes matrix products use all of float32, unless the user has chosen a precision.

    By default a GPU rounds their inputs to 10 bits (TF32). RLID is read from the distances between
    the closest rows, which that rounding distorts.
    """
    chosen = jax.default_matmul_precision.value
    return jax.default_matmul_precision(chosen or "highest")


def matmul(x: Rows, weights: Float[Array, "columns width"]) -> Hidden:
    """x @ weights in full precision, for a dense or a sparse x."""
    weights = jnp.asarray(weights)
    if isinstance(x, SparseMatrix):
        return x @ weights
    # A CPU computes the weights' gradient up to four times as fast as (gᵀ x)ᵀ than as xᵀ g.
    # The barrier keeps XLA from turning the first into the second.
    transposed = jax.lax.optimization_barrier(weights.T)
    with full_precision():
        return jnp.einsum("ni,oi->no", x, transposed)


class Linear(nn.Module):
    """A dense layer that also takes sparse rows."""

    width: int
    bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.initializers.glorot_uniform()

    @nn.compact
    def __call__(self, x: Rows) -> Hidden:
        kernel = self.param("kernel", self.kernel_init, (x.shape[1], self.width))
        y = matmul(x, kernel)
        if self.bias:
            y += self.param("bias", nn.initializers.zeros, (self.width,))
        return y


def normalize(h: Hidden, norm: str, name: str) -> Hidden:
    """Applies one of `NORMS`. Call it inside a compact module, which then holds its parameters."""
    check_choice("norm", norm, NORMS)
    if norm == "none":
        return h
    if norm == "pair":  # PairNorm (Zhao & Akoglu, 2020).
        centered = h - h.mean(axis=0)
        mean_squared_length = jnp.square(centered).sum(axis=1).mean()
        return centered * jax.lax.rsqrt(mean_squared_length + 1e-6)
    # The batch is always the whole graph, so batch norm needs no running statistics.
    axis = -1 if norm == "layer" else 0
    return nn.LayerNorm(1e-5, reduction_axes=axis, use_fast_variance=False, name=name)(h)


def mini_batch_objection(norm: str) -> str:
    """Why this norm cannot be used in mini-batches, or an empty string if it can."""
    if norm in ("batch", "pair"):
        return 'This norm would count the padding of a mini-batch. Use norm="layer".'
    return ""
