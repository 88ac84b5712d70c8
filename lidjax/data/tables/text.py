"""Splits delimited text into rows of cells."""

import array
import collections
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lidjax.data.tables.rows import RECORDS, Rows, as_rows
from lidjax.errors import InputError

SPREADSHEET_ERROR = r"#(N/A|[A-Z/0]+[!?])"  # As in #REF!, which is a broken row and no comment.
_COMMENT = r'^(\s*[#%]|"?sep=.|```)'  # Also a spreadsheet's hint, and Markdown's fence.
_SPACED_DECIMALS = re.compile(r"[^\s,;]+( +([^\s,;]+|-?\d+,\d+))+")
_OPEN_LIST = re.compile(r'"\[[^"]*$')
_BLOCK = 256  # Lines held at once as Python's strings, which take ten times Arrow's memory.


def split_lines(text: str) -> pa.Array:
    return pc.split_pattern(pa.array([text], pa.large_string()), "\n").values


def split_rows(lines: pa.Array, separator: str | None = None) -> Rows:
    """The rows without blank ones and comments. The separator " " stands for any white space."""
    is_error = pc.match_substring_regex(lines, f"^{SPREADSHEET_ERROR}")
    is_comment = pc.and_not(pc.match_substring_regex(lines, _COMMENT), is_error)
    comments = {int(index) + 1: lines[index].as_py() for index in np.flatnonzero(is_comment)}
    if comments:
        lines = pc.if_else(is_comment, "", lines)
    separator = separator or _find_separator(lines)

    has_quotes = pc.any(pc.match_substring(lines, '"')).as_py()
    if has_quotes:
        rows = _split_quoted(lines, separator)
    elif separator == " ":
        rows = as_rows(pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines)))
    else:
        rows = as_rows(pc.split_pattern(lines, separator))

    first_line = rows.lines[np.argmax(rows.lengths >= rows.usual_length)]  # Below any title.
    for number, line in comments.items():  # Among the rows, "#jax,python" may be an edge.
        is_like_a_row = len(line.split(separator.strip(" ") or None)) == rows.usual_length
        if number > first_line and is_like_a_row and re.match(r"\s*[#%]\w", line):
            raise InputError(
                f"Line {number} ({line[:60]!r}) may be a row or a comment. "
                f"Put a row's id in quotes, or a space after a comment's {line.lstrip()[0]}."
            )
    return dataclasses.replace(rows, separator=separator, has_quotes=has_quotes, comments=comments)


def _find_separator(lines: pa.Array) -> str:
    """A candidate that splits most lines. The top lines may be a title, and don't vote."""
    content = (line for line in _whole_lines(lines) if line.strip(" \t,;|"))
    head = [re.sub(r'"[^"]*"', "_", line).strip(" ") for line in itertools.islice(content, 60)]
    sample = head[len(head) // 2 :]
    has_tabs = ["\t" in line.strip() for line in sample if len(line.split()) > 1]
    if has_tabs and all(has_tabs) and not all(re.search(r"[,;]\t", line) for line in sample):
        return "\t"
    with_commas = [line for line in head if "," in line]
    if "," in "".join(sample) and all(map(_SPACED_DECIMALS.fullmatch, with_commas)):
        raise InputError(
            f"In {with_commas[0][:60]!r} the values may be separated by spaces or by commas. "
            "Use decimal points, or put tabs or semicolons between the values."
        )
    candidates = [c for c in ";,|" if 2 * sum(c in line for line in sample) >= len(sample) > 0]
    if not all(", " in line for line in sample):
        head = [line.replace(", ", " ") for line in head]  # That is prose, and does not vote.
    return max(candidates, key=lambda separator: _regularity(head, separator), default=" ")


def _regularity(lines: list[str], separator: str) -> int:
    """How many lines the separator splits alike. One that lists labels in a cell splits fewer."""
    counts = [line.count(separator) for line in lines]
    return max(collections.Counter(filter(None, counts)).values(), default=0)


def _whole_lines(lines: pa.Array) -> Iterator[str]:
    """The lines, with a quoted list as one of them even where NumPy has wrapped it."""
    parts: list[str] = []
    for cell in lines:
        parts.append(cell.as_py())
        is_open = '"' not in parts[-1] if len(parts) > 1 else _OPEN_LIST.search(parts[0])
        if not is_open:
            yield " ".join(parts)
            parts = []


def _split_quoted(lines: pa.Array, separator: str) -> Rows:
    """Slower than Arrow's split, but quotes may hold separators and run over several lines."""
    if separator == " ":
        lines = pc.utf8_trim_whitespace(pc.replace_substring(lines, "\t", " "))
    else:
        lines = pc.replace_substring_regex(lines, f'" +([{separator}]|$)', r'"\1')
    blocks = (lines.slice(start, _BLOCK).to_pylist() for start in range(0, len(lines), _BLOCK))
    text = (f"{line}\n" for block in blocks for line in block)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    packed, block, first_lines = [], [], array.array("q", [1])
    try:
        for record in reader:
            first_lines.append(reader.line_num + 1)
            block.append(record)
            if len(block) == _BLOCK:
                packed.append(pa.array(block, RECORDS))
                block = []
    except csv.Error as error:
        raise InputError(
            f"Line {first_lines[-1]} cannot be split into values ({error}). "
            "Close any open quote, and check that the file is not cut off."
        ) from error
    records = pa.concat_arrays([*packed, pa.array(block, RECORDS)])
    return as_rows(records, np.array(first_lines[:-1]))
