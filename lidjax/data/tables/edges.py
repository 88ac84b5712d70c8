"""Reads a table in which each row is an edge."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from lidjax.data.dataset import Dataset
from lidjax.data.nodes import WEIGHTS_NOT_READ, build
from lidjax.data.part import Part, Request
from lidjax.data.tables import names
from lidjax.data.tables.cells import (
    distinct_values,
    holds_fractions,
    is_missing,
    look_alike_notes,
    read_text_column,
)
from lidjax.data.tables.ends import find_ends, with_ends_apart
from lidjax.data.tables.ids import read_ids, to_numpy
from lidjax.data.tables.matrix import read_matrix
from lidjax.data.tables.numbers import read_numbers
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

# By the name of a column: its words for an edge with a direction, and for one without.
_DIRECTIONS = {
    "(edge)?(type|direction)": (("directed",), ("undirected",)),
    "(is)?directed": (("true", "1", "yes"), ("false", "0", "no")),
}


def read_edges(table: Table, request: Request) -> Part:
    """Reads a list of edges, or else a square adjacency matrix."""
    if table.num_columns < 2:
        raise InputError("The table needs at least two columns, as in 'source,target'.")
    if matrix := read_matrix(table, request):
        return matrix

    table = with_ends_apart(table, request)
    ends = find_ends(table, request)
    senders, receivers = (read_ids(table, column) for column in ends)
    if not table.names and request.has_header is None:
        _check_first_row_is_no_count(table, senders, receivers)
    notes = list(table.notes)
    if _has_two_numberings(table, senders, receivers):
        senders, receivers = _prefixed("left:", senders), _prefixed("right:", receivers)
        notes.append("The graph is bipartite, so its ids became 'left:1', 'right:1' and so on.")
    if not request.options.edge_columns and any(holds_fractions(table, end) for end in ends):
        notes.append("Some ids are fractions. If they are weights, give --edge-columns.")
    if names.fits("(grand)?totals?", str(table.columns[0][-1].as_py())):
        notes.append(f"{table.where(table.num_rows - 1)} is an edge. If it is a total, remove it.")

    weight_column, weights, weight_notes = _read_weights(table, request, ends)
    notes += weight_notes
    phrases = [f"edges from column {table.title(ends[0])} to column {table.title(ends[1])}"]
    if weight_column is not None:
        phrases.append(f"weights in column {table.title(weight_column)}")
    feature_columns, features = _read_edge_features(table, request, ends)
    if feature_columns:
        phrases.append(f"edge features in {table.titles(feature_columns)}")
    direction_column, both_ways = _undirected_rows(table, ends)
    if direction_column is not None:
        phrases.append(f"both ways where column {table.title(direction_column)} says so")
        is_loop = pc.equal(senders, receivers).to_numpy(zero_copy_only=False)
        rows = both_ways[~is_loop[both_ways]]
        senders, receivers = (
            pa.concat_arrays([senders, receivers.take(rows)]),
            pa.concat_arrays([receivers, senders.take(rows)]),
        )
        weights = None if weights is None else np.concatenate([weights, weights[rows]])
        features = {name: np.concatenate([x, x[rows]]) for name, x in features.items()}
    skipped = table.others([*ends, weight_column, direction_column, *feature_columns])
    if skipped:
        hint = " If one holds weights, give --weight-column." if weights is None else ""
        notes.append(f"Ignored: {table.titles(skipped)}.{hint} See also --edge-features.")
    reading = table.reading(*phrases, skipped=skipped)
    values: Any = {"edge_weights": weights, "edge_features": features}
    dataset = from_ends(senders, receivers, notes=notes, reading=reading, **values)
    return Part(dataset, "list")


def from_ends(
    senders: pa.Array,
    receivers: pa.Array,
    other_nodes: pa.Array | None = None,
    notes: Sequence[str] = (),
    **rest: Any,
) -> Dataset:
    """A graph from the ids at the ends of its edges, and those of nodes that may have no edges."""
    mentions = [senders, receivers] if other_nodes is None else [senders, receivers, other_nodes]
    encoded = pa.concat_arrays(mentions).dictionary_encode()
    # Short ids first: whole numbers keep their order, and the order of the rows does not matter.
    keys = pa.table({"length": pc.binary_length(encoded.dictionary), "id": encoded.dictionary})
    order = pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]).to_numpy()
    ends = order.argsort()[encoded.indices.to_numpy()[: 2 * len(senders)]]
    ids = encoded.dictionary.take(order)
    notes = [*notes, *_odd_id_notes(ids)]
    return build(graph=ends.reshape(2, -1), ids=to_numpy(ids), notes=notes, **rest)


def _undirected_rows(
    table: Table, ends: tuple[int, int]
) -> tuple[int | None, Int[np.ndarray, "undirected"]]:
    """The column that says which edges have no direction, as Gephi's Type does, and those rows."""
    for pattern, (directed, undirected) in _DIRECTIONS.items():
        for column in set(names.columns_named(pattern, table.names)).difference(ends):
            stated = set(pc.utf8_lower(distinct_values(table, column)).to_pylist())
            if stated.isdisjoint(undirected):
                continue
            if odd := sorted(stated.difference(directed, undirected)):
                raise InputError(
                    f"Column {table.title(column)} gives the edges' directions, but has "
                    f"{odd[0]!r}. Write {directed[0]} or {undirected[0]}, or rename the column."
                )
            cells = pc.utf8_lower(read_text_column(table, column))
            return column, np.flatnonzero(pc.is_in(cells, pa.array(undirected)))
    return None, np.zeros(0, int)


