"""Tells the principal components that are dimensions from those that are only bends.

A curved cloud has more components than dimensions, and so has a neighbourhood unless it is tiny.
But take a smooth function that is known at the rows. Its slope at a row is then known along the
cloud, however that bends, and stays unknown across it. A Gaussian process says how much of the
slope is known in each direction, and the directions in which it is known are the dimensions.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from lidjax.measures.dimension.arrays import (
    AnyArray,
    descending_eigenvalues,
    mean_of,
    smallest,
    whitened,
)
from lidjax.measures.dimension.components import COMPONENTS, Centre
from lidjax.measures.host import library_of

_SLOPES = 12  # The most central rows, at which the slope is asked for.
_KERNEL_WIDTH = 3.5  # In the rows' root mean square distance from their mean.
_NOISE = 1e-4  # Of the function's variance. With less, float32 would decide the result.
_LEAST_KNOWN = 1e-3
_QUERIES = 128
_KS = np.array([2, 6, 24])


class Tangents(NamedTuple):
    """What the central rows show of the directions along the cloud.

    Attributes:
        log_odds: For each direction, the log of the known share of the slope's variance over the
            unknown share, descending. It falls after the last dimension.
        estimates: The logs of the likelihood estimates, at three k, with thin directions stretched.
    """

    log_odds: Float[AnyArray, "ranks"]
    estimates: Float[AnyArray, "ks"]


def tangents(centre: Centre) -> Tangents:
    xp = library_of(centre)
    present = centre.present
    points = xp.where(present[:, None], centre.points - mean_of(centre.points, present)[None], 0)
    lengths = (points**2).sum(axis=1)
    squared_width = xp.maximum(_KERNEL_WIDTH**2 * mean_of(lengths, present), np.finfo("f").tiny)
    points = (points / xp.sqrt(squared_width)).astype(np.float32)
    lengths = (lengths / squared_width).astype(np.float32)
    squares = xp.maximum(lengths[:, None] + lengths[None] - 2 * (points @ points.T), 0)
    squares = xp.where(present[:, None] & present[None], squares, np.inf)
    return Tangents(_log_odds(points, squares, present), _estimates(squares, present))


def _log_odds(
    points: Float[AnyArray, "rows columns"],
    squares: Float[AnyArray, "rows rows"],
    present: Bool[AnyArray, "rows"],
) -> Float[AnyArray, "ranks"]:
    """With the kernel 1 / (1 + distance²), under which a slope has the variance 2."""
    xp = library_of(points)
    rows, columns = points.shape
    kernel = 1 / (1 + squares)
    covariances = kernel + _NOISE * xp.eye(rows, dtype=np.float32)
    # Between the function at each row and its slope at each central row, scaled to unit variance.
    offsets = points[:, None] - points[None, :_SLOPES]
    with_slopes = 2**0.5 * offsets * kernel[:, :_SLOPES, None] ** 2
    evidence = whitened(with_slopes.reshape(rows, -1), covariances).T.reshape(-1, columns, rows)

    known = xp.clip(descending_eigenvalues(evidence @ evidence.mT), 0, 1)
    known = xp.pad(known, ((0, 0), (0, COMPONENTS - columns)))
    return mean_of(xp.log((known + _LEAST_KNOWN) / (1 - known + _NOISE)), present[:_SLOPES])


def _estimates(
    squares: Float[AnyArray, "rows rows"], present: Bool[AnyArray, "rows"]
) -> Float[AnyArray, "ks"]:
    xp = library_of(squares)
    nearest = smallest(squares[:_QUERIES], min(_KS[-1] + 2, len(squares)))
    log_radii = mean_of(xp.log(xp.clip(nearest, 1e-7, 1e7)) / 2, present[:_QUERIES])
    log_radii = xp.append(log_radii[1:], 0)  # Without the row itself, and never empty.
    ks = xp.clip(present.sum() - 2, 0, _KS)
    inverses = log_radii[ks] - xp.cumsum(log_radii)[ks - 1] / xp.maximum(ks, 1)
    return -xp.log(xp.clip(inverses, 1e-3, 10))
