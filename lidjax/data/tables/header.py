"""Tells a table's header from its rows, or asks."""

import itertools
import re

import numpy as np
import pyarrow.compute as pc

from lidjax.data.part import Request
from lidjax.data.tables import names
from lidjax.data.tables.decimals import FRACTION, NUMBER
from lidjax.data.tables.rows import Rows
from lidjax.errors import InputError

_HEAD = 20  # A header is among this many rows from the top.
_FEWEST_ROWS_TO_COMPARE = 5  # With fewer, the first row may differ from them all by chance.


def find_commented_header(rows: Rows, request: Request) -> tuple[int, list[str]] | None:
    """The line and the names of a header that starts with #, as NumPy and STRING write it."""
    first = int(np.argmax(rows.lengths >= rows.usual_length))  # Below any title.
    row, is_data = rows.trimmed_row(first), _is_data(rows, first, request)
    is_header = _has_names(row, rows, request) or _stands_out(rows, first, request)
    if request.has_header is False or (is_header and not is_data and row[0]):
        return None
    for line, comment in reversed(rows.comments.items()):
        cells = comment.lstrip("#% \t").split(rows.separator.strip(" ") or None)
        cells = [cell.strip().strip('"') for cell in cells]
        is_in_place = line < rows.lines[first] and len(cells) == rows.usual_length > 1
        if is_in_place and _names_columns(cells, rows, request, is_data):
            return line, cells
    return None


def _names_columns(cells: list[str], rows: Rows, request: Request, is_above_data: bool) -> bool:
    """Whether a comment with a word for each column is more than a remark of that length."""
    if cells[0].endswith(":") or any(map(NUMBER.fullmatch, cells)):
        return False
    if request.named_columns & set(cells):
        return True
    # Above edges, --header may be meant to skip a line of counts.
    may_be_counts = request.role == "edges" and str(len(rows) - 1) in rows.row(0)[1:3]
    if request.has_header and is_above_data and not may_be_counts:
        return True
    if rows.separator != " ":
        are_names = rows.separator == "\t" or not any(" " in cell for cell in cells)
        return _has_names(cells, rows, request) or (are_names and is_above_data)
    if request.role == "edges":
        return _has_names(cells[:2], rows, request)
    return names.fits(names.ID, cells[0]) or names.fits(names.EXACT_LABEL, cells[-1])


def find_header(rows: Rows, request: Request) -> tuple[int | None, bool]:
    """Which row is the header, if any, and whether that is beyond doubt."""
    if request.has_header is False:
        return None, True
    head = [rows.trimmed_row(index) for index in range(min(_HEAD, len(rows)))]
    candidates = [index for index, row in enumerate(head) if not _is_title(row, rows)]
    for index in candidates:
        if _has_names(head[index], rows, request) and not _is_data(rows, index, request):
            above = [i for i in range(index) if rows.lengths[i] == rows.lengths[index]]
            if not any(i in candidates and _is_data(rows, i, request) for i in above):
                return index, len("".join(head[index])) > 3  # "u,v" might be a row.
            if len(head[index][0]) != 1 and request.role != "features":
                raise InputError(
                    f"{rows.quote(index)} looks like a header, but has rows above it. "
                    "Move it to the top, start the lines above it with '# ', or give --no-header."
                )

    # No row has names that we know. Only the first full row can still be a header.
    widths = (rows.usual_length, rows.usual_length - rows.has_quotes)  # R leaves one name out.
    first = next((index for index in candidates if rows.lengths[index] in widths), None)
    if request.has_header:
        return (0 if first is None or _is_data(rows, 0, request) else first), True
    if first is None or first == len(rows) - 1 or _is_data(rows, first, request):
        below_title = head[first or 0 :]
        if _may_number_columns(below_title, request):
            # Features are read first, so no other file can say whether "gene" is a node.
            is_header = request.role == "labels" and _other_ids_have_digits(below_title)
            return (first if is_header else None), False
        return None, not _has_names(head[0], rows, request)
    stands_out = _stands_out(rows, first, request)
    if request.role == "features" or stands_out or (request.known_ids and rows.usual_length > 1):
        return first, request.role == "features" and len(head[first]) > 2
    raise InputError(
        f"{rows.quote(first)} may be a header or a row, as its values occur nowhere else. "
        f"Say which with --header {request.role} or --no-header {request.role}."
    )


def _stands_out(rows: Rows, index: int, request: Request) -> bool:
    """Whether a row has words above ids with digits, or only words above a column of numbers."""
    row, *below = (rows.row(other) for other in range(index, min(_HEAD, len(rows))))
    ids = row[: 2 if request.role == "edges" else 1]
    if below and not any(map(_has_digit, ids)) and all(_has_digit(other[0]) for other in below):
        return True
    has_numbers = any(all(map(NUMBER.fullmatch, cells)) for cells in zip(*below, strict=False))
    is_words = all(row) and not any(map(NUMBER.fullmatch, row))
    return request.role == "edges" and is_words and has_numbers


def _is_title(row: list[str], rows: Rows) -> bool:
    is_lone_value = len(row) == 1 or (row[0] != "" and sum(map(bool, row)) == 1)
    return row[0].endswith(":") or (is_lone_value and rows.usual_length > 1)


