"""Fewer coordinates for screening. An orthogonal projection can only shorten a distance."""

import dataclasses

import numpy as np
from jaxtyping import Float

from lidjax.kernels.neighbors.host.parts.cloud import LEAST_DISTANCE, Cloud
from lidjax.kernels.neighbors.rounding import EPSILON, TOLERANCE, likely_product_error
from lidjax.kernels.threads import for_each, map_rows, slices

_SAMPLE = 2048  # Rows that show the principal directions.
_VALUES_AT_ONCE = 2**19

Values = Float[np.ndarray, "rows columns"]


@dataclasses.dataclass(frozen=True)
class Projection:
    """Moves rows to `origin`, and keeps their coordinates along `basis`, or all if it is None."""

    origin: Float[np.ndarray, "columns"]
    basis: Float[np.ndarray, "columns width"] | None = None

    @property
    def width(self) -> int:
        return len(self.origin) if self.basis is None else self.basis.shape[1]

    def narrowed(self, width: int) -> "Projection":
        """With only the first directions of the basis."""
        assert self.basis is not None
        return Projection(self.origin, self.basis[:, :width].copy())

    def __call__(
        self, values: Values, out: Values | None = None
    ) -> Float[np.ndarray, "rows width"]:
        coordinates = np.empty((len(values), self.width), np.float32) if out is None else out
        if self.basis is None:
            return np.subtract(values, self.origin, out=coordinates)
        basis = self.basis
        for_each(
            lambda step: np.matmul(values[step] - self.origin, basis, out=coordinates[step]),
            slices(len(values), _VALUES_AT_ONCE // values.shape[1]),
        )
        return coordinates

    def blur(self, cloud: Cloud, coordinates: Values) -> Float[np.ndarray, "rows"]:
        """The most by which rounding lengthens the distance from each row to one near it."""
        if self.basis is None:
            moved = coordinates if self.origin.any() else coordinates[:, :0]  # Zero moves exactly.
            lengths = np.sqrt(np.einsum("ij,ij->i", moved, moved))
            return cloud.blur + np.float32(EPSILON) * lengths + np.float32(LEAST_DISTANCE)
        # Each coordinate is a product with a unit vector.
        error = likely_product_error(len(self.origin) + self.width)
        lengths = cloud.lengths + np.linalg.norm(self.origin)
        return cloud.blur + np.float32(2 * error) * lengths + np.float32(LEAST_DISTANCE)


def reach_of(radius: np.ndarray, blur: np.ndarray) -> np.ndarray:
    """A row within `radius` of a query is within this of it in the rounded coordinates."""
    return np.where(radius > 0, radius * np.float32(1 + TOLERANCE / 4) + blur, np.float32(0))


def evenly_spaced(length: int, most: int) -> np.ndarray:
    return np.linspace(0, length - 1, min(length, most)).astype(int)


def typical_row(values: Values) -> Float[np.ndarray, "columns"]:
    """The median of a sample, which a few stray rows do not move."""
    sample = np.sort(values[evenly_spaced(len(values), 255)].T, axis=1)
    return sample[:, sample.shape[1] // 2].copy()


def principal_directions(values: Values, origin: np.ndarray, count: int) -> np.ndarray:
    """[columns, count] orthonormal directions, from the one along which rows vary most."""
    sample = values[evenly_spaced(len(values), _SAMPLE)] - origin
    # At length 1, no stray row can claim a direction for itself.
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    sample /= np.maximum(lengths, np.float32(LEAST_DISTANCE))[:, None]
    columns = values.shape[1]
    if columns <= 2 * count:
        subspace: np.ndarray = np.eye(columns)
    else:  # The whole covariance would be too costly, so power iteration finds its leading part.
        subspace = np.random.default_rng(0).standard_normal((columns, count + 16), np.float32)
        for _ in range(2):
            turned = _product(sample.T, _product(sample, subspace))
            subspace = np.linalg.qr(turned.astype(np.float64))[0]
    inside = _product(sample, subspace)
    rotation = np.linalg.eigh((inside.T @ inside).astype(np.float64))[1]
    return (subspace @ rotation[:, : -count - 1 : -1]).astype(np.float32)


def _product(rows: Values, matrix: np.ndarray) -> np.ndarray:
    """In float32, on the workers' threads."""
    factor = matrix.astype(np.float32, copy=False)
    return map_rows(lambda some: some @ factor, rows)
