"""Reads a table as edges, as features or as labels."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lidjax.data.dataset import Dataset
from lidjax.data.decimals import is_text, read_numbers
from lidjax.data.header import EXAMPLES, ID, LABEL, NUMBER, OWN_ID, RECEIVER, SENDER, column_named
from lidjax.data.nodes import Ids, Role, as_text, build
from lidjax.data.table import Table
from lidjax.data.text import SPREADSHEET_ERROR
from lidjax.errors import InputError

MISSING = frozenset({"na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
LEAK = re.compile("'(label|class|target)'", re.IGNORECASE)
FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)


def from_table(table: Table, role: Role) -> Dataset:
    if len(table.columns) < 2:
        raise InputError(f"The table needs at least two columns, as in {EXAMPLES[role]!r}.")
    return {"graph": _edges, "features": _features, "labels": _labels}[role](table)


def _edges(table: Table) -> Dataset:
    used = [column_named(SENDER, table.names), column_named(RECEIVER, table.names)]
    if None in used:
        used = [1, 2] if table.names[:1] == [""] and len(table.columns) > 2 else [0, 1]
    ends = pa.concat_arrays([_ids(table, j) for j in used if j is not None]).dictionary_encode()
    # Short ids first: whole numbers keep their order, and the order of the rows does not matter.
    keys = pa.table({"length": pc.binary_length(ends.dictionary), "id": ends.dictionary})
    order = pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]).to_numpy()
    return build(
        graph=order.argsort()[ends.indices.to_numpy()].reshape(2, -1),
        ids=_to_numpy(ends.dictionary.take(order)),
        notes=[*table.notes, *_ignored(table, used, "Each row is one unweighted edge.")],
    )


def _features(table: Table) -> Dataset:
    key = column_named(OWN_ID, table.names) or 0
    is_named = column_named(ID, table.names[key : key + 1]) is not None
    fractions = list(filter(FRACTION.fullmatch, _text(table, key)[:100].to_pylist()))
    if fractions and not is_named:
        raise InputError(
            f"The first column must hold ids, but has numbers such as {fractions[0]!r}. "
            "Add a column of ids, name this one 'id' if it is that, or give a NumPy array."
        )
    columns = [j for j in range(len(table.columns)) if j != key and not _is_remark(table, j)]
    if not columns:
        raise InputError(f"There are ids but no numbers. Add them, as in {EXAMPLES['features']!r}.")
    ids, x = _unique_ids(table, key), read_numbers(table, columns)
    if "total" in ids[-1].lower() and len(x) > 2 and np.allclose(x[-1], x[:-1].sum(0), rtol=0.01):
        raise InputError(f"{table.where(len(x) - 1)} is the total of the others. Remove it.")
    notes = [*table.notes, *_ignored(table, [key, *columns], "They hold words, or row numbers.")]
    if any(table.names[:1]) and not is_named:
        notes.append(f"Column {table.title(key)} was read as the ids.")
    for title in filter(LEAK.fullmatch, map(table.title, columns)):
        notes.append(f"Column {title} is a feature. Remove it if it holds labels.")
    return build(features=x, ids=ids, notes=notes)


def _is_remark(table: Table, j: int) -> bool:
    """Whether a column is pandas' index, or has words and not a single number."""
    if not table.names or (j == 0 and table.names[0] in ("", "index", "Unnamed: 0")):
        return bool(table.names)
    column = table.columns[j]
    if not is_text(column) or NUMBER.fullmatch(column[0].as_py() or ""):
        return False
    has_number = pc.any(pc.match_substring_regex(column, r"(?i)^(\W*\d|true$|false$)")).as_py()
    return not has_number and bool(pc.max(column).as_py())


def _labels(table: Table) -> Dataset:
    key, label = column_named(ID, table.names), column_named(LABEL, table.names)
    rest = [j for j in range(len(table.columns)) if j not in (key, label)]
    if table.names[:1] == [""] and len(rest) > [key, label].count(None):
        rest = rest[1:]
    key = rest.pop(0) if key is None else key
    label = rest.pop(0) if label is None else label
    labels = _text(table, label)
    classes = pc.unique(labels).to_pylist()
    odd = [name for name in classes if name.lower() in MISSING]
    notes = [f"{name!r} was read as a class. Leave an unknown label empty." for name in odd]
    if len({name.casefold() for name in classes}) < len(classes):
        notes.append("Labels that differ only in letter case were read as different classes.")
    return build(
        labels=_to_numpy(labels),
        ids=_unique_ids(table, key),
        notes=[*table.notes, *notes, *_ignored(table, [key, label], "A node has one label.")],
    )


def _text(table: Table, j: int) -> pa.Array:
    try:
        column = table.columns[j].cast(pa.large_string()).fill_null("")
        column.validate(full=True)
    except pa.ArrowException as error:
        raise InputError(
            f"Column {table.title(j)} holds {table.columns[j].type}. Give text or whole numbers."
        ) from error
    if (row := pc.index(pc.match_substring(column, "\n"), True).as_py()) >= 0:
        raise InputError(
            f"{table.where(row)}, column {table.title(j)} runs over several lines. "
            "Remove the line break, or the stray quote."
        )
    return column


def _ids(table: Table, j: int) -> pa.Array:
    ids = _text(table, j)
    missing = pc.match_substring_regex(ids, f"^({SPREADSHEET_ERROR})?$")
    if (row := pc.index(missing, True).as_py()) >= 0:
        raise InputError(
            f"{table.where(row)} has no id in column {table.title(j)}. "
            "Fill it in, remove the row, or start the line with '# ' if it is a title."
        )
    return ids


def _unique_ids(table: Table, j: int) -> Ids:
    ids = _ids(table, j)
    first = pc.index_in(ids, ids).to_numpy()
    if len(repeats := np.flatnonzero(first != np.arange(len(ids)))):
        row = int(repeats[0])
        raise InputError(
            f"{table.where(row)} repeats the id {ids[row].as_py()!r} of "
            f"{table.where(first[row]).lower()}. Keep one row for each node, "
            f"and check that column {table.title(j)} holds the ids."
        )
    return _to_numpy(ids)


def _to_numpy(text: pa.Array) -> Ids:
    return as_text(text.to_numpy(zero_copy_only=False))


def _ignored(table: Table, used: Collection[int | None], reason: str) -> list[str]:
    extra = [table.title(j) for j in range(len(table.columns)) if j not in used]
    more = ", ..." * (len(extra) > 10)
    return [f"These columns were ignored: {', '.join(extra[:10])}{more}. {reason}"] if extra else []
