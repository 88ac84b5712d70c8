"""Statistics of a cloud that depend on its dimension, and not on its unit, position or rotation.

The cloud is surveyed twice. Among all its rows, the neighbourhoods are as small and as flat as
they can be. Among a few hundred rows, they are wide enough to look past noise.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lidjax.kernels.neighbors import knn
from lidjax.kernels.threads import in_parallel
from lidjax.measures.dimension.arrays import (
    AnyArray,
    descending_eigenvalues,
    map_alike,
    mean_of,
    quantile_of,
)
from lidjax.measures.dimension.components import (
    SMALLEST_SHARE,
    centre_of,
    coordinates_of,
)
from lidjax.measures.dimension.near_copies import SMALL_GROUP, NearCopies, find_near_copies
from lidjax.measures.dimension.sample import Sample
from lidjax.measures.dimension.tangents import Tangents, tangents
from lidjax.measures.estimators import TIE
from lidjax.measures.host import library_of

QUERIES = 1024
NEIGHBORS = 65
SHAPE_SIZES = (6, 16, 64)  # The numbers of neighbours whose shape is measured.
COARSE_ROWS = 256
GLOBAL_SIZE = 160
COMPONENT_ROWS = 2048
_SHAPES = 48  # Neighbourhoods vary little in shape, so a few are enough.
_ROWS_IN_SHAPES = 1024  # And fewer still if they are large.


class Found(NamedTuple):
    """The neighbours of some rows, nearest first. A missing one is infinitely far."""

    indices: Int[AnyArray, "queries neighbors"]
    distances: Float[AnyArray, "queries neighbors"]


# From a sample, how many of its first rows are queries, and k.
Search = Callable[[Sample, int, int], Found]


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
        reach: How many neighbours most rows have, once near copies are left out.
        log_radii: The mean log distance to each neighbour, less that to the first. A neighbour
            that no row has repeats the distance before it.
        ties: For each neighbour after the first, the share of rows where it ties the one before.
        variation: How density and dimension vary from row to row. See `_variation`.
        shapes: One for each size of neighbourhood.
    """

    rows: Int[AnyArray, ""]
    reach: Int[AnyArray, ""]
    log_radii: Float[AnyArray, "neighbors"]
    ties: Float[AnyArray, "neighbors-1"]
    variation: Float[AnyArray, "statistics"]
    shapes: tuple[Shape, ...]


class Survey(NamedTuple):
    """A cloud among all its rows, among a few, and as a whole.

    `shares` are the principal components' shares of the variance. `near_copies` is the share of
    the rows that nearly repeat another, and were left out.
    """

    fine: View
    coarse: View
    whole: Shape
    shares: Float[AnyArray, "components"]
    tangents: Tangents
    near_copies: Float[AnyArray, ""]


def search_with_knn(sample: Sample, queries: int, k: int) -> Found:
    points, used = sample.points, sample.used
    found = knn(points, k + 1, queries=points[:queries], mask=used, metric=sample.metric)
    xp = library_of(points, used)
    # The rows are distinct, so the nearest to each is itself.
    indices, distances = xp.asarray(found.indices)[:, 1:], xp.asarray(found.distances)[:, 1:]
    distances = xp.maximum(distances, np.finfo(distances.dtype).tiny)
    is_found = xp.isfinite(distances) & used[:queries, None]
    return Found(xp.where(is_found, indices, 0), xp.where(is_found, distances, np.inf))


def survey(
    sample: Sample, search: Search = search_with_knn, queries: int = QUERIES
) -> tuple[Survey, Survey]:
    """Of all the rows, and of the first COARSE_ROWS alone."""
    xp = library_of(sample.points, sample.used)
    found = search(sample, queries, NEIGHBORS + SMALL_GROUP)
    copies = find_near_copies(sample, *found)
    rows = sample.used.sum() * (1 - copies.share)
    cleaned = sample.first(COMPONENT_ROWS).only(~copies.is_repeat[:COMPONENT_ROWS])
    few = cleaned.first(COARSE_ROWS)

    def neighborhoods() -> tuple[View, View, Shape]:
        members = np.arange(GLOBAL_SIZE + 1)[None]
        present = members < few.used.sum()
        return (
            _view(sample, _without_copies(found, copies), rows),
            _view(few, search(few, COARSE_ROWS, NEIGHBORS), few.used.sum()),
            _shape(few.squared_distances(xp.where(present, members, 0)), present),
        )

    def components() -> list[tuple[AnyArray, Tangents]]:
        coordinates, is_placed = coordinates_of(cleaned)

        def among(present: Bool[AnyArray, "rows"]) -> tuple[AnyArray, Tangents]:
            centre = centre_of(coordinates, present)
            return centre.shares, tangents(centre)

        return map_alike(among, is_placed, is_placed & (np.arange(len(is_placed)) < COARSE_ROWS))

    each: Callable = in_parallel if xp is np else map
    (fine, coarse, whole), (of_all, of_few) = each(operator.call, (neighborhoods, components))
    shares, directions = of_all
    shares_of_few, directions_of_few = of_few
    return (
        Survey(fine, coarse, whole, shares, directions, copies.share),
        Survey(coarse, coarse, whole, shares_of_few, directions_of_few, 0 * copies.share),
    )


