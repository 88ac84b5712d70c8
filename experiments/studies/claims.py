"""Verdicts, all by one rule: where a quantity's 95% interval lies beside a bar."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from lidjax.report.document import MISSING, Block, Table
from lidjax.report.intervals import mean_interval

Interval = tuple[float, float, float]  # A value, and its least and greatest bound.
_UNKNOWN = (math.nan, math.nan, math.nan)

RULE = (
    "A claim holds if the whole 95% interval meets its bar, and fails if none of it does. "
    "Otherwise it is too close to tell."
)


@dataclasses.dataclass(frozen=True)
class Claim:
    statement: str
    quantity: str
    interval: Interval
    above: float = -math.inf
    below: float = math.inf

    @property
    def verdict(self) -> str:
        _, low, high = self.interval
        if math.isnan(low) or math.isnan(high):
            return "not judged"
        if self.above < low and high < self.below:
            return "holds"
        return "fails" if high <= self.above or low >= self.below else "too close to tell"


@dataclasses.dataclass(frozen=True)
class Findings:
    title: str
    blocks: Sequence[Block]
    claims: Sequence[Claim] = ()
    appendix: Sequence[Block] = ()  # In the report, but not in the manual.


def claims_table(claims: Sequence[Claim]) -> Table:
    def bar(claim: Claim) -> str:
        sides = {"above": claim.above, "below": claim.below}
        return " and ".join(f"{side} {at:g}" for side, at in sides.items() if math.isfinite(at))

    rows = [(c.statement, c.verdict, interval_text(c.interval), bar(c), c.quantity) for c in claims]
    return Table(("Claim", "Verdict", "Measured", "Bar", "What is measured"), rows, RULE)


def interval_text(interval: Interval) -> str:
    return (
        "{:z.2f} ({:z.2f} to {:z.2f})".format(*interval)
        if math.isfinite(sum(interval))
        else MISSING
    )


def interval_of_mean(values: Any) -> Interval:
    """Student's t. Unknown if any value is, so that no verdict rests on what happened to run."""
    if not np.isfinite(values).all():
        return _UNKNOWN
    mean, half = mean_interval(np.ravel(values))
    return mean, mean - half, mean + half


of_mean = interval_of_mean


def interval_of_ratio(ratios: Any) -> Interval:
    """Of their geometric mean."""
    mean, low, high = np.exp(interval_of_mean(np.log(ratios)))
    return mean, low, high


def interval_of_correlations(correlations: Any) -> Interval:
    mean, low, high = np.clip(interval_of_mean(correlations), -1, 1)
    return mean, low, high


def interval_of_share(outcomes: Any) -> Interval:
    """Clopper and Pearson's, for outcomes of 0 or 1."""
    if not len(outcomes) or not np.isfinite(outcomes).all():
        return _UNKNOWN
    low, high = stats.binomtest(int(np.sum(outcomes)), len(outcomes)).proportion_ci()
    return float(np.mean(outcomes)), low, high


def interval_of_rank_correlation(a: Any, b: Any) -> Interval:
    """By Fisher's transform, with the variance of Bonett and Wright (2000)."""
    rho = rank_correlation(a, b)
    half = stats.norm.ppf(0.975) * np.sqrt((1 + rho**2 / 2) / np.float64(len(a) - 3))
    low, high = np.tanh(np.arctanh(rho) + np.array([-half, half]))
    return rho, low, high


def rank_correlation(a: Any, b: Any) -> float:
    """Spearman's ρ, and 0 if either side never changes."""
    return 0.0 if 0 in (np.ptp(a), np.ptp(b)) else float(stats.spearmanr(a, b).statistic)
