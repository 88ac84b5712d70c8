"""How labels vary along edges: λ_l, adjusted homophily and label informativeness.

All take the graph as undirected, and count only edges whose two ends have a known label: one that
is not negative, at a node in `mask`. With no such edge the result is NaN.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float, Int

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.backend import is_traced
from lidjax.kernels.prepared import undirected_adjacency
from lidjax.kernels.rows import checked_mask
from lidjax.measures.estimate import CONVENTIONS

_MOST_TABULATED_CLASSES = 1024  # Past this, sorting the edges beats a classes × classes table.


def label_smoothness(
    graph: Any, labels: Any, *, mask: Any = None, convention: str = "equation"
) -> Float[Array, ""]:
    """λ_l, the share of edges that join different labels (Definition 5 of the CS-GNN paper).

    The published convention counts self-loops among the edges.
    """
    check_choice("convention", convention, CONVENTIONS)
    return _label_smoothness(*_checked(graph, labels, mask), convention)


def adjusted_homophily(
    graph: Any, labels: Any, *, mask: Any = None, num_classes: int | None = None
) -> Float[Array, ""]:
    """(h - sum p_c²) / (1 - sum p_c²): 1 if edges keep to a class, 0 if they ignore the classes.

    h is the share of edges within a class, and p_c the share of edge ends in class c (Platonov et
    al., 2023). NaN with one class. `num_classes` only makes traced labels faster.
    """
    adjacency, labels, mask = _checked(graph, labels, mask)
    return _class_measures(adjacency, labels, mask, _table_size(labels, num_classes))[0]


def label_informativeness(
    graph: Any, labels: Any, *, mask: Any = None, num_classes: int | None = None
) -> Float[Array, ""]:
    """I(y_u; y_v) / H(y_u) over the ends of a random edge: how much a neighbour's label tells.

    From 0 to 1 (Platonov et al., 2023); NaN with one class. `num_classes` only makes traced labels
    faster.
    """
    adjacency, labels, mask = _checked(graph, labels, mask)
    return _class_measures(adjacency, labels, mask, _table_size(labels, num_classes))[1]


def count_label_changes(
    adjacency: Adjacency, labels: Int[Array, "nodes"], mask: Bool[Array, "nodes"]
) -> tuple[Int[Array, ""], Int[Array, ""]]:
    """How many entries join different labels, and how many join known ones. An edge has two."""
    here, there, known = _ends(adjacency, labels, mask)
    return (known & (here != there)).sum(), known.sum()


def _checked(graph: Any, labels: Any, mask: Any) -> tuple[Adjacency, Any, Any]:
    adjacency = undirected_adjacency(graph)
    num_nodes = adjacency.matrix.shape[0]
    labels = labels if is_traced(labels) else np.asarray(labels)
    if labels.shape != (num_nodes,):
        raise InputError(
            f"labels has shape {labels.shape}, but the graph has {num_nodes} nodes. Give one class "
            "index a node; if the last nodes have no edges, pass as_graph(graph, num_nodes=...)."
        )
    if labels.dtype.kind not in "iub":
        raise InputError(
            f"labels must be integers, with -1 for unknown, not {labels.dtype}. "
            "Number the classes, for example with np.unique(labels, return_inverse=True)[1]."
        )
    if not is_traced(labels) and labels.max() > np.iinfo(np.int32).max:
        labels = np.where(labels < 0, -1, np.unique(labels, return_inverse=True)[1])
    return adjacency, labels.astype(np.int32), checked_mask(mask, num_nodes)


def _table_size(labels: Any, num_classes: int | None) -> int | None:
    if num_classes is not None:
        check_count("num_classes", num_classes)
    if not is_traced(labels):
        seen = max(int(labels.max()) + 1, 1)
        if num_classes is not None and seen > num_classes:
            raise InputError(f"labels holds class {seen - 1}, but num_classes is {num_classes}.")
        num_classes = seen
    return num_classes if num_classes and num_classes <= _MOST_TABULATED_CLASSES else None


def _ends(adjacency: Adjacency, labels: Array, mask: Array) -> tuple[Array, Array, Array]:
    labels, matrix = jnp.where(mask, labels, -1), adjacency.matrix
    here, there = labels[matrix.rows], labels[matrix.columns]
    return here, there, (matrix.values > 0) & (here >= 0) & (there >= 0)


@functools.partial(jax.jit, static_argnums=3)
def _label_smoothness(adjacency: Adjacency, labels: Array, mask: Array, convention: str) -> Array:
    different, total = count_label_changes(adjacency, labels, mask)
    if convention == "published":
        total += 2 * (adjacency.has_loop & mask & (labels >= 0)).sum()
    return different / total


@functools.partial(jax.jit, static_argnums=3)
def _class_measures(
    adjacency: Adjacency, labels: Array, mask: Array, num_classes: int | None
) -> tuple[Array, Array]:
    here, there, known = _ends(adjacency, labels, mask)
    counted = known.astype(jnp.int32)
    if num_classes is None:
        here, there, counted = jax.lax.sort((here, there, counted), num_keys=2)
        new_class = jnp.append(False, here[1:] != here[:-1])
        new_pair = new_class | jnp.append(False, there[1:] != there[:-1])
        classes = jnp.bincount(new_class.cumsum(), counted, length=len(here))
        pairs = jnp.bincount(new_pair.cumsum(), counted, length=len(here))
    else:
        pairs = jnp.bincount(here * num_classes + there, counted, length=num_classes**2)
        classes = pairs.reshape(num_classes, num_classes).sum(axis=1)
    total = counted.sum()
    within, by_chance = (counted * (here == there)).sum() / total, ((classes / total) ** 2).sum()
    informativeness = 2 - entr(pairs / total).sum() / entr(classes / total).sum()
    several = (classes > 0).sum() > 1
    homophily = (within - by_chance) / (1 - by_chance)
    return jnp.where(several, homophily, jnp.nan), jnp.where(several, informativeness, jnp.nan)
