"""One form for every table, be it text, a sheet, Parquet or a data frame."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Int

from lidjax.data.disk.files import parsing
from lidjax.data.part import listed
from lidjax.data.tables.names import ID, fits
from lidjax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Table:
    """Columns of the same length, and what a message needs to point at one of their cells.

    Attributes:
        columns: Text, if the table comes from a text file or a sheet.
        names: A name for each column. Empty if there is no header.
        lines: The line of each row, if the table comes from a text file or a sheet.
        separator: What separates the values in a text file.
        comments: The first few comment lines.
        folder_columns: The columns that come from the names of folders, such as shard=0/.
        layout: Phrases on how the file was split into rows, for `Dataset.readings`.
        notes: What was skipped or assumed on the way.
    """

    columns: list[pa.Array]
    names: list[str]
    lines: Int[np.ndarray, "rows"] | None = None
    separator: str = ""
    comments: tuple[str, ...] = ()
    folder_columns: tuple[int, ...] = ()
    layout: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def num_rows(self) -> int:
        return len(self.columns[0])

    @property
    def num_columns(self) -> int:
        return len(self.columns)

    def where(self, row: int) -> str:
        """As in "Line 7", for a message."""
        return f"Row {row + 1}" if self.lines is None else f"Line {self.lines[row]}"

    def name(self, column: int) -> str:
        """A column's name, or else its position from 1."""
        return self.names[column] if self.names and self.names[column] else str(column + 1)

    def title(self, column: int) -> str:
        """As `name`, but with a name in quotes, for a message."""
        return repr(self.names[column]) if self.names and self.names[column] else str(column + 1)

    def titles(self, columns: Sequence[int]) -> str:
        """As in "column 3" or "columns 'a', 'b'"."""
        noun = "column" if len(columns) == 1 else "columns"
        return f"{noun} {listed([self.title(column) for column in columns])}"

    def as_option(self, columns: Sequence[int]) -> str:
        """What to type for these columns: names that need no quotes, or else positions."""
        names = [self.name(column) for column in columns]
        are_plain = all(re.fullmatch(r"[\w.:][\w.:-]*", name) for name in names)
        if are_plain and list(map(self.find, names)) == list(columns):
            return ",".join(names)
        return ",".join(str(column + 1) for column in columns)

    def take(self, rows: Int[np.ndarray, "picked"]) -> "Table":
        lines = None if self.lines is None else self.lines[rows]
        columns = [cells.take(rows) for cells in self.columns]
        return dataclasses.replace(self, columns=columns, lines=lines)

    def with_columns(self, columns: dict[str, pa.Array], phrase: str) -> "Table":
        """The table with more columns, and a phrase on where they come from."""
        return dataclasses.replace(
            self,
            columns=[*self.columns, *columns.values()],
            names=[*self.names, *columns],
            layout=(phrase, *self.layout),
        )

    def others(self, used: Collection[int | None]) -> list[int]:
        """The columns that are not among `used`."""
        used = set(used)
        return [column for column in range(self.num_columns) if column not in used]

    def find(self, wanted: str) -> int | None:
        """The column that a user means: by name, else by position from 1, else in any case."""
        if wanted in self.names:
            return self.names.index(wanted)
        if wanted.lower() in ("last", "-1"):
            return self.num_columns - 1
        if wanted.isdecimal() and len(wanted) < 10 and 1 <= int(wanted) <= self.num_columns:
            return int(wanted) - 1
        folded = [name.casefold() for name in self.names]
        return folded.index(wanted.casefold()) if wanted.casefold() in folded else None

    def require(self, flag: str, wanted: str) -> int:
        """As `find`, but refuses a column that is not there."""
        if (column := self.find(wanted)) is not None:
            return column
        if self.names:
            choices = f"The columns are {listed([repr(name) for name in self.names], 20)}"
        else:
            choices = "The table has no header with that name"
        raise InputError(
            f"{flag} names {wanted!r}, but there is no such column. {choices}. "
            f"A position from 1 to {self.num_columns} works too."
        )

    def reading(self, *phrases: str, skipped: Sequence[int] = ()) -> str:
        """One entry of `Dataset.readings`."""
        if skipped:
            phrases = (*phrases, f"skipped {self.titles(skipped)}")
        return "; ".join([*phrases, *self.layout])


def from_frame(frame: Any) -> Table:
    """From a pandas frame or series, whose index is a first column unless it only counts rows."""
    import pandas as pd

    index = frame.index
    series = list(pd.DataFrame(frame).items())
    if not len(frame) or not series:
        raise InputError("The table has no rows or no columns. Give at least one of each.")
    is_range = isinstance(index, pd.RangeIndex) and not index.name and frame.ndim == 2
    counts_rows = is_range and (index.start, index.step) == (0, 1)
    # A slice of a frame that has its ids in its first column has them there too.
    if not counts_rows and not (is_range and len(series) > 1 and _are_ids(*series[0])):
        levels = [(name or "", index.get_level_values(k)) for k, name in enumerate(index.names)]
        series = levels + series
    with parsing("a table"):
        columns = [_as_arrow(values) for _, values in series]
    return Table(columns, [str(name) for name, _ in series])


def _are_ids(name: Any, values: Any) -> bool:
    is_text = isinstance(values.iloc[0], str)
    return fits(ID, str(name)) or (is_text and values.is_unique)


def _as_arrow(values: Any) -> pa.Array:
    array = pa.array(values, from_pandas=True)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if isinstance(array.type, pa.FixedShapeTensorType):
        array = array.storage
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
