"""Forecasts what an MLP, a GCN and GraphSAGE will score, from linear probes on held-out labels."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lidjax.data.arrays import as_host_array
from lidjax.data.graph import as_graph
from lidjax.data.labels import as_labels
from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.backend import is_traced, on_cpu
from lidjax.kernels.prepared import PreparedGraph, undirected_adjacency
from lidjax.kernels.rows import (
    Rows,
    as_rows,
    checked_mask,
    checked_rows,
    map_values,
    shifted_to_origin,
)
from lidjax.kernels.sharding import on_any_mesh
from lidjax.measures.edges.labels import checked_labels
from lidjax.measures.forecast.compute import Data, Settings, compute_forecast
from lidjax.measures.forecast.folds import NUM_FOLDS
from lidjax.measures.forecast.inputs import degree_statistics
from lidjax.measures.forecast.result import Forecast
from lidjax.measures.forecast.tasks import MIN_LABELS, TASKS
from lidjax.measures.host import is_at_hand, library_of, on_host, suits_host

__all__ = ["Forecast", "forecast"]

_CLASSES_IF_TRACED = 32


@on_any_mesh
def forecast(
    graph: Any,
    features: Any,
    labels: Any,
    *,
    mask: Any = None,
    task: str = "classification",
    score: str | None = None,
    num_classes: int | None = None,
    train_share: float = 1.0,
    sample: int | None = None,
) -> Forecast:
    """What an MLP, a GCN and GraphSAGE will score, and what the edges add, without training.

    Each model has a probe: a linear model on what its layers read, scored on five folds of the
    labels. Time and memory follow the edges and the stored features, times the number of classes.
    It works under `jit`, and under `vmap` over masks or labels.

    Args:
        graph: Anything `as_graph` takes, or the result of `prepare`. It is taken as undirected and
            unweighted, as the models take it by default. With None, only the MLP is forecast.
        features: [nodes, columns], dense or sparse. With None the models read statistics of the
            degrees, as they do in training.
        labels: [nodes] class indices, with -1 for unknown. For regression, [nodes] or
            [nodes, targets] with NaN for unknown. For several labels, [nodes, targets] of 0 and 1
            with -1 for unknown.
        mask: [nodes], True where a label may be read, such as a split's training nodes.
        task: "classification", "regression" or "multilabel".
        score: For classes, "accuracy" or "roc_auc". The default is ROC AUC for two classes, or if
            one holds over two thirds of the labels. Regression has R², and several labels ROC AUC.
        num_classes: For traced labels, where it is 32 by default. The true number is faster.
        train_share: The share of these labels that the models will train on. The probes learn from
            the nearest number of fifths, and from four at most.
        sample: For a large graph: fit so many labelled nodes, and 128 components of the features.
            They still have all their neighbours. The forecast then tends to read low.

    Example:
        >>> import lidjax
        >>> data = lidjax.load("synthetic")
        >>> found = lidjax.forecast(data.graph, data.features, data.labels)
        >>> found.score, found.verdict
        ('accuracy', 'help')
        >>> bool(found.scores["constant"] < found.scores["mlp"] < found.scores["gcn"])
        True
    """
    check_choice("task", task, TASKS)
    if score is not None:
        check_choice(f"score of a {task} task", score, TASKS[task].scores)
    if is_traced(train_share) or not 0 < train_share <= 1:
        raise InputError(f"train_share must be above 0 and at most 1, but is {train_share}.")
    if sample is not None:
        check_count("sample", sample, least=MIN_LABELS)
    if graph is None and features is None:
        raise InputError("There is nothing to forecast from. Give a graph, features, or both.")

    given = labels if is_traced(labels) else as_host_array(labels)
    labels = _visible_labels(given, mask, task)
    if task != "classification":
        num_outputs = labels.shape[1]
    else:  # A traced mask hides which classes are read, but not which there are.
        countable = checked_labels(given, len(given)) if is_traced(labels) else labels
        num_outputs = _count_classes(countable, num_classes)
    adjacency = degrees = None
    if graph is not None:
        edges = as_graph(graph, num_nodes=len(labels))
        adjacency = undirected_adjacency(
            graph if isinstance(graph, PreparedGraph) else edges
        ).matrix
        degrees = degree_statistics(edges, adjacency)
    rows: Any = degrees if features is None else _checked_features(features, len(labels))
    data = Data(rows, labels, adjacency, degrees)
    settings = Settings(
        task=task,
        score=score,
        num_outputs=num_outputs,
        num_train_parts=min(max(round(NUM_FOLDS * train_share), 1), NUM_FOLDS - 1),
        sample=sample,
    )
    # On a CPU, compiling takes longer than the forecast of a graph of any usual size.
    if suits_host(data) or (on_cpu() and is_at_hand(data)):
        return on_host(functools.partial(compute_forecast, settings=settings), data)
    return _compiled_forecast(data, settings)


@functools.partial(jax.jit, static_argnames="settings")
def _compiled_forecast(data: Data, settings: Settings) -> Forecast:
    with jax.default_matmul_precision("highest"):
        return compute_forecast(jax.lax.stop_gradient(data), settings)


def _visible_labels(labels: Any, mask: Any, task: str) -> Any:
    """The checked labels, which are unknown outside the mask."""
    if labels.ndim not in (1, 2) or labels.size == 0:
        raise InputError(f"labels must have a row for each node, but has shape {labels.shape}.")
    mask = checked_mask(mask, len(labels))
    mask = mask if is_traced(mask) else np.asarray(mask)
    xp = library_of(labels, mask)
    if task == "classification":
        if labels.shape[1:] not in ((), (1,)):
            raise InputError(
                f"labels has shape {labels.shape}. Give one class index for each node, or pass "
                'task="multilabel" or task="regression".'
            )
        return xp.where(mask, checked_labels(labels, len(labels)), -1)

    if not is_traced(labels):
        ids: Any = range(len(labels))
        labels = as_labels(labels, ids, (), task).values
    labels = labels.reshape(len(labels), -1)
    if task == "multilabel":
        return xp.where(mask[:, None], labels, np.float32(-1)).astype(np.float32)
    labels = xp.where(mask[:, None], labels, np.nan)
    # An offset would cost digits in float32.
    least = xp.where(xp.isnan(labels), np.inf, labels).min(axis=0, keepdims=True)
    return (labels - least).astype(np.float32)


def _checked_features(features: Any, num_nodes: int) -> Rows:
    checked = checked_rows(features, "features")
    if checked.shape[0] != num_nodes:
        raise InputError(
            f"features has {checked.shape[0]:,} rows, but there are {num_nodes:,} labels. "
            "Give one of each for every node."
        )
    rows = as_rows(*shifted_to_origin(checked), transpose=True)
    return map_values(rows, lambda values: values.astype(jnp.float32, copy=False))


def _count_classes(labels: Any, num_classes: int | None) -> int:
    if num_classes is not None:
        check_count("num_classes", num_classes)
    if is_traced(labels):
        return num_classes or _CLASSES_IF_TRACED
    largest = max(int(labels.max()), 0)
    if num_classes is not None and largest >= num_classes:
        raise InputError(
            f"labels holds class {largest}, but num_classes is {num_classes}. Raise it."
        )
    if largest >= max(len(labels), _CLASSES_IF_TRACED):
        raise InputError(
            f"labels holds class {largest:,}, but there are only {len(labels):,} nodes. Number the "
            "classes from 0, for example with np.unique(labels, return_inverse=True)[1]."
        )
    return num_classes or largest + 1
