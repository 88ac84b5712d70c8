"""The manifold-adaptive estimator (Farahmand et al., 2007).

LID = log 2 / log(r_2k / r_k)
"""

import math

from lidjax.measures.estimators.record import Estimator, Neighborhoods, PerRow, log_ratio


def inverse(near: Neighborhoods) -> PerRow:
    k = near.distances.shape[1] // 2
    return log_ratio(near, k) / math.log(2)


ESTIMATOR = Estimator(inverse, neighbors=lambda k: 2 * k)
