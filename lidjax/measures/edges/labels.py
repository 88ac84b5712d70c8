"""How labels vary along edges: λ_l, adjusted homophily and label informativeness."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lidjax.data.arrays import as_host_array
from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.adjacency import Adjacency, checked_weights
from lidjax.kernels.backend import is_traced
from lidjax.kernels.prepared import adjacency_for
from lidjax.kernels.sharding import on_any_mesh
from lidjax.measures.batch import Batch, batch_of, ratio
from lidjax.measures.edges import class_pairs
from lidjax.measures.estimate import CONVENTIONS
from lidjax.measures.host import library_of, on_host, suits_host

_MAX_TABLE_CLASSES = 1024  # With more, sorting the edges beats a table of classes × classes.


class _LabeledGraph(NamedTuple):
    adjacency: Adjacency
    labels: Int[Array, "nodes"]
    batch: Batch
    weights: Float[Array, "edges"] | None


@on_any_mesh
def label_smoothness(
    graph: Any,
    labels: Any,
    *,
    mask: Any = None,
    convention: str = "equation",
    weights: Any = None,
    directed: bool = False,
    per_graph: bool = False,
) -> Float[Array, "*graphs"]:
    """λ_l of the CS-GNN paper (Definition 5): the share of edges that join different labels.

    Only edges whose two ends have a known label count. The edge homophily is 1 - λ_l.

    Args:
        graph: Anything `as_graph` takes, or the result of `prepare`.
        labels: [nodes] or [nodes, 1], a class index for each node. -1 and NaN mean unknown.
        mask: [nodes], False for nodes whose label should be taken as unknown.
        convention: "equation", or "published", which counts self-loops among the edges.
        weights: [edges], how much each edge of `as_graph(graph)` counts, such as a dataset's
            `edge_weights`. Repeats in one direction add up, and an undirected edge that is listed
            both ways gets the mean of the two. By default every edge counts once.
        directed: Count u → v and v → u as two edges. By default they are the same edge.
        per_graph: Give a value for each graph of a jraph batch. Its padding never counts.

    Returns:
        A scalar from 0 to 1, or NaN if no edge joins two known labels.

    Example:
        >>> import lidjax
        >>> path = ([0, 1], [1, 2])
        >>> float(lidjax.label_smoothness(path, [0, 0, 1]))
        0.5
        >>> round(float(lidjax.label_smoothness(path, [0, 0, 1], weights=[3, 1])), 2)
        0.25
    """
    check_convention(convention, weights, directed)
    labeled = _checked(graph, labels, mask, weights, directed, per_graph, convention)
    if weights is None and suits_host(labeled):
        return on_host(functools.partial(_label_smoothness, convention=convention), labeled)
    return _compiled_label_smoothness(labeled, convention)


@on_any_mesh
def adjusted_homophily(
    graph: Any,
    labels: Any,
    *,
    mask: Any = None,
    num_classes: int | None = None,
    weights: Any = None,
    directed: bool = False,
    per_graph: bool = False,
) -> Float[Array, "*graphs"]:
    """1 if edges stay within a class, and 0 if they ignore the classes (Platonov et al., 2023).

        (h - Σ_c p_c q_c) / (1 - Σ_c p_c q_c)

    h is the share of edges within a class. p_c and q_c are the shares that start and that end in
    class c, which are equal in an undirected graph. This is Newman's assortativity coefficient.

    Args:
        graph: Anything `as_graph` takes, or the result of `prepare`.
        labels: [nodes], as in `label_smoothness`.
        mask: [nodes], False for nodes whose label should be taken as unknown.
        num_classes: Optional. It only makes a call with traced labels faster.
        weights: [edges], as in `label_smoothness`. By default every edge counts once.
        directed: Count each edge from its sender to its receiver only.
        per_graph: Give a value for each graph of a jraph batch. Its padding never counts.

    Returns:
        A scalar, which is NaN if the edges meet fewer than two classes.

    Example:
        >>> import lidjax
        >>> two_pairs = ([0, 2], [1, 3])
        >>> float(lidjax.adjusted_homophily(two_pairs, [0, 0, 1, 1]))
        1.0
    """
    labeled = _checked(graph, labels, mask, weights, directed, per_graph)
    return _class_measures(labeled, num_classes)[0]


@on_any_mesh
def label_informativeness(
    graph: Any,
    labels: Any,
    *,
    mask: Any = None,
    num_classes: int | None = None,
    weights: Any = None,
    directed: bool = False,
    per_graph: bool = False,
) -> Float[Array, "*graphs"]:
    """How much a neighbour's label tells about a node's own (Platonov et al., 2023).

        I(y_u; y_v) / H(y_v), for a random edge u → v

    Args:
        graph: Anything `as_graph` takes, or the result of `prepare`.
        labels: [nodes], as in `label_smoothness`.
        mask: [nodes], False for nodes whose label should be taken as unknown.
        num_classes: Optional. It only makes a call with traced labels faster.
        weights: [edges], as in `label_smoothness`. By default every edge counts once.
        directed: Count each edge from its sender to its receiver only.
        per_graph: Give a value for each graph of a jraph batch. Its padding never counts.

    Returns:
        A scalar from 0 to 1, or NaN if the edges end in fewer than two classes.

    Example:
        Every edge here joins two classes, yet a neighbour's label gives a node's label away.

        >>> import lidjax
        >>> two_pairs = ([0, 2], [1, 3])
        >>> round(float(lidjax.label_informativeness(two_pairs, [0, 1, 0, 1])), 3)
        1.0
    """
    labeled = _checked(graph, labels, mask, weights, directed, per_graph)
    return _class_measures(labeled, num_classes)[1]


def count_label_changes(
    adjacency: Adjacency, labels: Int[Array, "nodes"], mask: Bool[Array, "nodes"]
) -> tuple[Int[Array, ""], Int[Array, ""]]:
    """How many entries join different labels, and how many join known ones.

    An undirected edge has two entries.
    """
    receiving, sending, counts = _entries(_LabeledGraph(adjacency, labels, Batch(mask), None))
    return (counts * (receiving != sending)).sum(), counts.sum()


def check_convention(convention: str, weights: Any, directed: bool) -> None:
    """Refuses an unknown convention, and options that the published one does not have."""
    check_choice("convention", convention, CONVENTIONS)
    if convention == "published" and (weights is not None or directed):
        raise InputError(
            "The published convention has no edge weights or direction. "
            'Leave out `weights` and `directed`, or use convention="equation".'
        )


def _checked(
    graph: Any,
    labels: Any,
    mask: Any,
    weights: Any,
    directed: bool,
    per_graph: bool,
    convention: str = "equation",
) -> _LabeledGraph:
    adjacency = adjacency_for(graph, directed)
    num_nodes = adjacency.matrix.shape[0]
    labels = checked_labels(labels, num_nodes)
    if weights is not None:
        weights = checked_weights(weights, adjacency)
    batch = batch_of(graph, num_nodes, mask, per_graph, reads_isolated=convention == "published")
    return _LabeledGraph(adjacency, labels, batch, weights)


def checked_labels(labels: Any, num_nodes: int) -> Any:
    """One int32 for each node, which is negative where the label is unknown."""
    labels = jnp.asarray(labels) if is_traced(labels) else as_host_array(labels)
    if labels.shape not in ((num_nodes,), (num_nodes, 1)):
        raise InputError(
            f"labels has shape {labels.shape}, but the graph has {num_nodes} nodes. Give one class "
            "index for each node. If the last nodes have no edges, pass "
            "as_graph(graph, num_nodes=...)."
        )
    labels = labels.reshape(num_nodes)
    if is_traced(labels):
        return jnp.nan_to_num(labels, nan=-1).astype(jnp.int32)
    if labels.dtype.kind not in "biuf":
        raise InputError(
            f"labels must be integers, with -1 for unknown, not {labels.dtype}. "
            "Number the classes, for example with np.unique(labels, return_inverse=True)[1]."
        )
    if labels.dtype.kind == "f":
        labels = np.where(np.isnan(labels), -1, labels.astype(np.float64))
        is_whole = np.isfinite(labels) & (labels == np.floor(labels))
        if not is_whole.all():
            node = is_whole.argmin()
            raise InputError(
                f"labels must be integers, but node {node} has the label {labels[node]:g}. "
                "To measure a quantity, cut it into classes or pass it to feature_smoothness."
            )
    if max(int(labels.max()), -int(labels.min())) > np.iinfo(np.int32).max:
        labels = np.where(labels < 0, -1, np.unique(labels, return_inverse=True)[1])
    return labels.astype(np.int32)


def _table_size(labels: Any, num_classes: int | None) -> int | None:
    """The side of a table with a cell for each pair of classes, or None if none should be used."""
    if num_classes is not None:
        check_count("num_classes", num_classes)
    if not is_traced(labels):
        largest = max(int(labels.max()), 0)
        if num_classes is not None and largest >= num_classes:
            raise InputError(
                f"labels holds class {largest}, but num_classes is {num_classes}. Raise it."
            )
        num_classes = largest + 1
    return num_classes if num_classes and num_classes <= _MAX_TABLE_CLASSES else None


def _entries(graph: _LabeledGraph) -> tuple[Array, Array, Array]:
    """For each entry: its receiver's label, its sender's, and its weight, or 0 if one is unknown.

    Without weights these are integers, so that sums of them are exact.
    """
    matrix = graph.adjacency.matrix
    labels = library_of(graph).where(graph.batch.kept, graph.labels, -1)
    receiving, sending = labels[matrix.rows], labels[matrix.columns]
    is_known = (matrix.values > 0) & (receiving >= 0) & (sending >= 0)
    if graph.weights is None:
        return receiving, sending, is_known.astype(jnp.int32)
    return receiving, sending, is_known * graph.adjacency.entry_weights(graph.weights)


def _label_smoothness(graph: _LabeledGraph, convention: str) -> Float[Array, "*graphs"]:
    batch, receivers = graph.batch, graph.adjacency.matrix.rows
    receiving, sending, weights = _entries(graph)
    total = batch.sum(weights, receivers)
    if convention == "published":
        total += 2 * batch.count(graph.adjacency.has_loop & batch.kept & (graph.labels >= 0))
    return ratio(batch.sum(weights * (receiving != sending), receivers), total)


_compiled_label_smoothness = jax.jit(_label_smoothness, static_argnames="convention")


def _class_measures(graph: _LabeledGraph, num_classes: int | None) -> tuple[Array, Array]:
    """The adjusted homophily and the label informativeness."""
    table_size = _table_size(graph.labels, num_classes)
    if graph.batch.graph_of_node is not None:  # A table for each graph could be very large.
        table_size = None
    if graph.weights is None and table_size is not None and suits_host(graph):
        formula = functools.partial(_homophily_and_informativeness, table_size=table_size)
        return on_host(formula, graph)
    return _compiled_homophily_and_informativeness(graph, table_size)


def _homophily_and_informativeness(
    graph: _LabeledGraph, table_size: int | None
) -> tuple[Float[Array, "*graphs"], Float[Array, "*graphs"]]:
    batch, receivers = graph.batch, graph.adjacency.matrix.rows
    if table_size is None:
        graph = graph._replace(labels=class_pairs.classes_as_nodes(graph.labels, batch))
    receiving, sending, weights = _entries(graph)
    if table_size is None:
        totals = class_pairs.totals_by_sorting(receiving, sending, weights, len(graph.labels))
    else:
        totals = class_pairs.totals_in_table(receiving, sending, weights, table_size)
    within = batch.sum(weights * (receiving == sending), receivers)
    total = batch.sum(weights, receivers)
    return class_pairs.homophily_and_informativeness(totals, within, total, batch)


_compiled_homophily_and_informativeness = jax.jit(
    _homophily_and_informativeness, static_argnames="table_size"
)
