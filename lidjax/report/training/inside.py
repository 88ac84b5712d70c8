"""What the runs recorded inside their models, by layer and by epoch."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int

from lidjax.report.document import Block, Caution, Figure, counted
from lidjax.report.figures import COLORS, plot_label
from lidjax.report.training.curves import add_legend
from lidjax.report.training.ranking import Setting

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DRAWN_IN_FULL = 2  # Settings whose every layer is drawn by epoch.
_RANK_OF_A_LINE = 1.5


@dataclasses.dataclass(frozen=True)
class _Measure:
    key: str
    title: str
    meaning: str
    is_logarithmic: bool = False


_MEASURES = (
    _Measure(
        "rank",
        "Effective rank",
        "It counts the directions that the rows fill. At 1, all lie on one line.",
    ),
    _Measure(
        "energy",
        "Dirichlet energy",
        "It falls as neighbours become alike. Rows that are all the same keep a little, which "
        "comes from the unequal degrees.",
        is_logarithmic=True,
    ),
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

    @property
    def num_layers(self) -> int:
        return self.values.shape[2]


def inside_blocks(dataset: str, settings: Sequence[tuple[str, Setting]]) -> list[Block]:
    """The figures of these labelled settings, or nothing if none recorded its layers."""
    figures = []
    for measure in _MEASURES:
        recordings = [_recording(label, setting, measure.key) for label, setting in settings]
        if any(recording.values.count() for recording in recordings):
            figures += _figures(measure, recordings, dataset)
    if not figures:
        return []
    text = (
        "Each hidden layer was measured without dropout. A line is the mean over seeds, and its "
        "band runs from the lowest seed to the highest. The end of training is the last "
        "measurement that half of the runs reached, which may lie after their best epoch."
    )
    ranks = [_recording(label, setting, "rank") for label, setting in settings]
    return [text, *map(Caution, filter(None, map(_note_on_collapse, ranks))), *figures]


def _figures(measure: _Measure, recordings: Sequence[_Recording], dataset: str) -> list[Figure]:
    """With one hidden layer there is nothing to draw by layer, and with one setting no rival."""
    deep = [r for r in recordings if r.num_layers > 1 and r.values.count()]
    name, figures = f"inside-{measure.key}", []
    if deep:
        caption = f"{measure.title} of each hidden layer. {measure.meaning}"
        draw = functools.partial(_draw_by_layer, measure, recordings)
        figures.append(Figure(f"{name}-by-layer-{dataset}", caption, draw))
    if not deep or len(recordings) > 1:
        caption = f"{measure.title} of the hidden layer, by epoch. {measure.meaning}"
        if deep:
            caption = f"{measure.title} of the last hidden layer, by epoch."
        draw = functools.partial(_draw_by_epoch, measure, recordings)
        figures.append(Figure(f"{name}-by-epoch-{dataset}", caption, draw))
    for recording in sorted(deep, key=lambda r: -r.num_layers)[:_MOST_DRAWN_IN_FULL]:
        caption = f"{measure.title} of every hidden layer of {recording.label}, by epoch."
        draw = functools.partial(_draw_every_layer, measure, recording)
        figures.append(Figure(f"{name}-by-epoch-{recording.label}-{dataset}", caption, draw))
    return figures


def _note_on_collapse(ranks: _Recording) -> str:
    if not ranks.values.count():
        return ""
    is_low = (ranks.values.mean(axis=0) < _RANK_OF_A_LINE).filled(False)
    # A layer of one column has that rank from the start.
    if is_low[0].all() or not (num_collapsed := int(is_low[-1].sum())):
        return ""
    return (
        f"At the end of training, {ranks.label} has an effective rank below {_RANK_OF_A_LINE} in "
        f"{num_collapsed} of {counted(ranks.num_layers, 'hidden layer')}: there, all nodes lie "
        "near one line. Too many layers do that, and so does too much of the RLID penalty."
    )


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
            layers = 1 + np.arange(recording.num_layers)
            at_first = recording.values[:, 0].mean(axis=0).filled(np.nan)
            axes.plot(layers, at_first, ".--", color=color, linewidth=0.8, markerfacecolor="white")
            _draw_band(axes, layers, recording.values[:, -1], color, recording.label)
    axes.set_xlim(0.5, 0.5 + max(recording.num_layers for recording in recordings))
    _label_axes(axes, "Hidden layer", measure)
    explanation = ["Dashed: after the first epoch. Solid: at the end."]
    add_legend(axes, [recording.label for recording in recordings], explanation)


def _draw_by_epoch(measure: _Measure, recordings: Sequence[_Recording], axes: "Axes") -> None:
    for recording, color in zip(recordings, itertools.cycle(COLORS)):
        if recording.values.count():
            _draw_band(axes, recording.epochs, recording.values[:, :, -1], color, recording.label)
    _label_axes(axes, "Epoch", measure)
    add_legend(axes, [recording.label for recording in recordings], [])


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
