"""The text files of word2vec and GloVe: a word and its numbers on each line.

Here #, % and " are words like any other, so the rules for comments and quotes do not apply.
"""

import collections
import re

import pyarrow as pa
import pyarrow.compute as pc

from lidjax.data.disk.files import one_spelling
from lidjax.data.part import Request
from lidjax.data.tables.rows import as_rows
from lidjax.data.tables.table import Table
from lidjax.data.tables.text import split_lines
from lidjax.errors import InputError

_NUMBER = r"-?\d+(\.\d+)?([eE][-+]?\d+)?"
_COUNTS = re.compile(r"(\d{1,12}) (\d{1,12})")  # word2vec begins with its rows and columns.
_FIRST_GLOVE_LINE = re.compile(rf'[^\s"#%]+ -?\d+\.\d+( {_NUMBER})+')


def as_word_vectors(text: str, request: Request) -> Table | None:
    """The table of words and numbers, or None if the text is in neither form."""
    first, second, *_ = (line.strip() for line in [*text.split("\n", 2)[:2], ""])
    counts = _COUNTS.fullmatch(first)
    is_word2vec = counts is not None and len(second.split(" ")) == int(counts[2]) + 1 > 2
    is_glove = request.has_header is None and _FIRST_GLOVE_LINE.fullmatch(first) is not None
    if not (is_word2vec or is_glove):
        return None

    records = pc.split_pattern(pc.utf8_trim(split_lines(text), " "), " ")
    rows = as_rows(records)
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
    columns[0] = _distinct_words(pc.list_element(records, 0).take(rows.lines - 1), columns[0])
    layout = "word2vec text, with its counts on line 1" if is_word2vec else "text with spaces"
    return Table(columns, [], rows.lines, " ", layout=(layout, "no header"))


def _distinct_words(as_written: pa.Array, trimmed: pa.Array) -> pa.Array:
    """The words spelt as other files' ids are, unless that would blank one or make two the same."""
    usual = [one_spelling(word) for word in trimmed.to_pylist()]
    counts = collections.Counter(usual)
    words = [
        word if word and counts[word] == 1 else own
        for word, own in zip(usual, as_written.to_pylist(), strict=True)
    ]
    return pa.array(words, pa.large_string())
