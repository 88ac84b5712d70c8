"""Finds and reads the columns that say which nodes are for training, validation and testing."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool

from lidjax.data.dataset import Split
from lidjax.data.disk.files import about
from lidjax.data.labels import PLACEHOLDERS
from lidjax.data.nodes import Ids
from lidjax.data.part import Part, Request
from lidjax.data.splits import PARTS, check_disjoint
from lidjax.data.tables import names
from lidjax.data.tables.cells import (
    distinct_values,
    holds_words,
    is_binary,
    is_missing,
    read_text_column,
)
from lidjax.data.tables.decimals import parse_numbers
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

Masks = dict[str, Bool[np.ndarray, "rows"]]  # By part.

_WORDS = {"train": "train(?:ing)?", "val": "val(?:id|idate|idation)?|dev", "test": "test(?:ing)?"}
_PART = "|".join(f"(?P<{part}>{words})" for part, words in _WORDS.items())
_MASK = re.compile(rf"(?P<before>is|in|mask)?(?:{_PART})(?P<after>masks?|set)?(?P<number>\d*)")
_NO_PART = (*PLACEHOLDERS, "unused", "unassigned", "ignore", "ignored", "exclude", "excluded")
_MOST_VALUES = 6  # In a column of parts, which may have words such as "unused" too.


def find_split_columns(table: Table, request: Request) -> list[int]:
    """All columns that hold a split. None of them is a feature or a label unless it is named so."""
    groups = [_named_by_user(table, request), *_recognised(table, request)]
    return sorted({column for group in groups for column in group})


def with_splits(part: Part, table: Table, request: Request) -> Part:
    """Adds the splits of a table to what was read from it."""
    if request.options.split_files:
        return part
    is_asked_for = bool(request.options.split_columns)
    groups = [_named_by_user(table, request)] if is_asked_for else _recognised(table, request)
    splits, used, notes = [], [], []
    for columns in filter(None, groups):
        try:
            split = _read_split(table, columns, part.dataset.node_ids, is_asked_for)
        except InputError as error:
            if is_asked_for:
                raise
            notes.append(str(error))
        else:
            splits.append(split)
            used += columns
            notes += _unused_row_notes(table, columns, split)
    if used:
        part = part.reading(f"a split in {table.titles(used)}")
    if used and not is_asked_for:
        notes.append(f"The split in {table.titles(used)} is for training with data.split=own.")
    split_columns = tuple(table.name(column) for column in used)
    return part.with_dataset(splits=tuple(splits), split_columns=split_columns).noting(*notes)


def required_splits(table: Table, request: Request, id_column: int, ids: Ids) -> tuple[Split, ...]:
    """The splits of a table that is read for nothing else."""
    if wanted := request.options.split_columns:
        columns = [table.require("--split-column", name) for name in wanted]
        return (_read_split(table, columns, ids, is_asked_for=True),)
    if groups := _recognised(table, request):
        return tuple(_read_split(table, columns, ids, is_asked_for=False) for columns in groups)
    if len(others := table.others([id_column])) != 1:
        raise InputError(
            "No column says train, val or test for each id. Name one with --split-column, or give "
            "three files of ids, as TRAIN,VAL,TEST."
        )
    return (_read_split(table, others, ids, is_asked_for=True),)


def _named_by_user(table: Table, request: Request) -> list[int]:
    """One of two tables will lack these columns. A position is one in the table of labels."""
    wanted = request.options.split_columns
    columns = [column for column in map(table.find, wanted) if column is not None]
    is_position = any(name not in table.names and name.isdecimal() for name in wanted)
    if is_position and request.role == "features" and not request.holds_labels:
        return []
    return columns if len(columns) == len(wanted) else []


def _recognised(table: Table, request: Request) -> list[list[int]]:
    """For each split, its column of parts or its masks."""
    free = table.others([table.find(name) for name in request.options.label_columns])
    masks: dict[str, list[int]] = {}
    is_marked = False
    for column in free:
        if (name := _MASK.fullmatch(names.plain(table.name(column)))) and is_binary(table, column):
            masks.setdefault(name["number"], []).append(column)
            is_marked = is_marked or bool(name["before"] or name["after"])
    # A lone column named "test" may as well be the outcome of a test.
    groups = [columns for columns in masks.values() if is_marked or len(columns) > 1]
    return [[column] for column in free if _holds_parts(table, column)] + groups


def _holds_parts(table: Table, column: int) -> bool:
    values = distinct_values(table, column) if holds_words(table, column) else []
    if not 0 < len(values) <= _MOST_VALUES:
        return False
    parts = {_part_of(value.as_py()) for value in values}
    return len(parts - {None}) > 1 or parts == {"train"}


def _part_of(word: str) -> str | None:
    name = _MASK.fullmatch(names.plain(word))
    return next((part for part in _WORDS if name and name[part]), None)


def _read_split(table: Table, columns: list[int], ids: Ids, is_asked_for: bool) -> Split:
    """From one column of parts, or from masks. Those that the user names are in order."""
    with about(f"The split in {table.titles(columns)} cannot be used"):
        if len(columns) == 1 and (is_asked_for or not is_binary(table, columns[0])):
            masks = _masks_from_parts(table, columns[0])
        else:
            parts = PARTS if is_asked_for else [str(_part_of(table.name(j))) for j in columns]
            masks = {part: _read_mask(table, j) for part, j in zip(parts, columns, strict=True)}
        if empty := [part for part in PARTS if not np.any(masks.get(part, False))]:
            raise InputError(f"No node is in {' or '.join(empty)}. Give each part some.")
        split = Split(**masks)
        check_disjoint(split, ids)
    return split


def _read_mask(table: Table, column: int) -> Bool[np.ndarray, "rows"]:
    cells = read_text_column(table, column)
    numbers = parse_numbers(cells)
    is_understood = np.isin(numbers, (0, 1)) | is_missing(cells)
    _refuse_unknown(table, column, is_understood, "Write true or false, or 1 or 0.")
    return numbers == 1


def _masks_from_parts(table: Table, column: int) -> Masks:
    """From words, or from 0, 1 and 2."""
    cells, values = read_text_column(table, column), distinct_values(table, column)
    numbers, words = parse_numbers(values), values.to_pylist()
    is_numbered = {0, 1, 2} <= set(numbers)

    def rows_with(is_meant: Any) -> Bool[np.ndarray, "rows"]:
        meant = values.filter(pa.array(is_meant, pa.bool_()))
        return pc.is_in(cells, meant).to_numpy(zero_copy_only=False)

    masks = {
        part: rows_with(numbers == number if is_numbered else [_part_of(w) == part for w in words])
        for number, part in enumerate(PARTS)
    }
    is_in_none = rows_with((numbers == -1) | np.isin([word.lower() for word in words], _NO_PART))
    is_understood = np.any([*masks.values(), is_in_none, is_missing(cells)], axis=0)
    remedy = "Write train, val or test, or leave the cell empty for a node in no part."
    _refuse_unknown(table, column, is_understood, remedy)
    return masks


def _refuse_unknown(
    table: Table, column: int, is_understood: Bool[np.ndarray, "rows"], remedy: str
) -> None:
    if not is_understood.all():
        row = int(is_understood.argmin())
        word = str(table.columns[column][row].as_py())[:60]
        raise InputError(
            f"{table.where(row)} has {word!r} in column {table.title(column)}. {remedy}"
        )


def _unused_row_notes(table: Table, columns: list[int], split: Split) -> list[str]:
    unused = np.flatnonzero(~(split.train | split.val | split.test))
    if not len(unused):
        return []
    return [
        f"Rows in no part of the split in {table.titles(columns)}: {len(unused):,}, such as "
        f"{table.where(int(unused[0])).lower()}."
    ]
