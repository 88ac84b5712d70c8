"""GraphSAGE (Hamilton et al., 2017), with its four aggregators."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Int, PRNGKeyArray

from lidjax.errors import check_choice, check_count
from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.models.base import (
    Hidden,
    Linear,
    Stack,
    degrees,
    neighbor_mean,
    neighbor_sum,
    whole_degrees,
)


class GraphSAGE(Stack, kw_only=True):
    """A layer is h_i W_self + aggregate(h_j) W + b, over the neighbours j.

    The aggregate is their "mean"; the maximum of ReLU(h_j W_pool + b), "pool"; or the last state
    of an "lstm" over `samples` of them, drawn with replacement. "gcn" averages the node with its
    neighbours, and has no W_self. Only "lstm" samples; outside training it uses a fixed key.
    """

    aggregator: str = "mean"
    samples: int = 10

    def layer(
        self, edges: SparseMatrix, h: Rows, width: int, *, name: str, train: bool, **_: Any
    ) -> Hidden:
        check_choice("aggregator", self.aggregator, ("mean", "gcn", "pool", "lstm"))
        if self.aggregator == "gcn":
            z = Linear(width, name=f"{name}_neighbors")(h)
            return (neighbor_sum(edges, z) + z) / (whole_degrees(edges) + 1)
        project = Linear(width, bias=False, name=f"{name}_neighbors")
        if self.aggregator == "mean":
            neighbors = neighbor_mean(edges, project(h))
        elif self.aggregator == "pool":
            neighbors = project(self._pool(edges, h, name))
        else:
            neighbors = project(self._lstm(edges, h, name, train))
        return neighbors + Linear(width, name=f"{name}_self")(h)

    def _pool(self, edges: SparseMatrix, h: Rows, name: str) -> Hidden:
        z = nn.relu(Linear(self.hidden, name=f"{name}_pool")(h))
        messages = z[edges.columns] * edges.values[:, None]
        return nn.relu(jraph.segment_max(messages, edges.rows, len(z), True))  # -inf if isolated.

    def _lstm(self, edges: SparseMatrix, h: Rows, name: str, train: bool) -> Hidden:
        check_count("samples", self.samples)
        # A node's part of the gates is the same wherever it is sampled, so it is computed once.
        inputs = Linear(4 * self.hidden, name=f"{name}_lstm_input")(h)
        shape = (self.hidden, 4 * self.hidden)
        recurrent = self.param(f"{name}_lstm_recurrent", nn.initializers.glorot_uniform(), shape)

        def read(state: tuple[Hidden, Hidden], nodes: Array) -> tuple[tuple[Hidden, Hidden], None]:
            out, cell = state
            admit, keep, new, show = jnp.split(inputs[nodes] + out @ recurrent, 4, axis=1)
            cell = nn.sigmoid(keep) * cell + nn.sigmoid(admit) * jnp.tanh(new)
            return (nn.sigmoid(show) * jnp.tanh(cell), cell), None

        key = self.make_rng("dropout") if train else jax.random.key(0)
        zeros = jnp.zeros((h.shape[0], self.hidden))
        (out, _), _ = jax.lax.scan(read, (zeros, zeros), sample_neighbors(edges, self.samples, key))
        return out * (degrees(edges) > 0)


def sample_neighbors(
    edges: SparseMatrix, count: int, key: PRNGKeyArray
) -> Int[Array, "count nodes"]:
    """Uniform over each node's edges of value 1. Arbitrary for a node that has none."""
    live = edges.values > 0
    starts = jnp.append(0, live.cumsum())[edges.offsets]
    ranks = jax.random.randint(key, (count, edges.shape[0]), starts[:-1], starts[1:])
    return edges.columns[jnp.flatnonzero(live, size=len(live))[ranks]]
