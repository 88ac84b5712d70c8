"""Mini-batches: the small task around some nodes, and prediction a batch at a time."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from lidjax import models
from lidjax.data.dataset import Split
from lidjax.errors import InputError
from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.prepared import PreparedGraph, undirected_adjacency
from lidjax.kernels.sparse import SparseMatrix
from lidjax.kernels.trees import count_tree_nodes, sample_trees
from lidjax.models.base import Output
from lidjax.training.settings import Settings
from lidjax.training.task import Task, predict_at_once

_MOST_BATCH_NODES = 10_000_000


def predict(
    model: nn.Module, variables: Any, task: Task, split: Split, settings: Settings | None = None
) -> Output:
    """Logits and representation without dropout. Some models read the split's training labels.

    With a `batch_size` in the settings, it goes a batch at a time, and always draws the same
    neighbours.
    """
    if settings is None or not settings.batch_size:
        return predict_at_once(model, variables, task, split)

    def one_batch(roots: Int[Array, "batch"]) -> Output:
        key = jax.random.fold_in(jax.random.key(0), roots[0])
        batch = batch_around(roots, model, task, split, settings, key)
        output = predict_at_once(model, variables, *batch)
        return jax.tree.map(lambda rows: rows[: len(roots)], output)

    num_nodes = len(task.labels)
    outputs = jax.lax.map(one_batch, _in_batches(jnp.arange(num_nodes), settings))
    return jax.tree.map(lambda rows: rows.reshape(-1, *rows.shape[2:])[:num_nodes], outputs)


def shuffled_batches(
    mask: Bool[Array, "nodes"], settings: Settings, key: PRNGKeyArray
) -> tuple[Int[Array, "batches batch"], Bool[Array, "batches batch"]]:
    """The nodes of the mask in a random order, then filling; and which are not filling."""
    priority = jnp.where(mask, jax.random.uniform(key, mask.shape, jnp.float32), 2)
    batches = _in_batches(jnp.argsort(priority), settings)
    return batches, jnp.arange(batches.size).reshape(batches.shape) < mask.sum()


def batch_around(
    roots: Int[Array, "batch"],
    model: nn.Module,
    task: Task,
    split: Split,
    settings: Settings,
    key: PRNGKeyArray,
) -> tuple[Task, Split]:
    """A task whose first nodes are the roots, with as many hops around them as the model reads."""
    nodes, adjacency = roots, None
    if task.graph is not None and (hops := _count_hops(model, task.graph, len(roots), settings)):
        whole = undirected_adjacency(task.graph).matrix
        nodes, adjacency = sample_trees(whole, roots, hops, settings.fanout, key)

    def pick(leaf: Any) -> Any:
        if isinstance(leaf, SparseMatrix):
            return leaf.picked_rows(nodes)
        return jnp.asarray(leaf)[nodes] if jnp.shape(leaf)[:1] == task.labels.shape else leaf

    graph = None
    if task.graph is not None and adjacency is not None:
        graph = _as_prepared(adjacency, jax.tree.map(pick, task.graph.graph.nodes))
    batch = Task(graph, pick(task.features), pick(task.labels), jax.tree.map(pick, task.inputs))
    return batch, jax.tree.map(pick, split)


def _in_batches(nodes: Int[Array, "nodes"], settings: Settings) -> Int[Array, "batches batch"]:
    size = min(settings.batch_size, len(nodes))
    return jnp.pad(nodes, (0, -len(nodes) % size), mode="wrap").reshape(-1, size)


def _count_hops(model: nn.Module, graph: PreparedGraph, roots: int, settings: Settings) -> int:
    name, layers = type(model).__name__, getattr(model, "layers", None)
    if isinstance(model, models.MLP | models.LogisticRegression):
        return 0
    if isinstance(model, models.SplineCNN | models.LabelPropagation):
        raise InputError(f"{name} needs the whole graph at once. Set batch_size to 0.")
    if not isinstance(layers, int):
        raise InputError(f"For mini-batches, give {name} a field `layers`: the hops that it reads.")
    if getattr(model, "norm", None) in ("batch", "pair"):
        raise InputError('This norm would count the padding of a mini-batch. Use norm="layer".')
    if graph.graph.edges is not None:
        raise InputError(
            "Mini-batches carry no edge attributes. Drop them, or set batch_size to 0."
        )
    if count_tree_nodes(roots, min(layers, 10_000), settings.fanout) > _MOST_BATCH_NODES:
        raise InputError(
            f"{roots} nodes with {settings.fanout} neighbours over {layers} layers make a batch of "
            f"more than {_MOST_BATCH_NODES:,} nodes. Lower batch_size, fanout or layers."
        )
    return layers


def _as_prepared(adjacency: Adjacency, node_features: Any) -> PreparedGraph:
    matrix = adjacency.matrix
    size, live = matrix.shape[0], matrix.values > 0
    graph = jraph.GraphsTuple(
        nodes=node_features,
        edges=None,
        senders=jnp.where(live, matrix.columns, size - 1),
        receivers=jnp.where(live, matrix.rows, size - 1),
        globals=None,
        n_node=jnp.array([size]),
        n_edge=jnp.array([len(live)]),
    )
    return PreparedGraph(graph, adjacency, None, None, directed=False)
