"""Finds and reads the columns that say which nodes are for training, validation and testing."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool

from lidjax.data.dataset import Split
from lidjax.data.part import Part, Request
from lidjax.data.tables import names
from lidjax.data.tables.cells import distinct_values, holds_words, is_binary, read_text_column
from lidjax.data.tables.decimals import parse_numbers
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

Masks = dict[str, Bool[np.ndarray, "rows"]]  # By part.

_WORDS = {"train": "train(?:ing)?", "val": "val(?:id|idate|idation)?|dev", "test": "test(?:ing)?"}
_PART = "|".join(f"(?P<{part}>{words})" for part, words in _WORDS.items())
_MASK = re.compile(rf"(?P<before>is|in|mask)?(?:{_PART})(?P<after>masks?|set)?(?P<number>\d*)")
_MOST_VALUES = 6  # In a column of parts, which may have words such as "unused" too.


def find_split_columns(table: Table, request: Request) -> list[int]:
    """All columns that hold a split. None of them is a feature or a label unless it is named so."""
    groups = [_named_by_user(table, request), *_recognised(table, request)]
    return sorted({column for group in groups for column in group})


def with_splits(part: Part, table: Table, request: Request) -> Part:
    """Adds the splits of a table to what was read from it."""
    is_asked_for = bool(request.options.split_columns)
    groups = [_named_by_user(table, request)] if is_asked_for else _recognised(table, request)
    splits, used, notes = [], [], []
    for columns in filter(None, groups):
        masks = _read_masks(table, columns, is_asked_for)
        if problem := _problem(table, masks):
            message = f"The split in {table.titles(columns)} cannot be used: {problem}."
            if is_asked_for:
                raise InputError(f"{message} Put each node in at most one of train, val and test.")
            notes.append(message)
        else:
            splits.append(Split(**masks))
            used += columns
            notes += _unused_row_notes(table, columns, masks)
    if used:
        part = part.reading(f"a split in {table.titles(used)}")
    if used and not is_asked_for:
        notes.append(f"The split in {table.titles(used)} is for training with data.split=own.")
    split_columns = tuple(table.name(column) for column in used)
    return part.with_dataset(splits=tuple(splits), split_columns=split_columns).noting(*notes)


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


def _read_masks(table: Table, columns: list[int], is_asked_for: bool) -> Masks:
    if len(columns) == 1 and (is_asked_for or not is_binary(table, columns[0])):
        return _masks_from_parts(table, columns[0])
    parts = list(_WORDS) if is_asked_for else [str(_part_of(table.name(j))) for j in columns]
    masks = [parse_numbers(read_text_column(table, column)) == 1 for column in columns]
    return dict(zip(parts, masks, strict=True))


def _masks_from_parts(table: Table, column: int) -> Masks:
    """From words, or from 0, 1 and 2. A node with any other value is in no part."""
    cells, values = read_text_column(table, column), distinct_values(table, column)
    numbers = parse_numbers(values)
    is_numbered = set(numbers[numbers >= 0]) == {0, 1, 2}
    masks = {}
    for number, part in enumerate(_WORDS):
        is_meant = [_part_of(value) == part for value in values.to_pylist()]
        meant = values.filter(pa.array(numbers == number if is_numbered else is_meant, pa.bool_()))
        masks[part] = pc.is_in(cells, meant).to_numpy(zero_copy_only=False)
    return masks


def _unused_row_notes(table: Table, columns: list[int], masks: Masks) -> list[str]:
    unused = np.flatnonzero(~np.any(list(masks.values()), axis=0))
    if not len(unused):
        return []
    return [
        f"Rows in no part of the split in {table.titles(columns)}: {len(unused):,}, such as "
        f"{table.where(int(unused[0])).lower()}."
    ]


def _problem(table: Table, masks: Masks) -> str:
    if empty := [part for part in _WORDS if not np.any(masks.get(part, False))]:
        return f"no node is in {' or '.join(empty)}"
    is_in_several = np.sum(list(masks.values()), axis=0) > 1
    if is_in_several.any():
        return f"{table.where(int(is_in_several.argmax())).lower()} is in several parts"
    return ""
