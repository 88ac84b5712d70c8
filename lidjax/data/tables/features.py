"""Reads a table in which each row holds the features of one node."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lidjax.data.attributes import are_captions
from lidjax.data.coding import allows_gaps, fill_gaps
from lidjax.data.nodes import Ids, build
from lidjax.data.part import Part, Request
from lidjax.data.tables import names
from lidjax.data.tables.cells import distinct_values, holds_words, read_text_column
from lidjax.data.tables.ids import describe_ids, find_id_column, read_unique_ids, was_named
from lidjax.data.tables.labels import find_columns
from lidjax.data.tables.numbers import Block, holds_lists, read_numbers
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

_MOST_CATEGORIES = 1000  # In one column. One-hot columns are dense.
_REMEDY = " See also --fill-median for gaps, --one-hot for categories, and --ignore-columns."


def read_features(table: Table, request: Request) -> Part:
    """Every column is a feature, but for the ids, the labels, row numbers and words."""
    options = request.options
    id_column, label_columns = _find_ids_and_labels(table, request)
    ignored = [table.require("--ignore-columns", name) for name in options.ignore_columns]
    if table.names[:1] and table.names[0] in names.INDEX_NAMES:
        ignored.append(0)
    free = table.others([id_column, *label_columns, *ignored])
    categories = _find_categories(table, free, request)
    words = [j for j in free if j not in categories and holds_words(table, j)]
    numeric = table.others([id_column, *label_columns, *ignored, *categories, *words])
    if not numeric and not categories:
        raise InputError(
            f"There is no column of numbers. Add one, as in {names.EXAMPLES['features']!r}, "
            "or code columns of words with --one-hot."
        )

    ids = read_unique_ids(table, id_column)
    blocks = read_numbers(table, numeric, allow_gaps=allows_gaps(options), remedy=_REMEDY)
    feature_names = [
        name for j, block in zip(numeric, blocks, strict=True) for name in _names(table, j, block)
    ]
    notes = [*table.notes, *_column_notes(table, request, id_column, numeric, words)]
    coding: dict[str, Any] = {}
    if numeric:
        x = np.hstack(blocks)
        _check_last_row_is_no_total(table, ids, x)
        if allows_gaps(options):
            x, coding["medians"], fill_notes = fill_gaps(x, feature_names, options)
            notes += fill_notes
        blocks = [x]
    for column, values in categories.items():
        block, unseen_notes = _one_hot(table, column, values)
        blocks.append(block)
        notes += unseen_notes
        feature_names += [f"{table.name(column)}={value}" for value in values]
        coding.setdefault("categories", {})[table.name(column)] = values

    phrases = [describe_ids(table, id_column)]
    if numeric:
        phrases.append(f"features in {table.titles(numeric)}")
    if categories:
        phrases.append(f"one-hot features from {table.titles(list(categories))}")
    reading = table.reading(*phrases, skipped=table.others([id_column, *numeric, *categories]))
    x = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
    dataset = dataclasses.replace(
        build(features=x, ids=ids, notes=notes, reading=reading),
        feature_names=tuple(feature_names) if table.names else (),
        feature_coding=coding,
    )
    return Part(
        dataset, "array" if id_column is None else "list", has_id_column=was_named(table, request)
    )


def _find_ids_and_labels(table: Table, request: Request) -> tuple[int | None, list[int]]:
    """The column of ids, and those of the labels, which must never become features."""
    if request.holds_labels:
        return find_columns(table, request)
    labels = [j for j, name in enumerate(table.names) if name in request.options.label_columns]
    if any(holds_lists(table, column) for column in range(min(table.num_columns, 3))):
        labels += names.columns_named(names.EXACT_LABEL, table.names)  # Geom-GCN's layout.
    return find_id_column(table, request, labels), labels


def _find_categories(table: Table, free: list[int], request: Request) -> dict[int, list[str]]:
    """The columns to code one-hot, each with its categories."""
    options = request.options
    if "categories" in options.feature_coding:
        stored = options.feature_coding["categories"]
        return {table.require("--one-hot", name): values for name, values in stored.items()}
    if options.one_hot == ("all",) and "all" not in table.names:
        columns = [column for column in free if _is_category(table, column)]
    else:
        columns = [table.require("--one-hot", name) for name in options.one_hot]
    categories = {j: sorted(distinct_values(table, j).to_pylist()) for j in columns}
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


def _is_category(table: Table, column: int) -> bool:
    """Whether a column holds words, but neither the labels nor each node's own name."""
    if not holds_words(table, column) or names.fits(names.EXACT_LABEL, table.name(column)):
        return False
    return not are_captions(len(distinct_values(table, column)), table.num_rows)


