"""The angle-based estimator (Thordsen & Schubert, 2020).

    LID = 1 / mean(cos² of the angle between two neighbours)

The mean includes each neighbour with itself, so the estimate is at most k + 1.
"""

import jax.numpy as jnp

from lidjax.measures.estimators.record import (
    Estimator,
    Neighborhoods,
    Offsets,
    PerRow,
    Scalar,
    cosines,
)


def geometry(offsets: Offsets) -> Scalar:
    return jnp.square(cosines(offsets)).mean()


def inverse(near: Neighborhoods) -> PerRow:
    assert near.geometry is not None
    return near.geometry


ESTIMATOR = Estimator(inverse, geometry=geometry)
