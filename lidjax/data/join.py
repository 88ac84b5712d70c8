"""Joins a graph, features and labels from different places, by the ids of their nodes."""

import dataclasses
from pathlib import Path
from typing import Literal

import jax
import numpy as np
from jaxtyping import Int

from lidjax.data.dataset import Dataset
from lidjax.data.graph import as_graph
from lidjax.data.limits import check_size
from lidjax.data.nodes import Ids, as_text, numbered
from lidjax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Part:
    """What one argument of `load` gave.

    Its `form` says how it knows its nodes. A whole graph has them in an order of its own. An array
    has a row for each node but no ids. A list, of edges or of a table's rows, mentions some.
    """

    dataset: Dataset
    form: Literal["whole", "array", "list"]
    origin: str = ""  # The file or the argument, for messages.


def join(source: Part | None, features: Part | None, labels: Part | None) -> Dataset:
    """The nodes are the union of all ids. `features` and `labels` replace those of the source."""
    features, labels = _with_ids(features, source), _with_ids(labels, source)
    parts = [part for part in (features, source, labels) if part]
    parts.sort(key=lambda part: ("whole", "array", "list").index(part.form))
    number: dict[str, int] = {}
    for part in parts:
        for node in part.dataset.node_ids.tolist():
            number.setdefault(node, len(number))
    check_size("nodes", len(number))
    ids = as_text(np.array(list(number), object))
    _check_closed(parts, ids)

    def places(part: Part) -> Int[np.ndarray, "rows"]:
        return np.array([number[node] for node in part.dataset.node_ids.tolist()], np.int32)

    def spread(part: Part, values: np.ndarray, fill: int) -> np.ndarray:
        result = np.full(len(ids), fill, values.dtype)
        result[places(part)] = values
        return result

    joined = Dataset(name="", node_ids=ids)
    notes = [note for part in (source, features, labels) if part for note in part.dataset.notes]
    if source and (graph := source.dataset.graph):
        place = places(source)
        joined = dataclasses.replace(
            joined,
            graph=as_graph((place[graph.senders], place[graph.receivers]), num_nodes=len(ids)),
            splits=jax.tree.map(lambda mask: spread(source, mask, 0), source.dataset.splits),
        )
        notes += _absent(source, ids, place, "have no edges")
    if (x := features or source) and x.dataset.features is not None:
        if x.dataset.num_nodes < len(ids):
            raise _no_features(x, parts, ids)
        joined = dataclasses.replace(joined, features=x.dataset.features[places(x).argsort()])
    if (y := labels or source) and y.dataset.labels is not None:
        joined = dataclasses.replace(
            joined, labels=spread(y, y.dataset.labels, -1), class_names=y.dataset.class_names
        )
        notes += _absent(y, ids, places(y), "have no label")
    return dataclasses.replace(joined, notes=tuple(notes))


def _with_ids(part: Part | None, source: Part | None) -> Part | None:
    """An array's rows follow a whole graph's order. Otherwise they stay nodes 0, 1, ..."""
    if not (part and source and part.form == "array" and source.form == "whole"):
        return part
    if part.dataset.num_nodes != source.dataset.num_nodes:
        raise InputError(
            f"{part.origin}: There are {part.dataset.num_nodes:,} rows, but {source.origin} has "
            f"{source.dataset.num_nodes:,} nodes. Give one row for each node."
        )
    dataset = dataclasses.replace(part.dataset, node_ids=source.dataset.node_ids)
    return dataclasses.replace(part, dataset=dataset)


def _check_closed(parts: list[Part], ids: Ids) -> None:
    """Beside numbered rows, a new id is a sign of ids that count from 1, or of another file's."""
    for part in parts:
        size = part.dataset.num_nodes
        is_closed = part.form != "list" and size < len(ids)
        if is_closed and np.array_equal(part.dataset.node_ids, numbered(size)):
            node, origin = _first_absent(part, parts)
            raise InputError(
                f"{part.origin}: Node {node!r} of {origin} has no row here. The rows are the nodes "
                f"0 to {size - 1}: use these ids in {origin}, or give a table with a column of ids."
            )


def _no_features(part: Part, parts: list[Part], ids: Ids) -> InputError:
    node, origin = _first_absent(part, parts)
    return InputError(
        f"{part.origin}: Node {node!r} of {origin} has no features (nodes without: "
        f"{len(ids) - part.dataset.num_nodes:,} of {len(ids):,}). Add its row, or remove the node. "
        "Ids are compared as text, so '007' is not '7'."
    )


def _first_absent(part: Part, parts: list[Part]) -> tuple[str, str]:
    """A node that the part lacks, and where it comes from."""
    own = set(part.dataset.node_ids.tolist())
    return next(
        (node, other.origin)
        for other in parts
        for node in other.dataset.node_ids.tolist()
        if node not in own
    )


def _absent(part: Part, ids: Ids, place: Int[np.ndarray, "rows"], effect: str) -> list[str]:
    if len(place) == len(ids):
        return []
    absent, name = np.delete(ids, place), Path(part.origin).name
    return [f"Nodes that are not in {name} {effect}: {len(absent):,}, such as {absent[0]!r}."]
