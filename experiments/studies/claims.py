"""Claims and their verdicts. Every verdict compares a 95% confidence interval with a threshold."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from lidjax.report.document import MISSING, Block, Figure, Table
from lidjax.report.intervals import mean_interval

Interval = tuple[float, float, float]  # The estimate, its lower bound and its upper bound.

_UNKNOWN = (math.nan, math.nan, math.nan)
_ROUNDING_ERROR = 1e-9
_VERDICT_RULE = (
    "A claim holds if the whole 95% interval meets the threshold, and fails if none of it does. "
    "Otherwise it is too close to tell."
)


@dataclasses.dataclass(frozen=True)
class Claim:
    """A statement, and the measurement that tests it.

    Attributes:
        statement: What is claimed.
        quantity: What was measured, and what the interval is taken over.
        interval: The measured value and its 95% interval.
        above: The claim says that the quantity is above this.
        below: The claim says that the quantity is below this.
    """

    statement: str
    quantity: str
    interval: Interval
    above: float = -math.inf
    below: float = math.inf

    @property
    def verdict(self) -> str:
        """One of "holds", "fails", "too close to tell" and, if runs are missing, "not judged"."""
        _, low, high = self.interval
        if math.isnan(low) or math.isnan(high):
            return "not judged"
        if self.above < low and high < self.below:
            return "holds"
        if high <= self.above or low >= self.below:
            return "fails"
        return "too close to tell"

    @property
    def threshold(self) -> str:
        """Such as "above 0.45 and below 0.55"."""
        bounds = []
        if math.isfinite(self.above):
            bounds.append(f"above {self.above:g}")
        if math.isfinite(self.below):
            bounds.append(f"below {self.below:g}")
        return " and ".join(bounds)


@dataclasses.dataclass(frozen=True)
class Findings:
    """What a study returns.

    Attributes:
        title: The heading of its section in the report.
        blocks: The paragraphs, tables and figures of that section.
        claims: The claims that it tests.
        exhibits: Tables that the manual can include, by name. A figure in `blocks` already has a
            name, and need not be listed.
        headline: Tables to show beside the verdicts, and so also in the terminal.
    """

    title: str
    blocks: Sequence[Block]
    claims: Sequence[Claim] = ()
    exhibits: Mapping[str, Table | Figure] = dataclasses.field(default_factory=dict)
    headline: Sequence[Table] = ()


def claims_table(claims: Sequence[Claim]) -> Table:
    """A row for each claim, with its verdict and the evidence."""
    header = ("Claim", "Verdict", "Measured", "Threshold", "What is measured")
    rows = [
        (
            claim.statement,
            claim.verdict,
            interval_text(claim.interval),
            claim.threshold,
            claim.quantity,
        )
        for claim in claims
    ]
    return Table(header, rows, _VERDICT_RULE)


def interval_text(interval: Interval) -> str:
    """Such as "0.81 (0.44 to 0.94)", with more digits if the bounds would read the same."""
    value, low, high = interval
    if not math.isfinite(value + low + high):
        return MISSING
    if high - low < _ROUNDING_ERROR:
        # Equal values have no spread from which to estimate an interval.
        return f"{value:z.2f} (all equal)"
    digits = 2
    while f"{low:z.{digits}f}" == f"{high:z.{digits}f}":
        digits += 1
    return f"{value:z.{digits}f} ({low:z.{digits}f} to {high:z.{digits}f})"


def interval_of_mean(values: Any) -> Interval:
    """Student's t interval. It is NaN if any value is, so no verdict rests on part of the runs."""
    if not np.isfinite(values).all():
        return _UNKNOWN
    mean, half_width = mean_interval(np.ravel(values))
    return mean, mean - half_width, mean + half_width


def interval_of_mean_of_groups(groups: Sequence[np.ndarray]) -> Interval:
    """Welch's interval for the mean of the means of independent groups, of any sizes."""
    if not all(len(group) > 1 and np.isfinite(group).all() for group in groups):
        return _UNKNOWN
    sizes = np.array([len(group) for group in groups])
    mean = float(np.mean([group.mean() for group in groups]))
    variances = np.array([group.var(ddof=1) for group in groups]) / sizes / len(groups) ** 2
    if not variances.any():
        return mean, mean, mean
    degrees_of_freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    half_width = stats.t.ppf(0.975, degrees_of_freedom) * np.sqrt(variances.sum())
    return mean, mean - half_width, mean + half_width


def interval_of_ratio(ratios: Any) -> Interval:
    """The interval of the geometric mean of positive ratios."""
    mean, low, high = np.exp(interval_of_mean(np.log(ratios)))
    return mean, low, high


def interval_of_correlations(correlations: Any) -> Interval:
    """The interval of the mean of several correlations, clipped to [-1, 1]."""
    mean, low, high = np.clip(interval_of_mean(correlations), -1, 1)
    return mean, low, high


def interval_of_share(outcomes: Any) -> Interval:
    """The Clopper-Pearson interval for the share of ones among outcomes of 0 or 1."""
    if len(outcomes) == 0 or not np.isfinite(outcomes).all():
        return _UNKNOWN
    low, high = stats.binomtest(int(np.sum(outcomes)), len(outcomes)).proportion_ci()
    return float(np.mean(outcomes)), low, high


def interval_of_rank_correlation(a: Any, b: Any) -> Interval:
    """Spearman's ρ, by Fisher's transform with the variance of Bonett and Wright (2000)."""
    rho = rank_correlation(a, b)
    variance = (1 + rho**2 / 2) / np.float64(len(a) - 3)
    half_width = stats.norm.ppf(0.975) * np.sqrt(variance)
    low, high = np.tanh(np.arctanh(rho) + np.array([-half_width, half_width]))
    return rho, low, high


def rank_correlation(a: Any, b: Any) -> float:
    """Spearman's ρ, or 0 if either side is constant."""
    if np.ptp(a) == 0 or np.ptp(b) == 0:
        return 0.0
    return float(stats.spearmanr(a, b).statistic)
