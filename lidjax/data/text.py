"""Splits a delimited text file into rows of trimmed cells."""

import array
import csv
import dataclasses
import itertools
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from lidjax.data.files import read_text
from lidjax.errors import InputError

SPREADSHEET_ERROR = r"#(N/A|[A-Z/0]+[!?])"  # As in #REF!, which is a broken row and no comment.
COMMENT = r'^(\s*[#%]|"?sep=.)'  # The second is a spreadsheet's hint.
# NetworkX ends each edge with a dict, whose spaces and commas separate no columns.
NETWORKX_EDGE = r"^([^\s,;]+\s[^\s,;]+\s)\{.*\}$"
SPACED_DECIMALS = re.compile(r"[^\s,;]+( +([^\s,;]+|-?\d+,\d+))+")
RECORD = pa.large_list(pa.large_string())
BLOCK = 256  # Lines held at once as Python's strings, which take ten times Arrow's memory.


@dataclasses.dataclass(frozen=True)
class Rows:
    """Rows of any length, without blank ones and comments, stored end to end."""

    cells: pa.Array
    starts: Int[np.ndarray, "rows"]
    lengths: Int[np.ndarray, "rows"]
    lines: Int[np.ndarray, "rows"]  # Where each row is in the file.
    separator: str
    notes: list[str]

    def __len__(self) -> int:
        return len(self.starts)

    def row(self, i: int) -> list[str]:
        return self.cells.slice(self.starts[i], self.lengths[i]).to_pylist()

    def column(self, j: int) -> pa.Array:
        """Empty where a row is too short."""
        return self.cells.take(pa.array(self.starts + j, mask=self.lengths <= j)).fill_null("")

    def usual_length(self) -> int:
        return int(np.bincount(self.lengths[-1000:]).argmax())

    def after(self, i: int) -> "Rows":
        rest = slice(i + 1, None)
        return dataclasses.replace(
            self, starts=self.starts[rest], lengths=self.lengths[rest], lines=self.lines[rest]
        )


def read_rows(path: Path) -> Rows:
    lines = pc.split_pattern(pa.array([read_text(path)], pa.large_string()), "\n").values
    is_comment = pc.and_not(
        pc.match_substring_regex(lines, COMMENT),
        pc.match_substring_regex(lines, f"^{SPREADSHEET_ERROR}"),
    )
    comments = {int(i) + 1: lines[i].as_py() for i in np.flatnonzero(is_comment)}
    lines = pc.if_else(is_comment, "", lines) if comments else lines
    if _contains(lines, "{"):
        lines = pc.replace_substring_regex(lines, NETWORKX_EDGE, r"\1{}")
    separator = _separator(lines)
    records, numbers = (_split_quoted if _contains(lines, '"') else _split)(lines, separator)
    cells, offsets = pc.utf8_trim_whitespace(records.values), records.offsets.to_numpy()
    filled = np.append(0, np.cumsum(pc.not_equal(cells, "")))
    kept = np.flatnonzero(np.diff(filled[offsets]))
    if not len(kept):
        raise InputError(
            "There are only blank lines and comments. If ids begin with # or %, put them in quotes."
        )
    notes = [
        f"Comment lines were skipped: {len(comments):,}, such as {example[:60]!r}."
        for example in itertools.islice(comments.values(), 1)
    ]
    rows = Rows(cells, offsets[kept], np.diff(offsets)[kept], numbers[kept], separator, notes)
    _check_comments(comments, rows)
    return rows


def _contains(lines: pa.Array, mark: str) -> bool:
    return pc.any(pc.match_substring(lines, mark)).as_py()


def _separator(lines: pa.Array) -> str:
    """The first candidate that splits most lines. The earliest have no say: they may be a title."""
    content = (line for cell in lines if (line := cell.as_py()).strip(" \t,;|"))
    head = [re.sub(r'"[^"]*"', "_", line).strip(" ") for line in itertools.islice(content, 60)]
    sample = head[len(head) // 2 :]
    tabbed = ["\t" in line.strip() for line in sample if len(line.split()) > 1]
    if tabbed and all(tabbed) and not all(re.search(r"[,;]\t", line) for line in sample):
        return "\t"
    with_commas = [line for line in head if "," in line]
    if "," in "".join(sample) and all(map(SPACED_DECIMALS.fullmatch, with_commas)):
        raise InputError(
            f"In {with_commas[0][:60]!r} the values may be separated by spaces or by commas. "
            "Use decimal points, or put tabs or semicolons between the values."
        )
    for separator in ";,|":
        if 2 * sum(separator in line for line in sample) >= len(sample) > 0:
            return separator
    return " "


def _split(lines: pa.Array, separator: str) -> tuple[pa.Array, Int[np.ndarray, "records"]]:
    """The cells of each line, and its number."""
    if separator == " ":
        records = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
    else:
        records = pc.split_pattern(lines, separator)
    return records, np.arange(1, len(lines) + 1)


def _split_quoted(lines: pa.Array, separator: str) -> tuple[pa.Array, Int[np.ndarray, "records"]]:
    """As `_split`, but slower: quotes may hold separators, and run over several lines."""
    if separator == " ":
        lines = pc.utf8_trim_whitespace(pc.replace_substring(lines, "\t", " "))
    else:
        lines = pc.replace_substring_regex(lines, f'" +([{separator}]|$)', r'"\1')
    blocks = (lines.slice(start, BLOCK).to_pylist() for start in range(0, len(lines), BLOCK))
    text = (f"{line}\n" for block in blocks for line in block)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    packed, block, starts = [], [], array.array("q", [1])
    try:
        for record in reader:
            starts.append(reader.line_num + 1)
            block.append(record)
            if len(block) == BLOCK:
                packed.append(pa.array(block, RECORD))
                block = []
    except csv.Error as error:
        raise InputError(
            f"Line {starts[-1]} cannot be split into values ({error}). "
            "Close any open quote, and check that the file is not cut off."
        ) from error
    return pa.concat_arrays([*packed, pa.array(block, RECORD)]), np.array(starts[:-1])


def _check_comments(comments: dict[int, str], rows: Rows) -> None:
    """Among the rows, "#jax,python" may as well be an edge as a comment."""
    length = rows.usual_length()
    for number, line in comments.items():
        cells = line.split(rows.separator.strip(" ") or None)
        if number > rows.lines[0] and len(cells) == length and re.match(r"\s*[#%]\w", line):
            raise InputError(
                f"Line {number} ({line[:60]!r}) may be a row or a comment. "
                f"Put a row's id in quotes, or a space after a comment's {line.lstrip()[0]}."
            )
