"""Reads text as numbers, written with decimal points or with decimal commas."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from lidjax.data.tables.table import Table
from lidjax.errors import InputError

# Any cell that stands where a number would, even if it only says that the number is missing.
NUMBER = re.compile(r"(?i)[-+−]?([\d.,]+(e[-+]?\d+)?|inf)|nan?|n/a|null|none|true|false")
FRACTION = re.compile(r"(?i)[-+−]?\d*[.,]\d+(e[-+]?\d+)?")
_DECIMAL = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def parse_numbers(cells: pa.Array) -> Float[np.ndarray, "rows"]:
    """NaN where a cell is no number. True is 1, and False is 0."""
    cells = pc.replace_substring(cells, ",", ".")
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        for old, new in (("−", "-"), ("(?i)^true$", "1"), ("(?i)^false$", "0")):
            cells = pc.replace_substring_regex(cells, old, new)
        is_number = pc.match_substring_regex(cells, _DECIMAL)
        numbers = pc.if_else(is_number, cells, None).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def check_decimal_mark(table: Table, columns: Sequence[int]) -> None:
    """Refuses a table in which 1,234 or 1.234 may be a thousand times larger or smaller."""
    text = [table.columns[column].cast(pa.large_string()) for column in columns]
    cells = pa.chunked_array(text, pa.large_string())
    # Semicolons are the separator where commas are decimal, so there the point is the odd mark.
    usual, odd, name = (",", ".", "point") if table.separator == ";" else (".", ",", "comma")
    has_odd_mark = pc.match_substring(cells, odd)
    if not pc.any(has_odd_mark).as_py():
        return
    odd_number = rf"^[-+−]?[\d.,]*[{odd}][\d.,]*([eE][-+]?\d+)?$"
    if (cell := pc.index(pc.match_substring_regex(cells, odd_number), True).as_py()) < 0:
        return

    thousands = rf"^[-+−]?[1-9]\d?\d?([{odd}]\d\d\d)+$"
    if pc.any(pc.match_substring_regex(cells, rf"\d[{usual}]\d")).as_py():
        problem = f"is at odds with the {usual!r} in the table's numbers"
    elif pc.all(pc.match_substring_regex(cells.filter(has_odd_mark), thousands)).as_py():
        problem = "may mark decimals or thousands"
    else:
        return
    column, row = divmod(cell, table.num_rows)
    raise InputError(
        f"{table.where(row)}, column {table.title(columns[column])}: in {cells[cell].as_py()!r}, "
        f"the {name} {problem}. Save the table with commas between values, decimal points, and "
        "no thousands separators."
    )
