"""Recognises and reads a table that is a square adjacency matrix."""

import dataclasses

import numpy as np

from lidjax.data.dataset import Dataset
from lidjax.data.objects import from_adjacency
from lidjax.data.part import Part, Request
from lidjax.data.tables import names
from lidjax.data.tables.cells import distinct_values
from lidjax.data.tables.ids import read_unique_ids
from lidjax.data.tables.numbers import read_numbers
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

_LONGEST_EDGE_ROW = 3  # Up to this many columns, a square is as likely to be edges with weights.


def read_matrix(table: Table, request: Request) -> Part | None:
    """The graph, or None if the table is a list of edges."""
    options, size = request.options, table.num_rows
    is_asked_for = options.graph_format == "matrix"
    is_ruled_out = options.edge_columns or options.graph_format == "edges"
    if not is_asked_for and (is_ruled_out or size < 3 or names.named_ends(table.names)):
        return None

    named_columns = _columns_named_as_rows(table) if size <= 2 * table.num_columns else []
    has_row_names = table.num_columns == size + 1 and (is_asked_for or len(named_columns) == size)
    has_other_rows = not has_row_names and _has_named_rows(table, named_columns)
    if table.num_columns != size + has_row_names or has_other_rows:
        if is_asked_for or has_other_rows or _is_wide_and_binary(table):
            raise InputError(
                f"The table looks like a matrix, but its {size:,} rows do not match its "
                f"{table.num_columns:,} columns. Give one row and one column for each node, "
                "and nothing else. If it is a list of edges, give --graph-format edges."
            )
        return None

    columns = named_columns if len(named_columns) == size else table.others([0] * has_row_names)
    is_sure = is_asked_for or (has_row_names and size > _LONGEST_EDGE_ROW)
    try:
        matrix = np.hstack(read_numbers(table, columns, allow_gaps=is_sure))
    except InputError:
        if is_sure:
            raise
        return None
    if not is_sure and not _is_adjacency(matrix):
        return None
    return Part(_as_dataset(table, matrix, has_row_names), "whole")


def _as_dataset(table: Table, matrix: np.ndarray, has_row_names: bool) -> Dataset:
    ids = read_unique_ids(table, 0, "edges") if has_row_names else table.names or None
    if ids is not None and len(set(ids)) < len(matrix):
        raise InputError("The header names a node twice. Give each column its own name.")
    dataset = from_adjacency(np.nan_to_num(matrix), ids)
    notes = [*table.notes, *dataset.notes]
    if num_missing := np.count_nonzero(np.isnan(matrix)):
        notes.append(f"Cells without a value were read as no edge: {num_missing:,}.")
    reading = table.reading("an adjacency matrix, with edges from its rows to its columns")
    return dataclasses.replace(dataset, notes=tuple(notes), readings=(reading,))


def _columns_named_as_rows(table: Table) -> list[int]:
    """For each row whose first value is the name of a column, that column."""
    column_of = {name.casefold(): column for column, name in enumerate(table.names) if column}
    column_of |= {name: column for column, name in enumerate(table.names) if column}
    row_names = distinct_values(table, 0).to_pylist()
    columns = (column_of.get(name, column_of.get(name.casefold())) for name in row_names)
    return list(dict.fromkeys(column for column in columns if column))


def _has_named_rows(table: Table, named_columns: list[int]) -> bool:
    """Whether several rows are named as columns are, other than by pandas' own numbers."""
    return len(named_columns) >= 3 and not table.names[1].isdigit()


def _is_wide_and_binary(table: Table) -> bool:
    """Whether it has only 0 and 1 where the ends would be, as a matrix has."""
    if min(table.num_rows, table.num_columns) <= _LONGEST_EDGE_ROW:
        return False
    return all(set(distinct_values(table, j)[:3].to_pylist()) <= {"0", "1"} for j in (1, 2, 3))


def _is_adjacency(matrix: np.ndarray) -> bool:
    """Three edges with weights are a square of numbers too, so the values have to tell."""
    has_no_loops = not matrix.diagonal().any()
    if np.isin(matrix, (0, 1)).all() or (has_no_loops and (matrix == matrix.T).all()):
        return True
    has_fractions_as_ids = (matrix[:, :2] % 1 != 0).any()
    if has_no_loops or has_fractions_as_ids or len(matrix) > _LONGEST_EDGE_ROW + 1:
        raise InputError(
            "The table is a square of numbers, so it may be an adjacency matrix or a list of "
            "edges. Say which with --graph-format matrix or --graph-format edges."
        )
    return False
