"""Reads a table's columns as numbers, written with decimal points or decimal commas."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from lidjax.data.limits import check_size
from lidjax.data.table import Table
from lidjax.errors import InputError

DECIMAL = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def read_numbers(table: Table, columns: Sequence[int]) -> Float[np.ndarray, "rows values"]:
    """The columns side by side. A column of lists, as embeddings often are, gives several."""
    check_size("values", len(table.columns[0]) * len(columns))
    text = [j for j in columns if is_text(table.columns[j])]
    _check_decimal_mark(table, text)
    return np.column_stack([_column(table, j) for j in columns])


def is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _check_decimal_mark(table: Table, columns: Sequence[int]) -> None:
    """Refuses a table in which 1,234 or 1.234 may be a thousand times larger or smaller."""
    cells = pa.chunked_array(
        [table.columns[j].cast(pa.large_string()) for j in columns], "large_string"
    )

    def first(pattern: str) -> int:
        return pc.index(pc.match_substring_regex(cells, pattern), True).as_py()

    def fail(cell: int, problem: str) -> InputError:
        column, row = divmod(cell, len(table.columns[0]))
        return InputError(
            f"{table.where(row)}, column {table.title(columns[column])}: in "
            f"{cells[cell].as_py()!r}, {problem}. Save the table with commas between values, "
            "decimal points, and no thousands separators."
        )

    # Semicolons are the separator where commas are decimal, so there the point is the odd mark.
    usual, odd, name = (",", ".", "point") if table.separator == ";" else (".", ",", "comma")
    has_odd = pc.match_substring(cells, odd)
    if not pc.any(has_odd).as_py():
        return
    cell = first(rf"^[-+−]?[\d.,]*[{odd}][\d.,]*([eE][-+]?\d+)?$")
    if cell < 0:
        return
    if first(rf"\d[{usual}]\d") >= 0:
        raise fail(cell, f"the {name} is at odds with the {usual!r} in the table's numbers")
    thousands = rf"^[-+−]?[1-9]\d?\d?([{odd}]\d\d\d)+$"
    if pc.all(pc.match_substring_regex(cells.filter(has_odd), thousands)).as_py():
        raise fail(cell, f"the {name} may mark decimals or thousands")


def _column(table: Table, j: int) -> np.ndarray:
    column = table.columns[j]
    try:
        numbers = _parse(column) if is_text(column) else _stored(column)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"Column {table.title(j)} holds {column.type}, which is neither numbers nor lists of "
            "numbers of one length. Remove the column, or convert it."
        ) from error
    finite = np.isfinite(numbers).reshape(len(column), -1).all(axis=1)
    if not finite.all():
        row = int(finite.argmin())
        value = column[row].as_py()
        problem = "is empty" if value in (None, "") else f"has {repr(value)[:60]}"
        raise InputError(
            f"{table.where(row)}, column {table.title(j)} {problem}, but needs a finite number. "
            "Write a plain number there, or remove the row or the column."
        )
    return numbers


def _parse(column: pa.Array) -> np.ndarray:
    """NaN where a cell is no number."""
    try:
        numbers = pc.replace_substring(column, ",", ".").cast(pa.float64())
    except pa.ArrowInvalid:
        for old, new in ((",", "."), ("−", "-"), ("(?i)^true$", "1"), ("(?i)^false$", "0")):
            column = pc.replace_substring_regex(column, old, new)
        is_number = pc.match_substring_regex(column, DECIMAL)
        numbers = pc.if_else(is_number, column, None).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def _stored(column: pa.Array) -> np.ndarray:
    if pa.types.is_nested(column.type) and hasattr(column.type, "value_type"):
        lengths = pc.list_value_length(column).fill_null(-1).to_numpy()
        if lengths.min() != lengths.max() or lengths.min() < 1:
            raise ValueError("uneven lists")
        return _stored(column.flatten()).reshape(len(column), -1)
    dtype = pa.float32() if column.type == pa.float32() else pa.float64()
    return column.cast(dtype, safe=False).to_numpy(zero_copy_only=False)
