"""DANCo (Ceruti et al., 2014), which reads 11 neighbours whatever k is.

It summarises a cloud by MiND's estimate and by a von Mises law for the angles between neighbours.
The estimate is the dimension of the ball, with as many rows, whose summary is nearest in KL
divergence. The balls' summaries are in danco.csv, for up to 128 dimensions and 32,768 rows.
"""

import functools
from importlib import resources

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax.scipy.special import i0e, i1e
from jaxtyping import Array, Float

from lidjax.measures.estimate import masked_mean
from lidjax.measures.estimators import mind
from lidjax.measures.estimators.record import (
    Estimator,
    Neighborhoods,
    Offsets,
    PerRow,
    Scalar,
    cosines,
    safe_sqrt,
)

K = 10
TABLE = resources.files(__package__) / "danco.csv"
TABLE_ROWS = (32, 128, 512, 2048, 8192, 32_768)
TABLE_DIMENSIONS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 90, 128)

_STEP = 2 ** (1 / 12)  # Each candidate dimension over the one before.
_CANDIDATES = _STEP ** np.arange(7 * 12 + 1)
# Evenly spaced quantiles of the least of K uniform numbers, for integrating over it.
_QUANTILES = (1 - (1 - (np.arange(128) + 0.5) / 128) ** (1 / K)).astype(np.float32)

Summary = Float[Array, "... 3"]  # MiND's estimate, the mean angle and its concentration.


def geometry(offsets: Offsets) -> Float[Array, "3"]:
    """The von Mises mean and concentration of the angles, and the number of columns."""
    pairs = cosines(offsets[:K])[np.triu_indices(K, 1)]
    mean_cosine, mean_sine = pairs.mean(), safe_sqrt(1 - pairs**2).mean()
    length = jnp.minimum(safe_sqrt(mean_cosine**2 + mean_sine**2), 0.999)
    mean_angle = jnp.arctan2(mean_sine, jnp.where(length > 0, mean_cosine, 1))
    # The usual approximation of the concentration, in three pieces.
    concentration = jnp.select(
        [length < 0.53, length < 0.85],
        [2 * length + length**3 + 5 * length**5 / 6, -0.4 + 1.39 * length + 0.43 / (1 - length)],
        1 / (jnp.maximum(length, 0.85) * (1 - length) * (3 - length)),
    )
    return jnp.stack([mean_angle, concentration, jnp.full_like(length, offsets.shape[1])])


def summary(near: Neighborhoods, weights: PerRow) -> Summary:
    assert near.geometry is not None
    angles, concentrations, _ = near.geometry.T
    means = [masked_mean(angles, weights), masked_mean(concentrations, weights)]
    return jnp.stack([mind.fit(near, weights), *means])


def fit(near: Neighborhoods, weights: PerRow) -> Scalar:
    assert near.geometry is not None
    cloud = summary(near, weights)
    usable = jnp.isfinite(cloud[0])
    divergences = _divergences(jnp.where(usable, cloud, 1), _balls(near.population))

    # The lowest point of the parabola through the best candidate and the two beside it.
    best = jnp.clip(divergences.argmin(), 1, len(_CANDIDATES) - 2)
    below, at, above = divergences[best - 1], divergences[best], divergences[best + 1]
    curvature = jnp.maximum(below - 2 * at + above, 1e-12)
    dimension = _STEP ** (best + jnp.clip((below - above) / (2 * curvature), -1, 1))
    columns = near.geometry[0, 2]
    return jnp.where(usable, jnp.minimum(dimension, columns), jnp.nan)


def _divergences(cloud: Summary, balls: Summary) -> Float[Array, "candidates"]:
    """KL(cloud ‖ ball), of the distances' law plus the angles' law."""
    estimate, angle, concentration = cloud
    ball_estimates, ball_angles, ball_concentrations = balls.T

    power, u = (ball_estimates / estimate)[:, None], _QUANTILES[None]
    log_tails = jnp.log(-jnp.expm1(power * np.log(u))) - np.log1p(-u)
    log_ratios = jnp.log(power) + (power - 1) * np.log(u) + (K - 1) * log_tails
    # The first term integrates to 0, and cancels most of the error of the quadrature.
    of_distances = (jnp.expm1(log_ratios) - log_ratios).mean(axis=1)

    log_normalisers = jnp.log(i0e(ball_concentrations) / i0e(concentration))
    pull = concentration - ball_concentrations * jnp.cos(angle - ball_angles)
    length = i1e(concentration) / i0e(concentration)
    of_angles = log_normalisers + ball_concentrations - concentration + length * pull
    return of_distances + of_angles


def _balls(rows: Array | int) -> Summary:
    """The summary of a ball of this many rows, in each candidate dimension."""
    log_rows = jnp.log(jnp.asarray(rows, jnp.float32))
    between = functools.partial(jnp.interp, log_rows, np.log(TABLE_ROWS, dtype=np.float32))
    return jax.vmap(jax.vmap(between))(_table())


@functools.cache
def _table() -> Float[np.ndarray, "candidates 3 rows"]:
    stored = np.loadtxt(TABLE.read_text("utf-8").splitlines(), delimiter=",")
    summaries = stored[:, 2:].reshape(len(TABLE_DIMENSIONS), len(TABLE_ROWS), 3)
    curves = scipy.interpolate.PchipInterpolator(TABLE_DIMENSIONS, summaries)
    return curves(_CANDIDATES).astype(np.float32).mT


ESTIMATOR = Estimator(mind.inverse, neighbors=lambda k: K + 1, geometry=geometry, fit=fit)
