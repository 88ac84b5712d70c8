"""GraphSAGE (Hamilton et al., 2017), with its four aggregators."""

from typing import Any, TypeGuard

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Int, PRNGKeyArray

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.per_device import varying_like
from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.kernels.trees import Trees
from lidjax.models.edges import degrees, full_degrees, neighbor_mean, neighbor_sum
from lidjax.models.layers import Linear, matmul
from lidjax.models.output import Hidden
from lidjax.models.stack import Stack

LSTMState = tuple[Hidden, Hidden]  # The output and the cell.


class GraphSAGE(Stack, kw_only=True):
    """GraphSAGE (Hamilton et al., 2017). Over the neighbours j of node i, a layer is

        h_i' = h_i W_self + aggregate_j(h_j) W + b

    Attributes:
        aggregator: "mean" averages the neighbours. "pool" takes the maximum of
            ReLU(h_j W_pool + b). "lstm" takes the last output of an LSTM that reads a sample of
            them. "gcn" averages the node together with its neighbours, and has no W_self.
        samples: How many neighbours the LSTM reads. They are drawn with replacement, and outside
            training always with the same key. The other aggregators read every neighbour.
        num_classes: The number of outputs.
        hidden, layers: The width of the hidden layers, and the number of layers.
        dropout, input_dropout: The share of units dropped in training, and whether features are.
        drop_edge: The share of edges dropped in training.
        residual: Add a linear map of each layer's input to its output.
        norm: "none", "layer", "batch" or "pair", before each activation.
        head: Make all the layers hidden ones, and add a dense layer that gives the logits.
        directed: Pass messages only from senders to receivers.
        weighted: Take a weighted average. Only "mean" and "gcn" can.

    >>> import jax, numpy as np
    >>> from lidjax import models
    >>> graph, x = ([0, 1], [1, 2]), np.eye(3)
    >>> model = models.GraphSAGE(num_classes=2, hidden=8)
    >>> output, variables = model.init_with_output(jax.random.key(0), graph, x)
    >>> output.logits.shape, output.representation.shape
    ((3, 2), (3, 8))
    """

    aggregator: str = "mean"
    samples: int = 10

    def skips_leaves(self, edges: Any) -> TypeGuard[Trees]:
        # The LSTM's draws depend on the number of nodes, and a stored run must predict the same.
        return self.aggregator != "lstm" and super().skips_leaves(edges)

    def layer(
        self, edges: SparseMatrix, h: Rows, width: int, *, name: str, train: bool, **_: Any
    ) -> Hidden:
        check_choice("aggregator", self.aggregator, ("mean", "gcn", "pool", "lstm"))
        if self.weighted and self.aggregator in ("pool", "lstm"):
            raise InputError(
                f"The {self.aggregator} aggregator cannot use edge weights. "
                "Use the mean or gcn aggregator, or set weighted=False."
            )
        if self.aggregator == "gcn":
            z = Linear(width, name=f"{name}_neighbors")(h)
            return (neighbor_sum(edges, z) + z) / (full_degrees(edges) + 1)

        project = Linear(width, bias=False, name=f"{name}_neighbors")
        if self.aggregator == "mean" and self.skips_leaves(edges) and isinstance(h, jax.Array):
            # In trees, averaging first leaves far fewer rows to project.
            from_neighbors = project(edges.mean_of_children(h))
            h = h[: edges.num_parents]
        elif self.aggregator == "mean":
            # Projecting first gives the same mean, over fewer columns.
            from_neighbors = neighbor_mean(edges, project(h))
        elif self.aggregator == "pool":
            from_neighbors = project(self._max_pool(edges, h, name))
        else:
            from_neighbors = project(self._lstm(edges, h, name, train))
        return from_neighbors + Linear(width, name=f"{name}_self")(h)

    def _max_pool(self, edges: SparseMatrix, h: Rows, name: str) -> Hidden:
        z = nn.relu(Linear(self.hidden, name=f"{name}_pool")(h))
        messages = z[edges.columns] * edges.values[:, None]
        largest = jraph.segment_max(messages, edges.rows, len(z), indices_are_sorted=True)
        return nn.relu(largest)  # Turns the -inf of an isolated node into 0.

    def _lstm(self, edges: SparseMatrix, h: Rows, name: str, train: bool) -> Hidden:
        check_count("samples", self.samples)
        # A node adds the same to the gates wherever it is sampled, so that is computed once.
        gate_inputs = Linear(4 * self.hidden, name=f"{name}_lstm_input")(h)
        shape = (self.hidden, 4 * self.hidden)
        recurrent = self.param(f"{name}_lstm_recurrent", nn.initializers.glorot_uniform(), shape)

        def read(state: LSTMState, neighbors: Int[Array, "nodes"]) -> tuple[LSTMState, None]:
            out, cell = state
            gates = gate_inputs[neighbors] + matmul(out, recurrent)
            input_gate, forget_gate, candidate, output_gate = jnp.split(gates, 4, axis=1)
            cell = nn.sigmoid(forget_gate) * cell + nn.sigmoid(input_gate) * jnp.tanh(candidate)
            return (nn.sigmoid(output_gate) * jnp.tanh(cell), cell), None

        key = self.make_rng("dropout") if train else jax.random.key(0)
        sequence = sample_neighbors(edges, self.samples, key)
        zeros = varying_like(jnp.zeros((h.shape[0], self.hidden)), gate_inputs, recurrent, sequence)
        (out, _), _ = jax.lax.scan(read, (zeros, zeros), sequence)
        return out * (degrees(edges) > 0)


def sample_neighbors(
    edges: SparseMatrix, count: int, key: PRNGKeyArray
) -> Int[Array, "count nodes"]:
    """Draws neighbours uniformly, with replacement. An isolated node gets arbitrary ones."""
    is_edge = edges.values > 0
    edge_entries = jnp.flatnonzero(is_edge, size=len(is_edge))
    # Node i owns edge_entries[offsets[i] : offsets[i + 1]].
    offsets = jnp.append(0, is_edge.cumsum())[edges.offsets]
    drawn = jax.random.randint(key, (count, edges.shape[0]), offsets[:-1], offsets[1:])
    return edges.columns[edge_entries[drawn]]
