"""The rows that `dimension` reads: a fixed random sample, without copies, and their distances."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from lidjax.measures.dimension.arrays import AnyArray, namespace, scaled_to_one
from lidjax.measures.dimension.order import distinct_in_table, distinct_rows, spread_order

MAX_ROWS = 32_768  # The calibration reaches this far.

_MAX_SPARSE_DENSITY = 0.1


@dataclasses.dataclass(frozen=True)
class Sample:
    """Rows in an order in which the first few are a fair sample too.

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

    def at(self, picked: Int[AnyArray, "picked"]) -> "Sample":
        return Sample(_rows_at(self.points, picked, self.metric), self.used[picked], self.metric)

    def only(self, kept: Bool[AnyArray, "rows"]) -> "Sample":
        """Without the other rows. Traced ones cannot be removed, so they go last."""
        marked = dataclasses.replace(self, used=self.used & kept)
        if namespace(self.points, marked.used) is jnp:
            return marked.at(jnp.argsort(~marked.used, stable=True))
        if marked.used.all() or not marked.used.any():
            return marked
        return marked.at(np.flatnonzero(marked.used))

    def squared_distances(self, sets: Int[AnyArray, "sets size"]) -> Float[AnyArray, "sets size _"]:
        """Between the rows of each set, in a unit of that set's own."""
        if sparse.issparse(self.points):
            # One set at a time, so that only the columns that it uses become dense.
            dense = _dense_blocks(self.points[sets.ravel()], sets.shape[1])
            return np.stack([_squared_distances(rows, len(rows), self.metric) for rows in dense])
        if self.metric != "precomputed":
            return _squared_distances(self.points[sets], sets.shape[1], self.metric)
        tables = scaled_to_one(self.points[sets[:, :, None], sets[:, None, :]])
        return ((tables + tables.mT) / 2) ** 2

    def squared_distances_to_first(self, count: int) -> Float[AnyArray, "rows count"]:
        """From every row to so many of the first, in a unit of their own."""
        if self.metric == "precomputed":
            return scaled_to_one(self.points[:, :count] / 2 + self.points[:count].T / 2) ** 2
        return _squared_distances(self.points, count, self.metric)


def _dense_blocks(points: sparse.csr_array, size: int) -> Iterator[Float[np.ndarray, "size _"]]:
    """Each `size` consecutive rows, without the columns that are 0 in all of them."""
    for start in range(0, points.shape[0], size):
        offsets = points.indptr[start : start + size + 1]
        entries = slice(offsets[0], offsets[-1])
        used_columns, columns = np.unique(points.indices[entries], return_inverse=True)
        block = np.zeros((size, len(used_columns)), points.dtype)
        block[np.repeat(np.arange(size), np.diff(offsets)), columns] = points.data[entries]
        yield block


def _squared_distances(points: Any, count: int, metric: str) -> Float[AnyArray, "... rows count"]:
    """From the rows of a matrix, or of each of a stack of them, to its first so many."""
    xp = namespace(points)
    if sparse.issparse(points):
        if metric != "jaccard":
            points = scaled_to_one(points - points[np.zeros(points.shape[0], int)])
        products, lengths = (points @ points[:count].T).toarray(), (points * points).sum(axis=1)
    else:
        if metric != "jaccard":
            points = scaled_to_one(points - points[..., :1, :])
        products = points @ points[..., :count, :].mT
        lengths = xp.einsum("...ij,...ij->...i", points, points)
    sums = lengths[..., :, None] + lengths[..., None, :count]
    if metric == "jaccard":
        return (1 - products / xp.maximum(sums - products, 1)) ** 2
    return xp.maximum(sums - 2 * products, 0)


