"""Splits a delimited text file into rows of trimmed cells."""

import csv
import dataclasses
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from lidjax.data.files import checked_size, open_bytes, parsing
from lidjax.errors import InputError

SPREADSHEET_ERROR = r"#(N/A|[A-Z/0]+[!?])"  # As in #REF!, which is a broken row and no comment.
COMMENT = re.compile(rf'\s*(?!{SPREADSHEET_ERROR})[#%]|"?sep=.')
# NetworkX ends each edge with a dict, whose spaces and commas separate no columns.
NETWORKX_EDGE = re.compile(r"^([^\s,;]+\s[^\s,;]+\s)\{.*\}$")


@dataclasses.dataclass(frozen=True)
class Rows:
    """Rows of any length, without blank ones and comments, stored end to end."""

    cells: pa.Array
    starts: Int[np.ndarray, "rows"]
    lengths: Int[np.ndarray, "rows"]
    lines: Int[np.ndarray, "rows"]  # Where each row is in the file.
    separator: str
    notes: tuple[str, ...]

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
    checked_size(path)
    comments: dict[int, str] = {}
    with parsing("a table"), io.TextIOWrapper(open_bytes(path), "utf-8-sig") as stream:
        separator = _separator(stream)
        stream.seek(0)
        records = _records(_lines(stream, separator, comments), separator)
        # Packing a few rows at a time keeps Python's strings, ten times the size, few.
        batches = [_pack(b) for b in iter(lambda: list(itertools.islice(records, 512)), [])]
    if not batches:
        raise InputError(
            "There are only blank lines and comments. If ids begin with # or %, put them in quotes."
        )
    cells, row_lengths, lines = zip(*batches, strict=True)
    lengths = np.concatenate(row_lengths)
    example = next(iter(comments.values()), "")[:60]
    skipped = f"Comment lines were skipped: {len(comments):,}, such as {example!r}."
    rows = Rows(
        cells=pa.concat_arrays(cells),
        starts=lengths.cumsum(dtype=np.int64) - lengths,
        lengths=lengths,
        lines=np.concatenate(lines),
        separator=separator,
        notes=(skipped,) if comments else (),
    )
    _check_comments(comments, rows)
    return rows


def _separator(stream: Iterable[str]) -> str:
    """The first candidate that splits most lines. The earliest have no say: they may be a title."""
    content = (line for line in stream if line.strip(" \t\n,;|") and not COMMENT.match(line))
    sample = list(itertools.islice(content, 60))
    sample = [NETWORKX_EDGE.sub(r"\1{}", line) for line in sample[len(sample) // 2 :]]
    unquoted = [re.sub(r'"[^"]*"', "_", line).strip(" \n") for line in sample]
    tabbed = ["\t" in line.strip() for line in unquoted if len(line.split()) > 1]
    if tabbed and all(tabbed) and not all(re.search(r"[,;]\t", line) for line in unquoted):
        return "\t"
    for separator in ";,|":
        if 2 * sum(separator in line for line in unquoted) >= len(unquoted) > 0:
            return separator
    return " "


def _lines(stream: Iterable[str], separator: str, comments: dict[int, str]) -> Iterator[str]:
    """Lines as the csv module needs them. Comments are blanked, and left in `comments`."""
    space_after_quote = re.compile(rf'" +(?={re.escape(separator)}|$)')
    for number, line in enumerate(stream, 1):
        if "\0" in line:
            raise InputError(f"Line {number} is not text. Save the table as UTF-8 CSV.")
        if COMMENT.match(line):
            comments[number], line = line.strip(), "\n"
        elif separator == " ":
            line = " ".join((NETWORKX_EDGE.sub(r"\1{}", line) if "{" in line else line).split())
            line += "\n"
        elif '"' in line:
            line = space_after_quote.sub('"', line)
        # An accent has two spellings in Unicode, which must be the same id.
        yield unicodedata.normalize("NFC", line)


def _records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield start, row
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {start} cannot be split into values ({error}). "
            "Close any open quote, and check that the file is not cut off."
        ) from error


def _pack(batch: list[tuple[int, list[str]]]) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    lines, records = zip(*batch, strict=True)
    rows = pa.array(records, pa.list_(pa.large_string()))
    return pc.utf8_trim_whitespace(rows.values), np.diff(rows.offsets), np.array(lines)


def _check_comments(comments: dict[int, str], rows: Rows) -> None:
    """Among the rows, "#jax,python" may as well be an edge as a comment."""
    length = rows.usual_length()
    for number, line in comments.items():
        cells = line.split(rows.separator.strip(" ") or None)
        if number > rows.lines[0] and len(cells) == length and re.match(r"[#%]\w", line):
            raise InputError(
                f"Line {number} ({line[:60]!r}) may be a row or a comment. "
                f"Put a row's id in quotes, or a space after a comment's {line[0]}."
            )
