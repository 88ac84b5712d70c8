"""Means over seeds, with their uncertainty."""

import math
from collections.abc import Iterable

import numpy as np
from scipy import special

from lidjax.report.document import MISSING

UNBOUNDED = (-math.inf, math.inf)
MIN_SEEDS_FOR_INTERVAL = 3  # With two, the interval is 12.7 times as wide as the gap between them.


def mean_interval(values: Iterable[float | None]) -> tuple[float, float]:
    """The mean of the finite values, and the half-width of its 95% Student t interval.

    The half-width is NaN for one value, and both are NaN for none.
    """
    finite = finite_values(values)
    if len(finite) == 0:
        return math.nan, math.nan
    if len(finite) == 1:
        return float(finite[0]), math.nan
    standard_error = finite.std(ddof=1) / math.sqrt(len(finite))
    t_quantile = special.stdtrit(len(finite) - 1, 0.975)
    return float(finite.mean()), float(t_quantile * standard_error)


def with_interval(
    values: Iterable[float | None],
    *,
    scale: float = 1.0,
    digits: int = 1,
    bounds: tuple[float, float] = UNBOUNDED,
) -> str:
    """The mean as text, with its 95% interval or else with the lowest and highest value.

    Args:
        values: One for each seed. Those that are not finite are left out.
        scale: A factor on every number shown, such as 100 for a percentage.
        digits: How many follow the decimal point.
        bounds: The values that the quantity can take, before scaling. An interval that passes
            them is a sign that the t distribution does not fit, so the range is shown instead.

    >>> from lidjax.report.intervals import with_interval
    >>> with_interval([0.88, 0.89, 0.90], scale=100)
    '89.0 ± 2.5'
    >>> with_interval([0.735, 0.959], scale=100)
    '84.7 (73.5 to 95.9)'
    """

    def shown(value: float) -> str:
        return f"{scale * value:z.{digits}f}"

    finite = finite_values(values)
    if len(finite) == 0:
        return MISSING
    mean, half_width = mean_interval(finite)
    if len(finite) == 1:
        return shown(mean)
    is_possible = bounds[0] <= mean - half_width and mean + half_width <= bounds[1]
    if len(finite) >= MIN_SEEDS_FOR_INTERVAL and is_possible:
        return f"{shown(mean)} ± {shown(half_width)}"
    return f"{shown(mean)} ({shown(finite.min())} to {shown(finite.max())})"


def finite_values(values: Iterable[float | None]) -> np.ndarray:
    numbers = np.array(list(values), float)
    return numbers[np.isfinite(numbers)]
