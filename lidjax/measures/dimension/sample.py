"""The rows that `dimension` reads: a fixed random sample, without copies, and their distances.

Rows that Python can see stay in NumPy or SciPy, so nothing here compiles. Traced rows go through
the same code with `jax.numpy`.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from lidjax.kernels.backend import is_traced

MAX_ROWS = 32_768  # The calibration reaches this far.

AnyArray = np.ndarray | jax.Array


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any array is traced, and NumPy otherwise."""
    return jnp if is_traced(*arrays) else np


@dataclasses.dataclass(frozen=True)
class Sample:
    """Rows in random order, so that the first few are a random sample too.

    Attributes:
        points: Dense or sparse rows, or a square table if the metric is "precomputed".
        used: True for the distinct rows, which come first. The others are padding.
        metric: As in `knn`.
    """

    points: Any
    used: Bool[AnyArray, "rows"]
    metric: str

    def first(self, count: int) -> "Sample":
        """A smaller sample."""
        points = self.points[:count]
        if self.metric == "precomputed":
            points = points[:, :count]
        return Sample(points, self.used[:count], self.metric)

    def squared_distances(self, sets: Int[AnyArray, "sets size"]) -> Float[AnyArray, "sets size _"]:
        """Between the rows of each set, in a unit of that set's own."""
        if sparse.issparse(self.points):
            # One set at a time, so that only the columns that it uses become dense.
            dense = _dense_blocks(self.points[sets.ravel()], sets.shape[1])
            return np.vstack([_squared_distances(rows[None], self.metric) for rows in dense])
        if self.metric != "precomputed":
            return _squared_distances(self.points[sets], self.metric)
        tables = _scaled_to_one(self.points[sets[:, :, None], sets[:, None, :]])
        return ((tables + tables.mT) / 2) ** 2


def _dense_blocks(points: sparse.csr_array, size: int) -> Iterator[Float[np.ndarray, "size _"]]:
    """Each `size` consecutive rows, without the columns that are 0 in all of them."""
    points.sum_duplicates()
    for start in range(0, points.shape[0], size):
        offsets = points.indptr[start : start + size + 1]
        entries = slice(offsets[0], offsets[-1])
        used_columns, columns = np.unique(points.indices[entries], return_inverse=True)
        block = np.zeros((size, len(used_columns)), points.dtype)
        block[np.repeat(np.arange(size), np.diff(offsets)), columns] = points.data[entries]
        yield block


def _squared_distances(
    points: Float[AnyArray, "sets size columns"], metric: str
) -> Float[AnyArray, "sets size size"]:
    xp = namespace(points)
    if metric != "jaccard":
        points = _scaled_to_one(points - points[:, :1])
    products = points @ points.mT
    lengths = xp.diagonal(products, axis1=1, axis2=2)
    sums = lengths[:, :, None] + lengths[:, None, :]
    if metric == "jaccard":
        return (1 - products / xp.maximum(sums - products, 1)) ** 2
    return xp.maximum(sums - 2 * products, 0)


def draw_sample(x: Any, mask: Bool[AnyArray, "rows"], metric: str) -> Sample:
    """From checked rows. Masking rows gives the same sample as removing them."""
    xp = namespace(x, mask)
    x = sparse.csr_array(x) if sparse.issparse(x) else xp.asarray(x)
    mask = xp.asarray(mask)
    picked = _shuffled(mask)[:MAX_ROWS]
    if xp is np:
        picked = picked[mask[picked]]
    points = _rows_at(x, picked, metric)
    points, used = _prepared(points, mask[picked], metric)
    used &= ~_is_copy(points, used, metric)

    if xp is np and (used.all() or not used.any()):
        return Sample(points, used, metric)
    used_first = np.flatnonzero(used) if xp is np else jnp.argsort(~used, stable=True)
    return Sample(_rows_at(points, used_first, metric), used[used_first], metric)


