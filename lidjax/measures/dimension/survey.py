"""Statistics of a cloud that depend on its dimension, and not on its unit, position or rotation.

The cloud is surveyed twice. Among all its rows, the neighbourhoods are as small and as flat as
they can be. Among a few hundred rows, they are wide enough to look past noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from lidjax.kernels.backend import symmetric_eigenvalues
from lidjax.kernels.neighbors import knn
from lidjax.measures.dimension.sample import AnyArray, Sample, namespace
from lidjax.measures.estimators import TIE

QUERIES = 1024
NEIGHBORS = 65
FINE_SIZES = (6, 16, 64)  # The numbers of neighbours whose shape is measured.
COARSE_ROWS = 256
COARSE_NEIGHBORS = 33
COARSE_SIZES = (8, 32)
GLOBAL_SIZE = 160
SMALLEST_SHARE = 1e-5  # Of the variance. Less than this is rounding.
SHAPES = 48  # Neighbourhoods vary little in shape, so a few are enough.
_ROWS_IN_SHAPES = 1024  # And fewer still if they are large.

# From a sample, a number of queries and k, the queries' neighbours and their distances.
Search = Callable[[Sample, int, int], tuple[Int[AnyArray, "queries k"], Float[AnyArray, "_ k"]]]


class Shape(NamedTuple):
    """The average shape of a row together with its nearest neighbours.

    Attributes:
        log_spectrum: The log of each principal direction's share of the variance, descending.
        cosine: The mean cosine of the angle between two neighbours. It grows near a border.
        squared_cosine: Its mean square, which is 1 / d in a ball of d dimensions.
        non_euclidean: The negative eigenvalues' share, which is 0 for Euclidean distances.
    """

    log_spectrum: Float[AnyArray, "size"]
    cosine: Float[AnyArray, ""]
    squared_cosine: Float[AnyArray, ""]
    non_euclidean: Float[AnyArray, ""]


class View(NamedTuple):
    """The neighbourhoods at one resolution.

    Attributes:
        rows: How many rows they were found among.
        log_radii: The mean log distance to each neighbour, less that to the last. A missing
            neighbour repeats the distance before it.
        ties: For each neighbour after the first, the share of rows where it ties the one before.
        variation: How density and dimension vary from row to row. See `_variation`.
        shapes: One for each size of neighbourhood.
    """

    rows: Int[AnyArray, ""]
    log_radii: Float[AnyArray, "neighbors"]
    ties: Float[AnyArray, "neighbors-1"]
    variation: Float[AnyArray, "statistics"]
    shapes: tuple[Shape, ...]


class Survey(NamedTuple):
    """A cloud among all its rows, among a few, and as a whole."""

    fine: View
    coarse: View
    whole: Shape


def search_with_knn(sample: Sample, queries: int, k: int) -> tuple[AnyArray, AnyArray]:
    points, used = sample.points, sample.used
    found = knn(
        points, k, queries=points[:queries], mask=used, metric=sample.metric, skip_copies=True
    )
    xp = namespace(points, found)
    return xp.asarray(found.indices), xp.asarray(found.distances)


def survey(sample: Sample, search: Search = search_with_knn, queries: int = QUERIES) -> Survey:
    coarse = sample.first(COARSE_ROWS)
    fine_view = _view(sample, *search(sample, queries, NEIGHBORS), FINE_SIZES)
    coarse_view = _view(coarse, *search(coarse, queries, COARSE_NEIGHBORS), COARSE_SIZES)

    members = np.arange(GLOBAL_SIZE + 1)[None]
    present = members < sample.used.sum()
    squares = sample.squared_distances(namespace(present).where(present, members, 0))
    return Survey(fine_view, coarse_view, _shape(squares, present))


def _view(
    sample: Sample,
    indices: Int[AnyArray, "queries neighbors"],
    distances: Float[AnyArray, "queries neighbors"],
    sizes: tuple[int, ...],
) -> View:
    xp = namespace(distances)
    found = xp.isfinite(distances) & (distances > 0) & sample.used[: len(distances), None]
    counted = found[:, 0]

    farthest = xp.where(found, distances, 0).max(axis=1, keepdims=True)
    farthest = xp.where(counted[:, None], farthest, 1)
    log_radii = xp.log(xp.where(found, distances, farthest) / farthest)
    ties = (xp.diff(log_radii, axis=1) <= TIE) & found[:, 1:]

    # Each set is a query followed by its neighbours. A missing one repeats the query.
    centres = xp.arange(len(distances))[:SHAPES, None]
    present = xp.hstack([counted[:SHAPES, None], found[:SHAPES]])
    sets = xp.where(present, xp.hstack([centres, indices[:SHAPES]]), centres)

    def shape_of(size: int) -> Shape:
        members = np.s_[: _ROWS_IN_SHAPES // size, : size + 1]
        return _shape(sample.squared_distances(sets[members]), present[members])

    return View(
        rows=sample.used.sum(),
        log_radii=_mean(log_radii, counted),
        ties=_mean(ties, counted),
        variation=_variation(log_radii, xp.log(farthest[:, 0]), counted),
        shapes=tuple(map(shape_of, sizes)),
    )


def _variation(
    log_radii: Float[AnyArray, "queries neighbors"],
    log_units: Float[AnyArray, "queries"],
    counted: Bool[AnyArray, "queries"],
) -> Float[AnyArray, "statistics"]:
    """The spread and skew of the log radius and of the log dimension, and their correlation."""
    xp = namespace(log_radii)

    def standardised(values: Float[AnyArray, "queries"]) -> tuple[AnyArray, AnyArray]:
        centred = values - _mean(values, counted)
        deviation = xp.sqrt(_mean(centred**2, counted))
        return centred / xp.maximum(deviation, 100 * TIE), deviation

    inverses = log_radii[:, 16] - log_radii[:, :16].mean(axis=1)
    log_inverses = xp.log(xp.maximum(inverses, 100 * TIE))
    radius, radius_spread = standardised(log_radii[:, 8] + log_units)
    inverse, inverse_spread = standardised(log_inverses)
    moments = [log_inverses, radius**3, inverse**3, radius * inverse]
    return xp.stack([radius_spread, inverse_spread, *(_mean(m, counted) for m in moments)])


def _shape(squares: Float[AnyArray, "sets size size"], present: Bool[AnyArray, "sets _"]) -> Shape:
    """From the squared distances within each set, whose first member is its centre."""
    xp = namespace(squares, present)
    counted = present[:, 1]
    pairs = present[:, :, None] & present[:, None, :]

    # The law of cosines turns distances into the products of the vectors from the centre.
    lengths = squares[:, 0]
    products = xp.where(pairs, (lengths[:, :, None] + lengths[:, None, :] - squares) / 2, 0)
    norms = xp.sqrt(xp.where(lengths > 0, lengths, 1))
    cosines = xp.clip(products / norms[:, :, None] / norms[:, None, :], -1, 1)[:, 1:, 1:]
    angles = pairs[:, 1:, 1:] & ~np.eye(squares.shape[1] - 1, dtype=bool)[None]
    num_angles = xp.maximum(angles.sum(), 1)

    counts = xp.maximum(present.sum(axis=1), 1).astype(products.dtype)[:, None, None]
    means = products.sum(axis=2, keepdims=True) / counts
    centred = products - means - means.mT + means.sum(axis=1, keepdims=True) / counts
    eigenvalues: Callable = np.linalg.eigvalsh if xp is np else jax.vmap(symmetric_eigenvalues)
    variances = eigenvalues(xp.where(pairs, centred, 0))[:, ::-1]
    total = abs(variances).sum(axis=1, keepdims=True)
    shares = variances / xp.where(total > 0, total, 1)
    return Shape(
        log_spectrum=_mean(xp.log(xp.maximum(shares[:, :-1], SMALLEST_SHARE)), counted),
        cosine=(cosines * angles).sum() / num_angles,
        squared_cosine=(cosines**2 * angles).sum() / num_angles,
        non_euclidean=_mean(xp.maximum(-shares, 0).sum(axis=1), counted),
    )


def _mean(values: AnyArray, counted: Bool[AnyArray, "rows"]) -> AnyArray:
    """Over the first axis, and 0 if no row is counted."""
    xp = namespace(values, counted)
    kept = xp.where(counted.reshape(-1, *[1] * (values.ndim - 1)), values, 0)
    return kept.sum(axis=0) / xp.maximum(counted.sum(), 1)
