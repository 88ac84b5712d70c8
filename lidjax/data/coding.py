"""Codes the gaps and the categories of features, in a way that can be repeated on new data."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from lidjax.data.options import Options
from lidjax.errors import InputError


def category_key(value: str) -> str:
    """What a category's spellings share. One gap makes pandas write a column's 1 as 1.0."""
    if whole := re.fullmatch(r"(-?\d+)[.,]0+", value):
        return whole[1]
    return value.lower() if value.lower() in ("true", "false") else value


def allows_gaps(options: Options) -> bool:
    """Whether a missing feature is to be filled in, not refused."""
    return options.fill_median or "medians" in options.feature_coding


def fill_gaps(
    x: Float[np.ndarray, "nodes columns"], names: Sequence[str], options: Options
) -> tuple[Float[np.ndarray, "nodes columns"], dict[str, float], list[str]]:
    """Replaces each NaN with its column's median, or with the one in `options.feature_coding`.

    Args:
        x: The features.
        names: A name for each column, under which its median is kept.
        options: Those of `load`.

    Returns:
        The filled features, the median of every column, and a note if anything was filled.
    """
    is_missing = np.isnan(x)
    medians = dict(options.feature_coding.get("medians", {}))
    for column, name in enumerate(names):
        present = x[~is_missing[:, column], column]
        if name not in medians and len(present) == 0:
            raise InputError(
                f"Column {name!r} has no value, and so no median. "
                "Remove it, or leave it out with --ignore-columns."
            )
        if name not in medians:
            medians[name] = float(np.median(present))
    if not is_missing.any():
        return x, medians, []
    fill = np.array([medians[name] for name in names], x.dtype)
    note = f"Missing features were filled with their column's median: {is_missing.sum():,} values."
    return np.where(is_missing, fill, x), medians, [note]
