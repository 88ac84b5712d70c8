"""An order of rows that their values decide, and not their order or storage in the input."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, UInt64
from scipy import sparse

from lidjax.measures.dimension.arrays import AnyArray, scaled_to_one
from lidjax.measures.fingerprints import fingerprints, keys_of, words_of
from lidjax.measures.host import library_of

_GOLDEN_STEP = np.uint32(0x9E3779B9)  # Its multiples spread evenly over the 32-bit numbers.
_LEAST_PILE = 5


class Distinct(NamedTuple):
    """The first distinct rows by their fingerprints, which is a random order.

    Attributes:
        picked: The rows' indices. There is at least one.
        used: False for padding, which comes last.
        collapsed: The share of all rows that lie in piles: a hundredth of them or more, all equal.
    """

    picked: Int[AnyArray, "picked"]
    used: Bool[AnyArray, "picked"]
    collapsed: Float[AnyArray, ""]


def distinct_rows(x: Any, mask: Bool[AnyArray, "rows"], limit: int) -> Distinct:
    if library_of(x, mask) is np:
        return _least_keys(keys_of(x), mask, limit)
    low, high = fingerprints(x)
    order = jnp.lexsort((low, high, ~mask))
    low, high, mask = low[order], high[order], mask[order]
    is_new = jnp.append(True, (low[1:] != low[:-1]) | (high[1:] != high[:-1])) | ~mask
    groups = jnp.cumsum(is_new)
    sizes = jnp.bincount(groups, length=len(mask) + 1)[groups]
    return Distinct(*_first(order, is_new & mask, limit), _share_in_piles(sizes, mask))


def _least_keys(keys: UInt64[Any, "rows"], mask: Bool[AnyArray, "rows"], limit: int) -> Distinct:
    """NumPy sorts keys many times faster than it orders rows by them, so only a few are ordered."""
    if not mask.any():
        return Distinct(np.zeros(1, int), np.zeros(1, bool), np.zeros(()))
    distinct, sizes = np.unique(keys[mask], return_counts=True)
    candidates = np.flatnonzero(mask & (keys <= distinct[:limit][-1]))
    _, firsts = np.unique(keys[candidates], return_index=True)
    collapsed = _share_in_piles(sizes.repeat(sizes), mask[mask])
    return Distinct(candidates[firsts], np.ones(len(firsts), bool), collapsed)


def distinct_in_table(
    table: Float[AnyArray, "rows rows"], mask: Bool[AnyArray, "rows"], limit: int
) -> Distinct:
    """Reordering a table moves its columns too, so a fingerprint here ignores their order."""
    xp = library_of(table, mask)
    is_other = mask[None] & ~xp.eye(len(mask), dtype=bool)
    order = xp.lexsort((words_of(table).sum(axis=1, where=is_other, dtype=np.uint32), ~mask))
    is_equal = is_other & (table == 0)
    places = xp.argsort(order)
    is_copy = (is_equal & (places[None] < places[:, None])).any(axis=1)
    collapsed = _share_in_piles(is_equal.sum(axis=1) + 1, mask)
    return Distinct(*_first(order, (mask & ~is_copy)[order], limit), collapsed)


def _first(
    order: Int[AnyArray, "rows"], is_wanted: Bool[AnyArray, "rows"], limit: int
) -> tuple[Int[AnyArray, "picked"], Bool[AnyArray, "picked"]]:
    xp = library_of(order, is_wanted)
    places = xp.argsort(~is_wanted, stable=True)[:limit]
    if xp is np:
        places = places[: max(is_wanted.sum(), 1)]
    return order[places], is_wanted[places]


def spread_order(points: Any, used: Bool[AnyArray, "rows"], metric: str) -> Int[AnyArray, "rows"]:
    """The used rows first, such that the first few lie at all distances from the centre.

    The most central comes first. The order is the same in any unit, position and rotation.
    """
    xp = library_of(points, used)
    remoteness = xp.where(used, _remoteness(points, used, metric), np.inf)
    central_first = xp.argsort(remoteness, stable=True)
    ranks = xp.arange(len(used), dtype=np.uint32)
    return central_first[xp.lexsort((ranks * _GOLDEN_STEP, ~used[central_first]))]


def _remoteness(points: Any, used: Bool[AnyArray, "rows"], metric: str) -> Float[AnyArray, "rows"]:
    """Each row's squared distance from the mean, but for a unit and an offset."""
    xp = library_of(points, used)
    weights = used.astype(points.dtype) / xp.maximum(used.sum(), 1).astype(points.dtype)
    if metric == "precomputed":
        return scaled_to_one(xp.where(used[None] & used[:, None], points, 0)) ** 2 @ weights
    if sparse.issparse(points):
        points = scaled_to_one(points.astype(np.float64))
        return (points * points).sum(axis=1) - 2 * (points @ (weights @ points))
    offsets = scaled_to_one(points - points[used.argmax()][None])
    offsets -= (weights @ offsets)[None]
    return xp.einsum("ij,ij->i", offsets, offsets)


def _share_in_piles(sizes: Int[AnyArray, "rows"], mask: Bool[AnyArray, "rows"]) -> AnyArray:
    xp = library_of(sizes, mask)
    rows = xp.maximum(mask.sum(), 1)
    return (mask & (sizes >= xp.maximum(rows / 100, _LEAST_PILE))).sum() / rows
