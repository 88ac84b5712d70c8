"""The text files of word2vec and GloVe: a word and its numbers on each line.

Here #, % and " are words like any other, so the rules for comments and quotes do not apply.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from lidjax.data.part import Request
from lidjax.data.tables.rows import as_rows
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

_NUMBER = r"-?\d+(\.\d+)?([eE][-+]?\d+)?"
_COUNTS = re.compile(r"(\d{1,12}) (\d{1,12})")  # word2vec begins with its rows and columns.
_FIRST_GLOVE_LINE = re.compile(rf'[^\s"#%]+ -?\d+\.\d+( {_NUMBER})+')


def as_word_vectors(lines: pa.Array, request: Request) -> Table | None:
    """The table of words and numbers, or None if the lines are in neither form."""
    first, second = (line.strip() for line in [*lines[:2].to_pylist(), ""][:2])
    counts = _COUNTS.fullmatch(first)
    is_word2vec = counts is not None and len(second.split(" ")) == int(counts[2]) + 1 > 2
    is_glove = request.has_header is None and _FIRST_GLOVE_LINE.fullmatch(first) is not None
    if not (is_word2vec or is_glove):
        return None

    rows = as_rows(pc.split_pattern(pc.utf8_trim(lines, " "), " "))
    rows = rows.after(0) if is_word2vec else rows
    if (rows.lengths != rows.lengths[0]).any():
        return None  # The reader of tables allows comments, and names a line that is cut off.
    columns = [rows.column(index) for index in range(rows.lengths[0])]
    is_comment = pc.and_(
        pc.match_substring_regex(columns[0], "^[#%]"),
        pc.invert(pc.match_substring_regex(columns[1], f"^{_NUMBER}$")),
    )
    if pc.any(is_comment).as_py():
        return None
    if counts and is_word2vec and len(rows) != int(counts[1]):
        raise InputError(
            f"Line 1 announces {int(counts[1]):,} vectors, but there are {len(rows):,}. "
            "If the file is not cut off, correct or remove that line."
        )
    layout = "word2vec text, with its counts on line 1" if is_word2vec else "text with spaces"
    return Table(columns, [], rows.lines, " ", layout=(layout, "no header"))
