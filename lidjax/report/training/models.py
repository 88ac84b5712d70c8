"""Several models on one dataset: which is best on validation, and whether that can be told."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lidjax.report.document import MISSING, Figure, Table, shortened
from lidjax.report.figures import COLORS, legend_below, plot_label
from lidjax.report.intervals import MIN_SEEDS_FOR_INTERVAL, mean_interval, with_interval
from lidjax.report.training.ranking import Score, Setting, paired_differences

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BEHIND, _TOO_CLOSE, _TOO_FEW = "behind", "too close to tell", "too few seeds to tell"
_UNFINISHED = "has unfinished runs"
_MAX_NAME_WIDTH = 40


def comparison_table(ranked: Sequence[Setting], score: Score) -> Table:
    """Each model's gap to the first. They come best first, and each at its best setting."""
    best, *others = ranked
    digits = score.digits_for(best.column(f"val_{score.name}"))
    verdicts = [_verdict(setting, best, score) for setting in others]
    rows = [["1", _name(best), MISSING, MISSING, "best on validation"]]
    for rank, (setting, verdict) in enumerate(zip(others, verdicts, strict=True), start=2):
        gaps = (paired_differences(setting, best, f"{p}_{score.name}") for p in ("val", "test"))
        cells = [with_interval(gap.values(), scale=score.scale, digits=digits) for gap in gaps]
        rows.append([str(rank), _name(setting), *cells, verdict])

    close = [_name(s) for s, verdict in zip(others, verdicts, strict=True) if verdict == _TOO_CLOSE]
    caption = [f"On {shortened(best.dataset)}, {_name(best)} has the best mean validation score."]
    if close:
        caption.append(f"It is too close to {' and '.join(close)} to tell which is better.")
    caption.append(
        f"A gap is a model's {score.title} minus that of {_name(best)}, seed by seed. ± gives its "
        f"95% interval, from {MIN_SEEDS_FOR_INTERVAL} seeds on. A model is behind if the interval "
        "of its validation gap excludes 0."
    )
    if any(setting.values for setting in ranked):
        caption.append("Each model is at its best setting, so a wider sweep flatters it.")
    if _has_one_split(best):
        caption.append(
            "All seeds share one split, so the intervals cover the randomness of training, and "
            "not the choice of nodes."
        )
    header = ["Rank", "Model", "Validation gap", "Test gap", "Verdict"]
    return Table(header, rows, " ".join(caption))


def comparison_figure(ranked: Sequence[Setting], score: Score) -> Figure:
    caption = (
        f"{score.axis_label} of each model, at its best setting on validation. A small dot is one "
        "seed, and a large one their mean."
    )
    return Figure(f"models-{ranked[0].dataset}", caption, functools.partial(_draw, ranked, score))


def _verdict(setting: Setting, best: Setting, score: Score) -> str:
    if setting.has_unfinished_runs:
        return _UNFINISHED
    gaps = paired_differences(setting, best, f"val_{score.name}")
    if len(gaps) < MIN_SEEDS_FOR_INTERVAL:
        return _TOO_FEW
    mean, half_width = mean_interval(gaps.values())
    shortfall = mean if score.lower_is_better else -mean
    return _BEHIND if shortfall > half_width else _TOO_CLOSE


def _has_one_split(setting: Setting) -> bool:
    """A run stores its split under a checksum."""
    splits = [inputs["split"] for inputs in setting.column("inputs") if inputs]
    return len(splits) > 1 and len(set(splits)) == 1


def _name(setting: Setting) -> str:
    return shortened(setting.model, _MAX_NAME_WIDTH)


def _draw(ranked: Sequence[Setting], score: Score, axes: "Axes") -> None:
    parts = {"val": "Validation", "test": "Test"}
    for (part, label), color, side in zip(parts.items(), COLORS, (-0.12, 0.12), strict=False):
        places, means = np.arange(len(ranked)) + side, []
        for place, setting in zip(places, ranked, strict=True):
            scores = score.scale * np.array([*setting.by_seed(f"{part}_{score.name}").values()])
            axes.plot(scores, np.full(len(scores), place), ".", color=color, alpha=0.4)
            means.append(mean_interval(scores)[0])
        axes.plot(means, places, "o", color=color, label=label)
    axes.set_yticks(range(len(ranked)), [plot_label(setting.model) for setting in ranked])
    axes.set(xlabel=score.axis_label, ylim=(len(ranked) - 0.5, -0.5))
    legend_below(axes)
