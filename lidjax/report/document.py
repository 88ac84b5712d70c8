"""What a report is made of, and how its tables and numbers are written as text."""

import dataclasses
import math
import re
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MISSING = "–"
TERMINAL_WIDTH = 100

# Control characters, line breaks, lone surrogates, and marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# A number, which may be followed by its spread or its interval.
_NUMBER = re.compile(r"[-+−]?\d[\d,.]*(e[-+]?\d+)?%?( (± |of |to |\().*)?")


@dataclasses.dataclass(frozen=True)
class Table:
    """A table whose cells are already formatted as text."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""


@dataclasses.dataclass(frozen=True)
class Figure:
    """A plot that is not drawn until its page is written.

    Attributes:
        name: The name of its PDF and PNG files, without the suffix.
        caption: What the plot shows, and what its lines and bands mean.
        draw: Draws the plot on matplotlib axes.
    """

    name: str
    caption: str
    draw: Callable[["Axes"], None]


@dataclasses.dataclass(frozen=True)
class Caution:
    """A paragraph that the reader must not miss."""

    text: str


Block: TypeAlias = str | Caution | Table | Figure  # A str is a paragraph.


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclasses.dataclass(frozen=True)
class Page:
    title: str
    sections: Sequence[Section]


def as_text(table: Table) -> str:
    """The table in aligned columns for a terminal, with its caption below."""
    header = [printable(cell) for cell in table.header]
    rows = [[printable(cell) for cell in row] for row in table.rows]
    widths = [max(map(display_width, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    is_numeric = numeric_columns(table)

    lines = []
    for row in (header, rule, *rows):
        lines.append("  ".join(map(_pad, row, widths, is_numeric)).rstrip())
    if table.caption:
        lines += ["", *textwrap.wrap(printable(table.caption), TERMINAL_WIDTH)]
    return "\n".join(lines)


def numeric_columns(table: Table) -> list[bool]:
    """Which columns hold only numbers, and so are aligned to the right."""
    return [
        all(row[i] in ("", MISSING) or _NUMBER.fullmatch(row[i]) for row in table.rows)
        for i in range(len(table.header))
    ]


def printable(text: str) -> str:
    """Escapes, as Python would, each character that could act on a terminal or a page."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, max_length: int = 60) -> str:
    """Cuts out the middle of a long text, since ids and paths tend to differ at their ends."""
    if len(text) <= max_length:
        return text
    head_length = max_length // 2
    tail_length = (max_length - 1) // 2
    return f"{text[:head_length]}…{text[-tail_length:]}"


def counted(count: int, noun: str) -> str:
    """The count with its noun, as in "1 node" and "2,708 nodes"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def number(value: float | None) -> str:
    """A value with three significant digits, or with all of those before the point."""
    if value is None or not math.isfinite(value):
        return MISSING
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:z#.3g}"


def share(part: float, whole: float) -> str:
    """A percentage that reads 0% only for none, and 100% only for all."""
    if 0 < part < whole:
        return f"{min(max(part / whole, 0.001), 0.999):.1%}"
    return "100%" if part else "0%"


def display_width(text: str) -> int:
    """The terminal columns that a text takes: none for an accent, and two for an ideograph."""
    characters = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in characters)


def _pad(cell: str, width: int, align_right: bool) -> str:
    padding = " " * (width - display_width(cell))
    return padding + cell if align_right else cell + padding
