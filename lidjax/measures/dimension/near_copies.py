"""Finds near copies: neighbours that are far nearer to a row than its other neighbours allow.

In d dimensions, the gaps j × log(r_{j+1} / r_j) between a row's distances are independent, and
exponential with the mean 1 / d. A gap of many times that mean is no chance. Fine structure, such
as a tight helix, has a low d and so wide gaps throughout, and is not mistaken for copies.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lidjax.measures.dimension.arrays import AnyArray, mean_of, median_of, namespace, smallest
from lidjax.measures.dimension.sample import Sample

SMALL_GROUP = 8  # Up to so many near copies of a row are found, however many rows have them.
MOST_CHECKED = 2048  # Up to so many rows, every one is checked.

_FOLLOWING = 8
_CERTAIN = 14  # A gap of so many times the mean has a chance of one in a million.
_LIKELY = 8  # And this of one in 3,000, so it counts only if many rows have one.
_MOST_BY_CHANCE = 0.012
_LEAST_RATIO = 1.45  # Above √2, the widest step between the distances on a grid.
_RARE = 0.1  # If more of the rows are in larger groups, those are clusters.
_LEAST_GROUPS = 20
_ROUNDING = 1e-5  # Of a row's squared distance from the centre, products can lose this much.


class NearCopies(NamedTuple):
    """The near copies in a sample.

    Attributes:
        counts: How many of each query's first neighbours are near copies of it.
        is_repeat: Whether a row is known to nearly repeat an earlier one.
        share: The share of such rows, among those that were checked.
    """

    counts: Int[AnyArray, "queries"]
    is_repeat: Bool[AnyArray, "rows"]
    share: Float[AnyArray, ""]


def find_near_copies(
    sample: Sample, indices: Int[AnyArray, "queries k"], distances: Float[AnyArray, "queries k"]
) -> NearCopies:
    """From the neighbours of the sample's first rows. A missing one is infinitely far."""
    xp = namespace(indices, distances)
    rows, queries = len(sample.used), len(indices)
    counts = _count_near_copies(distances, sample.used.sum())
    is_copy = np.arange(indices.shape[1])[None] < counts[:, None]
    is_repeat = (is_copy & (indices < np.arange(queries)[:, None])).any(axis=1)

    all_counts = counts
    if queries < rows <= MOST_CHECKED and (xp is not np or counts.any()):
        more_counts, is_late_repeat = _check_the_rest(sample, queries)
        all_counts = xp.append(counts, more_counts * counts.any())
        is_repeat = xp.append(is_repeat, is_late_repeat & counts.any())
    # Of a group of c + 1 rows, c are repeats.
    share = mean_of(all_counts / (all_counts + 1), sample.used[: len(all_counts)])
    return NearCopies(counts, xp.pad(is_repeat, (0, rows - len(is_repeat))), share)


def _check_the_rest(sample: Sample, start: int) -> tuple[Int[AnyArray, "n"], Bool[AnyArray, "n"]]:
    """The counts and the repeats from `start` on. So few rows cost less than a second search."""
    squares = sample.squared_distances_to_first(len(sample.used))[start:]
    xp = namespace(squares)
    squares = xp.maximum(squares, _ROUNDING * squares[:, :1])
    row, other = np.arange(start, len(sample.used))[:, None], np.arange(len(sample.used))[None]
    squares = xp.where((row != other) & sample.used[None] & sample.used[row], squares, np.inf)
    nearest = smallest(squares, SMALL_GROUP + _FOLLOWING + 1)
    counts = _count_near_copies(xp.sqrt(nearest), sample.used.sum())
    to_earlier = squares.min(axis=1, where=other < row, initial=np.inf)
    return counts, to_earlier < nearest[np.arange(len(counts)), counts]


def _count_near_copies(
    distances: Float[AnyArray, "queries neighbors"], rows: Int[AnyArray, ""]
) -> Int[AnyArray, "queries"]:
    xp = namespace(distances)
    found = xp.isfinite(distances)
    positions = np.arange(1, distances.shape[1])[None]
    log_ratios = xp.where(found[:, 1:], xp.diff(xp.log(xp.where(found, distances, 1))), 0)
    gaps = positions * log_ratios

    # A row in a part of lower dimension has wider gaps than most, and is held to its own.
    totals = xp.cumsum(gaps, axis=1)
    following = (totals[:, _FOLLOWING:] - totals[:, :-_FOLLOWING]) / _FOLLOWING
    usual = median_of(following[:, 1], found[:, 0])
    tested = np.s_[:, :-_FOLLOWING]
    expected = xp.maximum(following, usual)
    is_wide = log_ratios[tested] > np.log(_LEAST_RATIO)
    is_wide &= positions[tested] * _LEAST_GROUPS <= rows
    is_likely = is_wide & (gaps[tested] > _LIKELY * expected)
    is_certain = is_wide & (gaps[tested] > _CERTAIN * expected)
    too_many_for_chance = mean_of(is_likely.any(axis=1), found[:, 0]) > _MOST_BY_CHANCE
    is_jump = xp.where(too_many_for_chance, is_likely, is_certain)

    counts = xp.where(is_jump, positions[tested], 0)
    in_small, in_any = counts[:, :SMALL_GROUP].max(axis=1), counts.max(axis=1)
    return xp.where(mean_of(in_any > SMALL_GROUP, found[:, 0]) < _RARE, in_any, in_small)
