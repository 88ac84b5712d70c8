"""Checks that a graph, its features and its labels are about the same nodes."""

import itertools
import warnings
from pathlib import Path

import numpy as np

from lidjax.data.nodes import numbered
from lidjax.data.part import Part
from lidjax.errors import InputError

# Of the smaller of two sets of ids, the share that the other must have too.
_OVERLAP_TO_ACCEPT = 0.1
_OVERLAP_WITHOUT_A_NOTE = 0.5


def check_ids(source: Part | None, features: Part | None, labels: Part | None) -> list[str]:
    """Refuses parts whose ids do not fit together, and returns notes on those that fit oddly."""
    parts = [part for part in (source, features, labels) if part]
    for part, other in itertools.permutations(parts, 2):
        if part.form != "list" and _is_numbered(part):
            _check_no_other_node(part, other)
    reference, *others = parts
    notes = []
    for part in others:
        notes += _check_overlap(reference, part, "features" if part is features else "labels")
        notes += _off_by_one_notes(reference, part)
    return notes


def check_all_have_features(features: Part, parts: list[Part], num_nodes: int) -> None:
    """Names a node of the other parts that has no features."""
    for other in parts if features.dataset.num_nodes < num_nodes else []:
        if (node := _first_absent(features, other)) is None:
            continue
        advice = _off_by_one_notes(other, features) or [
            "Add its row, or remove the node. Ids are compared as text, so '007' is not '7'."
        ]
        raise InputError(
            f"{features.origin}: Node {node!r} of {other.origin} has no features (nodes without: "
            f"{num_nodes - features.dataset.num_nodes:,} of {num_nodes:,}). {advice[0]}"
        )


def row_order_notes(source: Part | None, features: Part | None, labels: Part | None) -> list[str]:
    """Warns that `[... for node in graph]` is not the order of a numbered NetworkX graph."""
    has_array = any(part and part.form == "array" for part in (features, labels))
    if not (source and source.is_reordered and has_array):
        return []
    note = (
        "The graph's nodes are the numbers from 0, but it lists them in another order. Row i of "
        "the features and labels was taken as node i, not as the i-th node listed. To be safe, "
        "give them by id: as a table, or as a dict such as nx.get_node_attributes(graph, name)."
    )
    if not source.dataset.files:  # A program may never look at the notes.
        warnings.warn(note, stacklevel=6)
    return [note]


def _is_numbered(part: Part) -> bool:
    ids = part.dataset.node_ids
    return ids[0] == "0" and np.array_equal(ids, numbered(len(ids)))


def _first_absent(part: Part, other: Part) -> str | None:
    """A node of `other` that `part` lacks."""
    own_ids = part.id_set
    return next((node for node in other.dataset.node_ids.tolist() if node not in own_ids), None)


def _check_no_other_node(part: Part, other: Part) -> None:
    """Beside numbered rows, a new id is a sign of ids that count from 1, or of another file's."""
    if (node := _first_absent(part, other)) is None:
        return
    size = part.dataset.num_nodes
    cause = f" The ids in {other.origin} may count from 1." if node == str(size) else ""
    raise InputError(
        f"{part.origin}: Node {node!r} of {other.origin} has no row here, where the rows are the "
        f"nodes 0 to {size - 1}.{cause} Use the same ids in both, name the rows with --ids FILE, "
        "or name the column of ids with --id-column."
    )


def _check_overlap(reference: Part, part: Part, role: str) -> list[str]:
    num_shared = len(reference.id_set & part.id_set)
    share = num_shared / min(reference.dataset.num_nodes, part.dataset.num_nodes)
    if share >= _OVERLAP_WITHOUT_A_NOTE:
        return []
    finding = (
        f"{num_shared:,} of its {part.dataset.num_nodes:,} ids, such as "
        f"{part.dataset.node_ids[0]!r}, are among the {reference.dataset.num_nodes:,} of "
        f"{Path(reference.origin).name}, such as {reference.dataset.node_ids[0]!r}."
    )
    if share >= _OVERLAP_TO_ACCEPT or (num_shared and part.has_id_column):
        return [f"{Path(part.origin).name}: Only {finding} Check that both use the same ids."]
    raise InputError(
        f"{part.origin}: The ids hardly overlap: {finding} Name the column, or the graph's "
        f"attribute, that holds the ids with --id-column, or give --no-ids {role} if the table "
        "has none."
    )


def _off_by_one_notes(reference: Part, part: Part) -> list[str]:
    """Notes ids that count from 1 in one part and from 0 in the other."""
    for from_zero, from_one in ((reference, part), (part, reference)):
        low, high = from_zero.id_set, from_one.id_set
        if "0" not in low or "0" in high or not all(map(_is_number, low | high)):
            continue
        lowered = {str(int(node) - 1) for node in high}
        is_matrix_market = ".mtx" in from_zero.origin.lower() and from_zero is reference
        are_rows = from_zero.form == "array" and from_one.dataset.graph is not None
        # Ids that fit better once they are lowered, or that cannot show how well they fit.
        if lowered <= low and (not high <= low or is_matrix_market or are_rows):
            zero_name, one_name = Path(from_zero.origin).name, Path(from_one.origin).name
            return [
                f"The ids may be off by one: the nodes of {zero_name} count from 0, but "
                f"{one_name} has no 0 and may count from 1. If so, renumber one of them, or name "
                "a matrix's rows with --ids FILE."
            ]
    return []


def _is_number(node: str) -> bool:
    return node.isascii() and node.isdigit() and len(node) < 20
