"""The user's matrix on the host, and how to read its rows without losing a digit."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from lidjax.kernels.neighbors import decimals, rounding
from lidjax.kernels.neighbors.rounding import EPSILON, ColumnSummary
from lidjax.kernels.threads import map_rows, slices

Matrix = Any  # A NumPy array, or a SciPy CSR array.

_VALUES_AT_ONCE = 2**16  # So many numbers stay in the cache while the host works on them.
_SHORT_ROW = 32  # NumPy reduces over shorter rows slowly, unless the columns are contiguous.
_FLOAT64_EPSILON = 2.0**-52
_SMALL_INTEGER = 2**22  # Below this, float32 tells neighbouring integers apart by several units.


@dataclasses.dataclass(frozen=True)
class Source:
    """Nothing here copies the whole matrix, so it may be a mapped file of any size.

    Attributes:
        used: The rows that take part.
        unit: Whether rows are scaled to length 1, as the cosine metric asks.
    """

    matrix: Matrix
    used: Int[np.ndarray, "used"]
    unit: bool

    def read(self, ids: Int[np.ndarray, "picked"]) -> Matrix:
        """Some rows, as they are stored or, if they are scaled to length 1, in float64."""
        rows = rows_of(self.matrix, ids)
        return _unit_rows(rows) if self.unit else rows

    def read_about(self, ids: Int[np.ndarray, "picked"], origin: np.ndarray | None) -> np.ndarray:
        """Some dense rows in float64, less `origin` if there is one."""
        rows = self.read(ids)
        return rows.astype(np.float64) if origin is None else difference(rows, origin)

    def steps(self, length: int) -> list[slice]:
        """Slices of a list of `length` rows, each of which is small enough to read at once."""
        return slices(length, _VALUES_AT_ONCE * self.matrix.shape[0] // max(self.matrix.size, 1))

    @functools.cached_property
    def precision(self) -> float:
        """One unit in the last place of the stored numbers, relative to their size.

        The numbers count as float32 if they may have been cast from it, or saved from it as text.
        Long whole numbers never do, since float32's rounding would merge neighbouring ones.
        """
        dtype = self.matrix.dtype
        if dtype.itemsize < 4 or dtype == np.float32:
            return EPSILON
        if dtype.kind != "f":
            if not self._has_long_values():
                return EPSILON
            return _FLOAT64_EPSILON if self.unit or sparse.issparse(self.matrix) else 0.0
        if all((part.astype(np.float32) == part).all() for part in self._parts()):
            return _FLOAT64_EPSILON if self._has_long_whole_column() else EPSILON
        if self._was_float32_text() and not self._has_long_whole_column():
            return 2 * EPSILON  # The text moved each of two twins by up to half a unit more.
        return _FLOAT64_EPSILON

    def precision_beside(self, rows_precision: float) -> float:
        """That of a pair of one of these queries and a row. Here only the type counts."""
        is_narrow = self.matrix.dtype.kind not in "iub" and self.matrix.dtype.itemsize <= 4
        return max(rows_precision, EPSILON * is_narrow)

    @functools.cached_property
    def origin(self) -> np.ndarray | None:
        """What to take from every row, so that a common offset uses up no digits of float32.

        It is the point of the rows' bounding box that is nearest to zero, so no value grows.
        """
        if self.precision == EPSILON or self.unit or sparse.issparse(self.matrix):
            return None
        low, high = self.bounds
        return np.clip(np.zeros_like(low), low, high)

    @functools.cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each column, as `read` gives them."""
        if sparse.issparse(self.matrix):
            rows = self.read(self.used).tocsc()
            return rows.min(axis=0).toarray().ravel(), rows.max(axis=0).toarray().ravel()
        batches: Iterator[np.ndarray] = map(self.read, self._batches())
        if len(self.used) == len(self.matrix) and not self.unit:  # Slices need no copy.
            batches = (self.matrix[step] for step in self.steps(len(self.used)))
        corners = np.array(list(map(_dense_bounds, batches)))
        return corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)

    @functools.cached_property
    def _summary(self) -> ColumnSummary:
        if sparse.issparse(self.matrix):
            return _sparse_summary(self.read(self.used))
        return functools.reduce(_combine, map(_dense_summary, map(self.read, self._batches())))

    @functools.cached_property
    def column_scales(self) -> Float[np.ndarray, "columns"]:
        """For the rule on copies. Most searches meet no pair that is close enough to need them."""
        return rounding.column_scales(self._summary)

    def _has_long_values(self) -> bool:
        return any((abs(part.astype(np.float64)) >= _SMALL_INTEGER).any() for part in self._parts())

    def _has_long_whole_column(self) -> bool:
        if not self._has_long_values():  # This is far quicker than a summary.
            return False
        as_stored = dataclasses.replace(self, unit=False) if self.unit else self
        summary: Any = as_stored._summary
        is_long = np.maximum(-summary.low, summary.high) >= _SMALL_INTEGER
        return bool((is_long & ~summary.fractional).any())

    def _was_float32_text(self) -> bool:
        stride = len(self._batches())
        sample = self._values(self.used[::stride])
        if not (decimals.are_rounded_float32(sample) and decimals.has_long_decimals(sample)):
            return False
        return all(map(decimals.are_rounded_float32, self._parts()))

    def _parts(self) -> Iterator[np.ndarray]:
        return map(self._values, self._batches())

    def _batches(self) -> list[Int[np.ndarray, "picked"]]:
        return [self.used[step] for step in self.steps(len(self.used))]

    def _values(self, ids: Int[np.ndarray, "picked"]) -> np.ndarray:
        """All the values of these dense rows, or the entries of sparse ones."""
        rows = rows_of(self.matrix, ids)
        return rows.data if sparse.issparse(rows) else rows


