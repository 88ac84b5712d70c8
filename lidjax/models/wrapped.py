"""`wrap`: a user's own linen or NNX module, as a model like the built-in ones."""

import dataclasses
import inspect
import sys
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Int

from lidjax.data.graph import as_graph
from lidjax.errors import InputError, check_choice
from lidjax.kernels.prepared import adjacency_for
from lidjax.kernels.rows import as_dense
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.batch import is_batch
from lidjax.models.base import Model
from lidjax.models.edges import entry_attributes, listed_weights
from lidjax.models.layers import full_precision, mini_batch_objection
from lidjax.models.needs import Needs
from lidjax.models.output import Output

# Constructor arguments that a module gets from us, if it has them.
_SUPPLIED = ("num_classes", "num_features", "directed", "weighted", "rngs")


def wrap(
    module: type,
    /,
    *,
    num_classes: int,
    directed: bool = False,
    weighted: bool = False,
    **fields: Any,
) -> nn.Module:
    """Makes a model of your own flax class, linen or NNX. It gets the built-in models' graph.

    The module is called as `module(graph, x, train=...)` and returns an `Output`. `x` is a dense
    array. `graph` is a `jraph.GraphsTuple` that lists each edge once in each direction, without
    loops. If it has padding, those edges point one past the last node, which segment sums ignore.
    A batch keeps its `n_node` and `globals`, and its `n_edge` counts the edges as they now are.

    An NNX module is built anew from each seed's key, and is put in its train or eval mode, so
    it may leave out the `train` parameter.

    Args:
        module: The class, not an instance. If its constructor has the arguments `num_classes`,
            `num_features` or `rngs`, they are filled in.
        num_classes: The number of outputs.
        directed: Keep the direction of the edges, and do not add their reverses.
        weighted: Merge the weights in the graph's `edges` as the built-in models do. Otherwise,
            edges that are merged get the mean of their attributes.
        **fields: The constructor's other arguments.

    Returns:
        A linen module, for `fit` and the rest of the trainer.

    >>> import flax.linen as nn, numpy as np
    >>> from lidjax import models
    >>> class Degrees(nn.Module):
    ...     def __call__(self, graph, x, *, train):
    ...         degrees = np.bincount(graph.receivers)[:, None]
    ...         return models.Output(degrees, x)
    >>> model = models.wrap(Degrees, num_classes=1)
    >>> model.apply({}, ([0, 1], [1, 2]), np.eye(3)).logits.ravel().tolist()
    [1, 2, 1]
    """
    defaults = own_fields(module)
    if issubclass(module, nn.Module) and not _takes_train(module):
        raise InputError(
            f"{module.__name__} cannot be told whether it is training. "
            "Define its call as __call__(self, graph, x, *, train)."
        )
    for name in fields:
        check_choice(f"field of {module.__name__}", name, defaults)
    for name, default in defaults.items():
        if default is inspect.Parameter.empty and name not in fields:
            raise InputError(f"{module.__name__} needs a value for `{name}`. Give it a default.")
    return Wrapped(
        module=module,
        fields=tuple(fields.items()),
        num_classes=num_classes,
        directed=directed,
        weighted=weighted,
    )


def own_fields(module: Any) -> dict[str, Any]:
    """The constructor arguments that a user may set, with their defaults."""
    if not (isinstance(module, type) and (issubclass(module, nn.Module) or _is_nnx(module))):
        what = module.__name__ if isinstance(module, type) else f"a {type(module).__name__} object"
        raise InputError(f"A model must be a class of flax.linen or flax.nnx, not {what}.")
    arguments = _constructor_arguments(module)
    return {name: default for name, default in arguments.items() if name not in _SUPPLIED}


