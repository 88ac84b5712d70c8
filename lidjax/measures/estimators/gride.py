"""Gride (Denti et al., 2022): the dimension at which the ratios r_2k / r_k are likeliest."""

import jax
import jax.numpy as jnp
import scipy

from lidjax.measures.estimators.record import (
    TIE,
    Estimator,
    Neighborhoods,
    PerRow,
    Scalar,
    log_ratio,
    reciprocal,
)

_STEPS = 24  # Each at least halves the error.


def inverse(near: Neighborhoods) -> PerRow:
    k = near.distances.shape[1] // 2
    expected_in_one_dimension = float(scipy.special.digamma(2 * k) - scipy.special.digamma(k))
    return log_ratio(near, k) / expected_in_one_dimension


def fit(near: Neighborhoods, weights: PerRow) -> Scalar:
    """Iterates to the fixed point at which the likelihood's derivative is 0."""
    k = near.distances.shape[1] // 2
    log_ratios = log_ratio(near, k)
    scale = reciprocal((2 * k - 1) * (weights * log_ratios).sum(), 0)

    def improve(dimension: Scalar, _: None) -> tuple[Scalar, None]:
        exponents = jnp.maximum(dimension * log_ratios, TIE)
        terms = exponents / -jnp.expm1(-exponents)  # Tends to 1 at a tie.
        return scale * (weights.sum() - 1 + (k - 1) * (weights * terms).sum()), None

    dimension, _ = jax.lax.scan(improve, jnp.zeros_like(scale), length=_STEPS)
    return jnp.where(scale > 0, dimension, jnp.nan)


ESTIMATOR = Estimator(inverse, neighbors=lambda k: 2 * k, fit=fit)
