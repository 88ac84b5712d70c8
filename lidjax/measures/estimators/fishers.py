"""Fisher separability (Albergante et al., 2019), which does not use k.

The rows are whitened along their main principal directions, and put on the unit sphere. On a
sphere in d dimensions, the share of pairs whose cosine passes a margin α is about

    p = (1 - α²)^((d - 1) / 2) / (α sqrt(2 π d))

The estimate solves this for d, at 0.9 of the greatest margin that any pair passes.
"""

import numpy as np
import scipy
from jaxtyping import Float

from lidjax.measures.estimators.record import Estimator

_LEAST_SHARE = 0.1  # Of the first direction's variance, for a direction to be kept.
_MARGINS = np.arange(0.6, 1, 0.02)


def whole_cloud(points: Float[np.ndarray, "rows columns"], k: int) -> float:
    whitened, deviations, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    whitened = whitened[:, deviations**2 > _LEAST_SHARE * deviations[0] ** 2]
    whitened = whitened[whitened.any(axis=1)]  # A row at the centre has no direction.
    directions = whitened / np.linalg.norm(whitened, axis=1, keepdims=True)
    cosines = directions @ directions.T
    np.fill_diagonal(cosines, -1)

    passed = _MARGINS[cosines.max() >= _MARGINS]
    if len(passed) == 0:
        return np.nan
    margin = passed[abs(passed - 0.9 * passed[-1]).argmin()]
    share = np.count_nonzero(cosines >= margin) / (len(cosines) * (len(cosines) - 1))
    decay = -np.log1p(-(margin**2))
    argument = decay / (2 * np.pi * share**2 * margin**2 * (1 - margin**2))
    return scipy.special.lambertw(argument).real / decay


ESTIMATOR = Estimator(whole_cloud=whole_cloud, neighbors=lambda k: 2)
