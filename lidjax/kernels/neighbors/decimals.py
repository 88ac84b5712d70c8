"""Recognises float32 numbers that were written as decimal text, and read back as float64."""

import numpy as np
from jaxtyping import Bool, Float

_PARSING_ERROR = 2.0**-49  # Relative. Fast parsers are off by a few last places of a float64.
_LEAST_LONG_DECIMALS = 8  # Fewer could lie beside float32 numbers by chance.

Values = Float[np.ndarray, "..."]


def are_rounded_float32(values: Values) -> bool:
    """Whether each value is its nearest float32, rounded to as many decimals as the value has.

    Any short decimal, such as 0.1, is that. So this tells nothing without `has_long_decimals`.
    """
    errors = abs(values - values.astype(np.float32)) - _PARSING_ERROR * abs(values)
    inexact = errors > 0
    # Rounding moves a number by at most half a unit of the last decimal that is kept.
    return bool(_are_multiples(values[inexact], least_unit=2 * errors[inexact]).all())


def has_long_decimals(values: Values) -> bool:
    """Whether several values have decimals finer than float32's spacing.

    Measurements with so many digits would also fall between the float32 numbers.
    """
    distinct = np.unique(abs(values))
    spacings = np.spacing(distinct.astype(np.float32)).astype(np.float64)
    return int(np.count_nonzero(~_are_multiples(distinct, spacings))) >= _LEAST_LONG_DECIMALS


def _are_multiples(values: Values, least_unit: Values) -> Bool[np.ndarray, "..."]:
    """Whether each value is a multiple of the first power of ten from `least_unit` on."""
    counts = values / 10.0 ** np.ceil(np.log10(least_unit))
    return abs(counts - np.rint(counts)) <= _PARSING_ERROR * abs(counts)