def _check_first_row_is_no_count(table: Table, senders: pa.Array, receivers: pa.Array) -> None:
    """Many files begin with their numbers of nodes and edges, which look like an edge."""
    row = [str(cells[0].as_py()) for cells in table.columns]
    if str(table.num_rows - 1) not in row[1:] or not re.fullmatch(r"\d{1,12}", row[0]):
        return
    nodes = pc.unique(pa.concat_arrays([senders[1:], receivers[1:]]))
    are_nodes = pc.all(pc.is_in(pa.array([senders[0], receivers[0]]), nodes)).as_py()
    if int(row[0]) == len(nodes) or (int(row[0]) > len(nodes) > 2 and not are_nodes):
        raise InputError(
            f"{table.where(0)} ({' '.join(row)!r}) may be an edge, or the numbers of nodes and "
            "edges. Skip it with --header edges, or keep it with --no-header edges."
        )


def _has_two_numberings(table: Table, senders: pa.Array, receivers: pa.Array) -> bool:
    """KONECT marks a bipartite graph with "% bip", and numbers each of its sides from 1."""
    is_bipartite = any(re.match(r"%\s*bip\b", comment) for comment in table.comments[:1])
    return is_bipartite and pc.any(pc.is_in(senders, pc.unique(receivers))).as_py()


def _prefixed(prefix: str, ids: pa.Array) -> pa.Array:
    return pc.utf8_replace_slice(ids, 0, 0, prefix)


def _read_weights(
    table: Table, request: Request, ends: tuple[int, int]
) -> tuple[int | None, np.ndarray | None, list[str]]:
    """The column of weights, its numbers, and a note if it was not asked for and is unreadable."""
    if wanted := request.options.weight_column:
        column = table.require("--weight-column", wanted)
        return column, read_numbers(table, [column])[0], []
    named = [j for j in names.columns_named(names.WEIGHT, table.names) if j not in ends]
    if not named:
        return None, None, []
    try:
        return named[0], read_numbers(table, named[:1])[0], []
    except InputError as error:
        return None, None, [f"{WEIGHTS_NOT_READ} {error}"]


def _read_edge_features(
    table: Table, request: Request, ends: tuple[int, int]
) -> tuple[list[int], dict[str, np.ndarray]]:
    """The columns that the user names, and their numbers by name."""
    columns = [table.require("--edge-features", name) for name in request.options.edge_features]
    if taken := [column for column in columns if column in ends]:
        raise InputError(
            f"--edge-features names {table.titles(taken)}, which holds an end of the edges. "
            "Leave it out, or name the ends with --edge-columns."
        )
    if not columns:
        return [], {}
    remedy = " Give a category as a column of 0 and 1 for each of its values."
    blocks = read_numbers(table, columns, remedy=remedy)
    return columns, {table.name(j): block for j, block in zip(columns, blocks, strict=True)}


def _odd_id_notes(ids: pa.Array) -> list[str]:
    """Notes on ids that are more likely mistakes than nodes."""
    notes = [
        f"{node!r} was read as a node. If it stands for a missing value, remove its rows."
        for node in ids.filter(is_missing(ids)).to_pylist()
    ]
    return notes + look_alike_notes(ids, "Ids")
