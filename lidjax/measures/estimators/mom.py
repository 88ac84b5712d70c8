"""The method of moments (Amsaleg et al., 2018).

LID = mean(r) / (r_{k+1} - mean(r)),   over r_1 to r_{k+1}
"""

import jax.numpy as jnp

from lidjax.measures.estimators import mle
from lidjax.measures.estimators.record import Estimator, Neighborhoods, PerRow


def inverse(near: Neighborhoods) -> PerRow:
    untied = mle.inverse(near) > 0
    return jnp.where(untied, near.distances[:, -1] / near.distances.mean(axis=1) - 1, 0)


ESTIMATOR = Estimator(inverse)
