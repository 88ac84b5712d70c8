"""Reads Python objects: arrays, and the graphs of other libraries with all that they carry."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jraph
import numpy as np
from scipy import sparse

from lidjax.data.arrays import as_host_array
from lidjax.data.attributes import from_networkx
from lidjax.data.coding import allows_gaps, fill_gaps
from lidjax.data.dataset import Dataset, Split
from lidjax.data.graph import as_graph, count_nodes, is_networkx, is_pyg, pyg_adjacency
from lidjax.data.labels import are_classes
from lidjax.data.nodes import as_splits, build, matrix_weights
from lidjax.data.options import Options
from lidjax.data.part import Part, Request
from lidjax.data.splits import as_mask
from lidjax.errors import InputError

EDGE_NOTE = "The edges' attributes were ignored."


def from_object(given: Any, request: Request) -> Part:
    """Reads anything but a path or a table."""
    role, options = request.role, request.options
    if is_networkx(given):
        # A graph that only supplies the features need not have the labels' attribute.
        without_labels = dataclasses.replace(options, label_columns=())
        part = from_networkx(given, without_labels if role == "features" else options)
    elif isinstance(given, Dataset):
        part = Part(given, "whole")
    elif role == "edges":
        return _from_graph(given, options)
    else:
        return _from_rows(given, request)
    if role == "edges":
        return part
    if getattr(part.dataset, role) is None:
        raise InputError(f"It holds no {role}. Give a table or an array.")
    return dataclasses.replace(part, form="list")


def from_adjacency(matrix: np.ndarray | sparse.sparray, ids: Any = None) -> Dataset:
    """Every entry but 0 is an edge from its row to its column, and is that edge's weight."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"A {matrix.dtype} array of shape {matrix.shape} is neither a square adjacency matrix "
            "nor a list of edges. If it holds features, pass it as the features (--features)."
        )
    adjacency = matrix if sparse.issparse(matrix) else sparse.coo_array(matrix.astype(float))
    return build(graph=adjacency, ids=ids, edge_weights=matrix_weights(adjacency))


def labels_for_task(labels: Any, task: str) -> tuple[Any, list[str]]:
    """The labels that come with a graph, or None and a note if the task cannot use them."""
    if labels is None or task != "classification" or are_classes(as_host_array(labels)):
        return labels, []
    note = (
        "The labels were ignored: they are not one class for each node. "
        "Set the task to multilabel or regression to read them."
    )
    return None, [note]


def _from_rows(given: Any, request: Request) -> Part:
    """Features or labels, as an array with a row for each node or as a dict by node."""
    options, ids = request.options, None
    if isinstance(given, Mapping):
        ids = np.array([str(node) for node in given], object)
        if len(set(ids)) < len(ids):
            raise InputError("Two keys are the same as text, as 1 and '1' are. Rename one of them.")
        given = list(given.values())
    if request.role == "labels":
        if options.label_columns:
            given = _label_columns(as_host_array(given), options.label_columns)
        dataset = build(labels=given, ids=ids, task=options.task)
        return Part(dataset, "array" if ids is None else "list")

    x = as_host_array(given)
    coding: dict[str, Any] = {}
    notes: list[str] = []
    if allows_gaps(options) and isinstance(x, np.ndarray) and x.ndim == 2 and x.dtype.kind == "f":
        positions = [str(column + 1) for column in range(x.shape[1])]
        x, coding["medians"], notes = fill_gaps(x, positions, options)
    dataset = dataclasses.replace(build(features=x, ids=ids, notes=notes), feature_coding=coding)
    return Part(dataset, "array" if ids is None else "list")


def _label_columns(matrix: Any, wanted: tuple[str, ...]) -> Any:
    """The columns of a matrix that --label-column gives by their positions."""
    if matrix.ndim != 2:
        return matrix
    width = matrix.shape[1]
    positions = {str(column + 1): column for column in range(width)} | {"last": -1, "-1": -1}
    if unknown := [name for name in wanted if name not in positions]:
        raise InputError(
            f"--label-column names {unknown[0]!r}, but a matrix has no names for its columns. "
            f"Give a position from 1 to {width}."
        )
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
    return matrix[:, [positions[name] for name in wanted]]


def _from_graph(graph: Any, options: Options) -> Part:
    if isinstance(graph, jraph.GraphsTuple):
        return Part(_from_jraph(graph), "whole")
    if is_pyg(graph):
        return Part(_from_pyg(graph, options), "whole")
    if not hasattr(graph, "shape"):
        return Part(build(graph=graph), "list")
    array = as_host_array(graph)
    if options.graph_format == "matrix" or not is_edge_array(array):
        return Part(from_adjacency(array), "whole")
    if array.shape == (2, 2):
        note = "The 2 × 2 array was read as a row of senders and a row of receivers."
        return Part(build(graph=array, notes=[note]), "list")
    part = Part(build(graph=array if len(array) == 2 else array.T), "list")
    if array.size and array.min() == 1:
        return part.noting("Node 0 has no edges. If the ids count from 1, subtract 1 from them.")
    return part


