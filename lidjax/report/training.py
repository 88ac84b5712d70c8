"""The report on a set of training runs."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from lidjax.errors import check_choice
from lidjax.report.curves import curve_figures
from lidjax.report.document import Block, Caution, Section, Table, counted, shortened
from lidjax.report.figures import COLORS
from lidjax.report.intervals import mean_interval, with_interval

Row: TypeAlias = Mapping[str, Any]
T = TypeVar("T")

SCORES = {
    "accuracy": "accuracy",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "roc_auc": "ROC AUC",
}
_BEST_FEW = 5  # Settings of each model that the summary shows.


@dataclasses.dataclass(frozen=True)
class _Setting:
    """The runs that differ only in their seed."""

    dataset: str
    model: str
    values: Mapping[str, str]  # Of the swept fields.
    runs: Sequence[Row]
    chosen: bool = False

    @property
    def finished(self) -> list[Row]:
        return [run for run in self.runs if run["status"] == "ok"]

    @property
    def lost_runs(self) -> bool:
        return len(self.finished) < len(self.runs)

    def column(self, name: str) -> list[float | None]:
        return [run.get(name) for run in self.finished]


def training_sections(rows: Sequence[Row], *, swept: Sequence[str], score: str) -> list[Section]:
    """The results, then the curves. The first block is a summary short enough for a terminal.

    Args:
        rows: One for each run, as in results.csv, with its "curves".
        swept: The keys of a row that hold the swept fields.
        score: What the settings are compared by: one of `SCORES`.
    """
    check_choice("score", score, SCORES)
    sweeps = [
        _ranked(_settings(runs, swept), score)
        for runs in _grouped(rows, lambda row: (row["dataset"], row["model"]))
    ]
    every = [setting for sweep in sweeps for setting in sweep]
    best = [setting for sweep in sweeps for setting in sweep[:_BEST_FEW]]
    summary = _table(best, swept, score, _caption(every, len(best), score))
    sections = [Section("Results", [summary, *_cautions(rows)])]
    for group in _grouped(sweeps, lambda sweep: sweep[0].dataset):
        sections += _curve_sections(group)
    if len(best) < len(every):
        sections.append(Section("Every setting", [_table(every, swept, score)]))
    if unfinished := [setting for setting in every if setting.lost_runs]:
        sections.append(Section("Runs that did not finish", [_failures(unfinished, swept)]))
    return sections


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _settings(rows: Sequence[Row], swept: Sequence[str]) -> list[_Setting]:
    return [
        _Setting(
            shortened(str(runs[0]["dataset"]), 40),
            shortened(str(runs[0]["model"]), 40),
            {field: shortened(str(runs[0].get(field)), 40) for field in swept},
            runs,
        )
        for runs in _grouped(rows, lambda row: tuple(str(row.get(field)) for field in swept))
    ]


def _ranked(settings: Sequence[_Setting], score: str) -> list[_Setting]:
    """Best first, on validation. A setting that lost runs must not win by its lucky survivors."""

    def merit(setting: _Setting) -> tuple[bool, bool, float]:
        mean, _ = mean_interval(setting.column(f"val_{score}"))
        if math.isnan(mean):
            return False, False, 0
        return True, not setting.lost_runs, mean

    first, *rest = sorted(settings, key=merit, reverse=True)
    scored, *_ = merit(first)
    return [dataclasses.replace(first, chosen=scored and bool(rest)), *rest]


def _table(
    settings: Sequence[_Setting], swept: Sequence[str], score: str, caption: str = ""
) -> Table:
    header = ["Dataset", "Model", *swept, "Validation", "Test", "RLID", "Runs"]
    rows = [
        [
            setting.dataset,
            setting.model + (" *" if setting.chosen else ""),
            *setting.values.values(),
            with_interval(setting.column(f"val_{score}"), scale=100),
            with_interval(setting.column(f"test_{score}"), scale=100),
            with_interval(setting.column("rlid")),
            _tally(setting),
        ]
        for setting in settings
    ]
    return Table(header, rows, caption)


def _tally(setting: _Setting) -> str:
    """Such as "10", or "7 of 10 (2 diverged, 1 failed)"."""
    outcomes = collections.Counter(run["status"].partition(":")[0] for run in setting.runs)
    finished = outcomes.pop("ok", 0)
    lost = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))
    return f"{finished} of {len(setting.runs)} ({lost})" if lost else str(finished)


def _caption(settings: Sequence[_Setting], shown: int, score: str) -> str:
    sentences = [f"Scores are {SCORES[score]} in %."]
    if any(len(setting.finished) > 1 for setting in settings):
        sentences.append("Means over seeds, ± the 95% interval.")
    if any(setting.chosen for setting in settings):
        lost = any(setting.lost_runs for setting in settings)
        preference = ", preferring settings that lost no run" if lost else ""
        sentences.append(f"* Chosen on the mean validation score{preference}.")
    if shown < len(settings):
        sentences.append(f"The best {shown} of {len(settings)} settings are shown.")
    return " ".join(sentences)


def _cautions(rows: Sequence[Row]) -> list[Caution]:
    notes = list(dict.fromkeys(row["note"] for row in rows if row.get("note")))
    if lost := sum(row["status"] != "ok" for row in rows):
        notes.append(
            f"{lost:,} of {counted(len(rows), 'run')} did not finish. No mean or curve includes "
            "them, so the rest may look better than their setting is."
        )
    return [Caution(note) for note in notes]


def _failures(settings: Sequence[_Setting], swept: Sequence[str]) -> Table:
    rows = [
        [
            setting.dataset,
            setting.model,
            *setting.values.values(),
            ", ".join(str(run["seed"]) for run in runs),
            shortened(runs[0]["status"], 600),
        ]
        for setting in settings
        for runs in _grouped(setting.runs, lambda run: run["status"])
        if runs[0]["status"] != "ok"
    ]
    return Table(["Dataset", "Model", *swept, "Seeds", "Outcome"], rows)


def _curve_sections(sweeps: Sequence[Sequence[_Setting]]) -> list[Section]:
    """The curves on one dataset, if any: each model's best setting, then its second, and so on."""
    by_rank = [s for tier in itertools.zip_longest(*sweeps) for s in tier if s is not None]
    recorded = [setting for setting in by_rank if any(setting.column("curves"))]
    shown, dataset = recorded[: len(COLORS)], by_rank[0].dataset
    named = [(_name(s, shown), [run.get("curves") or {} for run in s.finished]) for s in shown]
    figures = curve_figures(dataset, named)
    text = (
        "A line is the mean over seeds, and its band runs from the lowest seed to the highest. "
        "A line ends once more than half of its runs have stopped."
    )
    if len(shown) < len(recorded):
        text += f" Of {len(recorded)} settings, {len(shown)} are drawn, each model's best first."
    blocks: list[Block] = [text, *figures]
    return [Section(f"Curves on {dataset}", blocks)] if figures else []


def _name(setting: _Setting, among: Sequence[_Setting]) -> str:
    """Only what tells the setting from the others, to keep a legend short."""
    parts = [
        f"{field.rpartition('.')[2]}={value}"
        for field, value in setting.values.items()
        if any(other.model == setting.model and other.values[field] != value for other in among)
    ]
    one_model = all(other.model == setting.model for other in among)
    return ", ".join(parts if parts and one_model else [setting.model, *parts])