def _one_hot(table: Table, column: int, categories: list[str]) -> tuple[Block, list[str]]:
    """A column for each category. An empty cell, or an unknown category, gives a row of zeros."""
    cells = read_text_column(table, column)
    codes = pc.index_in(cells, pa.array(categories, pa.large_string())).fill_null(-1).to_numpy()
    block = (codes[:, None] == np.arange(len(categories))).astype(np.float32)
    unseen = [value for value in cells.filter(codes < 0).to_pylist() if value]
    if not unseen:
        return block, []
    return block, [
        f"Column {table.title(column)} has new categories, which were coded as zeros: "
        f"{len(unseen):,} rows, such as {unseen[0]!r}."
    ]


def _names(table: Table, column: int, block: Block) -> list[str]:
    name, width = table.name(column), block.shape[1]
    return [name] if width == 1 else [f"{name}[{index}]" for index in range(width)]


def _column_notes(
    table: Table, request: Request, id_column: int | None, numeric: list[int], words: list[int]
) -> list[str]:
    notes = []
    if words:
        notes.append(
            f"Ignored for holding words: {table.titles(words)}. --one-hot codes categories."
        )
    is_assumed = any(table.names[:1]) and not was_named(table, request)
    if id_column is not None and is_assumed and not names.fits(names.ID, table.name(id_column)):
        notes.append(
            f"Column {table.title(id_column)} was read as the ids. "
            "If it is a feature, give --no-ids features or --id-column."
        )
    is_first_assumed = id_column == 0 and not was_named(table, request)
    if is_first_assumed and 1 in numeric and _ids_may_follow_row_numbers(table):
        notes.append(
            f"Column 1 only counts the rows, but was read as the ids. Column {table.title(1)} has "
            f"a different value in each row. If it holds the ids, give --id-column {table.name(1)}."
        )
    for column in numeric if table.names else []:
        if names.fits(names.EXACT_LABEL, table.names[column]):
            notes.append(
                f"Column {table.title(column)} is a feature. If it holds labels, "
                "give --label-column or --ignore-columns."
            )
    return notes


def _ids_may_follow_row_numbers(table: Table) -> bool:
    """Whether an unnamed count of the rows precedes a column of distinct whole numbers.

    pandas and R save a frame so, whether that column holds ids or a feature such as a rank.
    """
    if not table.names or table.names[0] not in names.INDEX_NAMES:
        return False
    second = distinct_values(table, 1)
    if len(second) < table.num_rows or not pc.all(pc.utf8_is_digit(second)).as_py():
        return False
    first = distinct_values(table, 0).to_pylist()
    counts = ([str(start + row) for row in range(table.num_rows)] for start in (0, 1))
    return first in counts


def _check_last_row_is_no_total(table: Table, ids: Ids | None, x: Block) -> None:
    if ids is None or len(x) < 3 or "total" not in ids[-1].lower():
        return
    if np.allclose(x[-1], np.nansum(x[:-1], axis=0), rtol=0.01):
        raise InputError(f"{table.where(len(x) - 1)} is the total of the others. Remove it.")
