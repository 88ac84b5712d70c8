"""Tells a table's header from its rows, and its columns from each other by their names."""

import re
import statistics
from collections.abc import Collection, Sequence

import pyarrow.compute as pc

from lidjax.data.nodes import Role
from lidjax.data.text import Rows
from lidjax.errors import InputError

EXAMPLES = {"graph": "source,target", "features": "id,x1,x2", "labels": "id,label"}
_THING = "node|vertex|id|name|index|idx|key"
ID = re.compile(f"(?:{_THING})+")
OWN_ID = re.compile("(?:node|vertex)(?:id)?|id")  # Beyond doubt, wherever it stands.
SENDER = re.compile(f"(?:{_THING})?(?:source|src|from|sender|start|origin|citing)(?:{_THING})*|u")
RECEIVER = re.compile(
    f"(?:{_THING})?(?:target|tgt|dst|dest|destination|to|receiver|end|cited)(?:{_THING})*|v"
)
LABEL = re.compile(f"(?:{_THING})?(?:label|class|category|community|group|target)s?(?:{_THING})*|y")
NUMBER = re.compile(r"[-+−]?([\d.,]+(e[-+]?\d+)?|inf)|nan?|n/a|null|none|true|false", re.IGNORECASE)
HEAD = 20  # A header is among this many rows from the top.


def column_named(pattern: re.Pattern[str], names: Sequence[str]) -> int | None:
    """The first column whose name fits, whatever its case and punctuation."""
    return next((j for j, name in enumerate(names) if pattern.fullmatch(_plain(name))), None)


def find_header(rows: Rows, role: Role, known: Collection[str]) -> tuple[int | None, list[str]]:
    """Which row is the header, if any, and notes on what was assumed.

    Args:
        known: Ids from the other files. A row that has one is no header.
    """
    head = [trimmed(rows.row(i)) for i in range(min(HEAD, len(rows)))]
    if role == "features":
        header, is_sure = _feature_header(rows, head, known)
    else:
        header, is_sure = _pair_header(rows, head, role, known)
    if header is None:
        return None, [] if is_sure else [f"{_quote(rows, 0)} was read as a row, not as a header."]
    notes = [f"{_quote(rows, i)} was skipped as a title." for i in range(header)]
    return header, notes if is_sure else [*notes, f"{_quote(rows, header)} was read as the header."]


def trimmed(row: list[str]) -> list[str]:
    """Without the empty cells that a spreadsheet leaves at the end."""
    return row[: 1 + max(j for j, cell in enumerate(row) if cell)] if any(row) else [""]


def _feature_header(
    rows: Rows, head: list[list[str]], known: Collection[str]
) -> tuple[int | None, bool]:
    """Names stand out from numbers, unless the columns are numbered too."""
    width, unnamed = statistics.mode(map(len, reversed(head))), []
    for i, (first, *values) in enumerate(head):
        if _is_title(head[i]) or (len(values) + 1 != width and column_named(ID, [first]) is None):
            continue
        has_numbers = any(map(NUMBER.fullmatch, values))
        are_names = not has_numbers or (
            all(value.isdigit() or not NUMBER.fullmatch(value) for value in values)
            and len(set(values)) == len(values)
        )
        counts_up = any(values == [str(j + k) for j in range(len(values))] for k in (0, 1))
        if first in known or _resembles_others(rows, i, 0, (0,)):
            break
        if are_names and column_named(ID, head[i]) is not None:
            return i, True
        if has_numbers and not (counts_up and (not first or len(values) > 4)):
            break
        unnamed.append((i, not first or (not has_numbers and len(values) > 1)))
    return unnamed[0] if unnamed else (None, True)


