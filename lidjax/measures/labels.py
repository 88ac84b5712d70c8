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
from lidjax.kernels.rows import checked_mask
from lidjax.measures.estimate import CONVENTIONS
from lidjax.measures.host import library_of, on_host, suits_host

_MAX_TABLE_CLASSES = 1024  # With more, sorting the edges beats a table of classes × classes.


class _LabeledGraph(NamedTuple):
    adjacency: Adjacency
    labels: Int[Array, "nodes"]
    mask: Bool[Array, "nodes"]
    weights: Float[Array, "edges"] | None


def label_smoothness(
    graph: Any,
    labels: Any,
    *,
    mask: Any = None,
    convention: str = "equation",
    weights: Any = None,
    directed: bool = False,
) -> Float[Array, ""]:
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
    labeled = _checked(graph, labels, mask, weights, directed)
    if weights is None and suits_host(labeled):
        return on_host(functools.partial(_label_smoothness, convention=convention), labeled)
    return _compiled_label_smoothness(labeled, convention)


def adjusted_homophily(
    graph: Any,
    labels: Any,
    *,
    mask: Any = None,
    num_classes: int | None = None,
    weights: Any = None,
    directed: bool = False,
) -> Float[Array, ""]:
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

    Returns:
        A scalar, which is NaN if the edges meet fewer than two classes.

    Example:
        >>> import lidjax
        >>> two_pairs = ([0, 2], [1, 3])
        >>> float(lidjax.adjusted_homophily(two_pairs, [0, 0, 1, 1]))
        1.0
    """
    return _class_measures(_checked(graph, labels, mask, weights, directed), num_classes)[0]


def label_informativeness(
    graph: Any,
    labels: Any,
    *,
    mask: Any = None,
    num_classes: int | None = None,
    weights: Any = None,
    directed: bool = False,
) -> Float[Array, ""]:
    """How much a neighbour's label tells about a node's own (Platonov et al., 2023).

        I(y_u; y_v) / H(y_v), for a random edge u → v

    Args:
        graph: Anything `as_graph` takes, or the result of `prepare`.
        labels: [nodes], as in `label_smoothness`.
        mask: [nodes], False for nodes whose label should be taken as unknown.
        num_classes: Optional. It only makes a call with traced labels faster.
        weights: [edges], as in `label_smoothness`. By default every edge counts once.
        directed: Count each edge from its sender to its receiver only.

    Returns:
        A scalar from 0 to 1, or NaN if the edges end in fewer than two classes.

    Example:
        Every edge here joins two classes, yet a neighbour's label gives a node's label away.

        >>> import lidjax
        >>> two_pairs = ([0, 2], [1, 3])
        >>> round(float(lidjax.label_informativeness(two_pairs, [0, 1, 0, 1])), 3)
        1.0
    """
    return _class_measures(_checked(graph, labels, mask, weights, directed), num_classes)[1]


def count_label_changes(
    adjacency: Adjacency, labels: Int[Array, "nodes"], mask: Bool[Array, "nodes"]
) -> tuple[Int[Array, ""], Int[Array, ""]]:
    """How many entries join different labels, and how many join known ones.

    An undirected edge has two entries.
    """
    receiving, sending, counts = _entries(_LabeledGraph(adjacency, labels, mask, None))
    return (counts * (receiving != sending)).sum(), counts.sum()


def check_convention(convention: str, weights: Any, directed: bool) -> None:
    """Refuses an unknown convention, and options that the published one does not have."""
    check_choice("convention", convention, CONVENTIONS)
    if convention == "published" and (weights is not None or directed):
        raise InputError(
            "The published convention has no edge weights or direction. "
            'Leave out `weights` and `directed`, or use convention="equation".'
        )


def _checked(graph: Any, labels: Any, mask: Any, weights: Any, directed: bool) -> _LabeledGraph:
    adjacency = adjacency_for(graph, directed)
    num_nodes = adjacency.matrix.shape[0]
    labels = checked_labels(labels, num_nodes)
    if weights is not None:
        weights = checked_weights(weights, adjacency)
    return _LabeledGraph(adjacency, labels, checked_mask(mask, num_nodes), weights)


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
    labels = library_of(*jax.tree.leaves(graph)).where(graph.mask, graph.labels, -1)
    receiving, sending = labels[matrix.rows], labels[matrix.columns]
    is_known = (matrix.values > 0) & (receiving >= 0) & (sending >= 0)
    if graph.weights is None:
        return receiving, sending, is_known.astype(jnp.int32)
    return receiving, sending, is_known * graph.adjacency.entry_weights(graph.weights)


def _label_smoothness(graph: _LabeledGraph, convention: str) -> Float[Array, ""]:
    receiving, sending, weights = _entries(graph)
    total = weights.sum()
    if convention == "published":
        total += 2 * (graph.adjacency.has_loop & graph.mask & (graph.labels >= 0)).sum()
    return _share((weights * (receiving != sending)).sum(), total)


_compiled_label_smoothness = jax.jit(_label_smoothness, static_argnames="convention")


def _share(part: Array, total: Array) -> Array:
    """NumPy would divide counts in float64, which JAX does only if the user has turned it on."""
    if jnp.issubdtype(total.dtype, jnp.integer):
        dtype = jax.dtypes.canonicalize_dtype(np.float64)
        return part.astype(dtype) / total.astype(dtype)
    return part / total


def _class_measures(graph: _LabeledGraph, num_classes: int | None) -> tuple[Array, Array]:
    """The adjusted homophily and the label informativeness."""
    table_size = _table_size(graph.labels, num_classes)
    if graph.weights is None and table_size is not None and suits_host(graph):
        formula = functools.partial(_homophily_and_informativeness, table_size=table_size)
        return on_host(formula, graph)
    return _compiled_homophily_and_informativeness(graph, table_size)


def _homophily_and_informativeness(
    graph: _LabeledGraph, table_size: int | None
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    receiving, sending, weights = _entries(graph)
    xp, total = library_of(weights), weights.sum()
    within = _share((weights * (receiving == sending)).sum(), total)
    if table_size is None:
        pairs, receivers, senders = _totals_by_sorting(graph.labels, receiving, sending, weights)
    else:
        pairs = _totals(receiving * table_size + sending, weights, table_size**2)
        table = pairs.reshape(table_size, table_size)
        receivers, senders = table.sum(axis=1), table.sum(axis=0)

    def entropy(totals: Array) -> Float[Array, ""]:
        shares = _share(totals, total)
        return -(shares * xp.log(xp.where(shares > 0, shares, 1))).sum()

    by_chance = (_share(receivers, total) * _share(senders, total)).sum()
    homophily = (within - by_chance) / (1 - by_chance)
    mutual_information = entropy(receivers) + entropy(senders) - entropy(pairs)
    informativeness = mutual_information / entropy(receivers)
    return (
        xp.where(xp.count_nonzero(receivers + senders) > 1, homophily, np.nan),
        xp.where(xp.count_nonzero(receivers) > 1, informativeness, np.nan),
    )


_compiled_homophily_and_informativeness = jax.jit(
    _homophily_and_informativeness, static_argnames="table_size"
)


def _totals_by_sorting(
    labels: Array, receiving: Array, sending: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """The total weight of each pair of classes, each receiving class and each sending class."""
    receiving, sending, weights = jax.lax.sort((receiving, sending, weights), num_keys=2)
    is_new_pair = (receiving[1:] != receiving[:-1]) | (sending[1:] != sending[:-1])
    pairs = _totals(jnp.append(False, is_new_pair).cumsum(), weights, len(weights))
    classes = jnp.sort(labels)  # A class is numbered by where it first appears here.
    receivers = _totals(jnp.searchsorted(classes, receiving), weights, len(labels))
    senders = _totals(jnp.searchsorted(classes, sending), weights, len(labels))
    return pairs, receivers, senders


def _totals(groups: Int[Array, "entries"], weights: Array, num_groups: int) -> Array:
    """The sum of the weights in each group."""
    if isinstance(weights, np.ndarray):  # On the host, every weight is 0 or 1.
        return np.bincount(groups[weights > 0], minlength=num_groups)
    totals = jnp.bincount(groups, weights, length=num_groups)
    if jnp.issubdtype(weights.dtype, jnp.integer):
        return totals
    # A running float32 sum drifts over millions of edges, so a second pass corrects the means.
    is_counted = weights > 0
    counts = jnp.bincount(groups, is_counted.astype(jnp.int32), length=num_groups)
    means = totals / jnp.maximum(counts, 1)
    deviations = jnp.where(is_counted, weights - means[groups], 0)
    means += jnp.bincount(groups, deviations, length=num_groups) / jnp.maximum(counts, 1)
    return counts * means
