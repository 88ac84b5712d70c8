"""The studies' usual figure: lines, each with a band over its seeds."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lidjax.report.document import Figure
from lidjax.report.figures import legend_below
from lidjax.report.intervals import mean_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def lines(
    name: str,
    caption: str,
    x: Sequence[float],
    curves: Mapping[str, Any],
    *,
    labels: tuple[str, str],
    log: str = "",
) -> Figure:
    """A curve is [len(x)], or [len(x), seeds]. `log` names the logarithmic axes, as in "xy"."""

    def draw(axes: "Axes") -> None:
        for (label, curve), marker in zip(curves.items(), "osD^vP", strict=False):
            mean, half = np.transpose([mean_interval(np.ravel(point)) for point in curve])
            [line] = axes.plot(x, mean, marker=marker, markersize=3, linewidth=1.2, label=label)
            # One wide interval must not set the limits.
            limits = axes.dataLim.frozen()
            axes.fill_between(x, mean - half, mean + half, color=line.get_color(), alpha=0.15, lw=0)
            axes.dataLim.set(limits)
        axes.set(xlabel=labels[0], ylabel=labels[1])
        if np.isfinite(axes.dataLim.extents).all():
            axes.set(**{f"{axis}scale": "log" for axis in log})
        axes.margins(y=0.12)
        if "x" in log and len(x) < 10:
            axes.set_xticks(x, [f"{at:g}" for at in x])
            axes.minorticks_off()
        legend_below(axes, columns=3 if max(map(len, curves)) < 16 else 2)

    return Figure(name, caption, draw)
