"""Recognises and reads a table that is a square adjacency matrix."""

import dataclasses

import numpy as np

from lidjax.data.objects import from_adjacency
from lidjax.data.part import Part, Request
from lidjax.data.tables import names
from lidjax.data.tables.cells import distinct_values
from lidjax.data.tables.ids import read_unique_ids
from lidjax.data.tables.numbers import read_numbers
from lidjax.data.tables.table import Table
from lidjax.errors import InputError


def read_matrix(table: Table, request: Request) -> Part | None:
    """The graph, or None if the table is a list of edges."""
    options = request.options
    if options.edge_columns or options.graph_format == "edges":
        return None
    is_asked_for = options.graph_format == "matrix"
    size = table.num_rows
    has_row_names = table.num_columns == size + 1 and (is_asked_for or _rows_match_header(table))
    if table.num_columns != size + has_row_names:
        if is_asked_for:
            raise InputError(
                f"An adjacency matrix must be square, but this table has {size:,} rows and "
                f"{table.num_columns:,} columns. Check that it is whole, and check --header."
            )
        return None
    if not is_asked_for and (size < 3 or names.named_ends(table.names)):
        return None

    ids = read_unique_ids(table, 0) if has_row_names else table.names or None
    columns = list(range(has_row_names, table.num_columns))
    if has_row_names and _rows_match_header(table):
        column_of = {name: column for column, name in enumerate(table.names)}
        columns = [column_of.get(node, column) for node, column in zip(ids, columns, strict=True)]  # type: ignore[arg-type]
    is_sure = is_asked_for or (has_row_names and size > 3)
    try:
        matrix = np.nan_to_num(np.hstack(read_numbers(table, columns, allow_gaps=is_sure)))
    except InputError:
        if is_sure:
            raise
        return None
    if not is_sure and not _is_adjacency(matrix):
        return None
    if ids is not None and len(set(ids)) < size:
        raise InputError("The header names a node twice. Give each column its own name.")

    dataset = from_adjacency(matrix, ids)
    reading = table.reading("an adjacency matrix, with edges from its rows to its columns")
    notes = (*table.notes, *dataset.notes)
    return Part(dataclasses.replace(dataset, notes=notes, readings=(reading,)), "whole")


def _rows_match_header(table: Table) -> bool:
    return set(distinct_values(table, 0).to_pylist()) == set(table.names[1:]) != set()


def _is_adjacency(matrix: np.ndarray) -> bool:
    """Three edges with weights are a square of numbers too, so the values have to tell."""
    has_no_loops = not matrix.diagonal().any()
    if np.isin(matrix, (0, 1)).all() or (has_no_loops and (matrix == matrix.T).all()):
        return True
    has_fractions_as_ids = (matrix[:, :2] % 1 != 0).any()
    if has_no_loops or has_fractions_as_ids or len(matrix) > 4:
        raise InputError(
            "The table is a square of numbers, so it may be an adjacency matrix or a list of "
            "edges. Say which with --graph-format matrix or --graph-format edges."
        )
    return False