class Wrapped(Model, kw_only=True):
    """What `wrap` returns. Its variables have the same names as those of the module alone.

    Attributes:
        module: The user's class.
        fields: Its arguments as (name, value) pairs, which unlike a dict can be hashed.
    """

    module: type
    fields: tuple[tuple[str, Any], ...] = ()

    def needs(self) -> Needs:
        fields = own_fields(self.module) | dict(self.fields)
        layers = fields.get("layers")
        return Needs(
            graph=False,
            edge_features=True,
            directed=self.directed,
            weighted=self.weighted,
            hops=layers if isinstance(layers, int) else None,
            whole_graph_only=mini_batch_objection(fields.get("norm", "none")),
        )

    @nn.compact
    def __call__(
        self, graph: Any, x: Any, *, train: bool = False, labels: Any = None, **inputs: Any
    ) -> Output:
        x = jnp.asarray(as_dense(self.rows(x)))
        if graph is not None:
            graph = self._simple_graph(graph)
        if "labels" in inspect.signature(self.module.__call__).parameters:
            inputs["labels"] = labels
        if _takes_train(self.module):
            inputs["train"] = train

        accepted = _constructor_arguments(self.module)
        supplied = {
            "num_classes": self.num_classes,
            "num_features": x.shape[1],
            "directed": self.directed,
            "weighted": self.weighted,
        }
        arguments = {name: value for name, value in supplied.items() if name in accepted}
        arguments.update(self.fields)
        module: Any
        if _is_nnx(self.module):
            from lidjax.models.nnx_bridge import as_linen

            key = self._key() if "rngs" in accepted else None
            module, inputs["nnx_method"] = as_linen(self.module, arguments, key, train)
        else:
            module = self.module(**arguments)
        nn.share_scope(self, module)
        with full_precision():
            return module(graph, x, **inputs)

    def _key(self) -> Array:
        """One key for all the streams of an NNX module, and a fixed one if the call has none."""
        if self.has_rng("dropout") or self.has_rng("params"):
            return self.make_rng("dropout")  # flax falls back to "params".
        return jax.random.key(0)

    def _simple_graph(self, graph: Any) -> jraph.GraphsTuple:
        adjacency = adjacency_for(graph, self.directed)
        matrix, listed = adjacency.matrix, as_graph(graph)
        edges: Array | None
        if self.weighted:
            edges = adjacency.entry_weights(listed_weights(graph))
        else:
            edges = entry_attributes(graph, adjacency)
        is_edge, num_nodes = matrix.values > 0, matrix.shape[0]
        n_node = jnp.asarray(listed.n_node if is_batch(listed) else [num_nodes])
        return listed._replace(
            edges=edges,
            senders=jnp.where(is_edge, matrix.columns, num_nodes),
            receivers=jnp.where(is_edge, matrix.rows, num_nodes),
            n_node=n_node,
            n_edge=_entries_per_graph(matrix, n_node),
        )


def _entries_per_graph(matrix: SparseMatrix, n_node: Int[Array, "graphs"]) -> Int[Array, "graphs"]:
    """The entries are in the order of their graphs. Any padding goes to the last one with nodes."""
    node_ends = n_node.cumsum()
    is_last = node_ends >= node_ends[-1]
    entry_ends = jnp.where(is_last, len(matrix.values), jnp.asarray(matrix.offsets)[node_ends])
    return jnp.diff(entry_ends, prepend=0)


def _takes_train(module: type) -> bool:
    parameters = inspect.signature(module.__call__).parameters.values()
    return any(p.name == "train" or p.kind == p.VAR_KEYWORD for p in parameters)


def _is_nnx(module: type) -> bool:
    """Does not import NNX, which reads JAX's internals and may fail with a newer JAX."""
    nnx = sys.modules.get("flax.nnx")
    return nnx is not None and issubclass(module, nnx.Module)


def _constructor_arguments(module: type) -> dict[str, Any]:
    """Each argument with its default, which is `inspect.Parameter.empty` if it has none."""
    if issubclass(module, nn.Module):
        fields = dataclasses.fields(module)
        return {f.name: _default(f) for f in fields if f.init and f.name not in ("name", "parent")}
    _, *parameters = inspect.signature(module.__init__).parameters.values()
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


def _default(field: dataclasses.Field) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return inspect.Parameter.empty if field.default is dataclasses.MISSING else field.default
