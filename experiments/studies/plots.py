"""The studies' usual figure: lines, each with a band for its 95% interval over the seeds."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lidjax.report.document import Figure
from lidjax.report.figures import legend_below
from lidjax.report.intervals import mean_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARKERS = "osD^vP"

_MAX_LABELLED_TICKS = 9
_MAX_LABEL_LENGTH_IN_THREE_COLUMNS = 15


def line_figure(
    name: str,
    caption: str,
    x: Sequence[float],
    curves: Mapping[str, Any],
    *,
    x_label: str,
    y_label: str,
    log_x: bool = False,
    log_y: bool = False,
) -> Figure:
    """A line for each curve, by its label. A curve's shape is [len(x)] or [len(x), seeds]."""

    def draw(axes: "Axes") -> None:
        for (label, curve), marker in zip(curves.items(), MARKERS, strict=False):
            _draw_curve(axes, x, curve, label, marker)
        axes.set(xlabel=x_label, ylabel=y_label)
        if has_data(axes):
            axes.set_xscale("log" if log_x else "linear")
            axes.set_yscale("log" if log_y else "linear")
        axes.margins(y=0.12)
        if log_x and len(x) <= _MAX_LABELLED_TICKS:
            axes.set_xticks(x, [f"{value:g}" for value in x])
            axes.minorticks_off()
        short_labels = max(map(len, curves)) <= _MAX_LABEL_LENGTH_IN_THREE_COLUMNS
        legend_below(axes, columns=3 if short_labels else 2)

    if any(np.ndim(curve) == 2 for curve in curves.values()):
        caption += " Bands are 95% intervals over the seeds."
    return Figure(name, caption, draw)


def has_data(axes: "Axes") -> bool:
    """False if every run is missing. Matplotlib then refuses a log scale."""
    return bool(np.isfinite(axes.dataLim.extents).all())


def _draw_curve(axes: "Axes", x: Sequence[float], curve: Any, label: str, marker: str) -> None:
    mean, half_width = np.transpose([mean_interval(np.ravel(point)) for point in curve])
    [line] = axes.plot(x, mean, marker=marker, markersize=3, linewidth=1.2, label=label)
    # Fit the axes to the lines alone, so that one wide band cannot flatten them.
    limits = axes.dataLim.frozen()
    low, high = mean - half_width, mean + half_width
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.dataLim.set(limits)
