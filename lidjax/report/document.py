"""What a report is made of, and how a table prints in a terminal."""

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

# Control characters, line breaks, lone surrogates, and marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_NUMBER = re.compile(r"[-+−]?\d[\d,.]*(e[-+]?\d+)?%?( (± |of |to |\().*)?")


@dataclasses.dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str  # Of its PDF file.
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
    """The table in aligned columns, over its caption."""
    lines = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(display_width, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    numeric = numeric_columns(table)
    text = ["  ".join(map(_pad, line, widths, numeric)).rstrip() for line in lines]
    caption = textwrap.wrap(printable(table.caption), 100)
    return "\n".join([*text, "", *caption] if caption else text)


def numeric_columns(table: Table) -> list[bool]:
    """Which columns hold only numbers, and so are set flush right."""
    return [
        all(row[i] in ("", MISSING) or _NUMBER.fullmatch(row[i]) for row in table.rows)
        for i in range(len(table.header))
    ]


def printable(text: str) -> str:
    """Spells out, as Python would, each character that could act on a terminal or a page."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, most: int = 60) -> str:
    """Cuts out the middle, since long ids and paths tend to differ at their ends."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float | None) -> str:
    """Three significant digits, or all those before the point."""
    if value is None or not math.isfinite(value):
        return MISSING
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:z#.3g}"


def share(part: float, whole: float) -> str:
    """A percentage that reads 0% only for none, and 100% only for all."""
    if 0 < part < whole:
        return f"{min(max(part / whole, 0.001), 0.999):.1%}"
    return "100%" if part else "0%"


def _pad(cell: str, width: int, flush_right: bool) -> str:
    gap = " " * (width - display_width(cell))
    return gap + cell if flush_right else cell + gap


def display_width(text: str) -> int:
    """In a terminal an accent takes no column of its own, and an ideograph takes two."""
    spacing = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)
