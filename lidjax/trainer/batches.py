"""Mini-batches: the small task around some nodes, and prediction one batch at a time."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from lidjax.data.dataset import Split
from lidjax.errors import InputError
from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.prepared import PreparedGraph, adjacency_for
from lidjax.kernels.sparse import SparseMatrix
from lidjax.kernels.trees import count_tree_nodes, sample_trees
from lidjax.models.base import needs_of
from lidjax.models.output import Output
from lidjax.trainer.checks import as_masks, check_model
from lidjax.trainer.forward import run_model
from lidjax.trainer.settings import Settings, check_settings
from lidjax.trainer.targets import with_mean
from lidjax.trainer.task import Task, prepared_for

_MAX_BATCH_NODES = 10_000_000


def predict(
    model: nn.Module, variables: Any, task: Task, split: Split, settings: Settings | None = None
) -> Output:
    """The model's output for every node, without dropout.

    In regression, the logits are the predictions, in the units of the labels. Where those lie too
    far from 0 for float32, a call outside `jit` gives a NumPy array of float64.

    Args:
        model: The model that was trained.
        variables: From a `Result` or a `State`.
        task: The training task, or another one with the same feature columns.
        split: Some models read the labels of its training nodes.
        settings: With a `batch_size` and a `fanout`, it goes one batch at a time, and always
            draws the same neighbours.

    >>> import jax, numpy as np
    >>> from lidjax import models, training
    >>> task = training.make_task(None, np.eye(6), [0, 1, 0, 1, 0, 1])
    >>> split = training.random_split(task.labels, seed=0)
    >>> model = models.LogisticRegression(num_classes=2)
    >>> state = training.init(model, task, split, jax.random.key(0))
    >>> training.predict(model, state.variables, task, split).logits.shape
    (6, 2)
    """
    settings = settings or Settings()
    check_settings(settings)
    check_model(model, task)
    split = as_masks(split, task.num_nodes)
    output = evaluate(model, variables, prepared_for(model, task), split, settings)
    return with_mean(output, task, variables)


def evaluate(
    model: nn.Module,
    variables: Any,
    task: Task,
    split: Split,
    settings: Settings,
    keep_sown: bool = False,
) -> Output:
    """`run_model` for all nodes. It can also keep what the module sows, for a custom loss."""
    if not settings.batch_size or not settings.fanout:
        return run_model(model, variables, task, split, keep_sown=keep_sown)[0]

    def one_batch(roots: Int[Array, "batch"]) -> tuple[Output, Output]:
        """The output in two parts: the roots' rows, and the values that are not by node."""
        key = jax.random.fold_in(jax.random.key(0), roots[0])
        batch_task, batch_split = batch_around(
            roots, model, task, split, settings, key, only_roots=not keep_sown
        )
        output, _ = run_model(model, variables, batch_task, batch_split, keep_sown=keep_sown)

        def is_by_node(leaf: Any) -> bool:
            return _has_a_row_per_node(leaf, batch_task)

        rows = jax.tree.map(lambda leaf: leaf[: len(roots)] if is_by_node(leaf) else None, output)
        others = jax.tree.map(lambda leaf: None if is_by_node(leaf) else leaf, output)
        return rows, others

    def join(rows: Array | None, others: Array) -> Array:
        if rows is None:
            return others.mean(axis=0)
        return rows.reshape(-1, *rows.shape[2:])[: task.num_nodes]

    rows, others = jax.lax.map(one_batch, _in_batches(jnp.arange(task.num_nodes), settings))
    return jax.tree.map(join, rows, others, is_leaf=lambda leaf: leaf is None)


def shuffled_batches(
    mask: Bool[Array, "nodes"], settings: Settings, key: PRNGKeyArray
) -> tuple[Int[Array, "batches batch"], Bool[Array, "batches batch"]]:
    """Padded batches of the mask's nodes in a random order, and a mask of the real entries."""
    sort_keys = jnp.where(mask, jax.random.uniform(key, mask.shape, jnp.float32), 2)
    batches = _in_batches(jnp.argsort(sort_keys), settings)
    is_real = jnp.arange(batches.size).reshape(batches.shape) < mask.sum()
    return batches, is_real


