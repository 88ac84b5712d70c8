"""The data of a node classification task, and how a model is run on it."""

import dataclasses
import inspect
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from lidjax.data.dataset import Split
from lidjax.data.graph import count_nodes
from lidjax.errors import InputError
from lidjax.kernels import rows
from lidjax.kernels.backend import is_traced
from lidjax.kernels.prepared import PreparedGraph, prepare
from lidjax.kernels.sparse import SparseMatrix
from lidjax.models.base import Model, Output


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Task:
    """Made by `make_task`."""

    graph: PreparedGraph | None
    features: rows.Rows
    labels: Int[Array, "nodes"]
    inputs: dict[str, Any]


def make_task(graph: Any, features: Any, labels: Any, **inputs: Any) -> Task:
    """Checks the data and builds the fast layouts. Call it outside `jit`.

    Args:
        graph: Anything `as_graph` takes, or None for a model that needs none.
        features: [nodes, columns], dense or sparse.
        labels: A class index for each node, or -1 where it is unknown.
        inputs: Arrays that the model gets as keywords, such as CS-GNN's `topology`.
    """
    features = rows.as_rows(rows.checked_rows(features, "features"), transpose=True)
    labels = labels if is_traced(labels) else np.asarray(labels)
    graph = None if graph is None else prepare(graph)
    num_nodes = features.shape[0] if graph is None else count_nodes(graph.graph)
    if features.shape[0] != num_nodes or labels.shape != (num_nodes,):
        raise InputError(
            f"There are {num_nodes} nodes, but the features have shape {features.shape} and the "
            f"labels {labels.shape}. Give one row and one label a node."
        )
    if labels.dtype.kind not in "iu":
        raise InputError(f"labels must be integers, with -1 for unknown, not {labels.dtype}.")
    return Task(graph, *jax.device_put((features, labels.astype(np.int32), inputs)))


def model_arguments(model: nn.Module, task: Task, split: Split) -> tuple[tuple, dict[str, Any]]:
    """What `model` is called with, but for `train`. No label outside the training part is in it."""
    keywords = dict(task.inputs)
    if "labels" in inspect.signature(model.__call__).parameters:
        keywords["labels"] = jnp.where(split.train, task.labels, -1)
    if isinstance(model, Model):
        return (task.graph, task.features), keywords
    # A user's own module gets the plain types: a jraph graph and a dense array.
    x = task.features
    if isinstance(x, SparseMatrix):
        x = jnp.zeros(x.shape, x.values.dtype).at[x.rows, x.columns].add(x.values)
    return (task.graph and task.graph.graph, x), keywords


def predict_at_once(model: nn.Module, variables: Any, task: Task, split: Split) -> Output:
    arguments, keywords = model_arguments(model, task, split)
    output = model.apply(variables, *arguments, train=False, **keywords)
    if not isinstance(output, Output):
        raise InputError(
            f"{type(model).__name__} returned a {type(output).__name__}. "
            "Return lidjax.models.Output(logits, representation)."
        )
    return output
