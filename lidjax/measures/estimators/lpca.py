"""Local PCA (Fukunaga & Olsen, 1971).

It counts the principal directions of the k + 1 neighbours that have over 5% of the first one's
variance. The count is at most k, so k must be well above the dimension. It has no gradient.
"""

import jax
import jax.numpy as jnp

from lidjax.kernels.backend import symmetric_eigenvalues
from lidjax.measures.estimators.record import (
    TIE,
    Estimator,
    Neighborhoods,
    Offsets,
    PerRow,
    Scalar,
    reciprocal,
)

_LEAST_SHARE = 0.05


def geometry(offsets: Offsets) -> Scalar:
    centred = jax.lax.stop_gradient(offsets - offsets.mean(axis=0, keepdims=True))
    # Both products have the same non-zero eigenvalues, so take the smaller.
    centred = centred if centred.shape[0] <= centred.shape[1] else centred.T
    variances = symmetric_eigenvalues(jnp.matmul(centred, centred.T, precision="highest"))
    threshold = jnp.maximum(_LEAST_SHARE * variances.max(), TIE**2)
    return (variances > threshold).sum(dtype=offsets.dtype)


def inverse(near: Neighborhoods) -> PerRow:
    assert near.geometry is not None
    return reciprocal(near.geometry, 0)


ESTIMATOR = Estimator(inverse, least_k=2, geometry=geometry)