def _has_names(row: list[str], rows: Rows, request: Request) -> bool:
    """Whether a row has the names that a header for this role usually has."""
    words = [cell for cell in row if not NUMBER.fullmatch(cell)]
    if _is_numbering(row, rows, request) or (not row[0] and len(row) == len(rows) > 3):
        return True
    if request.named_columns & set(words):
        return True
    if request.role == "labels" and not row[0] and any(cell in request.known_ids for cell in words):
        return False  # A node with no label, in a table whose ids come second.
    if not row[0] and len(words) == len(row) > 1 + (request.role == "edges"):
        return True  # An unnamed column of row numbers, as pandas and R write it.
    if request.role == "edges":
        ends = names.named_ends(row, (*names.END_RANKS, names.LOOSE_ENDS))
        pairs = itertools.permutations(row[:_HEAD], 2)
        return ends is not None or any(itertools.starmap(names.are_a_pair, pairs))
    has_id = bool(names.columns_named(names.ID, row))
    if request.role == "features":
        is_numbered = len(set(row)) == len(row) and all(map(str.isdigit, set(row) - set(words)))
        return has_id and (len(words) == len(row) or is_numbered)
    has_label = bool(names.columns_named(names.LABEL, row if has_id else row[:2][-1:]))
    return has_label or names.fits(names.ID, row[0])


def _is_numbering(row: list[str], rows: Rows, request: Request) -> bool:
    """Whether a row only numbers the columns, as pandas does for a frame without names."""
    below = rows.row(len(rows) - 1)[0]
    if len(row) > 1 and row == [str(position) for position in range(len(row))]:
        is_above_a_matrix = request.role == "edges" and len(rows) - 1 == len(row) > 3
        is_above_fractions = request.role != "labels" and FRACTION.fullmatch(below) is not None
        return is_above_fractions or is_above_a_matrix or (request.has_no_ids and len(row) > 2)
    if not row[0]:
        return _counts_up(row) and len(row) > 1 + (request.role == "edges")
    stands_out = len(row) > 5 or (request.role == "features" and _has_digit(below))
    return stands_out and _counts_up(row)


def _may_number_columns(head: list[list[str]], request: Request) -> bool:
    """Whether the first row is like "gene,0", which is a header or the row of a node "gene"."""
    if len(head) < 2 or not _counts_up(head[0]):
        return False
    is_unknown_id = bool(request.known_ids) and head[0][0] not in request.known_ids
    return request.role == "features" or (request.role == "labels" and is_unknown_id)


def _other_ids_have_digits(head: list[list[str]]) -> bool:
    """Whether enough rows follow the first, and each has a digit in its id."""
    ids = [row[0] for row in head[1:]]
    return len(ids) >= _FEWEST_ROWS_TO_COMPARE and all(map(_has_digit, ids))


def _counts_up(row: list[str]) -> bool:
    """As "gene,0,1,2" does: a name, and then numbers that count up from 0 or 1."""
    numbers = list(filter(NUMBER.fullmatch, row[1:]))
    counts = ([str(start + step) for step in range(len(numbers))] for start in (0, 1))
    return bool(numbers) and numbers in counts and not _has_digit(row[0])


def _is_data(rows: Rows, index: int, request: Request) -> bool:
    """Whether a row's first values are ids, occur in other rows, or look like those that do."""
    row, is_edge = rows.trimmed_row(index), request.role == "edges"
    if _is_numbering(row, rows, request) or not row[0]:
        return not _has_names(row, rows, request)
    ids = row[: 2 if is_edge else 1]
    if any(node in request.known_ids for node in ids) or row[0].isdigit():
        return True
    if request.role == "features":
        has_numbers = any(map(NUMBER.fullmatch, row[1:] or row))
        return _is_like_below(rows, index, 0) or (
            has_numbers and not _has_names(row, rows, request)
        )
    if any(_is_like_below(rows, index, column, is_edge) for column in range(len(row[:2]))):
        return True
    left, right = rows.column(0), rows.column(1)
    if len(row) == 1:
        return pc.sum(pc.equal(left, row[0])).as_py() > 1
    same_left, same_right = pc.equal(left, row[0]), pc.equal(right, row[1])
    if pc.any(pc.xor(same_left, same_right)).as_py():  # A whole copy may be a repeated header.
        return True
    is_reversed = pc.or_(pc.equal(left, row[1]), pc.equal(right, row[0]))
    return is_edge and pc.any(is_reversed).as_py() and row[0] != row[1]  # "user,user" is its own.


def _is_like_below(rows: Rows, index: int, column: int, either_end: bool = False) -> bool:
    """Whether a cell is a serial number or a hash like those below it, as "p17" is like "p203"."""
    row, columns = rows.row(index), slice(0, 2) if either_end else slice(column, column + 1)
    rows_below = map(rows.row, range(index + 1, min(index + _HEAD, len(rows))))
    below = [cell for other in rows_below if other != row for cell in other[columns]]
    is_hash = len(row[column]) >= 16 and set(map(len, below)) == {len(row[column])}
    shape, *shapes_below = (re.sub(r"\d+", "0", cell) for cell in (row[column], *below))
    return _has_digit(row[column]) and (is_hash or shape in shapes_below)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
