"""Reads a table in which each row holds the label of one node."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lidjax.data.attributes import are_captions
from lidjax.data.labels import PLACEHOLDERS, REGRESSION_HINT
from lidjax.data.nodes import build
from lidjax.data.part import Part, Request
from lidjax.data.tables import names
from lidjax.data.tables.cells import (
    distinct_values,
    holds_fractions,
    holds_words,
    is_binary,
    look_alike_notes,
    read_text_column,
)
from lidjax.data.tables.ids import (
    describe_ids,
    find_id_column,
    read_ids,
    read_unique_ids,
    to_numpy,
    was_named,
)
from lidjax.data.tables.label_lists import read_label_lists
from lidjax.data.tables.numbers import holds_lists, read_numbers
from lidjax.data.tables.splits import find_split_columns, with_splits
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

_FEWEST_ROWS_TO_JUDGE = 5  # With fewer labelled nodes, a class for each is no surprise.
_MOST_NUMBERED_CLASSES = 20  # Past this, labels that are numbers may well be a quantity.


def read_labels(table: Table, request: Request) -> Part:
    """Reads one class, or for other tasks one row of targets, for each node."""
    task = request.options.task
    id_column, columns = find_columns(table, request)
    notes, class_names = list(table.notes), [table.name(column) for column in columns]
    values: Any
    are_lists = task == "multilabel" and not _are_indicators(table, columns)
    ids = None if are_lists else read_unique_ids(table, id_column, request.role)
    if are_lists:
        ids, values, class_names = read_label_lists(table, id_column, columns)
    elif task == "classification" and len(columns) == 1:
        values, class_names = to_numpy(read_text_column(table, columns[0])), []
        notes += _check_classes(table, columns[0], request)
    else:
        values = np.hstack(read_numbers(table, columns, allow_gaps=True))
        values = np.nan_to_num(values) if task == "classification" else values

    kind = "one-hot labels" if task == "classification" and len(columns) > 1 else "labels"
    reading = table.reading(
        describe_ids(table, id_column),
        f"{kind} in {table.titles(columns)}",
        skipped=[] if request.holds_labels else table.others([id_column, *columns]),
    )
    dataset = build(
        labels=values, ids=ids, class_names=class_names, task=task, notes=notes, reading=reading
    )
    part = Part(
        dataset,
        "array" if id_column is None else "list",
        has_id_column=was_named(table, request),
        label_names=tuple(table.names[column] for column in columns if table.names),
    )
    if dataset.num_nodes < table.num_rows and id_column is not None:
        table = _one_row_for_each_node(table, id_column, request)
    return with_splits(part, table, request)


def _one_row_for_each_node(table: Table, id_column: int, request: Request) -> Table:
    """Of a table with a row for each label. A node's rows must agree on its part of a split."""
    ids = read_ids(table, id_column)
    first_rows = pc.index_in(ids, ids).to_numpy()
    for column in find_split_columns(table, request):
        cells = read_text_column(table, column)
        if (row := pc.index(pc.equal(cells, cells.take(first_rows)), False).as_py()) >= 0:
            raise InputError(
                f"{table.where(row)}, column {table.title(column)} puts node {ids[row].as_py()!r} "
                "in a second part of the split. Keep each node in one."
            )
    return table.take(np.unique(first_rows))


def _are_indicators(table: Table, columns: list[int]) -> bool:
    """Whether each column stands for one label, as opposed to naming labels."""
    if len(columns) == 1:
        return is_binary(table, columns[0])
    return not all(holds_words(table, column) for column in columns)


def find_columns(table: Table, request: Request) -> tuple[int | None, list[int]]:
    """The column of ids, if there is one, and the columns of labels."""
    columns = [table.require("--label-column", name) for name in request.options.label_columns]
    named = columns or names.columns_named(names.LABEL, table.names)
    splits = find_split_columns(table, request)
    taken = named if len(named) < table.num_columns else named[-1:]
    id_column = find_id_column(table, request, [*taken, *splits])
    if id_column in columns:
        raise InputError(
            f"Column {table.title(id_column or 0)} cannot hold both the ids and the labels. "
            "Check --label-column and --id-column."
        )
    if columns:
        return id_column, columns
    free = table.others([id_column])
    if len(free) > 1 and table.names[:1] and table.names[0] in names.INDEX_NAMES:
        free = table.others([id_column, 0])
    if not free:
        raise InputError("There are ids but no labels. Add them, as in 'id,label'.")
    free = [column for column in free if column not in splits] or free
    if len(free) == 1:
        return id_column, free
    return id_column, _choose_by_name(table, free, request) or _choose_by_values(
        table, free, request
    )


