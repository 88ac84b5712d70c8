"""Joins a graph, features and labels from different places, by the ids of their nodes."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Int

from lidjax.data import checks
from lidjax.data.dataset import Dataset
from lidjax.data.graph import as_graph
from lidjax.data.limits import check_size
from lidjax.data.nodes import Ids, as_text
from lidjax.data.part import Part
from lidjax.errors import InputError

Positions = Int[np.ndarray, "rows"]  # Where each node of a part is among the joined nodes.
_ORDER_OF_FORMS = ("whole", "array", "list")  # Which part's order of the nodes comes first.


def join(source: Part | None, features: Part | None, labels: Part | None) -> Dataset:
    """The nodes are the union of all ids. `features` and `labels` replace those of the source."""
    notes = checks.row_order_notes(source, features, labels)
    if source and source.form == "whole":
        features, labels = _with_ids_of(source, features), _with_ids_of(source, labels)
    else:
        listing = [part for part in (source, features, labels) if part and part.form == "list"]
        features, labels = _numbered_as(listing, features), _numbered_as(listing, labels)
    given = [part for part in (source, features, labels) if part]
    notes = [*(note for part in given for note in part.dataset.notes), *notes]
    notes += checks.check_ids(source, features, labels)

    position_of: dict[str, int] = {}
    parts = [part for part in (features, source, labels) if part]
    for part in sorted(parts, key=lambda part: _ORDER_OF_FORMS.index(part.form)):
        for node in part.dataset.node_ids.tolist():
            position_of.setdefault(node, len(position_of))
    check_size("nodes", len(position_of))
    ids = as_text(np.array(list(position_of), object))

    def positions(part: Part) -> Positions:
        return np.array([position_of[node] for node in part.dataset.node_ids.tolist()], np.int32)

    joined = Dataset(name="", node_ids=ids)
    if source and source.dataset.graph:
        joined = _with_graph(joined, source.dataset, positions(source))
        notes += _absent_notes(source, ids, positions(source), "have no edges")
    if (x := features or source) and x.dataset.features is not None:
        checks.check_all_have_features(x, given, len(ids))
        joined = _with_features(joined, x.dataset, positions(x))
    if (y := labels or source) and y.dataset.labels is not None:
        unknown = np.nan if y.dataset.labels.dtype.kind == "f" else -1
        values = _scatter(y.dataset.labels, positions(y), len(ids), unknown)
        joined = dataclasses.replace(joined, labels=values, class_names=y.dataset.class_names)
        notes += _absent_notes(y, ids, positions(y), "have no label")
    if with_splits := [part for part in (source, labels, features) if part and part.dataset.splits]:
        chosen = with_splits[0]
        joined = _with_splits(joined, chosen.dataset, positions(chosen))
        notes += _unused_split_notes(*with_splits)
    return dataclasses.replace(
        joined,
        notes=tuple(dict.fromkeys(notes)),
        readings=tuple(reading for part in given for reading in part.dataset.readings),
        files=tuple(dict.fromkeys(file for part in given for file in part.dataset.files)),
    )


def _with_ids_of(source: Part, part: Part | None) -> Part | None:
    """An array's rows follow a whole graph's order."""
    if not (part and part.form == "array"):
        return part
    if part.dataset.num_nodes != source.dataset.num_nodes:
        raise InputError(
            f"{part.origin}: There are {part.dataset.num_nodes:,} rows, but {source.origin} has "
            f"{source.dataset.num_nodes:,} nodes. Give one row for each node."
        )
    dataset = dataclasses.replace(part.dataset, node_ids=source.dataset.node_ids)
    return dataclasses.replace(part, dataset=dataset)


def _numbered_as(listing: list[Part], part: Part | None) -> Part | None:
    """An array's n rows are the nodes 1 to n, if the other parts have a node n and no node 0."""
    if not (part and listing and part.form == "array"):
        return part
    size = part.dataset.num_nodes
    reaches_the_end = any(other.counts_from_one or str(size) in other.id_set for other in listing)
    if not reaches_the_end:
        return part
    ids = as_text(np.arange(1, size + 1))
    if not set(ids.tolist()).issuperset(node for other in listing for node in other.id_set):
        return part
    names = Path(part.origin).name, Path(listing[0].origin).name
    note = (
        f"The rows of {names[0]} were read as the nodes 1 to {size}, as {names[1]} counts from 1."
    )
    return part.with_dataset(node_ids=ids).noting(note)


def _with_graph(joined: Dataset, source: Dataset, positions: Positions) -> Dataset:
    assert source.graph is not None
    ends = positions[source.graph.senders], positions[source.graph.receivers]
    graph = as_graph(ends, num_nodes=joined.num_nodes)._replace(edges=source.edge_features)
    names = source.edge_feature_names
    return dataclasses.replace(
        joined, graph=graph, edge_weights=source.edge_weights, edge_feature_names=names
    )


def _with_splits(joined: Dataset, source: Dataset, positions: Positions) -> Dataset:
    size = joined.num_nodes
    splits = jax.tree.map(lambda mask: _scatter(mask, positions, size, False), source.splits)
    return dataclasses.replace(joined, splits=splits, split_columns=source.split_columns)


def _unused_split_notes(chosen: Part, *others: Part) -> list[str]:
    return [
        f"The split of {Path(chosen.origin).name} is kept, and not that of "
        f"{Path(other.origin).name}. To choose, give --split-column."
        for other in others
        if other.origin != chosen.origin and other.dataset.split_columns
    ]


def _with_features(joined: Dataset, source: Dataset, positions: Positions) -> Dataset:
    assert source.features is not None
    is_in_order = np.array_equal(positions, np.arange(len(positions)))  # Then nothing is copied.
    return dataclasses.replace(
        joined,
        features=source.features if is_in_order else source.features[positions.argsort()],
        feature_names=source.feature_names,
        feature_coding=source.feature_coding,
    )


def _scatter(values: np.ndarray, positions: Positions, size: int, fill: float) -> np.ndarray:
    result = np.full((size, *values.shape[1:]), fill, values.dtype)
    result[positions] = values
    return result


def _absent_notes(part: Part, ids: Ids, positions: Positions, effect: str) -> list[str]:
    if len(positions) == len(ids):
        return []
    absent, name = np.delete(ids, positions), Path(part.origin).name
    return [f"Nodes that are not in {name} {effect}: {len(absent):,}, such as {absent[0]!r}."]
