"""Reads a table's column as text, and says what kind of values it holds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool

from lidjax.data.labels import MISSING
from lidjax.data.tables.decimals import FRACTION, NUMBER
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

_BINARY = ("0", "1", "0.0", "1.0", "0,0", "1,0", "true", "false")
_DATE = r"^(\d{1,4}[-/]\d\d?[-/]\d{1,4}|\d\d?\.\d\d?\.\d{2,4})([ T]|$)"
_WHOLE_OR_EXPONENT = r"^(0|[1-9]\d{0,14}|\d(\.\d+)?[eE]\+(0\d|1[0-4]))$"
_WHOLE_FLOAT = r"^-?\d+[.,]0+$"


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def is_missing(cells: pa.Array) -> Bool[np.ndarray, "rows"]:
    """Which cells are empty, or say that their value is missing."""
    if is_text(cells):
        missing = pc.is_in(pc.utf8_lower(cells.fill_null("")), pa.array(["", *MISSING]))
    else:
        missing = cells.is_null(nan_is_null=True)
    return missing.to_numpy(zero_copy_only=False)


def read_text_column(table: Table, column: int) -> pa.Array:
    """A column as text, which is empty where a value is missing."""
    try:
        cells = table.columns[column].cast(pa.large_string()).fill_null("")
        cells.validate(full=True)
    except pa.ArrowException as error:
        raise InputError(
            f"Column {table.title(column)} holds {table.columns[column].type}. "
            "Give text or whole numbers."
        ) from error
    if (row := pc.index(pc.match_substring(cells, "\n"), True).as_py()) >= 0:
        raise InputError(
            f"{table.where(row)}, column {table.title(column)} runs over several lines. "
            "Remove the line break, or the stray quote."
        )
    return cells


def distinct_values(table: Table, column: int) -> pa.Array:
    """The different values of a column as text, without the empty one. Lists have none."""
    try:
        values = pc.unique(table.columns[column]).cast(pa.large_string())
    except pa.ArrowException:
        return pa.array([], pa.large_string())
    return values.filter(pc.not_equal(values, ""))


def holds_words(table: Table, column: int) -> bool:
    """Whether a column has words and not a single number."""
    cells = table.columns[column]
    first = cells[0].as_py() if is_text(cells) else "0"
    if first and NUMBER.fullmatch(first) and first.lower() not in MISSING:
        return False  # The quick way out for a table of thousands of columns.
    has_number = pc.any(pc.match_substring_regex(cells, r"(?i)^(\W*\d|true$|false$)")).as_py()
    return not has_number and not is_missing(cells).all()


def holds_dates(table: Table, column: int) -> bool:
    """Whether a column begins with dates."""
    cells = table.columns[column][:100]
    if not is_text(cells):
        return pa.types.is_temporal(cells.type)
    filled = cells.filter(pa.array(~is_missing(cells)))
    return _all_match(filled, _DATE)


def is_binary(table: Table, column: int) -> bool:
    values = distinct_values(table, column)[:20].to_pylist()
    return bool(values) and all(value.lower() in (*_BINARY, *MISSING) for value in values)


def holds_fractions(table: Table, column: int) -> bool:
    """Whether a column begins with numbers, of which some are not whole."""
    cells = table.columns[column][:100]
    if not (is_text(cells) or pa.types.is_floating(cells.type)):
        return False
    values = [str(value) for value in cells.to_pylist() if value not in (None, "")]
    fractions = [
        value.replace(",", ".").replace("−", "-") for value in filter(FRACTION.fullmatch, values)
    ]
    return all(map(NUMBER.fullmatch, values)) and not all(float(f).is_integer() for f in fractions)


def as_whole_numbers(cells: pa.Array) -> pa.Array:
    """Writes 2.0 as 2 if the whole column is like that, and 1e+05 as 100000 among whole numbers.

    pandas and NumPy save floats in these ways, and R even its round integers.
    """
    if FRACTION.fullmatch(cells[0].as_py()) and _all_match(cells, _WHOLE_FLOAT):
        return pc.replace_substring_regex(cells, r"[.,]0+$", "")
    has_exponents = pc.any(pc.match_substring(cells, "+")).as_py()
    if has_exponents and _all_match(cells, _WHOLE_OR_EXPONENT):
        numbers = cells.cast(pa.float64())
        if pc.all(pc.equal(numbers, pc.floor(numbers))).as_py():
            return numbers.cast(pa.int64()).cast(pa.large_string())
    return cells


def look_alike_notes(values: pa.Array, what: str) -> list[str]:
    """A note if two of these different values were likely meant as one, as "Oslo" and "oslo"."""
    keys = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(values, "NFKC")), ".")
    first_alike = pc.index_in(keys, keys).to_numpy()
    if not len(repeats := np.flatnonzero(first_alike != np.arange(len(values)))):
        return []
    first, second = values.take([first_alike[repeats[0]], repeats[0]]).to_pylist()
    return [f"{what} that only look alike, as {first!r} and {second!r} do, were kept apart."]


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())
