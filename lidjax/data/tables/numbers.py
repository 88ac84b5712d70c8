"""Reads a table's columns as a matrix of numbers. A column of lists gives several columns."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from lidjax.data.limits import check_size
from lidjax.data.tables.cells import distinct_values, holds_dates, is_missing, is_text
from lidjax.data.tables.decimals import check_decimal_mark, parse_numbers
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

Block = Float[np.ndarray, "rows values"]
# "[0.1, 0.2]", "[ 0.1 0.2]" or "0,1,0", but not the decimal "0,1" or the thousands "1,234,567".
_LIST = re.compile(
    r"(?s)\[\s*(np\.\w+\()?[-+.\d].*\]"
    r"|(?![-+]?[1-9]\d?\d?(,\d\d\d)+(\.\d+)?$)[-+\d.eE]+(, ?[-+\d.eE]+){2,}"
)
# Meant as a number, even if it cannot be read as one: "1 234", "$5", "12 kg" or "[0.5, 1".
_LIKE_A_NUMBER = r"(?i)^(\PL*\d(\PL|e[-+]?\d)*\S{0,3}|true|false|[-+]?inf)$"
_PLAIN_NUMBER = re.compile(r"-?\d+\.\d+|\d")  # Spares a wide table a look at every cell.
_NUMBER_KINDS = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_boolean,
)
# Geom-GCN's mark on a column that lists which features are 1, as in "feature(feature_amount:931)".
_INDEX_LIST = re.compile(r"feature_amount:(\d{1,9})")


def read_numbers(
    table: Table, columns: Sequence[int], *, allow_gaps: bool = False, remedy: str = ""
) -> list[Block]:
    """A block of numbers for each column.

    Args:
        table: The table.
        columns: Which columns to read.
        allow_gaps: Whether a missing value is NaN, and not refused.
        remedy: What a refusal suggests besides correcting the cell.
    """
    check_size("values", table.num_rows * len(columns))
    lists = {column for column in columns if holds_lists(table, column)}
    text = [j for j in columns if is_text(table.columns[j]) and j not in lists]
    check_decimal_mark(table, text)
    blocks = []
    for column in columns:
        block = _split_lists(table, column) if column in lists else _read_column(table, column)
        is_bad = ~np.isfinite(block).all(axis=1)
        if allow_gaps and is_bad.any():
            is_bad &= ~is_missing(table.columns[column])
        if is_bad.any():
            row = int(is_bad.argmax())
            value = table.columns[column][row].as_py()
            problem = "is empty" if value in (None, "") else f"has {repr(value)[:60]}"
            raise InputError(
                f"{table.where(row)}, column {table.title(column)} {problem}, but needs a finite "
                f"number. Write a plain number there, or remove the row or the column.{remedy}"
            )
        blocks.append(block)
    return blocks


def holds_lists(table: Table, column: int) -> bool:
    """Whether each cell of a text column is a list of numbers."""
    cells = table.columns[column]
    if not is_text(cells):
        return False
    return bool(_INDEX_LIST.search(table.name(column)) or _LIST.fullmatch(_first_filled(cells)))


def holds_numbers(table: Table, column: int) -> bool:
    """Whether a column is meant as numbers or lists of them, and not as words, dates or records."""
    cells = table.columns[column]
    if not is_text(cells):
        kind = cells.type
        while hasattr(kind, "value_type"):
            kind = kind.value_type
        return any(is_kind(kind) for is_kind in _NUMBER_KINDS)
    if holds_lists(table, column) or _PLAIN_NUMBER.fullmatch(cells[0].as_py() or ""):
        return True
    if holds_dates(table, column):
        return False
    values = distinct_values(table, column)
    values = values.filter(pa.array(~is_missing(values)))
    num_numbers = pc.sum(pc.match_substring_regex(values, _LIKE_A_NUMBER)).as_py() or 0
    return 2 * num_numbers >= len(values)


def vector_length(table: Table, column: int) -> int:
    """How many numbers the first row has in a column of numbers."""
    if holds_lists(table, column) and (stated_width := _INDEX_LIST.search(table.name(column))):
        return int(stated_width[1])
    if holds_lists(table, column):
        return len(re.findall(r"[^\s,\[\]]+", _first_filled(table.columns[column])))
    first = table.columns[column][0].as_py()
    return len(first) if isinstance(first, list) else 1


def _first_filled(cells: pa.Array) -> str:
    return next(filter(None, (cell.as_py() for cell in cells[:100])), "")


def _read_column(table: Table, column: int) -> Block:
    cells = table.columns[column]
    try:
        numbers = parse_numbers(cells) if is_text(cells) else _stored_numbers(cells)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"Column {table.title(column)} holds {cells.type}, which is neither numbers nor lists "
            "of numbers of one length. Convert it, or leave it out with --ignore-columns."
        ) from error
    return numbers.reshape(len(cells), -1)


def _stored_numbers(cells: pa.Array) -> np.ndarray:
    if pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type"):
        lengths = pc.list_value_length(cells).fill_null(-1).to_numpy()
        if lengths.min() != lengths.max() or lengths.min() < 1:
            raise ValueError("uneven lists")
        return _stored_numbers(cells.flatten()).reshape(len(cells), -1)
    dtype = pa.float32() if cells.type == pa.float32() else pa.float64()
    return cells.cast(dtype, safe=False).to_numpy(zero_copy_only=False)


def _split_lists(table: Table, column: int) -> Block:
    cells = table.columns[column].fill_null("")
    if "(" in _first_filled(cells):  # A list of NumPy's scalars prints as [np.float32(0.5)].
        cells = pc.replace_substring_regex(cells, r"np\.\w+\(|\)", "")
    cells = pc.utf8_trim(cells, "[] \n")
    lists = pc.split_pattern_regex(cells, r"\s*,\s*|\s+")
    values, lengths = parse_numbers(lists.flatten()), pc.list_value_length(lists).to_numpy()
    if stated_width := _INDEX_LIST.search(table.name(column)):
        rows = np.repeat(np.arange(table.num_rows), lengths)
        is_index = (values >= 0) & (values == np.floor(values)) & np.isfinite(values)
        width = max(int(stated_width[1]), int(values[is_index].max(initial=0)) + 1)
        check_size("values", table.num_rows * width)
        block = np.zeros((table.num_rows, width))
        block[rows[is_index], values[is_index].astype(int)] = 1
        is_given = pc.not_equal(lists.flatten(), "").to_numpy(zero_copy_only=False)
        block[rows[is_given & ~is_index]] = np.nan  # The caller then names the cell.
        return block
    if (is_uneven := lengths != lengths[0]).any():
        row = int(is_uneven.argmax())
        raise InputError(
            f"{table.where(row)}, column {table.title(column)} lists {lengths[row]:,} numbers, but "
            f"the first row lists {lengths[0]:,}. Give every row the same number."
        )
    return values.reshape(table.num_rows, -1)
