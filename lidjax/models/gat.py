"""The graph attention network of Veličković et al. (2018)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.scipy.linalg import block_diag

from lidjax.errors import InputError, check_count
from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.models.base import Hidden, Linear, Stack, degrees, whole_degrees

_GLOROT = nn.initializers.glorot_uniform()


class GAT(Stack, kw_only=True):
    """Each head averages W h_j over j in N(i) ∪ {i}, by softmax(LeakyReLU(a · [W h_i ‖ W h_j])).

    The heads share `hidden` between them; those of the output layer are averaged. Dropout also
    falls on the coefficients.
    """

    dropout: float = 0.6
    heads: int = 8
    output_heads: int = 1

    def activation(self, h: Hidden) -> Hidden:
        return nn.elu(h)

    def layer(
        self, edges: SparseMatrix, h: Rows, width: int, *, name: str, last: bool, train: bool
    ) -> Hidden:
        heads = self.output_heads if last else self.heads
        check_count("heads", heads)
        if not last and width % heads:
            raise InputError(f"hidden={width} must be a multiple of heads={heads}.")
        shape, num_nodes = (heads, width if last else width // heads), h.shape[0]
        z = Linear(shape[0] * shape[1], bias=False, name=name)(h)
        as_receiver, as_sender = (
            z @ block_diag(*self.param(f"{name}_{end}", _GLOROT, shape)).T
            for end in ("receiver", "sender")
        )
        own = nn.leaky_relu(as_receiver + as_sender, 0.2)
        scores = nn.leaky_relu(as_receiver[edges.rows] + as_sender[edges.columns], 0.2)
        scores = jnp.where(edges.values[:, None] > 0, scores, -jnp.inf)

        peaks = jraph.segment_max(jax.lax.stop_gradient(scores), edges.rows, num_nodes, True)
        peaks = jnp.maximum(peaks, jax.lax.stop_gradient(own))
        weights, own = jnp.exp(scores - peaks[edges.rows]), jnp.exp(own - peaks)
        if edges.sampled_from is not None:  # Beside a few of its neighbours, a node counts less.
            own *= jnp.maximum(degrees(edges), 1) / jnp.maximum(whole_degrees(edges), 1)
        totals = edges.sum_rows(weights) + own
        weights, own = (self.drop(w, self.dropout, train) for w in (weights, own))
        by_head = jax.vmap(lambda w, z: edges.with_values(w) @ z, 1, 1)
        others = by_head(weights, z.reshape(num_nodes, *shape)).reshape(z.shape)
        out = (others + _repeated(own, shape[1]) * z) * _repeated(1 / totals, shape[1])
        out = out.reshape(num_nodes, *shape).mean(axis=1) if last else out
        return out + self.param(f"{name}_bias", nn.initializers.zeros, (width,))


def _repeated(by_head: Hidden, times: int) -> Hidden:
    """Each column so many times. As a product, it has a gradient that is fast on a CPU."""
    copies = np.eye(by_head.shape[1], dtype=by_head.dtype).repeat(times, axis=1)
    return jnp.matmul(by_head, copies, precision="highest")
