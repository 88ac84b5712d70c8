"""Figures of a sweep: the score against each swept field, and that field's effect seed by seed."""

import collections
import functools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lidjax.report.document import Figure, shortened
from lidjax.report.figures import COLORS, GREY, legend_below, plot_label
from lidjax.report.intervals import MIN_SEEDS_FOR_INTERVAL, mean_interval
from lidjax.report.training.ranking import Score, Setting, grouped, paired_differences

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARTS = {"val": "Validation", "test": "Test"}
_MAX_TICKS = 7  # A numeric field with more values gets a continuous axis.
_PENALTY_WEIGHT = "train.rlid_weight"
_SIDE_STEP = 0.08  # Keeps validation and test apart, in units of the gap between two ticks.


def sweep_figures(ranked: Sequence[Setting], score: Score, subject: str) -> list[Figure]:
    """The figures for each field that varies among these settings, which come best first.

    `subject` ends the figures' names.
    """
    settings = [setting for setting in ranked if setting.by_seed(f"val_{score.name}")]
    figures = []
    for field in ranked[0].values:
        values = _ordered({setting.values[field] for setting in settings})
        if len(values) < 2:
            continue
        name = f"{field}-{subject}"
        caption = (
            f"{score.axis_label} against {field}. A point is the mean over seeds, and its bar runs "
            "from the lowest seed to the highest."
        )
        if len(settings) > len(values):
            caption += " At each value, the other swept fields are at their best on validation."
        elif len(ranked[0].values) > 1:
            caption += " The other swept fields may differ from point to point too."
        draw = functools.partial(_draw_scores, settings, field, values, score)
        figures.append(Figure(f"sweep-{name}", caption, draw))

        if len(values) <= _MAX_TICKS and effects(settings, field, values[0], f"val_{score.name}"):
            caption = (
                f"The change in {score.title} from {field} = {shortened(str(values[0]))}, with the "
                "seed and all else the same. A small dot is one seed. With three seeds or more, a "
                "bar is the 95% interval of their mean."
            )
            draw = functools.partial(_draw_effects, settings, field, values, score)
            figures.append(Figure(f"paired-{name}", caption, draw))

        if field == _PENALTY_WEIGHT and any(setting.by_seed("rlid") for setting in settings):
            caption = (
                f"Validation {score.title} against RLID, as the penalty's weight grows. A point is "
                "the mean over seeds, and its bars run from the lowest seed to the highest."
            )
            draw = functools.partial(_draw_score_against_rlid, settings, values, score)
            figures.append(Figure(f"rlid-{name}", caption, draw))
    return figures


def effects(
    settings: Sequence[Setting], field: str, baseline_value: Any, column: str
) -> dict[Any, list[float]]:
    """For each other value of `field`, every seed's change in `column` from the baseline value.

    Only settings that agree in all other fields are compared, and a seed's changes are averaged
    over those. Random draws of two fields never agree, and so give no effects.
    """

    def other_values(setting: Setting) -> tuple[Any, ...]:
        return tuple(value for name, value in setting.values.items() if name != field)

    changes: dict[Any, dict[int, list[float]]] = {}
    for alike in grouped(settings, other_values):
        by_value = {setting.values[field]: setting for setting in alike}
        baseline = by_value.pop(baseline_value, None)
        if baseline is None:
            continue
        for value, setting in by_value.items():
            for seed, change in paired_differences(setting, baseline, column).items():
                changes.setdefault(value, collections.defaultdict(list))[seed].append(change)
    return {
        value: [float(np.mean(of_seed)) for of_seed in by_seed.values()]
        for value, by_seed in changes.items()
    }


