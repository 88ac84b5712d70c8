"""The dimension by persistent homology in degree 0 (Adams et al., 2020), which does not use k.

The total persistence of n rows is the length of their minimum spanning tree, and grows as
n^(1 - 1 / d). The exponent is fitted on random subsets of a quarter of the rows to all of them.
"""

import numpy as np
import scipy  # Its subpackages load on first use, which keeps `import lidjax` quick.
from jaxtyping import Float

from lidjax.measures.estimators.coordinates import pairwise_distances
from lidjax.measures.estimators.record import Estimator

# Each share of the rows, and how many subsets of that size are measured.
_SUBSETS = {0.25: 16, 0.35: 8, 0.5: 4, 0.7: 2, 1.0: 1}


def whole_cloud(points: Float[np.ndarray, "rows columns"], k: int) -> float:
    distances = pairwise_distances(points)
    rng = np.random.default_rng(0)

    def tree_length(size: int) -> float:
        subset = np.sort(rng.choice(len(points), size, replace=False))
        between = scipy.spatial.distance.squareform(distances[np.ix_(subset, subset)], checks=False)
        merges = scipy.cluster.hierarchy.linkage(between, "single")  # Along the tree's edges.
        return merges[:, 2].sum()

    sizes = [round(share * len(points)) for share in _SUBSETS]
    lengths = [
        np.mean([tree_length(size) for _ in range(repeats)])
        for size, repeats in zip(sizes, _SUBSETS.values(), strict=True)
    ]
    exponent, _ = np.polyfit(np.log(sizes), np.log(lengths), deg=1)
    return 1 / (1 - exponent) if exponent < 1 else np.nan


ESTIMATOR = Estimator(whole_cloud=whole_cloud, neighbors=lambda k: 7)  # A quarter is then a pair.