def as_source(matrix: Matrix, mask: Bool[np.ndarray, "rows"], unit: bool) -> Source:
    """Of a checked matrix. A row of zeros has no direction, so it cannot be scaled to length 1."""
    if unit:
        mask = mask & (row_lengths(matrix) > 0)
    return Source(matrix, np.flatnonzero(mask), unit)


def rows_of(matrix: Matrix, ids: Int[np.ndarray, "picked"]) -> Matrix:
    """`take` is several times as fast on short rows, but would first copy a strided matrix."""
    if isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous:
        return matrix.take(ids, axis=0)
    return matrix[ids]


def difference(a: Matrix, b: Matrix) -> Matrix:
    """a - b in float64, rounded only once. Long integers have more digits than float64."""
    if sparse.issparse(a) or a.dtype.kind not in "iu" or b.dtype.kind not in "iu":
        return a.astype(np.float64, copy=False) - b.astype(np.float64, copy=False)
    (a_high, a_low), (b_high, b_low) = (np.divmod(side, np.uint32(2**31)) for side in (a, b))
    return (a_high.astype(np.float64) - b_high) * 2**31 + (a_low.astype(np.float64) - b_low)


def row_lengths(matrix: Matrix) -> Float[np.ndarray, "rows"]:
    """In float64, where the squares of float32 numbers neither overflow nor vanish."""
    if sparse.issparse(matrix):
        return np.sqrt(matrix.astype(np.float64).power(2).sum(axis=1))
    sum_of_products = functools.partial(np.einsum, "ij,ij->i", dtype=np.float64, casting="unsafe")
    return np.sqrt(map_rows(lambda some: sum_of_products(some, some), matrix))


def _unit_rows(matrix: Matrix) -> Matrix:
    matrix = matrix.astype(np.float64, copy=False)
    lengths = row_lengths(matrix)
    if not sparse.issparse(matrix):
        return matrix / lengths[:, None]
    values = matrix.data / np.repeat(lengths, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _dense_bounds(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if rows.shape[1] < _SHORT_ROW:
        rows = np.asfortranarray(rows)
    return rows.min(axis=0), rows.max(axis=0)


def _dense_summary(rows: np.ndarray) -> ColumnSummary:
    # NumPy reduces fastest along the longer axis if that is the contiguous one.
    rows = rows.astype(np.float64, order="F" if len(rows) > rows.shape[1] else "C")
    return ColumnSummary(
        low=rows.min(axis=0),
        high=rows.max(axis=0),
        log_sum=np.log2(np.where(rows == 0, 1, abs(rows))).sum(axis=0),
        nonzeros=np.count_nonzero(rows, axis=0),
        fractional=(rows != np.rint(rows)).any(axis=0),
    )


def _sparse_summary(rows: sparse.csr_array) -> ColumnSummary:
    rows = rows.astype(np.float64)
    rows.eliminate_zeros()
    by_column = functools.partial(np.bincount, rows.indices, minlength=rows.shape[1])
    return ColumnSummary(
        low=rows.min(axis=0).toarray().ravel(),
        high=rows.max(axis=0).toarray().ravel(),
        log_sum=by_column(np.log2(abs(rows.data))),
        nonzeros=by_column(),
        fractional=by_column(rows.data != np.rint(rows.data)) > 0,
    )


def _combine(a: Any, b: Any) -> ColumnSummary:
    return ColumnSummary(
        low=np.minimum(a.low, b.low),
        high=np.maximum(a.high, b.high),
        log_sum=a.log_sum + b.log_sum,
        nonzeros=a.nonzeros + b.nonzeros,
        fractional=a.fractional | b.fractional,
    )
