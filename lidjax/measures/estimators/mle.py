"""Maximum likelihood (Levina & Bickel, 2004).

LID = 1 / m,   m = (1 / k) sum_{j<=k} log(r_{k+1} / r_j)
"""

import jax.numpy as jnp

from lidjax.measures.estimators.record import Estimator, Neighborhoods, PerRow, zero_if_tied


def inverse(near: Neighborhoods) -> PerRow:
    logs = jnp.log(near.distances)
    return zero_if_tied(logs[:, -1] - logs[:, :-1].mean(axis=1))


ESTIMATOR = Estimator(inverse)
