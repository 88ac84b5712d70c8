"""The data that a model is trained on, and the part of it that the model may see."""

import dataclasses
import inspect
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from lidjax.data.arrays import as_host_array
from lidjax.data.dataset import Split
from lidjax.data.graph import count_nodes
from lidjax.errors import InputError, check_choice
from lidjax.kernels import rows
from lidjax.kernels.backend import is_traced
from lidjax.kernels.prepared import PreparedGraph, prepare
from lidjax.kernels.sparse import SparseMatrix, with_even_entries
from lidjax.measures.scaling import ColumnScaling, column_scaling, scaled
from lidjax.models.base import Model, needs_of
from lidjax.trainer.kinds import KINDS
from lidjax.trainer.scores import Mask


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Task:
    """A graph with its features and labels, ready for training. Build it with `make_task`.

    Attributes:
        graph: The prepared graph, or None. Its `graph` is the jraph graph as it was given.
        features: [nodes, columns], dense or in a sparse layout.
        labels: [nodes] in classification, and [nodes, outputs] in the other kinds.
        inputs: Arrays that the model gets as keyword arguments.
        kind: "classification", "regression", "multilabel" or "unlabelled".
        label_remainders: In regression, what float32 lost of labels that had more digits.
        scaling: How a model that is trained on this task will scale the features, or None.
        scaled_features: The features after that, while the trainer runs. Otherwise None.

    >>> import numpy as np
    >>> from lidjax import training
    >>> task = training.make_task(None, np.eye(3), [0, 1, -1])
    >>> task.kind, task.num_nodes
    ('classification', 3)
    """

    graph: PreparedGraph | None
    features: rows.Rows
    labels: Shaped[Array, "nodes *outputs"]
    inputs: dict[str, Any]
    kind: str = dataclasses.field(default="classification", metadata={"static": True})
    label_remainders: Float[Array, "nodes outputs"] | None = None
    scaling: ColumnScaling | None = None
    scaled_features: rows.Rows | None = None

    @property
    def num_nodes(self) -> int:
        return len(self.labels)


def make_task(
    graph: Any,
    features: Any,
    labels: Any,
    *,
    kind: str = "classification",
    scaling: str = "auto",
    **inputs: Any,
) -> Task:
    """Checks the data and builds the fast layouts. Call it outside `jit`.

    Args:
        graph: Anything that `as_graph` takes, or None for a model that needs no graph.
        features: [nodes, columns], dense or sparse.
        labels: As `kind` says. None makes an unlabelled task, which needs a loss of your own.
        kind: "classification" has a class index for each node, or -1 where it is unknown.
            "regression" has [nodes] or [nodes, targets] numbers, with NaN where unknown.
            "multilabel" has [nodes, labels] zeros and ones, with -1 where unknown.
        scaling: With "auto", a model learns to read the features without their units and
            offsets, and keeps that scaling in its variables. "none" leaves them as they are.
        **inputs: Arrays that the model gets as keyword arguments, such as CS-GNN's `topology`.

    >>> import numpy as np
    >>> from lidjax import training
    >>> path, heights = ([0, 1], [1, 2]), [1.62, np.nan, 1.85]
    >>> training.make_task(path, np.eye(3), heights, kind="regression").labels.shape
    (3, 1)
    """
    check_choice("kind of task", kind, KINDS)
    check_choice("scaling", scaling, ("auto", "none"))
    features = rows.as_rows(rows.checked_rows(features, "features"), transpose=True)
    if isinstance(features, SparseMatrix) and not is_traced(features):
        features = with_even_entries(features)
    if graph is not None and not isinstance(graph, PreparedGraph):
        graph = prepare(graph)
    num_nodes = features.shape[0] if graph is None else count_nodes(graph.graph)
    if labels is None:
        kind, labels = "unlabelled", np.full(num_nodes, -1)
    if not is_traced(labels):
        labels = as_host_array(labels)
    if features.shape[0] != num_nodes or labels.shape[:1] != (num_nodes,):
        raise InputError(
            f"There are {num_nodes} nodes, but the features have shape {features.shape} and the "
            f"labels {labels.shape}. Give one row and one label for each node."
        )
    checked_labels, remainders = KINDS[kind].checked_labels(labels), None
    if KINDS[kind].standardized and not np.can_cast(labels.dtype, np.float32):
        xp = jnp if is_traced(labels) else np
        remainders = xp.float32(labels.reshape(checked_labels.shape) - checked_labels)
    by_column = column_scaling(features) if scaling == "auto" else None
    task = jax.device_put(Task(None, features, checked_labels, inputs, kind, remainders, by_column))
    return dataclasses.replace(task, graph=graph)


def prepared_for(model: nn.Module, task: Task) -> Task:
    """The task with its graph in the layout that the model reads, so that no epoch rebuilds it."""
    directed = needs_of(model).directed
    if task.graph is None or task.graph.directed == directed:
        return task
    return dataclasses.replace(task, graph=prepare(task.graph, directed=directed))


def scaling_for(model: nn.Module, task: Task) -> ColumnScaling | None:
    """The task's scaling, if this model applies one. A plain flax module does not."""
    needs = needs_of(model)
    if task.scaling is None or not isinstance(model, Model) or not needs.features:
        return None
    return {**task.scaling, "factor": needs.feature_gain * task.scaling["factor"]}


def with_scaled_features(model: nn.Module, task: Task) -> Task:
    """Scales once for many epochs, and under `vmap` once for all runs."""
    scaling = scaling_for(model, task)
    if scaling is None:
        return task
    return dataclasses.replace(task, scaled_features=scaled(task.features, scaling))


def labels_within(task: Task, mask: Mask, elsewhere: float) -> Array:
    """The labels of the nodes in the mask. All the others are replaced by `elsewhere`."""
    by_node = mask if task.labels.ndim == 1 else mask[:, None]
    return jnp.where(by_node, task.labels, elsewhere)


def model_arguments(model: nn.Module, task: Task, split: Split) -> tuple[tuple, dict[str, Any]]:
    """The arguments of the model's call, except `train`. They hold only the training labels."""
    keywords = dict(task.inputs)
    if "labels" in inspect.signature(model.__call__).parameters:
        keywords["labels"] = labels_within(task, split.train, KINDS[task.kind].unknown)
    if isinstance(model, Model):
        features = task.features if task.scaled_features is None else task.scaled_features
        return (task.graph, features), keywords
    # A plain flax module does not know the prepared layouts.
    graph = None if task.graph is None else task.graph.graph
    return (graph, jnp.asarray(rows.as_dense(task.features))), keywords
