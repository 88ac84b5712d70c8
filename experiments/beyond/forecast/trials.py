"""A task's forecasts beside its trained models, and what follows from many such pairs."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from lidjax.experiments.beyond.forecast.cases import MODELS, Case
from lidjax.experiments.beyond.forecast.jobs import forecasts
from lidjax.experiments.studies.lab import Lab
from lidjax.measures.forecast.result import half_width

# The rows of a trial's forecasts, and the columns of those and of its trained means.
OF_SPLITS, OF_MEASURE = slice(0, -1), slice(-1, None)
SCORES, GAIN = slice(0, -1), slice(-1, None)

_SPLITS = 2
_COVERAGE = 0.95
_MISMATCHES = np.arange(0, 10, 0.1)  # The candidates, in points.


@dataclasses.dataclass(frozen=True)
class Trial:
    """All values are in points.

    Attributes:
        case: The task.
        runs: Each model's test score on each seed.
        forecasts: From each split's training labels, and last as `lidjax measure` gives it.
        errors: Their standard errors.
    """

    case: Case
    runs: Float[np.ndarray, "models seeds"]
    forecasts: Float[np.ndarray, "splits+1 models+1"]
    errors: Float[np.ndarray, "splits+1 models+1"]

    @property
    def trained(self) -> Float[np.ndarray, "models+1"]:
        """The models' means, and the gain."""
        mlp, gcn, sage = self.runs.mean(axis=1)
        return np.array([mlp, gcn, sage, np.maximum(gcn, sage) - mlp])

    @property
    def misses(self) -> Float[np.ndarray, "splits+1 models+1"]:
        return abs(self.forecasts - self.trained)

    @property
    def noise(self) -> Float[np.ndarray, "models+1"]:
        """The mean error that a perfect forecast would show, since the seeds are few."""
        gains = self.runs[1 + self.trained[1:3].argmax()] - self.runs[0]
        spreads = np.vstack([self.runs, gains]).std(axis=1, ddof=1)
        return spreads * np.sqrt(2 / np.pi / self.runs.shape[1])

    def holds(self, mismatch: float) -> Bool[np.ndarray, "splits+1 models+1"]:
        """Whether each interval holds the trained mean."""
        return self.misses <= half_width(self.errors, mismatch)


def run_trial(lab: Lab, case: Case) -> Trial:
    runs = np.array([case.train(lab, method).test for method in MODELS.values()])
    options = {"task": case.task, "score": case.score, "few_labels": case.few_labels}
    found = lab.measure(forecasts, case.source, splits=_SPLITS, **options)
    shape = _SPLITS + 1, len(MODELS) + 1
    return Trial(case, runs, 100 * found.get("values", *shape), 100 * found.get("errors", *shape))


def fit_mismatch(trials: Sequence[Trial], few_columns: bool) -> float:
    """The least allowance with which 95% of the intervals hold, for few columns or for many."""
    alike = [trial for trial in trials if trial.case.few_columns == few_columns]
    for mismatch in _MISMATCHES:
        if np.mean([trial.holds(mismatch) for trial in alike]) >= _COVERAGE:
            return float(mismatch)
    return np.nan


def by_family(trials: Sequence[Trial]) -> dict[str, tuple[list[Trial], list[Trial]]]:
    """For each family, its trials and all the others."""
    families = dict.fromkeys(trial.case.family for trial in trials)
    return {
        family: (
            [trial for trial in trials if trial.case.family == family],
            [trial for trial in trials if trial.case.family != family],
        )
        for family in families
    }


def leads_of_choosing(trials: Sequence[Trial]) -> list[float]:
    """For each family: the model with the best forecast, less the other families' best model."""
    leads = []
    for own, others in by_family(trials).values():
        single = np.mean([trial.trained[SCORES] for trial in others], axis=0).argmax()
        by_trial = []
        for trial in own:
            chosen = trial.forecasts[OF_SPLITS, SCORES].argmax(axis=1)
            lead = trial.trained[chosen].mean() - trial.trained[single]
            by_trial.append(lead if np.isfinite(trial.forecasts).all() else np.nan)
        leads.append(float(np.mean(by_trial)))
    return leads
