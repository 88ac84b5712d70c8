"""The principal components of a whole cloud, from distances alone, so that any metric will do."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from lidjax.measures.dimension.arrays import AnyArray, decomposed, mean_of, namespace, quantile_of
from lidjax.measures.dimension.sample import Sample

COMPONENTS = 64
SMALLEST_SHARE = 1e-5  # Of the variance. Less than this is rounding.

_LANDMARKS = 256
_COORDINATES = 112
_FARTHEST = 6  # Rows beyond so many times the median distance from the centre are outliers.
_WIDE_GAP = 1.5  # Of one distance from the centre to the one before it.
_LEAST_GROUP = 40


class Scores(NamedTuple):
    """The leading principal components.

    Attributes:
        shares: Each one's share of the variance of them all, descending.
        values: Each row's coordinate on each, with unit variance. A component that is only
            rounding is 0.
        present: False for the rows that were left out, whose values are 0.
    """

    shares: Float[AnyArray, "components"]
    values: Float[AnyArray, "rows components"]
    present: Bool[AnyArray, "rows"]


def coordinates_of(sample: Sample) -> tuple[Float[AnyArray, "rows _"], Bool[AnyArray, "rows"]]:
    """Places the rows by their distances to the first few (Nyström's method), outliers apart."""
    squares = sample.squared_distances_between(slice(None), slice(_LANDMARKS))
    xp = namespace(squares)
    present = _near_the_centre(squares[:, 0], sample.used)
    is_landmark = present[:_LANDMARKS]

    # Centring the squared distances both ways turns them into products.
    squares = xp.where(present[:, None] & is_landmark[None], squares, 0)
    squares = squares - _mean(squares.T, is_landmark)[:, None]
    products = (_mean(squares[:_LANDMARKS], is_landmark)[None] - squares) / 2
    products = xp.where(present[:, None] & is_landmark[None], products, 0)
    variances, axes = _leading(products[:_LANDMARKS], _COORDINATES)
    return products @ (axes * _inverse_roots(variances, SMALLEST_SHARE / 10)[None]), present


def _near_the_centre(
    squares: Float[AnyArray, "rows"], used: Bool[AnyArray, "rows"]
) -> Bool[AnyArray, "rows"]:
    """Without outliers, or groups beyond a wide gap, which would make the rest look like noise."""
    xp = namespace(squares, used)
    ascending = xp.sort(xp.where(used, squares, np.inf))
    inner, outer = ascending[_LEAST_GROUP:-1], ascending[_LEAST_GROUP + 1 :]
    first_gap = xp.where(outer > _WIDE_GAP**2 * inner, inner, np.inf).min(initial=np.inf)
    return used & (squares <= xp.minimum(first_gap, _FARTHEST**2 * quantile_of(squares, used)))


def principal_scores(
    coordinates: Float[AnyArray, "rows _"], present: Bool[AnyArray, "rows"]
) -> Scores:
    xp = namespace(coordinates, present)
    centred = xp.where(present[:, None], coordinates - _mean(coordinates, present)[None], 0)
    count = xp.maximum(present.sum(), 1).astype(np.float32)
    variances, axes = _leading(centred.T @ centred / count, COMPONENTS)
    values = centred @ (axes * _inverse_roots(variances, SMALLEST_SHARE / 2)[None])
    return Scores(variances / xp.maximum(variances.sum(), np.finfo("f").tiny), values, present)


def _mean(values: Float[AnyArray, "rows n"], counted: Bool[AnyArray, "rows"]) -> AnyArray:
    return mean_of(values, counted).astype(np.float32)


def _leading(matrix: Float[AnyArray, "size size"], count: int) -> tuple[AnyArray, AnyArray]:
    """So many of the greatest eigenvalues and their vectors, with zeros if there are fewer."""
    xp = namespace(matrix)
    values, vectors = decomposed("eigh", matrix)
    missing = (0, max(count - len(matrix), 0))
    values = xp.pad(xp.maximum(values[::-1][:count], 0), missing)
    return values, xp.pad(vectors[:, ::-1][:, :count], ((0, 0), missing))


def _inverse_roots(variances: Float[AnyArray, "count"], least_share: float) -> AnyArray:
    xp = namespace(variances)
    is_real = variances > least_share * variances.sum()
    return xp.where(is_real, 1 / xp.sqrt(xp.where(is_real, variances, 1)), 0)
