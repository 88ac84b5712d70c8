"""Learning curves, with a band over seeds."""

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

# A figure's name, axis label and scale, and the curves that it draws solid and dashed.
_PLOTS = (
    ("loss", "Loss", 1, "val_loss", "loss"),
    ("accuracy", "Accuracy (%)", 100, "val_accuracy", "train_accuracy"),
    ("rlid", "RLID", 1, "rlid", None),
)
_CAPTIONS = {
    "loss": "Loss on the validation nodes (solid) and the training nodes (dashed).",
    "accuracy": "Accuracy on the validation nodes (solid) and the training nodes (dashed).",
    "rlid": "RLID, the dimension of the last hidden layer (harmonic, k = 4).",
}


def curve_figures(dataset: str, settings: Sequence[tuple[str, Runs]]) -> list[Figure]:
    """Loss, accuracy and RLID, where they were recorded, in one colour for each named setting."""
    return [
        Figure(f"{name}-{dataset}", _CAPTIONS[name], functools.partial(_draw, settings, *plot))
        for name, *plot in _PLOTS
        if any(_band_of(runs, key).size for _, runs in settings for key in plot[2:])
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


def _band_of(runs: Runs, key: str | None) -> np.ndarray:
    return band([run[key] for run in runs if key is not None and key in run])


def _draw(
    settings: Sequence[tuple[str, Runs]],
    quantity: str,
    scale: float,
    solid: str,
    dashed: str | None,
    axes: "Axes",
) -> None:
    for (name, runs), color in zip(settings, itertools.cycle(COLORS)):
        label: str | None = plot_label(name, 48)
        for key, style, shade in ((solid, "-", 0.2), (dashed, "--", 0.08)):
            epochs, low, mean, high = _band_of(runs, key)
            if len(epochs):
                marker = "o" if len(epochs) == 1 else ""
                axes.plot(epochs, scale * mean, style + marker, color=color, lw=1.2, label=label)
                axes.fill_between(epochs, scale * low, scale * high, color=color, alpha=shade, lw=0)
                label = None
    axes.set(xlabel="Epoch", ylabel=quantity)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    legend_below(axes, columns=2 if max(len(name) for name, _ in settings) <= 22 else 1)
