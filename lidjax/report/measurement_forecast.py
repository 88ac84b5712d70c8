"""A measurement's forecast in words, as a figure, and by class."""

import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from lidjax.measures.forecast import Forecast
from lidjax.measures.forecast.of_dataset import TRAIN_SHARE, forecast_sample, given_split
from lidjax.measures.summary import Measures
from lidjax.report.document import Block, Figure, Table, shortened
from lidjax.report.figures import COLORS, GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SCORE_NAMES = {"accuracy": "accuracy", "roc_auc": "ROC AUC"}
_MODELS = {"mlp": "an MLP", "gcn": "a GCN", "sage": "GraphSAGE"}
_ROW_NAMES = {
    "constant": "A constant",
    "edges": "Edges alone",
    "mlp": "MLP",
    "gcn": "GCN",
    "sage": "GraphSAGE",
}
_MAX_CLASSES = 12


def forecast_text(measures: Measures) -> str:
    """Two or three sentences, or nothing if there is no forecast."""
    found = measures.forecast
    if found is None or not found.valid:
        return ""
    keys = _forecast_keys(found)
    models = [f"{_with_interval(found, key)} from {_MODELS[key]}" for key in keys if key in _MODELS]
    listed = " and ".join(filter(None, [", ".join(models[:-1]), models[-1]]))
    training = f"{TRAIN_SHARE:.0%} of the labels"
    if given_split(measures.dataset) is not None:
        training = "the given split"
    sentences = [f"Trained on {training}, expect a test {_SCORE_NAMES[found.score]} of {listed}."]

    constant = f"A constant guess gets {float(found.scores['constant']):.0%}"
    if "edges" not in keys:
        return " ".join([*sentences, f"{constant}."])
    sentences.append(f"{constant}, and the edges alone {float(found.scores['edges']):.0%}.")
    return " ".join([*sentences, _about_gain(found, measures.dataset.features is not None)])


def forecast_notes(measures: Measures) -> Iterator[str]:
    """Why there is no forecast, or what limits it."""
    found, dataset = measures.forecast, measures.dataset
    if found is None:
        return
    yield from found.notes
    if found.valid and forecast_sample(dataset, measures.options.exact) is not None:
        yield (
            f"The forecast is from a sample of {int(found.labelled):,} labels and the "
            "leading components of the features, so it may read low. --exact uses all of both."
        )
    if found.valid and dataset.features is None:
        yield (
            "Without features, the models of the forecast read statistics of the degrees, as in "
            "training. So even the MLP has something of the edges."
        )


def forecast_blocks(measures: Measures) -> list[Block]:
    """The sentences and the figure with which a page opens."""
    if measures.forecast is None or not measures.forecast.valid:
        return []
    caption = (
        "Each model's forecast, with its 95% interval. Nothing was trained: each comes from a "
        "linear probe on what the model reads, scored on labels that it was not fitted to."
    )
    draw = functools.partial(_draw_scores, measures.forecast)
    return [forecast_text(measures), Figure("forecast", caption, draw)]


def gain_by_class(measures: Measures) -> list[Block]:
    """The classes that gain the most from the edges, and the least."""
    found = measures.forecast
    if found is None or found.verdict == "unknown":
        return []
    gains, names = np.asarray(found.per_class), measures.dataset.class_names
    sizes = np.bincount(np.asarray(measures.dataset.labels)[np.isfinite(found.per_node)])
    order = [label for label in np.argsort(-gains).tolist() if math.isfinite(gains[label])]
    if found.score == "roc_auc" and len(order) == 2:  # Two classes have one and the same area.
        return []
    if len(order) > _MAX_CLASSES:
        order = order[: _MAX_CLASSES // 2] + order[-_MAX_CLASSES // 2 :]
    rows = [
        (shortened(names[c] if names else str(c)), f"{sizes[c]:,}", f"{100 * gains[c]:+z.1f}")
        for c in order
    ]
    caption = (
        f"The forecast gain from the edges in points of {_SCORE_NAMES[found.score]}, for the "
        "classes that gain the most and the least. That of a small class is mostly noise."
    )
    return [Table(("Class", "Labels read", "Gain"), rows, caption)]


def _forecast_keys(found: Forecast) -> list[str]:
    """Without a graph there are only two."""
    return [key for key in _ROW_NAMES if math.isfinite(found.scores[key])]


def _with_interval(found: Forecast, key: str) -> str:
    low, high = 100 * np.asarray(found.intervals[key])
    return f"{float(found.scores[key]):.0%} ({low:.0f} to {high:.0f})"


def _about_gain(found: Forecast, has_features: bool) -> str:
    gain, (low, high) = 100 * float(found.gain), 100 * np.asarray(found.gain_interval)
    subject = "the edges" if has_features else "messages along the edges"
    if found.verdict == "help":
        return f"So {subject} add {gain:.1f} points ({low:.1f} to {high:.1f})."
    if found.verdict == "hurt":
        return f"So {subject} cost {-gain:.1f} points ({-high:.1f} to {-low:.1f})."
    return (
        f"Whether {subject} help is too close to tell: they add {gain:z.1f} points "
        f"({low:z.1f} to {high:z.1f})."
    )


def _draw_scores(found: Forecast, axes: "Axes") -> None:
    keys = _forecast_keys(found)
    for row, key in enumerate(keys):
        value, ends = 100 * float(found.scores[key]), 100 * np.asarray(found.intervals[key])
        color = COLORS[0] if key in _MODELS else GREY
        axes.plot(ends, [row, row], color=color, linewidth=5, alpha=0.35, solid_capstyle="butt")
        axes.plot(value, row, "o", color=color, clip_on=False)
        axes.annotate(f"{value:.0f}", (value, row), (0, 6), textcoords="offset points", ha="center")
    axes.set_yticks(range(len(keys)), [_ROW_NAMES[key] for key in keys])
    axes.set(xlabel=f"Test {_SCORE_NAMES[found.score]}, %", ylim=(len(keys) - 0.5, -0.7))
    axes.set_xlim(right=min(axes.get_xlim()[1], 100))
    axes.grid(axis="y", visible=False)
