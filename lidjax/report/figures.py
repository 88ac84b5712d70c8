"""Draws a figure in the reports' style, for the page and for a paper."""

import io
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lidjax.report.document import Figure, display_width, printable, shortened
from lidjax.report.fonts import font_families, use_small_font

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#6b7480"

_STYLE: dict[str, Any] = {
    "figure.figsize": (4.2, 3.1),  # Legible on a phone, and in one column of a paper.
    "font.size": 9,
    "savefig.dpi": 200,  # For PNG, and for the parts that are too dense for vectors.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ebee",
    "legend.fontsize": 8,
    "legend.frameon": False,
    "text.parse_math": False,  # A user's "$5 to $10" is no formula.
    "svg.fonttype": "none",  # The browser sets the text, and has fonts for every script.
    "svg.hashsalt": "lidjax",  # The same results give the same bytes.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}
# Without a date, the same results give the same bytes.
_METADATA: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def render(figure: Figure, formats: Sequence[str] = ("svg", "pdf")) -> tuple[bytes, ...]:
    """The figure's file in each format, whatever the caller's own matplotlib settings."""
    import matplotlib.figure
    import matplotlib.style

    colors = f"cycler(color={list(COLORS)})"
    style = _STYLE | {"font.family": font_families(), "axes.prop_cycle": colors}
    files: list[bytes] = []
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = matplotlib.figure.Figure(layout="constrained")
        figure.draw(canvas.add_subplot())
        for axes in canvas.axes:
            _use_plain_log_ticks(axes)
        for name in formats:
            if name == "pdf" and files:
                use_small_font(canvas)
            stream = io.BytesIO()
            canvas.savefig(stream, format=name, metadata=_METADATA.get(name))
            canvas.set_layout_engine(None)  # Laying out takes as long as drawing, so do it once.
            files.append(stream.getvalue())
    return tuple(files)


def plot_label(text: str, max_length: int = 24) -> str:
    """A user's text, made fit for a tick or a legend."""
    text = printable(text)
    has_wide_characters = display_width(text) > 1.5 * len(text)
    label = shortened(text, max_length // 2 if has_wide_characters else max_length)
    # A legend skips any label that starts with an underscore.
    return f" {label}" if label.startswith("_") else label


def legend_below(axes: "Axes", columns: int = 2) -> None:
    """Puts the legend under the axes, where it can hide no data."""
    axes.figure.legend(loc="outside lower center", ncols=columns)


def _use_plain_log_ticks(axes: "Axes") -> None:
    """Labels log axes with plain numbers. The usual powers of ten need formulas, which are off."""
    from matplotlib import ticker

    for axis in (axes.xaxis, axes.yaxis):
        if isinstance(axis.get_major_formatter(), ticker.LogFormatter):
            low, high = sorted(axis.get_view_interval())
            spans_few_decades = high < 300 * low
            if axis.get_scale() == "log" and axis.isDefault_majloc and spans_few_decades:
                axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
        if isinstance(axis.get_minor_formatter(), ticker.LogFormatter):
            axis.set_minor_locator(ticker.NullLocator())
