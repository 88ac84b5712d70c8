"""The rows that `dimension` reads: a fixed random sample, without copies, and their distances."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from lidjax.measures.dimension.arrays import AnyArray, scaled_to_one
from lidjax.measures.dimension.order import distinct_in_table, distinct_rows, spread_order
from lidjax.measures.host import library_of

MAX_ROWS = 32_768  # The calibration reaches this far.

_MAX_SPARSE_DENSITY = 0.1
_LARGE_VALUE = 1000  # So many times the least that is stored.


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
        if library_of(self.points, marked.used) is jnp:
            return marked.at(jnp.argsort(~marked.used, stable=True))
        if marked.used.all() or not marked.used.any():
            return marked
        return marked.at(np.flatnonzero(marked.used))

    def squared_distances(self, sets: Int[AnyArray, "sets size"]) -> Float[AnyArray, "sets size _"]:
        """Between the rows of each set, in a unit of that set's own."""
        if self.metric == "precomputed":
            tables = scaled_to_one(self.points[sets[:, :, None], sets[:, None, :]])
            return ((tables + tables.mT) / 2) ** 2
        if sparse.issparse(self.points):
            centres = np.repeat(sets[:, 0], sets.shape[1])
            offsets = self._from(self.points[centres], self.points[sets.ravel()])
            products = _products_within_sets(offsets, sets.shape[1])
        else:
            members = self.points[sets]
            offsets = self._from(members[:, :1], members)
            products = offsets @ offsets.mT
        lengths = products.diagonal(axis1=1, axis2=2).copy()
        return self._squares(products, lengths[:, :, None], lengths[:, None, :]).clip(min=0)

    def squared_distances_between(self, rows: slice, others: slice) -> Float[AnyArray, "rows _"]:
        """In float32 and a unit of their own. They err by 1e-6 of the cloud's size, even at 0."""
        if self.metric == "precomputed":
            table = self.points[rows, others] / 2 + self.points[others, rows].T / 2
            return scaled_to_one(table).astype(np.float32) ** 2
        if sparse.issparse(self.points):
            offsets = self._from(self.points[np.zeros(len(self.used), int)], self.points)
            products = (offsets[rows] @ offsets[others].T).toarray()
            lengths = (offsets * offsets).sum(axis=1)
        else:
            offsets = self._from(self.points[:1], self.points).astype(np.float32)
            products = offsets[rows] @ offsets[others].T
            lengths = library_of(offsets).einsum("ij,ij->i", offsets, offsets)
        squares = self._squares(products, lengths[rows, None], lengths[None, others])
        return squares.astype(np.float32, copy=False)

    def _from(self, centres: Any, points: Any) -> Any:
        """Products of offsets from a near row cancel less. Sets cannot be shifted."""
        if self.metric == "jaccard":
            return points
        if not sparse.issparse(points):
            return scaled_to_one(points - centres)
        # Shifting fills sparse rows in, and float64 needs it only for large values, such as dates.
        large = _LARGE_VALUE * abs(points.data).min(initial=np.inf)
        return scaled_to_one((points - centres * (abs(centres) > large)).astype(np.float64))

    def _squares(self, products: AnyArray, lengths: AnyArray, other_lengths: AnyArray) -> AnyArray:
        """Overwrites NumPy's products, as a new table takes longer to allocate than to fill."""
        xp = library_of(products)
        if self.metric == "jaccard":
            return (1 - products / xp.maximum(lengths + other_lengths - products, 1)) ** 2
        squares = products
        squares *= -2
        squares += lengths
        squares += other_lengths
        return squares


def _products_within_sets(points: sparse.csr_array, size: int) -> Float[np.ndarray, "sets size _"]:
    """Of each `size` consecutive rows. With columns of its own for each set, one product does."""
    entries = points.tocoo()
    keys = entries.row.astype(np.int64) // size * points.shape[1] + entries.col
    used_keys, columns = np.unique(keys, return_inverse=True)
    shape = (points.shape[0], max(len(used_keys), 1))
    apart = sparse.csr_array((np.float64(entries.data), (entries.row, columns)), shape=shape)
    pairs = (apart @ apart.T).tocoo()
    products = np.zeros((points.shape[0], size))
    products[pairs.row, pairs.col % size] = pairs.data
    return products.reshape(-1, size, size)


def draw_sample(x: Any, mask: Bool[AnyArray, "rows"], metric: str) -> tuple[Sample, AnyArray]:
    """From checked rows, with the share of them that has collapsed into piles of equal rows.

    Masking rows gives the same sample as removing them, and so does reordering them.
    """
    xp = library_of(x, mask)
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
    find = distinct_in_table if rows.metric == "precomputed" else distinct_rows
    picked, used, collapsed = find(rows.points, rows.used, MAX_ROWS)
    return dataclasses.replace(rows.at(picked), used=used), collapsed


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
    xp = library_of(points, used)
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
    divisors = library_of(divisors).where(divisors > 0, divisors, 1)
    if not sparse.issparse(points):
        return points / divisors[:, None]
    values = points.data / np.repeat(divisors, np.diff(points.indptr))
    return sparse.csr_array((values, points.indices, points.indptr), shape=points.shape)
