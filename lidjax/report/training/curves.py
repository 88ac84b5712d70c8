"""Learning curves, with a band over seeds."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from lidjax.report.document import Figure
from lidjax.report.figures import COLORS, plot_label
from lidjax.report.training.ranking import SCORES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curve: TypeAlias = Sequence[float | None]  # An item an epoch, from epoch 1.
SeedCurves: TypeAlias = Sequence[Mapping[str, Curve]]  # The curves of each seed, by name.

_LEGEND_ROW_INCHES = 0.17
_MAX_LABEL_IN_TWO_COLUMNS = 22


@dataclasses.dataclass(frozen=True)
class _Plot:
    """One figure.

    Attributes:
        name: The start of its file's name.
        axis_label: What is plotted.
        curves: The name of the curve that is drawn solid, and of any that is drawn dashed.
        caption: What the reader must know about the quantity.
        scale: A factor on the values.
    """

    name: str
    axis_label: str
    curves: Sequence[str]
    caption: str
    scale: float = 1


def curve_figures(
    dataset: str, settings: Sequence[tuple[str, SeedCurves]], *, penalized: bool = False
) -> list[Figure]:
    """Losses, the score and RLID, where they were recorded, in one colour for each setting.

    Args:
        dataset: Goes into the figures' file names.
        settings: The name of each setting, and its curves.
        penalized: Whether some setting trained with the RLID penalty.
    """
    figures = []
    for plot in _plots(penalized):
        if any(_band_of(seeds, name).size for _, seeds in settings for name in plot.curves):
            draw = functools.partial(_draw, plot, settings)
            figures.append(Figure(f"{plot.name}-{dataset}", plot.caption, draw))
    return figures


def band(curves: Sequence[Curve]) -> np.ndarray:
    """Four rows: the epochs, and the lowest, mean and highest value over the curves at each.

    It keeps the epochs at which at least half the curves have a value. Runs stop early, and a mean
    of the last few would say more about which were left than about training.
    """
    values = np.array(list(itertools.zip_longest(*curves)), float)
    if not values.size:
        return np.empty((4, 0))
    recorded = np.ma.masked_invalid(values)
    has_enough = 2 * recorded.count(axis=1) >= len(curves)
    kept, epochs = recorded[has_enough], 1 + np.flatnonzero(has_enough)
    return np.array([epochs, kept.min(axis=1), kept.mean(axis=1), kept.max(axis=1)])


def _plots(penalized: bool) -> list[_Plot]:
    loss_label = "Training loss"
    loss_caption = "The loss that training lowers: on the training nodes, with dropout."
    if penalized:
        loss_label += " + RLID penalty"
        loss_caption += (
            " It includes the weighted RLID penalty, so settings with different weights cannot be "
            "compared by it."
        )
    score_plots = [
        _Plot(
            score.name,
            score.axis_label,
            (f"val_{score.name}", f"train_{score.name}"),
            f"{score.axis_label} on the validation nodes (solid) and the training nodes (dashed).",
            score.scale,
        )
        for score in SCORES.values()
    ]
    validation_caption = "The loss on the validation nodes, without dropout or any penalty."
    return [
        *score_plots,
        _Plot("rlid", "RLID", ("rlid",), "RLID: the dimension of the last hidden layer."),
        _Plot("loss", "Validation loss", ("val_loss",), validation_caption),
        _Plot("training-loss", loss_label, ("loss",), loss_caption),
    ]


def _band_of(seeds: SeedCurves, name: str) -> np.ndarray:
    return band([curves[name] for curves in seeds if name in curves])


def _draw(plot: _Plot, settings: Sequence[tuple[str, SeedCurves]], axes: "Axes") -> None:
    for (setting, seeds), color in zip(settings, itertools.cycle(COLORS)):
        label: str | None = plot_label(setting, 56)
        for name, line_style, opacity in zip(plot.curves, ("-", "--"), (0.2, 0.1), strict=False):
            epochs, *values = _band_of(seeds, name)
            if not len(epochs):
                continue
            low, mean, high = plot.scale * np.array(values)
            marker = "o" if len(epochs) == 1 else ""
            axes.plot(epochs, mean, line_style + marker, color=color, linewidth=1.2, label=label)
            axes.fill_between(epochs, low, high, color=color, alpha=opacity, linewidth=0)
            label = None  # One entry in the legend for each setting.
    axes.set(xlabel="Epoch", ylabel=plot.axis_label)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    add_legend(axes, [name for name, _ in settings], _explanation(plot, settings))


def _explanation(plot: _Plot, settings: Sequence[tuple[str, SeedCurves]]) -> list[str]:
    explanation = []
    if len(plot.curves) > 1:
        explanation.append("Solid: validation nodes. Dashed: training nodes.")
    if any(len(seeds) > 1 for _, seeds in settings):
        explanation.append("Line: mean over seeds. Band: lowest to highest seed.")
    return explanation


def add_legend(axes: "Axes", labels: Sequence[str], explanation: Sequence[str]) -> None:
    """Below the axes. It explains the lines and bands, since a figure's file has no caption."""
    columns = 2 if max(map(len, labels)) <= _MAX_LABEL_IN_TWO_COLUMNS else 1

    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.legend(
        loc="outside lower center", ncols=columns, title="\n".join(explanation), title_fontsize=8
    )
    # The figure grows with its legend, so that the curves keep their room.
    rows = len(labels) / columns + len(explanation)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_INCHES * max(rows - 2, 0))
