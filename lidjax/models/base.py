"""The base class of the built-in models."""

import dataclasses
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from lidjax.errors import InputError
from lidjax.kernels import rows
from lidjax.kernels.backend import is_traced
from lidjax.kernels.prepared import adjacency_for
from lidjax.kernels.random import uniform_at
from lidjax.kernels.rows import Rows
from lidjax.kernels.sharding import with_automatic_axes
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.scaling import SCALING, scaled
from lidjax.models.edges import listed_weights
from lidjax.models.layers import mini_batch_objection
from lidjax.models.needs import Derived, Needs


class Model(nn.Module, kw_only=True):
    """A module that is called as `model(graph, x, train=...)` and returns an `Output`.

    `graph` is anything that `lidjax.as_graph` takes, and `x` is dense or sparse. Loops are ignored,
    and repeated edges count once. Training draws from the "dropout" random stream. Fields that are
    floats may be traced, so that a sweep over them compiles once.

    A model whose `__call__` has a `labels` parameter gets the training labels from the trainer.

    Attributes:
        num_classes: The number of outputs: classes, labels or regression targets.
        directed: Pass messages only from senders to receivers. By default they go both ways.
        weighted: Read a weight for each edge from the `edges` array of a jraph graph.
    """

    num_classes: int
    directed: bool = False
    weighted: bool = False

    # Config fields that are arguments of `derived`, not fields of the module, with their defaults.
    data_options: ClassVar[dict[str, Any]] = {}
    # Fields that `derived` fills in, so that a config cannot set them.
    derived_fields: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def derived(cls, options: dict[str, Any]) -> Derived:
        """What must be computed from the dataset first, given a value for each data option."""
        return Derived()

    @nn.nowrap
    def apply(self, *args: Any, **kwargs: Any) -> Any:
        """As in flax. The variables and the arguments may be sharded over explicit axes."""
        return with_automatic_axes(super().apply)(*args, **kwargs)

    @nn.nowrap
    def init_with_output(self, *args: Any, **kwargs: Any) -> Any:
        """Likewise, and `init` calls this."""
        return with_automatic_axes(super().init_with_output)(*args, **kwargs)

    def needs(self) -> Needs:
        """What the model requires of a task. By default it reads one hop for each of `layers`."""
        return Needs(
            directed=self.directed,
            weighted=self.weighted,
            hops=getattr(self, "layers", None),
            whole_graph_only=mini_batch_objection(getattr(self, "norm", "none")),
        )

    def rate_factors(self) -> dict[str, float]:
        """Factors on the learning rate of some parameters, by their top-level names."""
        return {}

    def decay_factors(self) -> dict[str, float]:
        """Factors on the weight decay of some parameters, by their top-level names."""
        return {}

    def rows(self, x: Any) -> Rows:
        """The checked features, dense or sparse, and scaled if the trainer's variables say so."""
        x = rows.as_rows(rows.checked_rows(x), transpose=True)
        if self.has_variable(SCALING, "factor"):
            return scaled(x, dict(self.variables[SCALING]))
        return x

    def drop(self, x: Any, rate: Any, train: bool) -> Any:
        """Dropout of an array, or of the stored values of a sparse matrix."""
        if not _drops_anything(rate, train):
            return x
        values = x.values if isinstance(x, SparseMatrix) else x
        positions = jnp.arange(values.size, dtype=jnp.uint32).reshape(values.shape)
        kept = uniform_at(self.make_rng("dropout"), positions) >= rate
        values = jnp.where(kept, values * (1 / (1 - rate)), 0)
        return x.with_values(values) if isinstance(x, SparseMatrix) else values

    def edges(self, graph: Any, num_nodes: int, drop_rate: Any, train: bool) -> SparseMatrix:
        """The matrix with a 1, or the weight, at (receiver, sender) for each edge.

        In training, a share `drop_rate` of the edges get the value 0.
        """
        needs = self.needs()
        adjacency = adjacency_for(graph, needs.directed)
        matrix = jax.tree.map(jnp.asarray, adjacency.matrix)
        if matrix.shape[0] != num_nodes:
            raise InputError(
                f"The graph has {matrix.shape[0]} nodes, but there are {num_nodes} rows. "
                "If the last nodes have no edges, pass as_graph(graph, num_nodes=...)."
            )
        if self.scales_messages_by_weight():
            matrix = matrix.with_values(adjacency.entry_weights(listed_weights(graph)))
        if _drops_anything(drop_rate, train):
            matrix = _drop_edges(matrix, drop_rate, needs.directed, self.make_rng("dropout"))
        return matrix

    def scales_messages_by_weight(self) -> bool:
        """Whether `edges` holds the weights. A model may use them in another way."""
        return self.weighted


def needs_of(model: nn.Module) -> Needs:
    """What any module requires. A plain flax module declares only its hops, as `layers`."""
    if isinstance(model, Model):
        return model.needs()
    layers = getattr(model, "layers", None)
    return Needs(
        graph=False,
        edge_features=True,
        hops=layers if isinstance(layers, int) else None,
        whole_graph_only=mini_batch_objection(getattr(model, "norm", "none")),
    )


def _drops_anything(rate: Any, train: bool) -> bool:
    """False if dropout can be skipped. A traced rate is unknown, so it never can in training."""
    if is_traced(rate):
        return train
    if not 0 <= float(rate) < 1:
        raise InputError(f"A dropout or DropEdge rate must lie in [0, 1), but is {rate}.")
    return train and float(rate) > 0


def _drop_edges(matrix: SparseMatrix, rate: Any, directed: bool, key: jax.Array) -> SparseMatrix:
    """DropEdge (Rong et al., 2020). The two directions of an undirected edge go together."""
    edge_ids = jnp.arange(len(matrix.values))
    if not directed:
        assert matrix.transpose is not None
        edge_ids = jnp.minimum(edge_ids, matrix.transpose.order)
    kept = uniform_at(key, edge_ids) >= rate
    matrix = matrix.with_values(matrix.values * kept)
    if matrix.sampled_from is None:
        return matrix
    return dataclasses.replace(matrix, sampled_from=matrix.sampled_from * (1 - rate))