def _without_copies(found: Found, copies: NearCopies) -> Found:
    """Leaves out each query's own near copies, and the repeats as queries and as neighbours."""
    xp = library_of(found)
    queries, width = found.indices.shape
    is_copy = np.arange(width)[None] < copies.counts[:, None]
    left_out = is_copy | copies.is_repeat[found.indices] | copies.is_repeat[:queries, None]
    marked = Found(found.indices, xp.where(left_out, np.inf, found.distances))
    order = xp.argsort(left_out, axis=1, stable=True)[:, :NEIGHBORS]
    return Found(*(xp.take_along_axis(array, order, axis=1) for array in marked))


def _view(sample: Sample, found: Found, rows: AnyArray) -> View:
    xp = library_of(found)
    is_found = xp.isfinite(found.distances)
    counted = is_found[:, 0]

    farthest = xp.where(is_found, found.distances, 0).max(axis=1, keepdims=True)
    farthest = xp.where(counted[:, None], farthest, 1)
    log_radii = xp.log(xp.where(is_found, found.distances, farthest) / farthest)
    steps = xp.diff(log_radii, axis=1)

    # Each set is a query followed by its neighbours. A missing one repeats the query.
    centres = xp.argsort(~counted, stable=True)[:_SHAPES]
    present = xp.hstack([counted[centres, None], is_found[centres]])
    sets = xp.hstack([centres[:, None], found.indices[centres]])
    sets = xp.where(present, sets, centres[:, None])

    def squares_of(size: int) -> Float[AnyArray, "sets size size"]:
        return sample.squared_distances(sets[: _ROWS_IN_SHAPES // size, : size + 1])

    small, medium, large = SHAPE_SIZES
    of_medium = squares_of(medium)
    each = (of_medium[:, : small + 1, : small + 1], of_medium, squares_of(large))
    shapes = tuple(_shape(one, present[: len(one), : one.shape[1]]) for one in each)

    return View(
        rows=xp.round(rows).astype(np.int32),
        reach=(mean_of(is_found, counted) > 0.5).sum(),
        log_radii=xp.append(0, xp.cumsum(mean_of(steps, is_found[:, 1:]))),
        ties=mean_of(steps <= TIE, is_found[:, 1:]),
        variation=_variation(log_radii, xp.log(farthest[:, 0]), counted),
        shapes=shapes,
    )


def _variation(
    log_radii: Float[AnyArray, "queries neighbors"],
    log_units: Float[AnyArray, "queries"],
    counted: Bool[AnyArray, "queries"],
) -> Float[AnyArray, "statistics"]:
    """The spread and skew of the log radius and of the log dimension, and their correlation.

    Last come the medians of the log inverse dimension at three k, which odd rows cannot move.
    """
    xp = library_of(log_radii)

    def standardised(values: Float[AnyArray, "queries"]) -> tuple[AnyArray, AnyArray]:
        centred = values - mean_of(values, counted)
        deviation = xp.sqrt(mean_of(centred**2, counted))
        return centred / xp.maximum(deviation, 100 * TIE), deviation

    def log_inverses(k: int) -> Float[AnyArray, "queries"]:
        return xp.log(xp.maximum(log_radii[:, k] - log_radii[:, :k].mean(axis=1), 100 * TIE))

    radius, radius_spread = standardised(log_radii[:, 8] + log_units)
    inverse, inverse_spread = standardised(log_inverses(16))
    moments = [log_inverses(16), radius**3, inverse**3, radius * inverse]
    means = [mean_of(moment, counted) for moment in moments]
    medians = [quantile_of(log_inverses(k), counted) for k in (4, 16, 64)]
    return xp.stack([radius_spread, inverse_spread, *means, *medians])


def _shape(squares: Float[AnyArray, "sets size size"], present: Bool[AnyArray, "sets _"]) -> Shape:
    """From the squared distances within each set, whose first member is its centre."""
    xp = library_of(squares, present)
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
    variances = descending_eigenvalues(xp.where(pairs, centred, 0))
    total = xp.abs(variances).sum(axis=1, keepdims=True)
    shares = variances / xp.where(total > 0, total, 1)
    return Shape(
        log_spectrum=mean_of(xp.log(xp.maximum(shares[:, :-1], SMALLEST_SHARE)), counted),
        cosine=(cosines * angles).sum() / num_angles,
        squared_cosine=(cosines**2 * angles).sum() / num_angles,
        non_euclidean=mean_of(xp.maximum(-shares, 0).sum(axis=1), counted),
    )
