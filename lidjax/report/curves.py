"""Learning curves, with a band over seeds."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from lidjax.report.document import Figure
from lidjax.report.figures import COLORS, legend_below, plot_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curve: TypeAlias = Sequence[float | None]  # An item an epoch, from epoch 1.
Runs: TypeAlias = Sequence[Mapping[str, Curve]]  # The curves of each seed, by name.


@dataclasses.dataclass(frozen=True)
class _Plot:
    name: str
    quantity: str
    keys: Sequence[str]  # Of the curve drawn solid, then of any drawn dashed.
    caption: str
    scale: float = 1


_BOTH = "on the validation nodes (solid) and the training nodes (dashed)"
_PLOTS = (
    _Plot("loss", "Loss", ("val_loss", "loss"), f"Loss {_BOTH}."),
    _Plot(
        "accuracy", "Accuracy (%)", ("val_accuracy", "train_accuracy"), f"Accuracy {_BOTH}.", 100
    ),
    _Plot("rlid", "RLID", ("rlid",), "RLID, the dimension of the last hidden layer (harmonic)."),
)


def curve_figures(dataset: str, settings: Sequence[tuple[str, Runs]]) -> list[Figure]:
    """Loss, accuracy and RLID, where they were recorded, in one colour for each named setting."""
    return [
        Figure(f"{plot.name}-{dataset}", plot.caption, functools.partial(_draw, plot, settings))
        for plot in _PLOTS
        if any(_band_of(runs, key).size for _, runs in settings for key in plot.keys)
    ]


def band(curves: Sequence[Curve]) -> np.ndarray:
    """Four rows: the epochs, and the least, mean and greatest value over the curves at each.

    It keeps the epochs at which at least half the curves have a value. Runs stop early, and a mean
    of the last few would say more about which were left than about training.
    """
    values = np.array(list(itertools.zip_longest(*curves)), float)
    if not values.size:
        return np.empty((4, 0))
    known = np.ma.masked_invalid(values)
    kept = 2 * known.count(axis=1) >= len(curves)
    spread = (known[kept].min(axis=1), known[kept].mean(axis=1), known[kept].max(axis=1))
    return np.array([1 + np.flatnonzero(kept), *spread])


def _band_of(runs: Runs, key: str) -> np.ndarray:
    return band([run[key] for run in runs if key in run])


def _draw(plot: _Plot, settings: Sequence[tuple[str, Runs]], axes: "Axes") -> None:
    for (name, runs), color in zip(settings, itertools.cycle(COLORS)):
        label: str | None = plot_label(name, 48)
        for key, style, shade in zip(plot.keys, ("-", "--"), (0.2, 0.1), strict=False):
            epochs, *values = _band_of(runs, key)
            low, mean, high = plot.scale * np.array(values)
            if len(epochs):
                marker = "o" if len(epochs) == 1 else ""
                axes.plot(epochs, mean, style + marker, color=color, linewidth=1.2, label=label)
                axes.fill_between(epochs, low, high, color=color, alpha=shade, linewidth=0)
                label = None
    axes.set(xlabel="Epoch", ylabel=plot.quantity)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    legend_below(axes, columns=2 if max(len(name) for name, _ in settings) <= 22 else 1)
