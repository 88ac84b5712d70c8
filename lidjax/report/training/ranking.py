"""Groups training runs by their setting, and ranks the settings on the validation nodes."""

import collections
import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from lidjax.report.intervals import finite_values, mean_interval

Row: TypeAlias = Mapping[str, Any]
Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class Score:
    """How a score is compared and shown.

    Attributes:
        name: Its column in results.csv, after "val_" or "test_".
        title: Its name in a sentence.
        bounds: The values that it can take.
        is_percentage: Whether it is shown times 100.
        lower_is_better: True for an error.
    """

    name: str
    title: str
    bounds: tuple[float, float] = (0, 1)
    is_percentage: bool = True
    lower_is_better: bool = False

    @property
    def scale(self) -> float:
        return 100 if self.is_percentage else 1

    @property
    def axis_label(self) -> str:
        title = self.title[0].upper() + self.title[1:]
        return f"{title} (%)" if self.is_percentage else title

    def digits_for(self, values: Iterable[float | None]) -> int:
        """Decimal places. An error is in the labels' units, so it gets three significant digits."""
        if self.is_percentage:
            return 1
        largest = abs(finite_values(values)).max(initial=0)
        if not self.lower_is_better or largest == 0:
            return 3
        return max(2 - math.floor(math.log10(largest)), 0)


SCORES = {
    score.name: score
    for score in (
        Score("accuracy", "accuracy"),
        Score("micro_f1", "micro-F1"),
        Score("macro_f1", "macro-F1"),
        Score("roc_auc", "ROC AUC"),
        Score("average_precision", "average precision"),
        Score("r2", "R²", (-math.inf, 1), is_percentage=False),
        Score("mae", "mean absolute error", (0, math.inf), False, lower_is_better=True),
        Score("rmse", "root mean squared error", (0, math.inf), False, lower_is_better=True),
    )
}


@dataclasses.dataclass(frozen=True)
class Setting:
    """The runs that differ only in their seed.

    Attributes:
        dataset: The name of the data.
        model: The name of the method.
        values: The value of each swept field that the model has.
        runs: A row for each seed.
        is_chosen: Whether it is the best of two settings or more.
    """

    dataset: str
    model: str
    values: Mapping[str, Any]
    runs: Sequence[Row]
    is_chosen: bool = False

    @property
    def finished_runs(self) -> list[Row]:
        return [run for run in self.runs if run["status"] == "ok"]

    @property
    def has_unfinished_runs(self) -> bool:
        return len(self.finished_runs) < len(self.runs)

    def column(self, name: str) -> list[Any]:
        return [run.get(name) for run in self.finished_runs]

    def by_seed(self, name: str) -> dict[int, float]:
        """A column's value for each seed that has one."""
        return {run["seed"]: run[name] for run in self.finished_runs if run.get(name) is not None}


def ranked_sweeps(rows: Sequence[Row], swept: Sequence[str], score: Score) -> list[list[Setting]]:
    """For each dataset and model, its settings from the best to the worst."""
    sweeps = grouped(rows, lambda row: (row["dataset"], row["model"]))
    return [_ranked(_settings(sweep, swept), score) for sweep in sweeps]


def ranked_models(sweeps: Sequence[Sequence[Setting]], score: Score) -> list[Setting]:
    """The best setting of each of these sweeps, from the best to the worst."""
    return _ranked([dataclasses.replace(sweep[0], is_chosen=False) for sweep in sweeps], score)


def paired_differences(setting: Setting, baseline: Setting, column: str) -> dict[int, float]:
    """`setting` minus `baseline` for each seed that both finished. A seed fixes the split."""
    ours, theirs = setting.by_seed(column), baseline.by_seed(column)
    return {seed: ours[seed] - theirs[seed] for seed in ours if seed in theirs}


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items with equal keys, in the order in which each key first occurs."""
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _settings(rows: Sequence[Row], swept: Sequence[str]) -> list[Setting]:
    settings = []
    for runs in grouped(rows, lambda row: tuple(str(row.get(field)) for field in swept)):
        values = {field: runs[0][field] for field in swept if field in runs[0]}
        settings.append(Setting(str(runs[0]["dataset"]), str(runs[0]["model"]), values, runs))
    return settings


def _ranked(settings: Sequence[Setting], score: Score) -> list[Setting]:
    """A setting with unfinished runs comes after the others, or its lucky survivors could win."""

    def merit(setting: Setting) -> tuple[bool, bool, float]:
        mean, _ = mean_interval(setting.column(f"val_{score.name}"))
        if math.isnan(mean):
            return False, False, 0
        return True, not setting.has_unfinished_runs, -mean if score.lower_is_better else mean

    best, *others = sorted(settings, key=merit, reverse=True)
    has_score = merit(best)[0]
    return [dataclasses.replace(best, is_chosen=has_score and bool(others)), *others]
