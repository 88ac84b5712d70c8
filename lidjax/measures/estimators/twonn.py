"""TwoNN (Facco et al., 2017), which reads two neighbours whatever k is.

The ratios r_2 / r_1 have the distribution F = 1 - ratio^-d. So d is the slope of -log(1 - F)
against the log ratio. The greatest tenth of the ratios is left out of the fit.
"""

import jax.numpy as jnp

from lidjax.measures.estimators import mle
from lidjax.measures.estimators.record import Estimator, Neighborhoods, PerRow, Scalar, reciprocal


def fit(near: Neighborhoods, weights: PerRow) -> Scalar:
    log_ratios = mle.inverse(near)
    order = jnp.argsort(log_ratios)
    log_ratios, weights = log_ratios[order], weights[order]

    counted = weights > 0
    kept = 10 * jnp.cumsum(counted) <= 9 * jnp.sum(counted)
    distribution = weights.cumsum() / jnp.maximum(weights.sum(), 1)
    heights = -jnp.log1p(-jnp.where(kept, distribution, 0))

    sum_of_squares = (weights * kept * log_ratios**2).sum()
    return (weights * log_ratios * heights).sum() * reciprocal(sum_of_squares, jnp.nan)


ESTIMATOR = Estimator(mle.inverse, neighbors=lambda k: 2, fit=fit)
