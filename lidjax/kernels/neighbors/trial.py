"""A few queries among a sample of the rows, which show what a search of all rows would cost."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from lidjax.kernels.neighbors.cloud import Cloud
from lidjax.kernels.neighbors.projection import Projection, principal_directions
from lidjax.kernels.neighbors.rounding import product_error

QUERIES = 64
_MOST_ROWS = 2**13
_MOST_VALUES = 2**22
_NEIGHBORS = 6
_WIDTHS = (7, 11, 15, 23, 31, 47, 63, 95, 127, 191, 255)  # A tile adds one coordinate.

# Costs, in multiply-adds of a matrix product, as measured on a CPU.
COST_OF_A_SCORE = 12  # Besides its product.
_COST_OF_A_CANDIDATE = 8000
_COST_OF_A_MEASURED_VALUE = 35


@dataclasses.dataclass(frozen=True)
class Trial:
    """What `run_trial` found.

    Attributes:
        origin: A typical row.
        queries: Rows of the cloud, none of them in the sample.
        sample: The values of other rows.
        radius: For each query, a guess of the distance to its k-th nearest row of the whole cloud.
        within_radius: The pairs of a query and a row of the sample that are nearer than that.
        dimension: The maximum-likelihood estimate.
    """

    cloud: Cloud
    origin: Float[np.ndarray, "columns"]
    queries: Int[np.ndarray, "queries"]
    sample: Float[np.ndarray, "sample columns"]
    radius: Float[np.ndarray, "queries"]
    within_radius: int
    dimension: float

    def products_cancel(self) -> bool:
        """Whether rounding would hide the neighbours of many rows, if all had the one origin."""
        squares = _squared_lengths(self.cloud.values[self.queries] - self.origin)
        errors = 2 * product_error(len(self.origin)) * squares
        return bool((errors * self.dimension > np.square(self.radius)).any())

    def cheapest_projection(self, pairs: float, candidates: float) -> Projection:
        """Fewer coordinates make each score cheaper, but leave more candidates to measure.

        Args:
            pairs: The scores of one query.
            candidates: The rows that it would measure, for each that is within its final radius.
        """
        columns = len(self.origin)
        widths = [width for width in _WIDTHS if self.dimension < width < 0.75 * columns]
        if not widths:
            return Projection(self.origin)
        basis = principal_directions(self.cloud.values, self.origin, widths[-1])
        widest, asked = Projection(self.origin, basis), self.cloud.take(self.queries)
        queries, rows = widest(asked.values).astype(np.float64), widest(self.sample)
        limits = np.square(self.radius + widest.blur(asked, queries))[:, None]

        per_candidate = candidates * (_COST_OF_A_CANDIDATE + _COST_OF_A_MEASURED_VALUE * columns)
        per_candidate *= len(self.cloud) / len(rows) / len(queries)
        costs = {columns: pairs * columns + per_candidate * self.within_radius}
        squares = np.zeros((len(queries), len(rows)))
        for start, width in zip([0, *widths], widths, strict=False):
            squares += _squared_distances(queries[:, start:width], rows[:, start:width])
            costs[width] = pairs * width + per_candidate * np.count_nonzero(squares < limits)
        width = min(costs, key=costs.__getitem__)
        return Projection(self.origin, None if width == columns else basis[:, :width].copy())


def run_trial(cloud: Cloud, origin: np.ndarray, k: int) -> Trial:
    most_rows = min(_MOST_ROWS, max(_MOST_VALUES // len(origin), 8 * QUERIES))
    picked = np.random.default_rng(0).choice(len(cloud), min(len(cloud), most_rows), replace=False)
    queries, sample = picked[:QUERIES], cloud.values[np.sort(picked[QUERIES:])]
    squares = _squared_distances(cloud.values[queries] - origin, sample - origin)
    nearest = np.sort(np.partition(squares, _NEIGHBORS, axis=1)[:, :_NEIGHBORS], axis=1)
    logs = np.log(np.maximum(nearest, 1e-60)) / 2
    inverse = max((logs[:, -1:] - logs[:, :-1]).mean(), 1 / len(origin))
    # The number of rows within a distance grows as its power.
    rank_in_sample = k * len(sample) / len(cloud)
    radius = np.exp(logs[:, -1]) * (rank_in_sample / _NEIGHBORS) ** min(inverse, 1)
    within = int(np.count_nonzero(squares < np.square(radius)[:, None]))
    return Trial(
        cloud, origin, queries, sample, radius.astype(np.float32), within, float(1 / inverse)
    )


def _squared_distances(a: np.ndarray, b: np.ndarray) -> Float[np.ndarray, "a b"]:
    a, b = a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)
    squares = (-2 * a) @ b.T
    squares += _squared_lengths(a)[:, None]
    squares += _squared_lengths(b)
    return squares


def _squared_lengths(rows: np.ndarray) -> Float[np.ndarray, "rows"]:
    return np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
