"""What the runs recorded inside their models, by layer and by epoch."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int

from lidjax.report.document import Block, Figure
from lidjax.report.figures import COLORS, legend_below, plot_label
from lidjax.report.training.ranking import Setting

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DRAWN_IN_FULL = 2  # Settings whose every layer is drawn by epoch.
_MAX_LABEL_IN_TWO_COLUMNS = 22


@dataclasses.dataclass(frozen=True)
class _Measure:
    key: str
    title: str
    meaning: str
    is_logarithmic: bool = False


_MEASURES = (
    _Measure(
        "energy",
        "Dirichlet energy",
        "It falls towards 0 as neighbours become alike, which in a deep model is oversmoothing.",
        is_logarithmic=True,
    ),
    _Measure("rank", "Effective rank", "At 1, all rows lie on one line, and at 0 all are zero."),
    _Measure("rlid", "RLID", "It is the local dimension, and has no value where rows coincide."),
)


@dataclasses.dataclass(frozen=True)
class _Recording:
    """One measure of one setting.

    Attributes:
        label: The setting's name in a legend.
        epochs: Those that at least half of the runs reached.
        values: Masked where a run had stopped, or had no value.
    """

    label: str
    epochs: Int[np.ndarray, "times"]
    values: Float[np.ma.MaskedArray, "seeds times layers"]


def inside_blocks(dataset: str, settings: Sequence[tuple[str, Setting]]) -> list[Block]:
    """The figures of these labelled settings, or nothing if none recorded its layers."""
    side_by_side, in_full = [], []
    for measure in _MEASURES:
        recordings = [_recording(label, setting, measure.key) for label, setting in settings]
        if not any(recording.values.count() for recording in recordings):
            continue
        name = f"inside-{measure.key}"
        caption = f"{measure.title} of each hidden layer, at the end of training. {measure.meaning}"
        draw = functools.partial(_draw_by_layer, measure, recordings)
        side_by_side.append(Figure(f"{name}-by-layer-{dataset}", caption, draw))
        caption = f"{measure.title} of the last hidden layer, as training goes on."
        draw = functools.partial(_draw_by_epoch, measure, recordings)
        side_by_side.append(Figure(f"{name}-by-epoch-{dataset}", caption, draw))

        deepest_first = sorted(recordings, key=lambda recording: -recording.values.shape[2])
        for recording in deepest_first[:_MOST_DRAWN_IN_FULL]:
            if recording.values.shape[2] > 1 and recording.values.count():
                caption = f"{measure.title} of every hidden layer of {recording.label}, by epoch."
                draw = functools.partial(_draw_every_layer, measure, recording)
                in_full.append(Figure(f"{name}-of-{recording.label}", caption, draw))
    if not side_by_side:
        return []
    text = (
        "Each hidden layer was measured without dropout. A line is the mean over seeds, and its "
        "band runs from the lowest seed to the highest. The end of training is the last "
        "measurement that half of the runs reached, which may lie after their best epoch."
    )
    return [text, *side_by_side, *in_full]


def _recording(label: str, setting: Setting, key: str) -> _Recording:
    runs = [inside for inside in setting.column("inside") if inside and inside["epochs"]]
    if not runs:
        return _Recording(label, np.zeros(0, int), np.ma.zeros((0, 0, 0)))
    longest_first = sorted(runs, key=lambda run: -len(run["epochs"]))
    epochs = longest_first[(len(runs) - 1) // 2]["epochs"]
    values = np.full((len(runs), len(epochs), len(runs[0][key][0])), np.nan)
    for of_seed, run in zip(values, runs, strict=True):
        of_seed[: len(run[key])] = np.array(run[key][: len(epochs)], float)
    return _Recording(label, np.array(epochs), np.ma.masked_invalid(values))


def _draw_by_layer(measure: _Measure, recordings: Sequence[_Recording], axes: "Axes") -> None:
    for recording, color in zip(recordings, itertools.cycle(COLORS)):
        if recording.values.count():
            layers = 1 + np.arange(recording.values.shape[2])
            _draw_band(axes, layers, recording.values[:, -1], color, recording.label)
    axes.set_xlim(0.5, 0.5 + max(recording.values.shape[2] for recording in recordings))
    _label_axes(axes, "Hidden layer", measure)
    _add_legend(axes, recordings)


def _draw_by_epoch(measure: _Measure, recordings: Sequence[_Recording], axes: "Axes") -> None:
    for recording, color in zip(recordings, itertools.cycle(COLORS)):
        if recording.values.count():
            _draw_band(axes, recording.epochs, recording.values[:, :, -1], color, recording.label)
    _label_axes(axes, "Epoch", measure)
    _add_legend(axes, recordings)


def _draw_every_layer(measure: _Measure, recording: _Recording, axes: "Axes") -> None:
    from matplotlib import cm, colors, ticker

    means = recording.values.mean(axis=0).filled(np.nan)
    shades = cm.ScalarMappable(colors.Normalize(1, means.shape[1]), "viridis")
    for layer, by_epoch in enumerate(means.T, start=1):
        color = shades.to_rgba(np.array(layer))
        axes.plot(recording.epochs, by_epoch, ".-", color=color, linewidth=1.2, markersize=2)
    ticks = ticker.MaxNLocator(integer=True)
    axes.figure.colorbar(shades, ax=axes, label="Hidden layer", ticks=ticks)
    axes.set_title(plot_label(recording.label, 44), fontsize=9)
    _label_axes(axes, "Epoch", measure)


def _draw_band(
    axes: "Axes",
    places: Any,
    values: Float[np.ma.MaskedArray, "seeds places"],
    color: str,
    label: str,
) -> None:
    low, mean, high = (f(values, axis=0).filled(np.nan) for f in (np.ma.min, np.ma.mean, np.ma.max))
    axes.plot(places, mean, ".-", color=color, linewidth=1.2, label=plot_label(label, 56))
    if len(places) == 1:
        axes.vlines(places, low, high, color=color, alpha=0.3, linewidth=4)
    else:
        axes.fill_between(places, low, high, color=color, alpha=0.2, linewidth=0)


def _label_axes(axes: "Axes", x_label: str, measure: _Measure) -> None:
    axes.set(xlabel=x_label, ylabel=measure.title)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if measure.is_logarithmic and axes.dataLim.y1 > 0:
        axes.set_yscale("log")
    else:
        axes.set_ylim(bottom=0)


def _add_legend(axes: "Axes", recordings: Sequence[_Recording]) -> None:
    longest_label = max(len(recording.label) for recording in recordings)
    legend_below(axes, columns=2 if longest_label <= _MAX_LABEL_IN_TWO_COLUMNS else 1)
