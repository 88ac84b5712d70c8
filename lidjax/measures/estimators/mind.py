"""MiND (Rozza et al., 2012): the dimension at which the ratios r_1 / r_{k+1} are likeliest.

In d dimensions, (r_1 / r_{k+1})^d is the least of k uniform numbers.
"""

import jax
import jax.numpy as jnp

from lidjax.measures.estimators.record import (
    TIE,
    Estimator,
    Neighborhoods,
    PerRow,
    Scalar,
    log_ratio,
    reciprocal,
)

_STEPS = 12


def inverse(near: Neighborhoods) -> PerRow:
    k = near.distances.shape[1] - 1
    expected_in_one_dimension = sum(1 / j for j in range(1, k + 1))
    return log_ratio(near, 1) / expected_in_one_dimension


def fit(near: Neighborhoods, weights: PerRow) -> Scalar:
    k = near.distances.shape[1] - 1
    log_ratios = log_ratio(near, 1)
    total = (weights * log_ratios).sum()

    def score(dimension: Scalar) -> Scalar:
        """The log likelihood's derivative times d. It is convex, and falls as d grows."""
        exponents = jnp.maximum(dimension * log_ratios, TIE)
        terms = exponents * jnp.exp(-exponents) / -jnp.expm1(-exponents)  # Tends to 1 at a tie.
        return weights.sum() + (k - 1) * (weights * terms).sum() - dimension * total

    def newton_step(dimension: Scalar, _: None) -> tuple[Scalar, None]:
        value, slope = jax.value_and_grad(score)(dimension)
        return dimension + value * reciprocal(-slope, 0), None

    too_low = weights.sum() * reciprocal(total, 0)
    dimension, _ = jax.lax.scan(newton_step, too_low, length=_STEPS)
    return jnp.where(total > 0, dimension, jnp.nan)


ESTIMATOR = Estimator(inverse, fit=fit)
