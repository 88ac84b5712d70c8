"""A few queries among a sample of the rows, which show what a search of all rows would cost."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from lidjax.kernels.neighbors.host.parts.cloud import Cloud
from lidjax.kernels.neighbors.host.parts.projection import Projection, principal_directions
from lidjax.kernels.neighbors.rounding import screening_error
from lidjax.kernels.neighbors.source import row_lengths

QUERIES = 64
_MOST_ROWS = 2**13
_MOST_VALUES = 2**22
_NEIGHBORS = 6
_WIDTHS = (7, 11, 15, 23, 31, 47, 63, 95, 127, 191, 255)  # A tile adds one coordinate.
_USUAL_WIDTH = 127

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
        squares: The squared distances from the queries to those.
        radius: For each query, a guess of the distance to its k-th nearest row of the whole cloud.
        within_radius: The pairs of a query and a row of the sample that are nearer than that.
        dimension: The maximum-likelihood estimate.
    """

    cloud: Cloud
    origin: Float[np.ndarray, "columns"]
    queries: Int[np.ndarray, "queries"]
    sample: Float[np.ndarray, "sample columns"]
    squares: Float[np.ndarray, "queries sample"]
    radius: Float[np.ndarray, "queries"]
    within_radius: int
    dimension: float

    def share_blurred(self) -> float:
        """The share of the rows whose neighbours rounding would hide, if all had the one origin."""
        squares = np.square(row_lengths(self.cloud.values[self.queries] - self.origin))
        errors = 2 * screening_error(len(self.origin)) * squares
        return float(np.mean(errors * self.dimension > np.square(self.radius)))

    def cheapest_projection(self, pairs: float, candidates: float) -> Projection:
        """Fewer coordinates make each score cheaper, but leave more candidates to measure.

        Args:
            pairs: The scores of one query.
            candidates: The rows that it would measure, for each that is within its final radius.
        """
        columns, widths = len(self.origin), self._widths()
        if not widths:
            return Projection(self.origin)
        widest, asked = self._projection(widths[-1]), self.cloud.take(self.queries)
        queries, rows = widest(asked.values).astype(np.float64), widest(self.sample)
        limits = np.square(self.radius + widest.blur(asked, queries))[:, None]

        per_candidate = candidates * (_COST_OF_A_CANDIDATE + _COST_OF_A_MEASURED_VALUE * columns)
        per_candidate *= len(self.cloud) / len(rows) / len(queries)
        costs = {columns: pairs * columns + per_candidate * self.within_radius}
        for width, squares in zip(widths, _squares_within(widths, queries, rows), strict=True):
            costs[width] = pairs * width + per_candidate * np.count_nonzero(squares < limits)
        width = min(costs, key=costs.__getitem__)
        return Projection(self.origin) if width == columns else widest.narrowed(width)

    def narrowest_projection(self, k: int, last_rank: int, most_lost: float) -> Projection:
        """The fewest coordinates in which a query's k nearest rows still rank up to `last_rank`.

        `most_lost` is the share of those rows that may rank lower.
        """
        if last_rank >= len(self.sample):  # The sample is too small to tell.
            return Projection(self.origin)
        neighbors = np.argpartition(self.squares, k, axis=1)[:, :k]
        # Many directions are costly to find, and mostly the first ones are enough.
        for _, similar in itertools.groupby(self._widths(), lambda width: width > _USUAL_WIDTH):
            widths = list(similar)
            widest = self._projection(widths[-1])
            queries, rows = widest(self.cloud.values[self.queries]), widest(self.sample)
            for width, squares in zip(widths, _squares_within(widths, queries, rows), strict=True):
                of_neighbors = np.take_along_axis(squares, neighbors, axis=1)
                nearer = [np.sum(squares < own[:, None], axis=1) for own in of_neighbors.T]
                if np.mean(np.greater_equal(nearer, last_rank)) <= most_lost:
                    return widest.narrowed(width)
        return Projection(self.origin)

    def _widths(self) -> list[int]:
        return [width for width in _WIDTHS if self.dimension < width < 0.75 * len(self.origin)]

    def _projection(self, width: int) -> Projection:
        return Projection(self.origin, principal_directions(self.cloud.values, self.origin, width))


def cost_of_measuring(columns: int) -> float:
    """One pair of rows, apart from finding it and merging it with the best so far."""
    return _COST_OF_A_MEASURED_VALUE * (columns + 16)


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
    radius, dimension = radius.astype(np.float32), float(1 / inverse)
    return Trial(cloud, origin, queries, sample, squares, radius, within, dimension)


def _squares_within(widths: list[int], a: np.ndarray, b: np.ndarray) -> Iterator[np.ndarray]:
    """The squared distances in each of these ascending numbers of leading coordinates."""
    squares = np.zeros((len(a), len(b)))
    for start, stop in itertools.pairwise([0, *widths]):
        squares += _squared_distances(a[:, start:stop], b[:, start:stop])
        yield squares


def _squared_distances(a: np.ndarray, b: np.ndarray) -> Float[np.ndarray, "a b"]:
    a, b = a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)
    squares = (-2 * a) @ b.T
    squares += np.square(row_lengths(a))[:, None]
    squares += np.square(row_lengths(b))
    return squares
