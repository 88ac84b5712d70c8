"""Reads a table that names several labels for a node: in one cell, in columns or in rows."""

import re

import numpy as np
import pyarrow as pa
from jaxtyping import Int

from lidjax.data.limits import check_size
from lidjax.data.nodes import Ids
from lidjax.data.tables.cells import read_text_column
from lidjax.data.tables.ids import read_ids, to_numpy
from lidjax.data.tables.table import Table

# As in "drama;comedy", and in "[3 17]" or "['a' 'b']", as NumPy prints an array.
_SEPARATOR = re.compile(r"[,;|]|(?<=')\s+(?=')")
_SPACED_NUMBERS = re.compile(r"\[?[\d\s]+\]?")


def read_label_lists(
    table: Table, id_column: int | None, columns: list[int]
) -> tuple[Ids | None, Int[np.ndarray, "nodes labels"], list[str]]:
    """The ids, a row of 0 and 1 for each, and the labels' names. A node that names none gets -1."""
    ids, node_of_row = None, np.arange(table.num_rows)
    if id_column is not None:
        encoded = read_ids(table, id_column).dictionary_encode()
        ids, node_of_row = to_numpy(encoded.dictionary), encoded.indices.to_numpy()
    mentions = [
        (node, label)
        for column in columns
        for node, labels in zip(node_of_row, _lists_in(table, column), strict=True)
        for label in labels
        if label
    ]
    names = sorted({label for _, label in mentions})
    num_nodes = int(node_of_row.max()) + 1
    check_size("values", num_nodes * len(names))
    column_of = {name: index for index, name in enumerate(names)}
    targets = np.zeros((num_nodes, len(names)), np.int8)
    for node, label in mentions:
        targets[node, column_of[label]] = 1
    targets[~targets.any(axis=1)] = -1
    return ids, targets, names


def _lists_in(table: Table, column: int) -> list[list[str]]:
    cells = table.columns[column]
    if pa.types.is_nested(cells.type):
        return [[str(label) for label in cell or []] for cell in cells.to_pylist()]
    return [_split(cell) for cell in read_text_column(table, column).to_pylist()]


def _split(cell: str) -> list[str]:
    labels = cell.split() if _SPACED_NUMBERS.fullmatch(cell) else _SEPARATOR.split(cell)
    return [label.strip(" []'\"") for label in labels]
