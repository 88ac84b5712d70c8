"""Expected simplex skewness (Johnsson et al., 2015), in its version "a" with triangles.

It takes the vectors from the neighbours' centre to each neighbour, and averages the sine of the
angle between two of them, weighted by their lengths. The estimate is the dimension of the ball
that has the same mean sine, interpolated between whole numbers.
"""

import jax.numpy as jnp
import numpy as np
import scipy

from lidjax.measures.estimators.record import (
    TIE,
    Estimator,
    Neighborhoods,
    Offsets,
    PerRow,
    Scalar,
    reciprocal,
    safe_sqrt,
)

_DIMENSIONS = np.arange(4096.0, 0, -1)


def _shortfalls() -> np.ndarray:
    """1 - mean sine in each of `_DIMENSIONS`, ascending. It has this form as the sine nears 1."""
    below, at, above = (scipy.special.gammaln((_DIMENSIONS + step) / 2) for step in (-1, 0, 1))
    return -np.expm1(2 * at - above - below)


def geometry(offsets: Offsets) -> Scalar:
    """1 - the weighted mean sine, or 0 if all the neighbours are copies of each other."""
    centred = offsets - offsets.mean(axis=0, keepdims=True)
    products = jnp.matmul(centred, centred.T, precision="highest")
    squared_weights = jnp.outer(jnp.diagonal(products), jnp.diagonal(products))
    different = 1 - jnp.eye(len(offsets), dtype=offsets.dtype)
    weights = different * safe_sqrt(squared_weights)
    areas = different * safe_sqrt(squared_weights - products**2)
    shortfall = (weights - areas).sum() * reciprocal(weights.sum(), 0)
    return jnp.where(weights.max() > TIE**2, shortfall, 0)


def inverse(near: Neighborhoods) -> PerRow:
    assert near.geometry is not None
    dimensions = jnp.interp(near.geometry, np.float32(_shortfalls()), np.float32(_DIMENSIONS))
    return jnp.where(near.geometry > 0, 1 / dimensions, 0)


ESTIMATOR = Estimator(inverse, least_k=2, geometry=geometry)