def _draw_scores(
    settings: Sequence[Setting], field: str, values: Sequence[Any], score: Score, axes: "Axes"
) -> None:
    best_at = _best_at_each_value(settings, field)
    is_continuous = len(values) > _MAX_TICKS and _are_numbers(values)
    for (part, label), color, side in zip(_PARTS.items(), COLORS, (-1, 1), strict=False):
        scores = {value: best_at[value].by_seed(f"{part}_{score.name}") for value in values}
        low, mean, high = score.scale * np.array([_spread(scores[value]) for value in values]).T
        places = values if is_continuous else np.arange(len(values)) + side * _SIDE_STEP
        axes.vlines(places, low, high, color=color, linewidth=1, alpha=0.5)
        axes.plot(places, mean, "o", color=color, markersize=4, label=label)
    if not is_continuous:
        _label_ticks(axes, values)
    elif values[0] > 0 and values[-1] > 20 * values[0]:
        axes.set_xscale("log")
    axes.set(xlabel=field, ylabel=score.axis_label)
    legend_below(axes)


def _draw_effects(
    settings: Sequence[Setting], field: str, values: Sequence[Any], score: Score, axes: "Axes"
) -> None:
    baseline_value, *other_values = values
    axes.axhline(0, color=GREY, linewidth=1)
    for (part, label), color, side in zip(_PARTS.items(), COLORS, (-1, 1), strict=False):
        changes = effects(settings, field, baseline_value, f"{part}_{score.name}")
        places, means = np.arange(len(other_values)) + side * _SIDE_STEP, []
        for place, value in zip(places, other_values, strict=True):
            by_seed = score.scale * np.array(changes.get(value, []))
            mean, half_width = mean_interval(by_seed)
            means.append(mean)
            dots = np.full(len(by_seed), place + side * _SIDE_STEP)
            axes.plot(dots, by_seed, ".", color=color, markersize=4, alpha=0.5)
            if len(by_seed) >= MIN_SEEDS_FOR_INTERVAL:
                axes.vlines(place, mean - half_width, mean + half_width, color=color, linewidth=1.2)
        axes.plot(places, means, "o", color=color, markersize=5, label=label)
    _label_ticks(axes, other_values)
    unit = " (points)" if score.is_percentage else ""
    axes.set_xlabel(f"{field}, compared with {plot_label(str(baseline_value))}")
    axes.set_ylabel(f"Change in {score.title}{unit}")
    legend_below(axes)


def _draw_score_against_rlid(
    settings: Sequence[Setting], weights: Sequence[float], score: Score, axes: "Axes"
) -> None:
    best_at = _best_at_each_value(settings, _PENALTY_WEIGHT)

    def spreads(column: str) -> np.ndarray:
        return np.array([_spread(best_at[weight].by_seed(column)) for weight in weights]).T

    rlid_low, rlid, rlid_high = spreads("rlid")
    low, mean, high = score.scale * spreads(f"val_{score.name}")
    axes.vlines(rlid, low, high, color=GREY, linewidth=1, alpha=0.4)
    axes.hlines(mean, rlid_low, rlid_high, color=GREY, linewidth=1, alpha=0.4)
    axes.plot(rlid, mean, ".-", color=GREY, linewidth=1)

    # Small weights give nearly the same point, so a legend names them. Of many, it names a few.
    named = range(0, len(weights), math.ceil(len(weights) / len(COLORS)))
    for index, color in zip(named, COLORS, strict=False):
        axes.plot(rlid[index], mean[index], "o", color=color, label=f"weight {weights[index]:g}")
    axes.set(xlabel="RLID", ylabel=score.axis_label)
    legend_below(axes, columns=3)


def _best_at_each_value(settings: Sequence[Setting], field: str) -> dict[Any, Setting]:
    # The settings come best first, so the best one at each value is the last to be written.
    return {setting.values[field]: setting for setting in reversed(settings)}


def _spread(by_seed: Mapping[int, float]) -> tuple[float, float, float]:
    """The lowest, mean and highest value."""
    values = np.array(list(by_seed.values()) or [np.nan])
    return values.min(), values.mean(), values.max()


def _label_ticks(axes: "Axes", values: Sequence[Any]) -> None:
    labels = [plot_label(str(value), 16) for value in values]
    is_crowded = len(labels) * max(map(len, labels)) > 45
    axes.set_xticks(range(len(values)), labels, rotation=45 if is_crowded else 0)
    axes.set_xlim(-0.5, len(values) - 0.5)


def _ordered(values: set[Any]) -> list[Any]:
    return sorted(values) if _are_numbers(list(values)) else sorted(values, key=str)


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float) for value in values)
