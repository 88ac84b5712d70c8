"""Many ranges of integers at once, without a loop in Python."""

import numpy as np
from jaxtyping import Int


def joined_ranges(
    starts: Int[np.ndarray, "ranges"], lengths: Int[np.ndarray, "ranges"]
) -> Int[np.ndarray, "numbers"]:
    """The numbers of these ranges, one range after another."""
    places_in_result = lengths.cumsum() - lengths
    return np.arange(lengths.sum()) + (starts - places_in_result).repeat(lengths)