def batch_around(
    roots: Int[Array, "batch"],
    model: nn.Module,
    task: Task,
    split: Split,
    settings: Settings,
    key: PRNGKeyArray,
    *,
    only_roots: bool,
) -> tuple[Task, Split]:
    """A task whose first nodes are the roots, followed by their sampled neighbours.

    The neighbours go as many hops deep as the model reads. With `only_roots`, the model may skip
    the outputs of the other nodes.
    """
    directed = needs_of(model).directed
    hops = _checked_hops(model, task, len(roots), settings)
    nodes, adjacency = roots, None
    if hops:
        whole_graph = jax.tree.map(jnp.asarray, adjacency_for(task.graph, directed).matrix)
        nodes, adjacency = sample_trees(
            whole_graph, roots, hops, settings.fanout, key, only_roots=only_roots
        )

    def pick_rows(leaf: Any) -> Any:
        if isinstance(leaf, SparseMatrix):
            return leaf.picked_rows(nodes)
        return jnp.asarray(leaf)[nodes] if _has_a_row_per_node(leaf, task) else leaf

    graph = None
    if task.graph is not None and adjacency is not None:
        node_features = jax.tree.map(pick_rows, task.graph.graph.nodes)
        graph = _as_prepared(adjacency, node_features, directed)
    batch = dataclasses.replace(
        task,
        graph=graph,
        features=pick_rows(task.features),
        labels=pick_rows(task.labels),
        label_remainders=jax.tree.map(pick_rows, task.label_remainders),
        inputs=jax.tree.map(pick_rows, task.inputs),
    )
    return batch, jax.tree.map(pick_rows, split)


def _has_a_row_per_node(leaf: Any, task: Task) -> bool:
    return jnp.shape(leaf)[:1] == (task.num_nodes,)


def _in_batches(nodes: Int[Array, "nodes"], settings: Settings) -> Int[Array, "batches batch"]:
    """The last batch is padded with the first nodes."""
    size = min(settings.batch_size, len(nodes))
    return jnp.pad(nodes, (0, -len(nodes) % size), mode="wrap").reshape(-1, size)


def _checked_hops(model: nn.Module, task: Task, num_roots: int, settings: Settings) -> int:
    """How many hops to sample. Refuses a model or a graph that mini-batches cannot serve."""
    needs = needs_of(model)
    if task.graph is None or needs.hops == 0:
        return 0
    if needs.whole_graph_only:
        raise InputError(needs.whole_graph_only)
    if needs.hops is None:
        raise InputError(
            "For mini-batches, give the module a field `layers`: the number of hops that it reads."
        )
    if task.graph.graph.edges is not None and (needs.weighted or needs.edge_features):
        raise InputError(
            "Mini-batches carry no edge weights or attributes. Drop them, or set batch_size to 0."
        )
    # The bound on the hops only keeps an absurd depth from making a huge integer.
    if count_tree_nodes(num_roots, min(needs.hops, 10_000), settings.fanout) > _MAX_BATCH_NODES:
        raise InputError(
            f"{num_roots} nodes with {settings.fanout} neighbours over {needs.hops} layers make a "
            f"batch of more than {_MAX_BATCH_NODES:,} nodes. Lower batch_size, fanout or layers."
        )
    return needs.hops


def _as_prepared(adjacency: Adjacency, node_features: Any, directed: bool) -> PreparedGraph:
    """The sampled trees as a graph. Unused edges point to the last node, which is padding.

    `directed` is what the model will ask for, so that it takes the trees as they are.
    """
    matrix = adjacency.matrix
    num_nodes, is_edge = matrix.shape[0], matrix.values > 0
    graph = jraph.GraphsTuple(
        nodes=node_features,
        edges=None,
        senders=jnp.where(is_edge, matrix.columns, num_nodes - 1),
        receivers=jnp.where(is_edge, matrix.rows, num_nodes - 1),
        globals=None,
        n_node=jnp.array([num_nodes]),
        n_edge=jnp.array([len(is_edge)]),
    )
    return PreparedGraph(graph, adjacency, None, None, directed=directed)
