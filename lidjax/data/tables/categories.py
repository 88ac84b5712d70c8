"""Codes a table's columns of categories one-hot."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lidjax.data.attributes import are_captions
from lidjax.data.coding import category_key
from lidjax.data.part import Request
from lidjax.data.tables import names
from lidjax.data.tables.cells import (
    distinct_values,
    holds_dates,
    is_text,
    look_alike_notes,
    read_text_column,
)
from lidjax.data.tables.numbers import Block, holds_numbers
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

_MOST_CATEGORIES = 1000  # In one column. One-hot columns are dense.


def find_categories(table: Table, request: Request, free: list[int]) -> dict[int, list[str]]:
    """The columns to code one-hot, each with its categories."""
    options = request.options
    if "categories" in options.feature_coding:
        stored = options.feature_coding["categories"]
        return {table.require("--one-hot", name): values for name, values in stored.items()}
    if options.one_hot == ("all",) and "all" not in table.names:
        columns = [column for column in free if _is_category(table, column)]
    else:
        columns = [table.require("--one-hot", name) for name in options.one_hot]
    categories = {column: _categories_in(table, column) for column in columns}
    for column, values in categories.items():
        if column not in free:
            raise InputError(
                f"--one-hot names column {table.title(column)}, which holds the ids or the labels, "
                "or is ignored. Name only columns of features."
            )
        if len(values) > _MOST_CATEGORIES:
            raise InputError(
                f"Column {table.title(column)} has {len(values):,} categories, but one-hot coding "
                f"takes at most {_MOST_CATEGORIES:,}. Merge some, or give --ignore-columns."
            )
    return categories


def one_hot(table: Table, column: int, categories: list[str]) -> tuple[Block, list[str]]:
    """A column for each category. An empty cell, or an unknown category, gives a row of zeros."""
    cells = read_text_column(table, column)
    values = pc.unique(cells)
    code_of = {category_key(value): code for code, value in enumerate(categories)}
    code_of |= {value: code for code, value in enumerate(categories)}
    value_codes = [code_of.get(v, code_of.get(category_key(v), -1)) for v in values.to_pylist()]
    codes = np.array(value_codes)[pc.index_in(cells, values).to_numpy()]
    block = (codes[:, None] == np.arange(len(categories))).astype(np.float32)
    unseen = [value for value in cells.filter(pa.array(codes < 0)).to_pylist() if value]
    notes = look_alike_notes(pa.array(categories, pa.large_string()), "Categories")
    if unseen:
        notes.append(
            f"Column {table.title(column)} has new categories, which were coded as zeros: "
            f"{len(unseen):,} rows, such as {unseen[0]!r}."
        )
    return block, notes


def _is_category(table: Table, column: int) -> bool:
    """Whether a column holds words, but neither the labels nor each node's own name."""
    is_words = is_text(table.columns[column]) and not holds_numbers(table, column)
    if (
        not is_words
        or holds_dates(table, column)
        or names.fits(names.EXACT_LABEL, table.name(column))
    ):
        return False
    return not are_captions(len(distinct_values(table, column)), table.num_rows)


def _categories_in(table: Table, column: int) -> list[str]:
    """Each category under the first of its spellings."""
    spellings: dict[str, str] = {}
    for value in sorted(distinct_values(table, column).to_pylist()):
        spellings.setdefault(category_key(value), value)
    return list(spellings.values())
