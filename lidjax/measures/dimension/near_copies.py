"""Finds near copies: neighbours that are far nearer to a row than its other neighbours allow.

In d dimensions, the gaps j × log(r_{j+1} / r_j) between a row's distances are independent, and
exponential with the mean 1 / d. A gap of many times that mean is no chance. Fine structure, such
as a tight helix, has a low d and so wide gaps throughout, and is not mistaken for copies.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lidjax.measures.dimension.arrays import AnyArray, mean_of, only_if, quantile_of, smallest
from lidjax.measures.dimension.sample import Sample
from lidjax.measures.host import library_of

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
    xp = library_of(indices, distances)
    rows, queries = len(sample.used), len(indices)
    counts = _count_near_copies(distances, sample.used.sum())
    is_copy = np.arange(indices.shape[1])[None] < counts[:, None]
    is_repeat: Any = (is_copy & (indices < np.arange(queries)[:, None])).any(axis=1)

    all_counts = counts
    if queries < rows <= MOST_CHECKED:
        none = np.zeros(rows - queries, counts.dtype), np.zeros(rows - queries, bool)
        more_counts, is_late_repeat = only_if(
            counts.any(), lambda: _check_the_rest(sample, queries), none
        )
        all_counts = xp.append(counts, more_counts)
        is_repeat = xp.append(is_repeat, is_late_repeat)
    # Of a group of c + 1 rows, c are repeats.
    share = mean_of(all_counts / (all_counts + 1), sample.used[: len(all_counts)])
    return NearCopies(counts, xp.pad(is_repeat, (0, rows - len(is_repeat))), share)


def _check_the_rest(sample: Sample, start: int) -> tuple[Int[AnyArray, "n"], Bool[AnyArray, "n"]]:
    """The counts and the repeats from `start` on. So few rows cost less than a second search."""
    squares = sample.squared_distances_between(slice(start, None), slice(None))
    xp = library_of(squares)
    if xp is not np:
        squares = xp.where(sample.used[start:, None] & sample.used[None], squares, np.inf)
    nearest = smallest(squares, SMALL_GROUP + _FOLLOWING + 2)[:, 1:]  # Without the row itself.
    nearest = xp.maximum(nearest, _ROUNDING * xp.abs(squares[:, :1]) + np.finfo("f").tiny)
    counts = _count_near_copies(xp.sqrt(nearest), sample.used.sum())
    places = np.arange(len(counts))
    earliest = (squares < nearest[places, counts][:, None]).argmax(axis=1)
    return counts, (counts > 0) & (earliest < start + places)


def _count_near_copies(
    distances: Float[AnyArray, "queries neighbors"], rows: Int[AnyArray, ""]
) -> Int[AnyArray, "queries"]:
    xp = library_of(distances)
    found = xp.isfinite(distances)
    positions = np.arange(1, distances.shape[1])[None]
    log_ratios = xp.where(found[:, 1:], xp.diff(xp.log(xp.where(found, distances, 1))), 0)
    gaps = positions * log_ratios

    # A row in a part of lower dimension has wider gaps than most, and is held to its own.
    totals = xp.cumsum(gaps, axis=1)
    following = (totals[:, _FOLLOWING:] - totals[:, :-_FOLLOWING]) / _FOLLOWING
    usual = quantile_of(following[:, SMALL_GROUP - 1], found[:, 0])
    # Along a tight coil the first gaps are all wide, where a group of copies widens only one.
    first_quartile = xp.minimum(*(quantile_of(gaps[:, j], found[:, 0], 0.25) for j in (0, 1)))
    usual = xp.maximum(usual, first_quartile / -np.log(0.75))
    tested = np.s_[:, :-_FOLLOWING]
    is_wide = log_ratios[tested] > np.log(_LEAST_RATIO)
    is_wide &= positions[tested] * _LEAST_GROUPS <= rows
    # Any cluster's edge is a wide gap, so a large group must be as tight as a single copy.
    is_small = positions[tested] <= SMALL_GROUP
    evidence = xp.where(is_small, gaps[tested], log_ratios[tested])
    expected = xp.where(is_small, xp.maximum(following, usual), usual)
    is_likely = is_wide & (evidence > _LIKELY * expected)
    is_certain = is_wide & (evidence > _CERTAIN * expected)
    too_many_for_chance = mean_of(is_likely.any(axis=1), found[:, 0]) > _MOST_BY_CHANCE
    is_jump = xp.where(too_many_for_chance, is_likely, is_certain)

    counts = xp.where(is_jump, positions[tested], 0)
    in_small, in_any = counts[:, :SMALL_GROUP].max(axis=1), counts.max(axis=1)
    return xp.where(mean_of(in_any > SMALL_GROUP, found[:, 0]) < _RARE, in_any, in_small)
