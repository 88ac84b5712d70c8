"""Reads a NetworkX graph with its attributes: ids, features, labels, and those of edges."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lidjax.data.arrays import as_host_array
from lidjax.data.graph import networkx_nodes
from lidjax.data.nodes import as_text, build
from lidjax.data.options import Options
from lidjax.data.part import Part, Request, listed
from lidjax.errors import InputError

Values = Callable[[str], list[Any]]  # From an attribute's name to its value at each node.


def from_networkx(graph: Any, options: Options) -> Part:
    """Features are the vectors in `x` or `features`, and labels are in `label`, `class` or `y`.

    The options that name a table's columns name attributes here.
    """
    nodes = networkx_nodes(graph)
    defaults = graph.graph.get("node_default") or {}  # GraphML and GEXF state these once.
    names = {str(name) for attributes in (defaults, *graph.nodes.values()) for name in attributes}

    def values(name: str) -> list[Any]:
        return [graph.nodes[node].get(name, defaults.get(name)) for node in nodes]

    id_name = options.id_column if options.id_column in names else None
    ids = _as_ids(values(id_name) if id_name else nodes)
    x_name = next((n for n in ("x", "features") if any(np.ndim(v) == 1 for v in values(n))), None)
    label_names = _label_attributes(names, values, x_name, options)
    weights, edge_features, edge_notes = _edge_values(graph, options)

    used: dict[str, Sequence[str | None]] = {
        "ids": [id_name],
        "features": [x_name],
        "labels": label_names,
    }
    dataset = build(
        graph=graph,
        features=_features(x_name, values(x_name), ids) if x_name else None,
        labels=_labels(label_names, values) if label_names else None,
        class_names=label_names if len(label_names) > 1 or options.task != "classification" else (),
        task=options.task,
        ids=ids,
        edge_weights=weights,
        edge_features=edge_features,
        notes=edge_notes,
        reading="; ".join(
            f"{what} in the attribute {', '.join(map(repr, found))}"
            for what, found in used.items()
            if any(found)
        ),
    )
    part = Part(
        dataset,
        "whole",
        has_id_column=bool(id_name),
        is_reordered=nodes != list(graph),
        label_names=tuple(label_names),
    )
    others = sorted(names - {id_name, x_name, *label_names})
    part = _with_splits(part, {name: values(name) for name in others}, options) if others else part
    if unused := [name for name in others if name not in part.dataset.split_columns]:
        note = f"These node attributes were ignored: {listed(unused)}."
        return part.with_dataset(notes=(note, *part.dataset.notes))
    return part


def are_captions(num_distinct: int, num_values: int) -> bool:
    """Whether values are each node's own name, and not classes. A few names may repeat."""
    return num_distinct >= 0.9 * num_values


def _with_splits(part: Part, attributes: dict[str, list[Any]], options: Options) -> Part:
    """Attributes hold a split in the same ways as a table's columns do."""
    import pyarrow as pa

    from lidjax.data.tables import Table, with_splits

    columns = [
        pa.array([str(value) if np.isscalar(value) else "" for value in values], pa.large_string())
        for values in attributes.values()
    ]
    return with_splits(part, Table(columns, list(attributes)), Request("labels", options))


def _as_ids(nodes: Sequence[Any]) -> np.ndarray:
    ids = [str(node) for node in nodes]
    if None in nodes:
        raise InputError("A node lacks the attribute that --id-column names. Give each node one.")
    if len(set(ids)) < len(ids):
        raise InputError("Two nodes have the same id as text, as 1 and '1' do. Rename one of them.")
    return as_text(np.array(ids, object))


def _label_attributes(
    names: set[str], values: Values, x_name: str | None, options: Options
) -> list[str]:
    if options.label_columns:
        for name in options.label_columns:
            if name not in names:
                raise InputError(
                    f"--label-column names {name!r}, but the nodes' attributes are: "
                    f"{listed(sorted(names), 20) or 'none'}. "
                    "If it is a table's column, give that table as --labels."
                )
        return list(options.label_columns)
    # In a drawing, `x` and `y` are a position, and `label` is each node's own caption.
    is_drawing = "x" in names and x_name != "x"
    for name in ("label", "class") if is_drawing else ("label", "class", "y"):
        labels = values(name)
        is_text = all(isinstance(label, str) for label in labels)
        if name in names and not (is_text and are_captions(len(set(labels)), len(labels))):
            return [name]
    return []


def _features(name: str, rows: list[Any], ids: np.ndarray) -> list[Any]:
    for node, row in zip(ids, rows, strict=True):
        if row is None:
            raise InputError(f"Node {node!r} has no {name!r}. Give it features, or remove it.")
    return [as_host_array(row) for row in rows]


def _labels(names: list[str], values: Values) -> Any:
    columns = [[np.nan if label is None else label for label in values(name)] for name in names]
    return columns[0] if len(columns) == 1 else np.transpose(columns)


def _edge_values(
    graph: Any, options: Options
) -> tuple[list[Any] | None, dict[str, list[Any]], list[str]]:
    """The weight and the features of each edge of `as_graph(graph)`, and notes.

    A weight is 1 where NetworkX has none.
    """
    edges = list(graph.edges(data=True))
    defaults = graph.graph.get("edge_default") or {}
    names = {str(key) for *_, attributes in edges for key in attributes} | set(defaults)
    named = {"--weight-column": [options.weight_column], "--edge-features": options.edge_features}
    for flag, wanted in named.items():
        if unknown := [name for name in wanted if name and name not in names]:
            raise InputError(
                f"{flag} names {unknown[0]!r}, but the edges' attributes are: "
                f"{listed(sorted(names), 20) or 'none'}."
            )
    if not graph.is_directed():
        edges += [(v, u, attributes) for u, v, attributes in edges if u != v]

    def values(name: str, absent: float) -> list[Any]:
        return [attributes.get(name, defaults.get(name, absent)) for *_, attributes in edges]

    weight_name = options.weight_column or "weight"
    weights = values(weight_name, 1) if weight_name in names else None
    features = {name: values(name, np.nan) for name in options.edge_features}
    unused = sorted(names - {weight_name, "id", *features})
    notes = [f"These edge attributes were ignored: {listed(unused)}."] if unused else []
    return weights, features, notes