def _shuffled(mask: Bool[AnyArray, "rows"]) -> Int[AnyArray, "rows"]:
    """The rows of the mask in a fixed random order, and then the others.

    The order comes from hashing each row's rank in the mask, so it ignores the rows left out.
    """
    xp = namespace(mask)
    bits = xp.cumsum(mask).astype(np.uint32)
    for multiplier in (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D):
        bits = bits * np.uint32(multiplier)
        bits = bits ^ (bits >> 15)
    return xp.argsort(xp.where(mask, bits >> 1, np.uint32(2**31)), stable=True)


def _rows_at(x: Any, picked: Int[AnyArray, "picked"], metric: str) -> Any:
    return x[picked[:, None], picked] if metric == "precomputed" else x[picked]


def _prepared(points: Any, used: Bool[AnyArray, "rows"], metric: str) -> tuple[Any, AnyArray]:
    """Floating-point rows that are equal where the metric sees copies, and which can be used."""
    xp = namespace(points)
    if points.dtype != np.float32:
        wide = xp is np or points.dtype == np.float64
        points = points.astype(np.float64 if wide else np.float32)
    if xp is jnp:  # A NaN cannot be refused under jit, so its row is left out.
        read = used if metric == "precomputed" else None
        used &= jnp.isfinite(points).all(axis=1, where=read)
        points = jnp.where(used[:, None] & jnp.isfinite(points), points, 0)

    if metric == "precomputed":
        return xp.where(xp.eye(len(used), dtype=bool), 0, points), used
    if metric == "euclidean":
        return points, used
    peaks = abs(points).max(axis=1)
    peaks = peaks.toarray().ravel() if sparse.issparse(peaks) else peaks
    used &= peaks > 0
    if metric == "jaccard":
        return (points != 0).astype(np.float32), used
    points = _divide_rows(points, peaks)
    lengths = xp.sqrt((points * points).sum(axis=1))
    return _divide_rows(points, lengths).astype(np.float32), used


def _divide_rows(points: Any, divisors: Float[AnyArray, "rows"]) -> Any:
    divisors = namespace(divisors).where(divisors > 0, divisors, 1)
    if not sparse.issparse(points):
        return points / divisors[:, None]
    values = points.data / np.repeat(divisors, np.diff(points.indptr))
    return sparse.csr_array((values, points.indices, points.indptr), shape=points.shape)


def _is_copy(points: Any, used: Bool[AnyArray, "rows"], metric: str) -> Bool[AnyArray, "rows"]:
    """Whether an earlier row in use equals this one."""
    xp = namespace(points)
    if metric == "precomputed":
        return xp.tril((points == 0) & used, k=-1).any(axis=1)

    # Sorting along a random direction puts equal rows side by side.
    direction = np.random.default_rng(0).normal(size=points.shape[1])
    if sparse.issparse(points):
        keys = points.sorted_indices() @ direction
    elif xp is np:
        keys = np.einsum("ij,j", points, direction)
    else:
        keys = ((points - points[:1]) * direction[None].astype(points.dtype)).sum(axis=1)
    order = xp.argsort(xp.where(used, keys, np.inf), stable=True)
    earlier, later = order[:-1], order[1:]

    if xp is jnp:
        equal = (points[earlier] == points[later]).all(axis=1)
        return jnp.zeros_like(used).at[later].set(equal & used[earlier])
    same_key = keys[earlier] == keys[later]
    earlier, later = earlier[same_key], later[same_key]
    is_copy = np.zeros_like(used)
    is_copy[later] = (points[earlier] != points[later]).sum(axis=1) == 0
    return is_copy


def _scaled_to_one(values: Float[AnyArray, "sets a b"]) -> Float[AnyArray, "sets a b"]:
    """Scales each set, so that no square overflows or vanishes."""
    xp = namespace(values)
    peak = xp.abs(values).max(axis=(1, 2), keepdims=True, initial=0)
    return values / xp.where(peak > 0, peak, 1)