def draw_sample(x: Any, mask: Bool[AnyArray, "rows"], metric: str) -> tuple[Sample, AnyArray]:
    """From checked rows, with the share of them that has collapsed into piles of equal rows.

    Masking rows gives the same sample as removing them, and so does reordering them.
    """
    xp = namespace(x, mask)
    x, mask = _tidy(x) if sparse.issparse(x) else xp.asarray(x), xp.asarray(mask)
    if xp is jnp:  # A NaN cannot be refused under jit, so its row is left out.
        mask &= jnp.isfinite(x).all(axis=1, where=mask if metric == "precomputed" else None)
    sample, collapsed = _distinct(Sample(x, mask, metric))
    sample = _prepared(sample)
    if metric in ("cosine", "jaccard"):  # These see more rows as equal.
        sample, more_collapsed = _distinct(sample)
        collapsed = xp.maximum(collapsed, more_collapsed)
    return sample.at(spread_order(sample.points, sample.used, metric)), collapsed


def _distinct(rows: Sample) -> tuple[Sample, Float[AnyArray, ""]]:
    """At most MAX_ROWS distinct rows in random order, and the share that has collapsed."""
    xp = namespace(rows.points, rows.used)
    find = distinct_in_table if rows.metric == "precomputed" else distinct_rows
    order, is_first, collapsed = find(rows.points, rows.used)
    places = xp.argsort(~is_first, stable=True)[:MAX_ROWS]
    if xp is np:
        places = places[: max(is_first.sum(), 1)]
    return dataclasses.replace(rows.at(order[places]), used=is_first[places]), collapsed


def _rows_at(x: Any, picked: Int[AnyArray, "picked"], metric: str) -> Any:
    return x[picked[:, None], picked] if metric == "precomputed" else x[picked]


def _tidy(x: Any) -> sparse.csr_array:
    """A copy with each row's entries in order, and none of them repeated or zero."""
    x = sparse.csr_array(x, copy=True)
    x.sum_duplicates()
    x.eliminate_zeros()
    return x


def _prepared(sample: Sample) -> Sample:
    """Floating-point rows that are equal where the metric sees copies."""
    points, used, metric = sample.points, sample.used, sample.metric
    xp = namespace(points, used)
    if points.dtype != np.float32:
        wide = xp is np or points.dtype == np.float64
        points = points.astype(np.float64 if wide else np.float32)
    if not sparse.issparse(points) and (xp is jnp or not used.all()):
        points = xp.where(used[:, None] & xp.isfinite(points), points, 0)
    if metric == "precomputed":
        return Sample(xp.where(xp.eye(len(used), dtype=bool), 0, points), used, metric)

    if xp is np:
        points = _stored_by_density(points)
    if metric == "euclidean":
        return Sample(points, used, metric)
    peaks = abs(points).max(axis=1)
    peaks = peaks.toarray().ravel() if sparse.issparse(peaks) else peaks
    if metric == "jaccard":
        points = points != 0
    else:
        points = _divide_rows(points, peaks)
        points = _divide_rows(points, xp.sqrt((points * points).sum(axis=1)))
    return Sample(points.astype(np.float32), used & (peaks > 0), metric)


def _stored_by_density(points: Any) -> Any:
    """Dense and sparse input then meet the same search, which settles their ties alike."""
    is_sparse = sparse.issparse(points)
    stored = points.nnz if is_sparse else np.count_nonzero(points != 0)
    if stored > _MAX_SPARSE_DENSITY * np.prod(points.shape):
        return points.toarray() if is_sparse else points
    if is_sparse:
        return points
    rows, columns = np.divmod(np.flatnonzero(points != 0), points.shape[1])
    return sparse.csr_array((points[rows, columns], (rows, columns)), shape=points.shape)


def _divide_rows(points: Any, divisors: Float[AnyArray, "rows"]) -> Any:
    divisors = namespace(divisors).where(divisors > 0, divisors, 1)
    if not sparse.issparse(points):
        return points / divisors[:, None]
    values = points.data / np.repeat(divisors, np.diff(points.indptr))
    return sparse.csr_array((values, points.indices, points.indptr), shape=points.shape)
