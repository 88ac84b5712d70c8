"""Maximum likelihood (Levina & Bickel, 2004).

LID = 1 / m,   m = (1 / k) sum_{j<=k} log(r_{k+1} / r_j)
"""

from lidjax.measures.estimators.record import Estimator, Neighborhoods, PerRow, zero_if_tied
from lidjax.measures.host import library_of


def inverse(near: Neighborhoods) -> PerRow:
    logs = library_of(near.distances).log(near.distances)
    return zero_if_tied(logs[:, -1] - logs[:, :-1].mean(axis=1))


ESTIMATOR = Estimator(inverse, runs_in_numpy=True)
