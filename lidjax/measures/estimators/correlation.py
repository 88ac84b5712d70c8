"""The correlation dimension (Grassberger & Procaccia, 1983).

    d = log(C(b) / C(a)) / log(b / a)

C(r) counts the pairs of rows nearer than r. The radii a and b are the medians of r_k and r_2k.
"""

import numpy as np
from jaxtyping import Float

from lidjax.measures.estimators.coordinates import pairwise_distances
from lidjax.measures.estimators.record import TIE, Estimator


def whole_cloud(points: Float[np.ndarray, "rows columns"], k: int) -> float:
    distances = pairwise_distances(points)
    np.fill_diagonal(distances, np.inf)
    ranks = [k - 1, 2 * k - 1]
    radii = np.median(np.partition(distances, ranks, axis=1)[:, ranks], axis=0)
    # Pairs that tie with a radius are not nearer than it, however they were rounded.
    inner_pairs, outer_pairs = (np.count_nonzero(distances < r * (1 - 1e-9)) for r in radii)
    if inner_pairs == 0 or radii[1] <= radii[0] * (1 + TIE):
        return np.nan
    return np.log(outer_pairs / inner_pairs) / np.log(radii[1] / radii[0])


ESTIMATOR = Estimator(whole_cloud=whole_cloud, neighbors=lambda k: 2 * k)
