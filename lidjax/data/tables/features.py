"""Reads a table in which each row holds the features of one node."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow.compute as pc

from lidjax.data.coding import allows_gaps, fill_gaps
from lidjax.data.nodes import Ids, build, column_names
from lidjax.data.part import Part, Request
from lidjax.data.tables import names
from lidjax.data.tables.categories import one_hot
from lidjax.data.tables.cells import distinct_values
from lidjax.data.tables.feature_columns import choose_features
from lidjax.data.tables.ids import describe_ids, find_id_column, read_unique_ids, was_named
from lidjax.data.tables.labels import find_columns
from lidjax.data.tables.numbers import Block, holds_lists, read_numbers
from lidjax.data.tables.splits import with_splits
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

_REMEDY = " See also --fill-median for gaps, --one-hot for categories, and --ignore-columns."


def read_features(table: Table, request: Request) -> Part:
    """Reads the columns that `choose_features` picks, the numbers first and then the categories."""
    options = request.options
    id_column, label_columns = _find_ids_and_labels(table, request)
    numeric, categories, column_notes = choose_features(table, request, [id_column, *label_columns])
    if not numeric and not categories:
        raise InputError(
            f"There is no column of numbers. Add one, as in {names.EXAMPLES['features']!r}, "
            "or code columns of words with --one-hot."
        )

    ids = read_unique_ids(table, id_column, request.role)
    blocks = read_numbers(table, numeric, allow_gaps=allows_gaps(options), remedy=_REMEDY)
    feature_names = [
        name
        for column, block in zip(numeric, blocks, strict=True)
        for name in column_names(table.name(column), block.shape[1])
    ]
    notes = [*table.notes, *column_notes, *_id_notes(table, request, id_column, numeric)]
    coding: dict[str, Any] = {}
    if numeric:
        x = np.hstack(blocks)
        _check_last_row_is_no_total(table, ids, x)
        if allows_gaps(options):
            x, coding["medians"], fill_notes = fill_gaps(x, feature_names, options)
            notes += fill_notes
        blocks = [x]
    for column, values in categories.items():
        block, unseen_notes = one_hot(table, column, values)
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
    part = Part(
        dataset, "array" if id_column is None else "list", has_id_column=was_named(table, request)
    )
    return with_splits(part, table, request)


def _find_ids_and_labels(table: Table, request: Request) -> tuple[int | None, list[int]]:
    """The column of ids, and those of the labels, which must never become features."""
    if request.holds_labels:
        return find_columns(table, request)
    labels = [j for j, name in enumerate(table.names) if name in request.options.label_columns]
    if any(holds_lists(table, column) for column in range(min(table.num_columns, 3))):
        labels += names.columns_named(names.EXACT_LABEL, table.names)  # Geom-GCN's layout.
    return find_id_column(table, request, labels), labels


def _id_notes(
    table: Table, request: Request, id_column: int | None, numeric: list[int]
) -> list[str]:
    notes = []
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
            f"a different value in each row. If it holds the ids, give --id-column "
            f"{table.as_option([1])}."
        )
    return notes


def _ids_may_follow_row_numbers(table: Table) -> bool:
    """Whether an unnamed column of row numbers precedes a column of distinct whole numbers.

    pandas and R save a frame so, whether that column holds ids or a feature such as a rank.
    """
    if not table.names or table.names[0] not in names.INDEX_NAMES:
        return False
    second = distinct_values(table, 1)
    if len(second) < table.num_rows or not pc.all(pc.utf8_is_digit(second)).as_py():
        return False
    return bool(pc.all(pc.utf8_is_digit(distinct_values(table, 0))).as_py())


def _check_last_row_is_no_total(table: Table, ids: Ids | None, x: Block) -> None:
    if ids is None or len(x) < 3 or "total" not in ids[-1].lower():
        return
    if np.allclose(x[-1], np.nansum(x[:-1], axis=0), rtol=0.01):
        raise InputError(f"{table.where(len(x) - 1)} is the total of the others. Remove it.")
