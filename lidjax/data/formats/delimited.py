"""Delimited text: CSV, TSV, and values between semicolons, bars or spaces."""

import dataclasses
from pathlib import Path

from lidjax.data.disk.files import one_spelling, read_text_and_encoding, suffix
from lidjax.data.formats.graphs.networkx_edges import as_networkx_edges
from lidjax.data.formats.unread import refuse_by_content
from lidjax.data.formats.word_vectors import as_word_vectors
from lidjax.data.part import Request
from lidjax.data.tables.decimals import NUMBER
from lidjax.data.tables.layout import as_table
from lidjax.data.tables.rows import Rows
from lidjax.data.tables.table import Table
from lidjax.data.tables.text import split_lines, split_rows

_SEPARATORS = {",": "commas", ";": "semicolons", "|": "bars", "\t": "tabs", " ": "spaces"}


def read(path: Path, request: Request) -> Table:
    text, encoding = read_text_and_encoding(path)
    refuse_by_content(text, suffix(path))
    if request.role == "features" and (vectors := as_word_vectors(text, request)):
        return vectors
    lines = split_lines(one_spelling(text))
    del text  # A large file would otherwise stay in memory twice.
    if request.role == "edges" and (edges := as_networkx_edges(lines)):
        return edges
    rows = split_rows(lines)
    if _is_one_label_a_line(rows, request):
        rows = split_rows(lines, "\t")
    separator = f" with {_SEPARATORS[rows.separator]}" if rows.usual_length > 1 else ""
    table = as_table(rows, request, (f"{encoding} text{separator}",))
    if encoding != "Windows-1252":
        return table
    note = (
        "The text is not UTF-8, and was read as Windows-1252. If names look wrong, save as UTF-8."
    )
    return dataclasses.replace(table, notes=(*table.notes, note))


def _is_one_label_a_line(rows: Rows, request: Request) -> bool:
    """Labels without ids may have spaces in them, as "Scots Pine" has."""
    if request.role != "labels" or not request.has_no_ids or rows.separator != " ":
        return False
    has_columns = request.options.label_columns or request.holds_labels
    return not has_columns and not all(map(NUMBER.fullmatch, rows.row(len(rows) - 1)))
