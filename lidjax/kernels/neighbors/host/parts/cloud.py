"""Concrete rows, converted once to the float32 numbers that the search's kernels read."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from lidjax.errors import InputError
from lidjax.kernels.neighbors.rounding import COPY_UNITS, EPSILON, TOLERANCE, greatest_copy_distance
from lidjax.kernels.neighbors.source import Matrix, Source, row_lengths, rows_of

GREATEST_VALUE = 2.0**50  # Sums of the squares of such values still fit in float32.
LEAST_DISTANCE = 2.0**-55  # The square of a shorter one would vanish in float32.
_WIDEST_RANGE = 1e28  # Of the longest row to a typical one.
_SCALE_OF_UNIT_ROWS = 2.0**30  # Beside a timestamp in nanoseconds, other columns shrink to 1e-18.
_SAMPLE = 48  # Rows that show where directions crowd.


@dataclasses.dataclass(frozen=True)
class Cloud:
    """Rows of a source, in any order. Every distance in a search is in the units of `values`.

    Attributes:
        ids: Each row's place in the source.
        values: The rows less `origin`, times `scale`, in float32.
        lengths: Of the rows of `values`.
        scale: A power of two that keeps the squares of the values within float32's range.
        rounded: Whether digits were lost, here or in the rows that these are compared with.
        precision: That of the stored numbers, by which copies are judged.
        copy_limit: No two copies are farther apart than this, however long the rows are.
    """

    source: Source
    ids: Int[np.ndarray, "rows"]
    values: Matrix
    lengths: Float[np.ndarray, "rows"]
    origin: np.ndarray | None
    scale: float
    rounded: bool
    precision: float
    copy_limit: np.float64

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Int[np.ndarray, "picked"] | slice) -> "Cloud":
        values = self.values[rows] if isinstance(rows, slice) else rows_of(self.values, rows)
        return dataclasses.replace(
            self, ids=self.ids[rows], values=values, lengths=self.lengths[rows]
        )

    @functools.cached_property
    def blur(self) -> Float[np.ndarray, "rows"]:
        """The most by which `values` misstate the distance from each row to one near it."""
        return self.lengths * np.float32(EPSILON * self.rounded)

    @functools.cached_property
    def copy_reach(self) -> Float[np.ndarray, "rows"]:
        """No copy of a row is farther from it than this."""
        offset = 0 if self.origin is None else abs(self.origin.astype(np.float64)).max()
        units = 2 * COPY_UNITS * self.values.shape[1] ** 0.5
        reach = units * self.precision * (self.lengths + self.scale * offset)
        reach = np.minimum(reach, self.copy_limit)
        return np.maximum(reach, LEAST_DISTANCE).astype(np.float32)

    @functools.cached_property
    def close(self) -> Float[np.ndarray, "rows"]:
        """A shorter distance from a row is inexact in float32, or may be that to a copy."""
        return np.maximum(self.blur / np.float32(TOLERANCE), self.copy_reach)


def as_cloud(source: Source, ids: Int[np.ndarray, "rows"], like: Cloud | None = None) -> Cloud:
    """Converts these rows. Queries are converted `like` the rows that they are compared with."""
    if like is not None:
        origin, scale = like.origin, like.scale
    elif source.unit:
        origin, scale = _crowded_direction(source, ids), _SCALE_OF_UNIT_ROWS
    else:
        origin, scale = source.origin, 1.0
    values, rounded = _converted(source, ids, origin, scale)
    lengths = row_lengths(values)
    if like is not None:
        rounded, precision = rounded or like.rounded, source.precision_beside(like.precision)
    else:
        precision = source.precision
        if not source.unit and (scale := _safe_scale(lengths, ids, rounded)) != 1:
            values, rounded = _converted(source, ids, origin, scale)
            lengths = row_lengths(values)
    with np.errstate(over="ignore"):  # The caller looks at the lengths of queries.
        lengths = lengths.astype(np.float32)
    searched = source if like is None else like.source
    corners = np.array([*source.bounds, *searched.bounds], np.float64)
    copy_limit = scale * greatest_copy_distance(corners.min(axis=0), corners.max(axis=0), precision)
    return Cloud(source, ids, values, lengths, origin, scale, rounded, precision, copy_limit)


def _crowded_direction(source: Source, ids: np.ndarray) -> Float[np.ndarray, "columns"] | None:
    """A large column turns the unit rows that have it one way. About that, they keep their digits.

    It is the row of a sample that has two others nearest to it, copies apart.
    """
    if sparse.issparse(source.matrix):
        return None
    sample = source.read(ids[:: -(-len(ids) // _SAMPLE)])

    def second_nearest(row: np.ndarray) -> float:
        distances = row_lengths(sample - row)
        return np.sort(distances[distances > 0])[:2].max(initial=0)

    return min(sample, key=second_nearest)


@np.errstate(over="ignore")
def _converted(
    source: Source, ids: np.ndarray, origin: np.ndarray | None, scale: float
) -> tuple[Matrix, bool]:
    """The rows less `origin`, times `scale`, in float32, and whether they lost digits."""
    matrix = source.matrix
    as_stored = source.precision == EPSILON and not source.unit and origin is None
    if sparse.issparse(matrix):
        return (source.read(ids).astype(np.float64) * scale).astype(np.float32), not as_stored
    if as_stored and scale == 1:
        picked = matrix if len(ids) == len(matrix) else matrix[ids]
        return np.ascontiguousarray(picked, np.float32), False
    values, rounded = np.empty((len(ids), matrix.shape[1]), np.float32), False
    for step in source.steps(len(ids)):
        exact = source.read_about(ids[step], origin)
        exact *= scale
        values[step] = exact
        rounded = rounded or bool((values[step] != exact).any())
    return values, rounded


def _safe_scale(lengths: Float[np.ndarray, "rows"], ids: np.ndarray, rounded: bool) -> float:
    if not lengths.any():  # Float64 rows may have been too small for float32.
        return 2.0**126 if rounded else 1.0
    typical, greatest = np.median(lengths[lengths > 0]), lengths.max()
    if greatest > _WIDEST_RANGE * typical:
        raise InputError(
            f"Row {ids[lengths.argmax()]} of x has the length {greatest:.3g}, where a typical row "
            f"has {typical:.3g}. Float32 cannot hold the distances of both. If the row holds a "
            "code for a missing value, fill that in or leave the row out."
        )
    if 2.0**-16 < typical <= greatest < 2.0**32:
        return 1.0
    exponent = np.floor(np.log2(min(1 / typical, GREATEST_VALUE / greatest)))
    return float(2.0 ** np.clip(exponent, -126, 126))
