"""Finds and reads the column of ids in a table of features or labels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lidjax.data.nodes import Ids, as_text
from lidjax.data.options import Role
from lidjax.data.part import Request
from lidjax.data.tables import names
from lidjax.data.tables.cells import (
    as_whole_numbers,
    distinct_values,
    holds_fractions,
    read_text_column,
)
from lidjax.data.tables.numbers import holds_lists
from lidjax.data.tables.table import Table
from lidjax.data.tables.text import SPREADSHEET_ERROR
from lidjax.errors import InputError

_IF_IDS_REPEAT = {
    "edges": "",
    "features": " If these are not the ids, give --id-column or --no-ids features.",
    "labels": " If these are not the ids, give --id-column or --no-ids labels. To train on several "
    "labels for a node, set the task to multilabel.",
}


def find_id_column(table: Table, request: Request, taken: list[int]) -> int | None:
    """The column of ids, or None if the table has none.

    That is the one that the user names, else one with the name of an id, else the first that is
    not `taken` for the labels, unless it holds fractions or lists.
    """
    if request.has_no_ids:
        return None
    exact = names.columns_named(names.EXACT_ID, table.names)
    wanted = request.options.id_column
    # Features and labels may name their ids differently, so one of them may lack this column.
    if wanted and (was_named(table, request) or not exact):
        return table.require("--id-column", wanted)
    loose = names.columns_named(names.ID, table.names)
    if request.role == "features" or request.holds_labels:
        loose = [column for column in loose if column == 0]  # Further on, "name" is a caption.
    if candidates := list(dict.fromkeys([*exact, *loose])):
        fitting = [column for column in candidates if _has_known_id(table, column, request)]
        return (fitting or candidates)[0]

    free = table.others([*taken, *table.folder_columns])
    # After pandas' row numbers, the next column has the ids if it fits the graph.
    has_row_numbers = table.names[:1] == [""] and len(free) > (1 if taken else 2)
    is_next = request.role == "labels" and has_row_numbers and not _repeats(table, free[1])
    if is_next and _has_known_id(table, free[1], request):
        return free[1]
    if not free or table.num_columns == 1:
        return None
    if holds_fractions(table, free[0]) and not _has_known_id(table, free[0], request):
        return None
    first = table.columns[free[0]]
    return None if pa.types.is_nested(first.type) or holds_lists(table, free[0]) else free[0]


def was_named(table: Table, request: Request) -> bool:
    """Whether the table has the column that --id-column names."""
    wanted = request.options.id_column
    return wanted is not None and table.find(wanted) is not None


def read_ids(table: Table, column: int) -> pa.Array:
    """A column of ids as text, none of which is missing."""
    ids = read_text_column(table, column)
    is_missing = pc.match_substring_regex(ids, f"^({SPREADSHEET_ERROR})?$")
    if (row := pc.index(is_missing, True).as_py()) >= 0:
        raise InputError(
            f"{table.where(row)} has no id in column {table.title(column)}. "
            "Fill it in, remove the row, or start the line with '# ' if it is a title."
        )
    return as_whole_numbers(ids)


def read_unique_ids(table: Table, column: int | None, role: Role) -> Ids | None:
    """As `read_ids`, for a table with one row for each node."""
    if column is None:
        return None
    ids = read_ids(table, column)
    first_rows = pc.index_in(ids, ids).to_numpy()
    if len(repeats := np.flatnonzero(first_rows != np.arange(len(ids)))):
        row = int(repeats[0])
        raise InputError(
            f"{table.where(row)} repeats the id {ids[row].as_py()!r} of "
            f"{table.where(first_rows[row]).lower()}. Keep one row for each node."
            + _IF_IDS_REPEAT[role]
        )
    return to_numpy(ids)


def describe_ids(table: Table, column: int | None) -> str:
    """The phrase on the ids in `Dataset.readings`."""
    if column is None:
        return "no ids, so the rows are the nodes in order"
    return f"ids in column {table.title(column)}"


def to_numpy(text: pa.Array) -> Ids:
    return as_text(text.to_numpy(zero_copy_only=False))


def _has_known_id(table: Table, column: int, request: Request) -> bool:
    """Whether most of the column's first values are ids in the other files."""
    values = distinct_values(table, column)[:100].to_pylist()
    return 2 * sum(value in request.known_ids for value in values) > len(values)


def _repeats(table: Table, column: int) -> bool:
    return len(distinct_values(table, column)) < table.num_rows
