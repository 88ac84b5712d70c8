"""Means over seeds, with their uncertainty."""

import math
from collections.abc import Iterable

import numpy as np
from scipy import special

from lidjax.report.document import MISSING


def mean_interval(values: Iterable[float | None]) -> tuple[float, float]:
    """The mean of the finite values, and the half-width of its 95% Student t interval.

    One value has no interval, and none has no mean: what is lacking is NaN.
    """
    numbers = np.array(list(values), float)
    finite = numbers[np.isfinite(numbers)]
    if len(finite) < 2:
        return float(finite[0]) if len(finite) else math.nan, math.nan
    standard_error = finite.std(ddof=1) / math.sqrt(len(finite))
    return float(finite.mean()), float(special.stdtrit(len(finite) - 1, 0.975) * standard_error)


def with_interval(values: Iterable[float | None], *, scale: float = 1.0, digits: int = 1) -> str:
    """Such as "88.7 ± 0.4"; the mean alone for one value, and a dash for none."""
    parts = [f"{scale * part:z.{digits}f}" for part in mean_interval(values) if math.isfinite(part)]
    return " ± ".join(parts) or MISSING