def _choose_by_name(table: Table, free: list[int], request: Request) -> list[int]:
    """The column with the most exact name for a label, unless it only holds captions."""
    for pattern in names.LABEL_RANKS:
        columns = [column for column in names.columns_named(pattern, table.names) if column in free]
        if request.options.task == "classification":
            columns = [column for column in columns if not _is_caption(table, column, free)]
        elif len(columns) > 1:
            return []
        if any(not _group_alike(table, columns[0], other) for other in columns[1:]):
            raise _several_readings(table, columns)
        if columns:
            return columns[:1]
    return []


def _choose_by_values(table: Table, free: list[int], request: Request) -> list[int]:
    """Without a name to go by, the values must leave only one reading."""
    task = request.options.task
    may_all_be_labels = not request.holds_labels and task != "regression"
    if may_all_be_labels and all(is_binary(table, column) for column in free):
        rows = np.hstack(read_numbers(table, free, allow_gaps=True))
        if task == "multilabel" or (np.nansum(rows, axis=1) <= 1).all():
            return free
    if task != "classification":
        raise _several_readings(table, free)

    words = [column for column in free if holds_words(table, column)]
    if not table.names and words[:1] == free[:1]:
        return free[:1]  # An id, a class and remarks.
    if len(free) > 2 and words == free[-1:] and (request.holds_labels or not table.names):
        return words  # An id, features and a class, as LINQS publishes them.
    plausible = [column for column in free if _may_hold_classes(table, column)]
    if len(plausible) == 1:
        return plausible
    if not request.holds_labels and [column for column in plausible if column in words] == free[:1]:
        return free[:1]  # An id, a class in words, and numbers such as a year.
    if not plausible and table.num_rows < _FEWEST_ROWS_TO_JUDGE:
        return free[:1]
    raise _several_readings(table, plausible or free)


def _several_readings(table: Table, columns: list[int]) -> InputError:
    return InputError(
        f"The labels may be in any of the {table.titles(columns)}. Say which with --label-column, "
        f"as in --label-column {table.as_option(columns[-1:])}."
    )


def _differs_for_each_node(table: Table, column: int) -> bool:
    num_filled = pc.sum(pc.not_equal(read_text_column(table, column), "")).as_py()
    return are_captions(len(distinct_values(table, column)), num_filled)


def _may_hold_classes(table: Table, column: int) -> bool:
    if holds_lists(table, column) or holds_fractions(table, column):
        return False
    num_distinct = len(distinct_values(table, column))
    return num_distinct > 0 and not are_captions(num_distinct, table.num_rows)


def _is_caption(table: Table, column: int, free: list[int]) -> bool:
    """Whether a column names each node, as Gephi's "Label" does, beside one that has classes."""
    if pa.types.is_nested(table.columns[column].type) or not _differs_for_each_node(table, column):
        return False
    others = [other for other in names.columns_named(names.LABEL, table.names) if other in free]
    has_rival = any(_may_hold_classes(table, other) for other in others if other != column)
    return has_rival or (
        table.num_rows >= _FEWEST_ROWS_TO_JUDGE and not holds_fractions(table, column)
    )


def _group_alike(table: Table, first: int, second: int) -> bool:
    """Whether two columns group the rows in the same way, as a class's number and name do."""
    codes = [read_text_column(table, j).dictionary_encode().indices for j in (first, second)]
    return codes[0].equals(codes[1])


def _check_classes(table: Table, column: int, request: Request) -> list[str]:
    """Refuses a quantity and a class for every node, and returns notes on lesser doubts."""
    classes = distinct_values(table, column).to_pylist()
    title, notes = table.title(column), []
    differs_for_each_node = _differs_for_each_node(table, column)
    is_many = len(classes) > _MOST_NUMBERED_CLASSES
    if holds_fractions(table, column):
        if is_many or 2 * len(classes) > table.num_rows:
            raise InputError(
                f"Column {title} holds a quantity, not classes: {len(classes):,} different "
                f"numbers, such as {classes[0]}. Name a column of classes with --label-column. "
                f"{REGRESSION_HINT}"
            )
        notes.append(f"Each number in column {title} was read as a class. {REGRESSION_HINT}")
    elif differs_for_each_node and len(classes) >= _FEWEST_ROWS_TO_JUDGE:
        finding = f"Column {title} gives nearly every node a class of its own"
        if not request.options.label_columns:
            raise InputError(
                f"{finding}, such as {classes[0]!r}. Name the column of classes with "
                f"--label-column, even if it is this one. {REGRESSION_HINT}"
            )
        notes.append(f"{finding}.")
    elif is_many and len(classes) ** 2 > table.num_rows and all(map(str.isdigit, classes)):
        notes.append(
            f"The {len(classes):,} numbers in column {title} were read as classes. "
            + REGRESSION_HINT
        )

    words = [name for name in classes if not re.fullmatch(r"[-+]?\d[\d.,eE+]*", name, re.ASCII)]
    if len(words) == 1 and len(classes) > 2 and words[0].lower() not in PLACEHOLDERS:
        notes.append(f"{words[0]!r} was read as a class, though all others are numbers.")
    return notes + look_alike_notes(distinct_values(table, column), "Labels")
