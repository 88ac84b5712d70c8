"""One form for every table, be it text, Parquet or a data frame."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from lidjax.data.files import checked_size, open_bytes, parsing
from lidjax.data.header import EXAMPLES, find_header, trimmed
from lidjax.data.limits import check_size
from lidjax.data.nodes import Role
from lidjax.data.text import Rows, read_rows
from lidjax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Table:
    columns: list[pa.Array]
    names: list[str]  # Empty if there is no header.
    lines: Int[np.ndarray, "rows"] | None = None  # Where each row is, in a text file.
    separator: str = ""
    notes: tuple[str, ...] = ()

    def where(self, row: int) -> str:
        return f"Row {row + 1}" if self.lines is None else f"Line {self.lines[row]}"

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.names and self.names[column] else str(column + 1)


def read_delimited(path: Path, role: Role, known: Collection[str]) -> Table:
    rows = read_rows(path)
    header, notes = find_header(rows, role, known)
    if header is None:
        names, width = [], rows.usual_length()
    else:
        names, rows = trimmed(rows.row(header)), rows.after(header)
        width = len(names)
    if not len(rows):
        raise InputError("There is a header but no row. Check that the file is not cut off.")
    _check_lengths(rows, width, role)
    columns = [rows.column(j) for j in range(width)]
    if names:
        _check_header_is_single(rows, columns, names)
    # Spreadsheets leave columns with neither a name nor a value.
    kept = [j for j in range(width) if (names and names[j]) or pc.max(columns[j]).as_py()]
    return Table(
        columns=[columns[j] for j in kept],
        names=[names[j] for j in kept if names],
        lines=rows.lines,
        separator=rows.separator,
        notes=(*rows.notes, *notes),
    )


def read_parquet(path: Path) -> Table:
    import pandas as pd
    from pyarrow import parquet

    checked_size(path)
    with parsing("Parquet"), open_bytes(path) as stream:
        shape = parquet.read_metadata(stream)
        check_size("values", shape.num_rows * shape.num_columns)
        return from_frame(pd.read_parquet(stream, dtype_backend="pyarrow"))


def from_frame(frame: Any) -> Table:
    """From a pandas frame or series, whose index is a first column unless it only counts rows."""
    import pandas as pd

    index = frame.index
    series = list(pd.DataFrame(frame).items())
    if frame.ndim == 1 or any(index.names) or not isinstance(index, pd.RangeIndex):
        levels = [(name or "", index.get_level_values(k)) for k, name in enumerate(index.names)]
        series = levels + series
    if not len(frame):
        raise InputError("The table has no rows. Give at least one.")
    with parsing("a table"):
        columns = [pa.chunked_array(_chunks(values)).combine_chunks() for _, values in series]
    return Table(columns, [str(name) for name, _ in series])


def _chunks(values: Any) -> list[pa.Array]:
    array = pa.array(values, from_pandas=True)
    return array.chunks if isinstance(array, pa.ChunkedArray) else [array]


def _check_lengths(rows: Rows, width: int, role: Role) -> None:
    """A short row is cut off, and a long one may only end in empty cells."""
    filled = np.flatnonzero(pc.not_equal(rows.cells, ""))
    long = np.flatnonzero(rows.lengths > width)
    surplus = rows.starts[long] + width, rows.starts[long] + rows.lengths[long]
    bad = rows.lengths < max(width, 2)
    bad[long] = np.searchsorted(filled, surplus[0]) < np.searchsorted(filled, surplus[1])
    if bad.any():
        i = int(bad.argmax())
        raise InputError(
            f"Line {rows.lines[i]} ({rows.separator.join(rows.row(i))[:60]!r}) should have "
            f"{max(width, 2):,} values, as in {EXAMPLES[role]!r}, but has {rows.lengths[i]:,}. "
            "Complete it if it is cut off, quote any value that holds the separator "
            f"{rows.separator!r}, or start the line with '# ' if it is no row."
        )


def _check_header_is_single(rows: Rows, columns: list[pa.Array], names: list[str]) -> None:
    repeats = pc.and_(pc.equal(columns[0], names[0]), pc.equal(columns[1], names[1]))
    if (row := pc.index(repeats, True).as_py()) >= 0:
        raise InputError(f"Line {rows.lines[row]} repeats the header. Remove it.")
