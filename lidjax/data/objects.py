"""Reads the graphs of other libraries, with the features and labels that they carry."""

from typing import Any

import jax
import jraph
import numpy as np
from scipy import sparse

from lidjax.data.archives import weight_notes
from lidjax.data.arrays import as_host_array
from lidjax.data.dataset import Dataset, Split
from lidjax.data.graph import as_graph, count_nodes, networkx_nodes
from lidjax.data.nodes import as_splits, as_text, build
from lidjax.errors import InputError

EDGE_NOTE = "Edge attributes, such as weights, were ignored."


def from_adjacency(matrix: np.ndarray | sparse.sparray) -> Dataset:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"A {matrix.dtype} array of shape {matrix.shape} is neither a square adjacency matrix "
            "nor a list of edges. If it holds features, pass it as the features (--features)."
        )
    adjacency = matrix if sparse.issparse(matrix) else sparse.coo_array(matrix.astype(float))
    return build(graph=adjacency, notes=weight_notes(adjacency))


def from_networkx(graph: Any) -> Dataset:
    """Features are the vectors in `x` or `features`; labels are in `label`, `class` or `y`."""
    nodes = networkx_nodes(graph)
    ids = [str(node) for node in nodes]
    if len(set(ids)) < len(ids):
        raise InputError("Two nodes are the same as text, as 1 and '1' are. Rename one of them.")
    names = sorted({str(name) for _, attributes in graph.nodes.items() for name in attributes})

    def values(name: str) -> list[Any]:
        return [graph.nodes[node].get(name) for node in nodes]

    x = next((n for n in ("x", "features") if any(np.ndim(v) == 1 for v in values(n))), None)
    # In a drawing, `x` and `y` are a position, and `label` is each node's own caption.
    choices = ("label", "class") if "x" in names and x != "x" else ("label", "class", "y")
    y = next((n for n in choices if n in names and not _all_differ(values(n))), None)
    if x and (missing := [i for i, v in zip(ids, values(x), strict=True) if v is None]):
        raise InputError(f"Node {missing[0]!r} has no {x!r}. Give it features, or remove it.")
    unused = [name for name in names if name not in (x, y)]
    notes = [f"These node attributes were ignored: {', '.join(unused)}."] if unused else []
    if any(attributes for *_, attributes in graph.edges(data=True)):
        notes.append(EDGE_NOTE)
    return build(
        graph=graph,
        features=[as_host_array(row) for row in values(x)] if x else None,
        labels=[-1 if label is None else label for label in values(y)] if y else None,
        ids=as_text(np.array(ids, object)),
        notes=notes,
    )


def from_pyg(data: Any) -> Dataset:
    x, y = getattr(data, "x", None), getattr(data, "y", None)
    graph = as_graph(data)
    masks = [getattr(data, f"{part}_mask", None) for part in ("train", "val", "test")]
    splits: tuple[Split, ...] = ()
    if all(mask is not None for mask in masks):
        # Several splits are columns here, and may share one test mask.
        splits = as_splits(*np.broadcast_arrays(*(as_host_array(mask).T for mask in masks)))
    has_attributes = any(getattr(data, k, None) is not None for k in ("edge_attr", "edge_weight"))
    notes = [EDGE_NOTE] if has_attributes else []
    if y is not None and as_host_array(y).shape[:1] != (count_nodes(graph),):
        y, notes = None, [*notes, "`y` was ignored: it does not have one label for each node."]
    return build(graph=graph, features=x, labels=y, splits=splits, notes=notes)


def from_jraph(graph: jraph.GraphsTuple) -> Dataset:
    """A batch becomes one graph of several components. Padding is removed."""
    graph, notes = as_graph(graph), []
    nodes, edges = _size_without_padding(graph)
    if nodes < count_nodes(graph):
        notes.append(f"The last {count_nodes(graph) - nodes:,} nodes were removed as padding.")
    if graph.edges is not None:
        notes.append(EDGE_NOTE)
    x, *others = (np.asarray(leaf)[:nodes] for leaf in jax.tree.leaves(graph.nodes))
    if others:
        notes.append("The nodes' features were ignored: they are several arrays, not one.")
    return build(
        graph=(graph.senders[:edges], graph.receivers[:edges]),
        features=None if others or not x.size else x.reshape(nodes, -1),
        num_nodes=nodes,
        notes=notes,
    )


def _size_without_padding(graph: jraph.GraphsTuple) -> tuple[int, int]:
    """Padding has no flag. It is a last graph of zeros, whose edges loop at its first node."""
    whole = count_nodes(graph), len(graph.senders)
    graphs = np.flatnonzero(graph.n_node)
    if len(graphs) < 2:
        return whole
    nodes, edges = (int(np.sum(sizes[: graphs[-1]])) for sizes in (graph.n_node, graph.n_edge))
    is_loops = np.all(graph.senders[edges:] == nodes) and np.all(graph.receivers[edges:] == nodes)
    is_zeros = not any(np.any(leaf[nodes:]) for leaf in jax.tree.leaves(graph.nodes))
    return (nodes, edges) if is_loops and is_zeros else whole


def _all_differ(values: list[Any]) -> bool:
    return all(isinstance(value, str) for value in values) and len(set(values)) == len(values)
