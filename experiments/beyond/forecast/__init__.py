"""How near does `lidjax.forecast` come to trained models, and do the usual measures do as well?

python launch.py --config configs/beyond.py --config.studies=forecast --workdir runs/forecast
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lidjax.experiments.beyond.forecast import cases, jobs
from lidjax.experiments.beyond.forecast.trials import (
    GAIN,
    OF_MEASURE,
    OF_SPLITS,
    SCORES,
    Trial,
    by_family,
    fit_mismatch,
    leads_of_choosing,
    run_trial,
)
from lidjax.experiments.studies.cells import cell
from lidjax.experiments.studies.claims import (
    Claim,
    Findings,
    interval_of_mean,
    interval_of_rank_correlation,
    interval_text,
)
from lidjax.experiments.studies.lab import Lab, is_missing
from lidjax.experiments.studies.plots import MARKERS
from lidjax.measures.forecast.compute import FEW_COLUMNS
from lidjax.report.document import Block, Figure, Table
from lidjax.report.figures import GREY, legend_below
from lidjax.trainer.settings import Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TIMED = ("texas", "cora")
_MEASURES = {
    "adjusted_homophily": "Adjusted homophily",
    "label_informativeness": "Label informativeness",
    "feature_smoothness": "λ_f",
    "label_smoothness": "λ_l",
    "flid": "FLID",
    "slid": "SLID",
}
# What the papers expect: a measure, what it predicts, and whether the two rise together.
_EXPECTED = {
    "A lower FLID goes with a higher accuracy": ("flid", "best", False),
    "A lower SLID goes with a higher accuracy": ("slid", "best", False),
    "A larger λ_f goes with a larger gain from the edges": ("feature_smoothness", "gain", True),
    "A smaller λ_l goes with a larger gain from the edges": ("label_smoothness", "gain", False),
}
_SCORE_NAMES = {"accuracy": "", "roc_auc": " (AUC)", "r2": " (R²)"}


def study(lab: Lab) -> Findings:
    chosen = (cases.PUBLISHED[0], cases.MADE_UP[-4]) if lab.budget["tiny"] else cases.CASES
    trials = [run_trial(lab, case) for case in chosen]
    times, speedups = _times(lab)
    predictors, claims = _predictors(lab, [t for t in trials if t.case in cases.PUBLISHED])
    choosing = Claim(
        "Taking the model with the best forecast beats always taking the best single one",
        "Points gained, with that single model chosen on the other families, over the families",
        interval_of_mean(leads_of_choosing(trials)),
        above=0,
    )
    tables = {
        "errors": _errors(trials, speedups),
        "times": times,
        "predictors": predictors,
        "tasks": _tasks(trials),
    }
    blocks: list[Block] = [_gain_figure(trials), times, predictors, tables["tasks"]]
    return Findings("The forecast", blocks, [choosing, *claims], tables, [tables["errors"]])


def _errors(trials: Sequence[Trial], speedups: np.ndarray) -> Table:
    mismatches = {
        (family, few_columns): fit_mismatch(others, few_columns)
        for family, (_, others) in by_family(trials).items()
        for few_columns in (True, False)
    }
    groups = {
        "All": trials,
        "Published graphs": [trial for trial in trials if trial.case in cases.PUBLISHED],
        "Families left out": [trial for trial in trials if trial.case.family in cases.LEFT_OUT],
    }

    def row(name: str, value: Callable[[Trial], np.ndarray], target: str, unit: str) -> list[str]:
        means = [np.mean([value(trial).mean() for trial in group]) for group in groups.values()]
        return [name, *(cell(mean, 0 if unit else 1) + unit for mean in means), target]

    def rows_for(which: slice, origin: str) -> list[list[str]]:
        def holds(trial: Trial) -> np.ndarray:
            is_held = trial.holds(mismatches[trial.case.family, trial.case.few_columns])
            return np.where(np.isnan(trial.misses), np.nan, 100 * is_held)[which]

        return [
            row(f"Error of a model's score, {origin}", lambda t: t.misses[which, SCORES], "2", ""),
            row(f"Error of the gain, {origin}", lambda t: t.misses[which, GAIN], "1.5", ""),
            row(
                f"Scores' intervals that hold, {origin}", lambda t: holds(t)[:, SCORES], "90%", "%"
            ),
            row(f"Gain's intervals that hold, {origin}", lambda t: holds(t)[:, GAIN], "90%", "%"),
        ]

    first, compiled = np.exp(np.log(speedups).mean(axis=0))
    rows = [
        *rows_for(OF_SPLITS, "from a split"),
        *rows_for(OF_MEASURE, "from all labels"),
        row("Noise in a trained score", lambda trial: trial.noise[SCORES], "", ""),
        row("Noise in the trained gain", lambda trial: trial.noise[GAIN], "", ""),
        ["Times less CPU than a first training", "", cell(first, 0), "", "30"],
        ["Times less CPU than a compiled training", "", cell(compiled, 0), "", "30"],
    ]
    header = ["Mean over the tasks", *(f"{k} ({len(v)})" for k, v in groups.items()), "Target"]
    caption = (
        "Errors are in points, from the mean test score of the trained models. A forecast from a "
        "split reads its training labels only. The noise is the error that a perfect forecast "
        "would show, since the seeds are few. Each family's intervals have an allowance for the "
        "difference between probe and model that was fitted on the other families. Fitted on all, "
        f"it is {cell(fit_mismatch(trials, True))} points for up to {FEW_COLUMNS} columns, and "
        f"{cell(fit_mismatch(trials, False))} for more. The times are geometric means."
    )
    return Table(header, rows, caption)


def _times(lab: Lab) -> tuple[Table, np.ndarray]:
    """The table, and for each graph how many times faster the forecast is than each training."""
    epochs = lab.budget["epochs"] if lab.budget["tiny"] else Settings().epochs
    rows, speedups = [], []
    for graph in lab.subset(_TIMED):
        seconds = lab.measure(jobs.cpu_seconds, graph, epochs=epochs)
        forecast, first, compiled = map(seconds.get, ("forecast", "first", "compiled"))
        speedups.append([first / forecast, compiled / forecast])
        rows.append([cases.name_of(graph), cell(forecast, 2), cell(first), cell(compiled)])
    header = ("Graph", "Forecast", "First training", "Compiled training")
    caption = "CPU seconds. A training is of all three models on one seed, and the first compiles."
    return Table(header, rows, caption), np.array(speedups)


def _predictors(lab: Lab, published: Sequence[Trial]) -> tuple[Table, list[Claim]]:
    trials = [trial for trial in published if trial.case.score == "accuracy"]
    measured = [lab.measure(jobs.usual_measures, trial.case.source) for trial in trials]
    trained = {
        "best": np.array([trial.trained[SCORES].max() for trial in trials]),
        "gain": np.array([trial.trained[-1] for trial in trials]),
    }
    values = {key: np.array([row.get(key) for row in measured]) for key in _MEASURES}
    first_forecasts = np.array([trial.forecasts[0] for trial in trials])
    forecast = {"best": first_forecasts[:, SCORES].max(axis=1), "gain": first_forecasts[:, -1]}

    def correlation(predictor: np.ndarray, of: str) -> tuple[float, float, float]:
        is_known = np.isfinite(predictor)
        is_complete = not any(is_missing(result.row) for result in measured)
        if not is_complete or is_known.sum() <= 3:
            return np.nan, np.nan, np.nan
        return interval_of_rank_correlation(predictor[is_known], trained[of][is_known])

    rows = [["The forecast", *(interval_text(correlation(forecast[of], of)) for of in trained)]]
    for key, name in _MEASURES.items():
        rows.append([name, *(interval_text(correlation(values[key], of)) for of in trained)])
    claims = []
    for statement, (key, of, rises) in _EXPECTED.items():
        bound = {"above" if rises else "below": 0}
        quantity = "Spearman's ρ, over the published graphs"
        claims.append(Claim(statement, quantity, correlation(values[key], of), **bound))
    caption = (
        f"Spearman's ρ with its 95% interval, over the {len(trials)} published graphs that are "
        "scored by accuracy, or for λ_f and FLID those with features. Graphs of one family are "
        "alike, so the intervals are too narrow. The forecast is from one split."
    )
    return Table(("Predictor", "Best model's accuracy", "Gain"), rows, caption), claims


def _tasks(trials: Sequence[Trial]) -> Table:
    rows = []
    for trial in trials:
        pairs = zip(trial.forecasts[0], trial.trained, strict=True)
        name = trial.case.name + _SCORE_NAMES[trial.case.score]
        rows.append([name, *(f"{cell(ours)} ({cell(trained)})" for ours, trained in pairs)])
    caption = (
        "The forecast from the first seed's training labels, and in brackets the trained models' "
        "mean, in %."
    )
    return Table(("Task", "MLP", "GCN", "GraphSAGE", "Gain"), rows, caption)


def _gain_figure(trials: Sequence[Trial]) -> Figure:
    def draw(axes: "Axes") -> None:
        axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        for marker, label in zip(MARKERS, ("Used in design", "Left out"), strict=False):
            shown = [
                t for t in trials if (t.case.family in cases.LEFT_OUT) == (label == "Left out")
            ]
            gains = [t.forecasts[0, -1] for t in shown], [t.trained[-1] for t in shown]
            axes.plot(*gains, marker, markersize=3.5, alpha=0.8, label=label)
        axes.set(xlabel="Forecast gain, in points", ylabel="Gain of the trained models")
        legend_below(axes)

    return Figure(
        "forecast-gain", "What the edges add on each task, forecast from one split.", draw
    )
