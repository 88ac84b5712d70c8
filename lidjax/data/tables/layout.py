"""Turns the rows of a text file or a sheet into a table: a header, and columns of one length."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lidjax.data.part import Request, counted
from lidjax.data.tables.header import find_commented_header, find_header
from lidjax.data.tables.names import EXAMPLES
from lidjax.data.tables.rows import Rows
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

_OTHER_READINGS = {
    "edges": " If each line is a node and then its neighbours, give --graph-format adjlist.",
    "features": "",
    "labels": " If each line is just one label, give --no-ids labels.",
}


def as_table(rows: Rows, request: Request, layout: tuple[str, ...]) -> Table:
    """Finds the header, and checks that every row below it is complete.

    Args:
        rows: All rows of the file.
        request: What the file is read for.
        layout: Phrases on how the rows were found, to which those on the header are added.
    """
    names, body, phrase, notes = _split_off_header(rows, request)
    if _lists_labels(names, body, request):
        return as_table(rows.as_pairs(), request, layout)

    rows, layout = body, (*layout, phrase)
    width = len(names) or rows.usual_length
    _check_lengths(rows, width, request)
    columns = [rows.column(index) for index in range(width)]
    _check_header_is_single(rows, columns, names, request)
    # Spreadsheets leave columns with neither a name nor a value.
    kept = [j for j in range(width) if (names and names[j]) or pc.max(columns[j]).as_py()]
    return Table(
        columns=[columns[index] for index in kept],
        names=[names[index] for index in kept] if names else [],
        lines=rows.lines,
        separator=rows.separator,
        comments=tuple(rows.comments.values())[:3],
        layout=layout,
        notes=tuple(notes),
    )


def _split_off_header(rows: Rows, request: Request) -> tuple[list[str], Rows, str, list[str]]:
    """The names, the rows below them, a phrase on where the header is, and notes."""
    if commented := find_commented_header(rows, request):
        line, names = commented
        others = {number: text for number, text in rows.comments.items() if number != line}
        num_titles = int(np.searchsorted(rows.lines, line))
        notes = _skipped_line_notes(dataclasses.replace(rows, comments=others), num_titles)
        return names, rows.after(num_titles - 1), f"header in the comment on line {line}", notes

    header, is_sure = find_header(rows, request)
    notes = _skipped_line_notes(rows, header or 0)
    if not is_sure:
        reading = "as a row, not as a header" if header is None else "as the header"
        flag = "--header" if header is None else "--no-header"
        notes.append(
            f"{rows.quote(header or 0)} was read {reading}. "
            f"If that is wrong, give {flag} {request.role}."
        )
    if header is None:
        return [], rows, "no header", notes
    body = rows.after(header)
    if not len(body):
        raise InputError("There is a header but no row. Check that the file is not cut off.")
    names = _fit_to_rows(rows.trimmed_row(header), body)
    return names, body, f"header on line {rows.lines[header]}", notes


def _lists_labels(names: list[str], rows: Rows, request: Request) -> bool:
    """Whether each row is an id and then its labels, however many those are."""
    is_multilabel = request.role == "labels" and request.options.task == "multilabel"
    if not is_multilabel or request.has_no_ids or request.holds_labels or len(names) not in (0, 2):
        return False
    if rows.lengths[0] == 1 and rows.row(0)[0] not in request.known_ids:
        return False  # That is a title, and no node without labels.
    is_uneven = (rows.lengths != (len(names) or rows.usual_length)).any()
    # Uneven rows of 0 and 1 are columns of labels that were cut off.
    values = {value for index in (1, 2) for value in pc.unique(rows.column(index)).to_pylist()}
    return bool(is_uneven) and not values <= {"", "0", "1"}


def _skipped_line_notes(rows: Rows, num_titles: int) -> list[str]:
    notes = [f"{rows.quote(index)} was skipped as a title." for index in range(num_titles)]
    if rows.comments:
        count, example = len(rows.comments), next(iter(rows.comments.values()))[:60]
        notes.insert(0, f"Comment lines were skipped: {count:,}, such as {example!r}.")
    return notes


def _fit_to_rows(names: list[str], rows: Rows) -> list[str]:
    """The header's names, allowing for two kinds of header that are not as long as the rows."""
    if all(map(str.isdigit, names)) and len(names) != rows.usual_length:
        return []  # A line of counts, which the user has called a header.
    is_from_r = rows.has_quotes and rows.separator in (" ", "\t")
    if is_from_r and (rows.lengths == len(names) + 1).all() and rows.row(0)[-1]:
        return ["", *names]  # R's write.table gives the column of row names no name.
    return names


def _check_lengths(rows: Rows, width: int, request: Request) -> None:
    """A short row is cut off, and a long one may only end in empty cells."""
    filled_cells = np.flatnonzero(pc.not_equal(rows.cells, ""))
    long_rows = np.flatnonzero(rows.lengths > width)
    filled_before_surplus = np.searchsorted(filled_cells, rows.starts[long_rows] + width)
    filled_before_end = np.searchsorted(filled_cells, (rows.starts + rows.lengths)[long_rows])
    is_bad = rows.lengths < width
    is_bad[long_rows] = filled_before_surplus < filled_before_end
    if not is_bad.any():
        return
    index = int(is_bad.argmax())
    if index == 0 and len(rows) > 1 and all(map(str.isdigit, rows.row(0))):
        other_reading = f" If it only gives counts, skip it with --header {request.role}."
    else:
        other_reading = ""
    raise InputError(
        f"{rows.quote(index)} should have {counted(width, 'value')}, as in "
        f"{EXAMPLES[request.role]!r}, but has {rows.lengths[index]:,}. Complete it if it is cut "
        f"off, quote any value that holds the separator {rows.separator!r}, or start the line "
        f"with '# ' if it is no row.{other_reading}{_OTHER_READINGS[request.role]}"
    )


def _check_header_is_single(
    rows: Rows, columns: list[pa.Array], names: list[str], request: Request
) -> None:
    if len(names) < 2 or names[0].isdigit():
        return
    is_copy = pc.and_(pc.equal(columns[0], names[0]), pc.equal(columns[1], names[1]))
    if (row := pc.index(is_copy, True).as_py()) >= 0:
        raise InputError(
            f"Line {rows.lines[row]} repeats the header. Remove it, or give "
            f"--no-header {request.role}.{_OTHER_READINGS[request.role]}"
        )
