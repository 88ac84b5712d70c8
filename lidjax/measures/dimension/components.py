"""The principal components of a whole cloud, from distances alone, so that any metric will do."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from lidjax.measures.dimension.arrays import AnyArray, eigenvectors, quantile_of
from lidjax.measures.dimension.sample import Sample
from lidjax.measures.host import library_of

COMPONENTS = 64
SMALLEST_SHARE = 1e-5  # Of the variance. Less than this is rounding.

_LANDMARKS = 256
_COORDINATES = 112
_CENTRAL_ROWS = 512
_FARTHEST = 6  # Rows beyond so many times the median distance from the centre are outliers.
_WIDE_GAP = 1.5  # Of one distance from the centre to the one before it.
_LEAST_GROUP = 40


class Centre(NamedTuple):
    """The leading principal components, and the rows that lie nearest to their centre.

    Attributes:
        shares: Each component's share of the variance of them all, descending.
        points: Those rows, the most central first. Each component's width is the square root of
            its own, so that thin ones count for more.
        present: False for padding.
    """

    shares: Float[AnyArray, "components"]
    points: Float[AnyArray, "rows columns"]
    present: Bool[AnyArray, "rows"]


def coordinates_of(sample: Sample) -> tuple[Float[AnyArray, "rows _"], Bool[AnyArray, "rows"]]:
    """Places the rows by their distances to the first few (Nyström's method), outliers apart."""
    squares = sample.squared_distances_between(slice(None), slice(_LANDMARKS))
    xp = library_of(squares)
    present = _near_the_centre(squares[:, 0], sample.used)
    is_landmark = present[:_LANDMARKS]

    # Centring the squared distances both ways turns them into products, but for a factor.
    squares = xp.where(present[:, None] & is_landmark[None], squares, 0)
    weights = (is_landmark / xp.maximum(is_landmark.sum(), 1)).astype(np.float32)
    squares -= (squares @ weights)[:, None]
    products = (weights @ squares[:_LANDMARKS])[None] - squares
    products *= present[:, None] & is_landmark[None]
    has_columns = sample.metric in ("euclidean", "cosine")
    count = min(_COORDINATES, sample.points.shape[1]) if has_columns else _COORDINATES
    variances, axes = _leading(products[:_LANDMARKS], count)
    return products @ (axes * _inverse_roots(variances, SMALLEST_SHARE / 10)[None]), present


def _near_the_centre(
    squares: Float[AnyArray, "rows"], used: Bool[AnyArray, "rows"]
) -> Bool[AnyArray, "rows"]:
    """Without outliers, or groups beyond a wide gap, which would make the rest look like noise."""
    xp = library_of(squares, used)
    ascending = xp.sort(xp.where(used, squares, np.inf))
    inner, outer = ascending[_LEAST_GROUP:-1], ascending[_LEAST_GROUP + 1 :]
    first_gap = xp.where(outer > _WIDE_GAP**2 * inner, inner, np.inf).min(initial=np.inf)
    return used & (squares <= xp.minimum(first_gap, _FARTHEST**2 * quantile_of(squares, used)))


def centre_of(coordinates: Float[AnyArray, "rows _"], present: Bool[AnyArray, "rows"]) -> Centre:
    xp = library_of(coordinates, present)
    if xp is np and present.any():
        coordinates, present = coordinates[present], present[present]
    count = xp.maximum(present.sum(), 1).astype(np.float32)
    centred = (coordinates - (present / count @ coordinates)[None]) * present[:, None]
    variances, axes = _leading(centred.T @ centred / count, COMPONENTS)
    shares = variances / xp.maximum(variances.sum(), np.finfo("f").tiny)
    scales = _inverse_roots(variances, SMALLEST_SHARE / 2) * shares**0.25
    # Components that are only rounding would cost time, and change nothing.
    columns = max(np.count_nonzero(scales), 1) if xp is np else coordinates.shape[1]
    points = centred @ (axes * scales[None])[:, :columns]
    remoteness = xp.where(present, (points**2).sum(axis=1), np.inf)
    central = xp.argsort(remoteness, stable=True)[:_CENTRAL_ROWS]
    return Centre(shares, points[central], present[central])


def _leading(matrix: Float[AnyArray, "size size"], count: int) -> tuple[AnyArray, AnyArray]:
    """So many of the greatest eigenvalues and their vectors, with zeros if there are fewer."""
    xp = library_of(matrix)
    values, vectors = eigenvectors(matrix)
    missing = (0, max(count - len(matrix), 0))
    values = xp.pad(xp.maximum(values[::-1][:count], 0), missing)
    return values, xp.pad(vectors[:, ::-1][:, :count], ((0, 0), missing))


def _inverse_roots(variances: Float[AnyArray, "count"], least_share: float) -> AnyArray:
    xp = library_of(variances)
    is_real = variances > least_share * variances.sum()
    return xp.where(is_real, 1 / xp.sqrt(xp.where(is_real, variances, 1)), 0)
