"""Maximum likelihood times (k - 1) / k, which removes the bias of each row's estimate."""

from lidjax.measures.estimators import mle
from lidjax.measures.estimators.record import Estimator, Neighborhoods, PerRow


def inverse(near: Neighborhoods) -> PerRow:
    k = near.distances.shape[1] - 1
    return mle.inverse(near) * k / (k - 1)


ESTIMATOR = Estimator(inverse, least_k=2)