def is_edge_array(array: Any) -> bool:
    """Whether it has the shape [2, edges] or [edges, 2]."""
    return isinstance(array, np.ndarray) and array.ndim == 2 and 2 in array.shape


def _pyg_weight_name(data: Any, num_edges: int) -> str:
    """The first usual attribute that has one number for each edge."""
    for name in ("edge_weight", "weight", "edge_attr"):  # from_networkx writes `weight`.
        if tuple(getattr(getattr(data, name, None), "shape", ())) in ((num_edges,), (num_edges, 1)):
            return name
    return "edge_weight"


def _from_pyg(data: Any, options: Options) -> Dataset:
    graph = as_graph(data)
    splits, notes = _pyg_splits(data, count_nodes(graph))

    y = getattr(data, "y", None)
    if y is not None and as_host_array(y).shape[:1] != (count_nodes(graph),):
        y = None
        notes.append("`y` was ignored: it does not have one label for each node.")
    y, label_notes = labels_for_task(y, options.task)

    weight_name = options.weight_column or _pyg_weight_name(data, len(graph.senders))
    weights = getattr(data, weight_name, None)
    if options.weight_column and weights is None:
        raise InputError(f"It has no {options.weight_column!r}. Check weight_column.")
    if weights is None and getattr(data, "edge_index", None) is None:
        weights = matrix_weights(pyg_adjacency(data))
    edge_features = {name: getattr(data, name, None) for name in options.edge_features}
    if absent := [name for name, values in edge_features.items() if values is None]:
        raise InputError(f'It has no {absent[0]!r}. With edge_features="", `edge_attr` is read.')
    if not edge_features and graph.edges is not None:
        edge_features = {"": graph.edges}
    return build(
        graph=graph,
        features=getattr(data, "x", None),
        labels=y,
        task=options.task,
        edge_weights=weights,
        edge_features=edge_features,
        splits=splits,
        notes=[*notes, *label_notes],
    )


def _pyg_splits(data: Any, num_nodes: int) -> tuple[tuple[Split, ...], list[str]]:
    masks = {name: getattr(data, name, None) for name in ("train_mask", "val_mask", "test_mask")}
    missing = [name for name, mask in masks.items() if mask is None]
    if len(missing) == len(masks):
        return (), []
    if missing:
        return (), [f"The split was ignored: it has no {' and no '.join(missing)}."]
    # Several splits are columns here, and may share one test mask.
    columns = [as_mask(name, mask, num_nodes).T for name, mask in masks.items()]
    return as_splits(*np.broadcast_arrays(*columns)), []


def _from_jraph(graph: jraph.GraphsTuple) -> Dataset:
    """A batch becomes one graph of several components. Padding is removed."""
    graph, notes = as_graph(graph), []
    num_nodes, num_edges = _size_without_padding(graph)
    if num_padding := count_nodes(graph) - num_nodes:
        notes.append(f"The last {num_padding:,} nodes were removed as padding.")

    weights, edge_features = None, {}
    if getattr(graph.edges, "shape", (0, 0))[1:] in ((), (1,)):
        weights = as_host_array(graph.edges)[:num_edges]
    elif hasattr(graph.edges, "shape"):
        edge_features = {"": as_host_array(graph.edges)[:num_edges]}
    elif graph.edges is not None:
        notes.append(EDGE_NOTE)

    x, *other_arrays = (as_host_array(leaf)[:num_nodes] for leaf in jax.tree.leaves(graph.nodes))
    if other_arrays:
        notes.append("The nodes' features were ignored: they are several arrays, not one.")
    return build(
        graph=(graph.senders[:num_edges], graph.receivers[:num_edges]),
        features=None if other_arrays or not x.size else x.reshape(num_nodes, -1),
        num_nodes=num_nodes,
        edge_weights=weights,
        edge_features=edge_features,
        notes=notes,
    )


def _size_without_padding(graph: jraph.GraphsTuple) -> tuple[int, int]:
    """Padding has no flag. It is a last graph of zeros, whose edges loop at its first node."""
    whole_size = count_nodes(graph), len(graph.senders)
    graphs = np.flatnonzero(graph.n_node)
    if len(graphs) < 2:
        return whole_size
    num_nodes = int(np.sum(graph.n_node[: graphs[-1]]))
    num_edges = int(np.sum(graph.n_edge[: graphs[-1]]))
    last_ends = np.concatenate([graph.senders[num_edges:], graph.receivers[num_edges:]])
    is_loops = np.all(last_ends == num_nodes)
    is_zeros = not any(np.any(leaf[num_nodes:]) for leaf in jax.tree.leaves(graph.nodes))
    return (num_nodes, num_edges) if is_loops and is_zeros else whole_size