def _pair_header(
    rows: Rows, head: list[list[str]], role: Role, known: Collection[str]
) -> tuple[int | None, bool]:
    """Ids and labels are text, as names are, so only the rest of the file tells them apart."""
    candidates = [i for i, row in enumerate(head) if not _is_title(row)]
    named = (i for i in candidates if _has_names(head[i], role))
    header = next((i for i in named if not _is_data(rows, i, role, known)), None)
    if header is not None:
        above = [i for i in candidates if i < header and rows.lengths[i] == rows.lengths[header]]
        if not any(_is_data(rows, i, role, known) for i in above):
            return header, len("".join(head[header])) > 3  # "u,v" might be a row.
        if len(head[header][0]) != 1:  # Nodes u and v are no surprise.
            raise InputError(
                f"{_quote(rows, header)} looks like a header, but has rows above it. "
                "Move it to the top, or start the lines above it with '# '."
            )
    first = next((i for i in candidates if rows.lengths[i] == rows.usual_length()), None)
    if first is None or first == len(rows) - 1 or _is_data(rows, first, role, known):
        return None, not _has_names(head[0], role)
    ids = head[first][: 2 if role == "graph" else 1]
    stands_out = not any(map(_has_digit, ids)) and all(
        _has_digit(row[0]) for row in head[first + 1 :]
    )
    if known or stands_out:
        return first, False
    raise InputError(
        f"{_quote(rows, first)} may be a header or a row, as its values occur nowhere else. "
        f"Begin the file with the header {EXAMPLES[role]!r}, in place of that line or above it."
    )


def _is_title(row: list[str]) -> bool:
    return sum(map(bool, row)) < 2 - (row[0] == "") or row[0].endswith(":")


def _has_names(row: list[str], role: Role) -> bool:
    if len(row) < 2:
        return False
    first, second = (SENDER, RECEIVER) if role == "graph" else (ID, LABEL)
    if row == ["", "0", "1"] or (role == "labels" and not row[0]):  # As pandas writes them.
        return True
    if column_named(first, row) is not None and column_named(second, row) is not None:
        return True
    a, b = _plain(row[0]), _plain(row[1])
    is_pair = len(a) > 2 and a[:-1] == b[:-1] and a[-1] + b[-1] in ("01", "12", "ab")
    return is_pair if role == "graph" else bool(ID.fullmatch(a) or LABEL.fullmatch(b))


def _is_data(rows: Rows, i: int, role: Role, known: Collection[str]) -> bool:
    """Whether the row's first two values occur in other rows, or look like those that do."""
    a, b = rows.row(i)[:2]
    if a in known or (role == "graph" and b in known) or a.isdigit():
        return True
    if not a and (role == "graph" or (i, b) == (0, "0")):  # An unnamed index, or a missing id.
        return not _has_names(rows.row(i), role)
    if any(_resembles_others(rows, i, j, (0, 1) if role == "graph" else (j,)) for j in (0, 1)):
        return True
    left, right = rows.column(0), rows.column(1)
    same_left, same_right = pc.equal(left, a), pc.equal(right, b)
    # Copies of the row prove nothing: a header may be repeated.
    if pc.any(pc.xor(same_left, same_right)).as_py():
        return True
    return role == "graph" and pc.any(pc.or_(pc.equal(left, b), pc.equal(right, a))).as_py()


def _resembles_others(rows: Rows, i: int, j: int, columns: Sequence[int]) -> bool:
    """Whether a cell is a serial number like those below it, as "p17" is like "p203"."""
    cell = rows.row(i)[j]
    below = [
        rows.cells[rows.starts[k] + column].as_py()
        for k in range(i + 1, min(i + HEAD, len(rows)))
        for column in columns
        if column < rows.lengths[k] and rows.row(k) != rows.row(i)
    ]
    is_hash = len(cell) >= 16 and {len(other) for other in below} == {len(cell)}
    return _has_digit(cell) and (is_hash or _shape(cell) in map(_shape, below))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:40].casefold())


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _quote(rows: Rows, i: int) -> str:
    return f"Line {rows.lines[i]} ({rows.separator.join(trimmed(rows.row(i)))[:60]!r})"
