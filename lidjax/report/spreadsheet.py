"""CSV files that both programs and spreadsheets can read.

Text is quoted and numbers are not, which is all that CSV can say about an id such as 007: a reader
that guesses types must still be told to take the column as text. Text that a spreadsheet would run
as a formula gets a leading apostrophe. No other text is changed.
"""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from lidjax.data.disk.atomic import write_atomically

_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_PLAIN_NAME = re.compile(r"\w[\w.]*")


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Columns come in the order first seen. None, NaN and a missing key give an empty cell."""
    names = dict.fromkeys(name for row in rows for name in row)
    write_columns(path, {name: [row.get(name) for row in rows] for name in names})


def write_columns(path: Path, columns: Mapping[str, Iterable[object]]) -> None:
    """Like `write_csv`, but takes columns, for a table too long to hold as a dict for each row."""
    header = [name if _PLAIN_NAME.fullmatch(name) else _quoted(name) for name in columns]
    formatted_columns = [map(_cell, column) for column in columns.values()]
    rows = itertools.chain([header], zip(*formatted_columns, strict=True))
    # Readers skip a blank line, so a row of one empty cell is written as "".
    lines = (",".join(cells) or '""' for cells in rows)
    text = "\n".join(lines) + "\n"
    # Excel garbles accents without a byte-order mark. Plain ASCII does not need one.
    encoding = "ascii" if text.isascii() else "utf-8-sig"
    with write_atomically(path) as temporary:
        temporary.write_text(text, encoding, errors="backslashreplace", newline="")


def _cell(value: object) -> str:
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, int | float | np.number | np.bool_):
        is_nan = value != value
        return "" if is_nan else str(value)
    if getattr(value, "shape", None) == ():  # A scalar array, of NumPy or JAX.
        return _cell(np.asarray(value).item())
    return "" if value is None else _quoted(str(value))


def _quoted(text: str) -> str:
    if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if text else ""
