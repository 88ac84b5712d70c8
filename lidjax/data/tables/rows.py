"""Rows of cells as a text file or a sheet has them, before it is known which is the header."""

import dataclasses
import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from lidjax.errors import InputError

RECORDS = pa.large_list(pa.large_string())


@dataclasses.dataclass(frozen=True)
class Rows:
    """Rows of any length, stored end to end.

    Attributes:
        cells: All cells, without the spaces around them.
        starts: Where each row begins in `cells`.
        lengths: How many cells each row has.
        lines: The line of each row in the file.
        separator: What separated the cells, if they come from text.
        has_quotes: Whether the text has quotes.
        comments: The comment lines by their numbers. They are not among the rows.
    """

    cells: pa.Array
    starts: Int[np.ndarray, "rows"]
    lengths: Int[np.ndarray, "rows"]
    lines: Int[np.ndarray, "rows"]
    separator: str = ""
    has_quotes: bool = False
    comments: dict[int, str] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.starts)

    @functools.cached_property
    def usual_length(self) -> int:
        return int(np.bincount(self.lengths[-1000:]).argmax())

    def row(self, index: int) -> list[str]:
        return self.cells.slice(self.starts[index], self.lengths[index]).to_pylist()

    def trimmed_row(self, index: int) -> list[str]:
        """A row without the empty cells that a spreadsheet leaves at its end."""
        row = self.row(index)
        return row[: 1 + max(position for position, cell in enumerate(row) if cell)]

    def column(self, index: int) -> pa.Array:
        """One cell of each row, which is empty where the row is too short."""
        positions = pa.array(self.starts + index, mask=self.lengths <= index)
        return self.cells.take(positions).fill_null("")

    def after(self, index: int) -> "Rows":
        rest = slice(index + 1, None)
        return dataclasses.replace(
            self, starts=self.starts[rest], lengths=self.lengths[rest], lines=self.lines[rest]
        )

    def as_pairs(self) -> "Rows":
        """Each row as its first cell, and all of its others joined by bars."""
        pairs = [[first, "|".join(rest)] for first, *rest in map(self.row, range(len(self)))]
        return dataclasses.replace(
            self,
            cells=pa.array(pairs, RECORDS).values,
            starts=2 * np.arange(len(self)),
            lengths=np.full(len(self), 2),
        )

    def quote(self, index: int) -> str:
        """As in "Line 3 ('ann,bob')", for a message."""
        text = (self.separator or ",").join(self.trimmed_row(index))
        return f"Line {self.lines[index]} ({text[:60]!r})"


def as_rows(records: pa.Array, lines: Int[np.ndarray, "records"] | None = None) -> Rows:
    """Trims the cells of each record, and drops the records that are blank."""
    cells, offsets = pc.utf8_trim_whitespace(records.values), records.offsets.to_numpy()
    cells = pc.replace_substring(cells, "\N{NO-BREAK SPACE}", " ")  # As pasted from a web page.
    filled_so_far = np.append(0, np.cumsum(pc.not_equal(cells, "")))
    kept = np.flatnonzero(np.diff(filled_so_far[offsets]))
    if not len(kept):
        raise InputError(
            "There are only blank lines and comments. If ids begin with # or %, put them in quotes."
        )
    return Rows(
        cells, offsets[kept], np.diff(offsets)[kept], kept + 1 if lines is None else lines[kept]
    )
