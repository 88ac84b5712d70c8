"""Chooses which of a table's columns are features."""

import re
from typing import NamedTuple

from lidjax.data.part import Request
from lidjax.data.tables import names
from lidjax.data.tables.categories import find_categories
from lidjax.data.tables.cells import holds_dates, is_text
from lidjax.data.tables.numbers import holds_numbers, vector_length
from lidjax.data.tables.splits import find_split_columns
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

# Names that a feature is unlikely to have, and what to do if the column is none.
_DOUBTS = {
    names.EXACT_LABEL: "If it holds labels, give --label-column or --ignore-columns.",
    names.SPLIT: "If it holds a split, give --split-column or --ignore-columns.",
    names.EXACT_ID: "If it holds ids, give --id-column or --ignore-columns.",
}


class Choice(NamedTuple):
    """The columns of numbers, those to code one-hot with their categories, and notes."""

    numeric: list[int]
    categories: dict[int, list[str]]
    notes: list[str]


def choose_features(table: Table, request: Request, reserved: list[int | None]) -> Choice:
    """The columns that a run was trained on, else those that the user names, else all that suit.

    Args:
        table: The table.
        request: What it is read for.
        reserved: The columns of the ids and the labels.
    """
    options = request.options
    has_row_numbers = bool(table.names) and table.names[0] in names.INDEX_NAMES
    free = table.others([*reserved, 0 if has_row_numbers else None])
    if trained := _trained_columns(table, request, free):
        extra = [column for column in free if column not in trained]
        note = f"The run was not trained on these, and ignores them: {table.titles(extra)}."
        return _all_of(table, request, trained, [note] if extra else [])

    ignored = {table.require("--ignore-columns", name) for name in options.ignore_columns}
    free = [column for column in free if column not in ignored]
    if not options.feature_columns:
        return _all_that_suit(table, request, free)
    wanted = {table.require("--feature-columns", name) for name in options.feature_columns}
    if taken := sorted(wanted.difference(free)):
        raise InputError(
            f"--feature-columns names {table.titles(taken)}, which holds the ids or the labels, "
            "or is ignored. Leave it out, or give --no-ids features if the table has no ids."
        )
    return _all_of(table, request, sorted(wanted), [])


def _trained_columns(table: Table, request: Request, free: list[int]) -> list[int]:
    coding = request.options.feature_coding
    if not table.names or not coding.get("names"):
        return []
    vectors = {re.sub(r"\[\d+\]$", "", name) for name in coding["names"]}
    trained = {*coding["names"], *vectors, *coding.get("categories", {})}
    return [column for column in free if table.name(column) in trained]


def _all_of(table: Table, request: Request, columns: list[int], notes: list[str]) -> Choice:
    categories = find_categories(table, request, columns)
    return Choice([column for column in columns if column not in categories], categories, notes)


def _all_that_suit(table: Table, request: Request, free: list[int]) -> Choice:
    one_hot = {table.find(name) for name in request.options.one_hot}
    splits = [j for j in find_split_columns(table, request) if j in free and j not in one_hot]
    folders = [j for j in table.folder_columns if j in free and j not in one_hot]
    free = [column for column in free if column not in splits and column not in folders]
    categories = find_categories(table, request, free)
    others = [j for j in free if j not in categories and not holds_numbers(table, j)]
    numeric = sorted(set(free).difference(categories, others))
    words = [j for j in others if is_text(table.columns[j]) and not holds_dates(table, j)]

    # Beside an embedding, a few lone numbers describe the row, as a count of its tokens does.
    lengths = {column: vector_length(table, column) for column in numeric}
    lone = [column for column in numeric if lengths[column] == 1]
    longest = max(lengths.values(), default=1)
    beside_vectors = lone if len(lone) < longest else []
    numeric = sorted(set(numeric).difference(beside_vectors))

    to_add = "--feature-columns names all that are features."
    left_out = (
        ("holding words", words, "--one-hot codes categories."),
        ("holding no numbers", [j for j in others if j not in words], "Convert any that count."),
        ("holding a split", splits, to_add),
        ("naming the folders of the parts", folders, to_add),
        ("standing beside a vector", beside_vectors, to_add),
    )
    notes = [
        f"Ignored for {why}: {table.titles(js)}. {remedy}" for why, js, remedy in left_out if js
    ]
    notes += [
        f"Column {table.title(column)} is a feature. {remedy}"
        for pattern, remedy in _DOUBTS.items()
        for column in names.columns_named(pattern, table.names)
        if column in numeric or column in categories
    ]
    return Choice(numeric, categories, notes)
