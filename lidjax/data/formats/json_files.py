"""JSON: a graph in the node-link form, or features or labels under each node's id."""

import collections
import dataclasses
import json
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from lidjax.data.disk.files import one_spelling, parsing, read_text
from lidjax.data.limits import check_size
from lidjax.data.nodes import build
from lidjax.data.objects import from_object
from lidjax.data.part import Part, Request
from lidjax.data.tables import names
from lidjax.errors import InputError

_FORMS = {
    "edges": 'a node-link graph, {"nodes": [{"id": "a"}, ...], "edges": [{"source": "a", ...}]}',
    "features": 'a list of numbers for each node, {"a": [0.5, 2], ...}',
    "labels": 'a label for each node, {"a": "cat", ...}',
}


def read(path: Path, request: Request) -> nx.Graph | Part:
    text = read_text(path)
    with parsing("JSON"):
        content = json.loads(text, object_pairs_hook=_without_repeats)
    if isinstance(content, dict) and "nodes" in content and content.keys() & {"edges", "links"}:
        with parsing("a node-link graph"):
            return _node_link(content)
    if request.role == "edges" or not _is_by_node(content):
        raise InputError(
            f"This JSON is not {_FORMS[request.role]}. Save it in that form, or as CSV."
        )
    if isinstance(content, dict):
        content = {one_spelling(node): value for node, value in content.items()}
    if request.role == "labels":
        return from_object(content, request)
    return _features(content, request)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python would keep the last value of a key, without a word."""
    if len(content := dict(pairs)) < len(pairs):
        [(key, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"The key {key!r} repeats. Keep one of them.")
    return content


def _is_by_node(content: Any) -> bool:
    """Whether it has a value for each node, and is neither records nor a table's columns."""
    if not isinstance(content, dict | list) or not content:
        return False
    if isinstance(content, dict) and isinstance(ids := content.get("id"), list):
        return len(ids) < len(content)  # Then "id" is a word among many, and no column.
    values = content.values() if isinstance(content, dict) else content
    return not any(isinstance(value, dict) for value in values)


def _node_link(content: dict[str, Any]) -> nx.Graph:
    """NetworkX would make a new node of each end that is no id, as D3's positions and names are."""
    nodes, edges = content["nodes"], content["edges" if "edges" in content else "links"]
    source, target = "source", "target"
    if edges and (ends := names.named_ends(keys := list(edges[0]))):
        source, target = (keys[end] for end in ends)
    ids = [_as_id(node.get("id", position)) for position, node in enumerate(nodes)]
    if len(set(ids)) < len(ids):
        raise InputError("Two nodes have the same id. Give each its own.")

    mentioned = {_as_id(edge[end]) for edge in edges for end in (source, target)}
    node_names = [_as_id(node.get("name")) for node in nodes]
    positions = list(map(str, range(len(nodes))))
    references = (found for found in (ids, node_names, positions) if len(set(found)) == len(ids))
    reference = next((found for found in references if mentioned <= set(found)), None)
    if reference is None:
        raise InputError(
            f"An edge ends at {min(mentioned.difference(ids))!r}, which is not among the nodes. "
            "Add that node, or remove the edge."
        )
    if reference is node_names and not any("id" in node for node in nodes):
        ids = node_names
    id_of = dict(zip(reference, ids, strict=True))
    complete = {
        **content,
        "graph": {},
        "nodes": [node | {"id": own_id} for node, own_id in zip(nodes, ids, strict=True)],
        "edges": [e | {end: id_of[_as_id(e[end])] for end in (source, target)} for e in edges],
    }
    return nx.node_link_graph(complete, source=source, target=target, edges="edges")


def _as_id(value: Any) -> str:
    is_whole = isinstance(value, float) and value.is_integer()
    return one_spelling(str(int(value) if is_whole else value))


def _features(content: dict[str, Any] | list[Any], request: Request) -> Part:
    """Each list is a node's features, or else says which of them are 1."""
    rows = list(content.values()) if isinstance(content, dict) else content
    if not all(isinstance(row, list) for row in rows):
        raise InputError(f"This JSON is not {_FORMS['features']}. Save it so, or as CSV.")
    options = request.options
    may_be_positions = all(type(value) is int and value >= 0 for row in rows for value in row)
    is_uneven = len({len(row) for row in rows}) > 1
    is_asked_for = bool(options.one_hot) or "width" in options.feature_coding
    if is_asked_for and not may_be_positions:
        raise InputError("To say which features are 1, the lists need whole numbers from 0.")
    if may_be_positions and (is_uneven or is_asked_for):
        ids = np.array(list(content), object) if isinstance(content, dict) else None
        return _from_positions(rows, ids, options.feature_coding.get("width"))

    part = from_object(content, request)
    if may_be_positions and all(len(set(row)) == len(row) for row in rows):
        return part.noting(
            "Each list was read as a node's features. If it says which features are 1, give "
            "--one-hot."
        )
    return part


def _from_positions(rows: list[list[int]], ids: np.ndarray | None, width: int | None) -> Part:
    own_width = 1 + max(max(row, default=0) for row in rows)
    check_size("columns", own_width)
    width = width or own_width
    kept = [sorted({column for column in row if column < width}) for row in rows]
    columns = np.array([column for row in kept for column in row], np.int64)
    starts = np.cumsum([0, *map(len, kept)])
    x = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), (len(rows), width))
    notes = [f"Features from {width:,} on are new, and were ignored."] if own_width > width else []
    dataset = build(features=x, ids=ids, notes=notes, reading="lists of the features that are 1")
    dataset = dataclasses.replace(dataset, feature_coding={"width": width})
    return Part(dataset, "array" if ids is None else "list")
