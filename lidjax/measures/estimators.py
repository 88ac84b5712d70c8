"""The estimators of LID. Each gives a row's inverse dimension, which is 0 where distances tie."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int
from scipy.special import digamma

from lidjax.kernels import rows
from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.metrics import Points, unit_rows
from lidjax.kernels.sparse import SparseMatrix

ESTIMATORS = ("mle", "mle_unbiased", "mom", "twonn", "gride", "tle")
TIE = 1e-5  # A mean log ratio up to this is float32 noise: the distances tie.

Distances = Float[Array, "rows neighbors"]  # Ascending.
PerRow = Float[Array, "rows"]


def mean_log_ratio(distances: Distances) -> tuple[PerRow, Bool[Array, "rows"]]:
    """Each row's m, and whether it has all its neighbours. m is 0 for a tied or incomplete row."""
    relative, complete = _relative(distances)
    logs = jnp.log(relative)
    m = logs[:, -1] - logs[:, :-1].mean(axis=1)
    return jnp.where(m > TIE, m, 0), complete


def inverse_dimensions(distances: Distances, estimator: str) -> tuple[PerRow, Bool[Array, "rows"]]:
    """For all but "tle", which needs more than these distances."""
    (m, complete), count = mean_log_ratio(distances), distances.shape[1]
    if estimator == "mle_unbiased":
        return m * (count - 1) / (count - 2), complete
    if estimator == "mom":
        relative = _relative(distances)[0]
        return jnp.where(m > 0, relative[:, -1] / relative.mean(axis=1) - 1, 0), complete
    if estimator == "gride":
        log_ratio = mean_log_ratio(distances[:, [count // 2 - 1, -1]])[0]
        return jnp.where(complete, log_ratio / _expected_log_ratio(count // 2), 0), complete
    return m, complete


def twonn(log_ratios: PerRow, weights: PerRow) -> Float[Array, ""]:
    """The slope of -log(1 - F) against log(r_2 / r_1), without the greatest tenth of the ratios."""
    order = jnp.argsort(log_ratios)
    x, weights = log_ratios[order], jnp.float32(weights)[order]
    kept = 10 * jnp.cumsum(weights > 0) <= 9 * jnp.sum(weights > 0)
    y = -jnp.log1p(-jnp.where(kept, weights.cumsum() / jnp.maximum(weights.sum(), 1), 0))
    return reciprocal((weights * kept * x * x).sum(), jnp.nan) * (weights * x * y).sum()


def gride(inverses: PerRow, weights: PerRow, k: int) -> Float[Array, ""]:
    """The d at which the ratios r_2k / r_k are likeliest, as a fixed point of their score."""
    log_ratios = inverses * _expected_log_ratio(k)
    scale = reciprocal((2 * k - 1) * (weights * log_ratios).sum(), 0)

    def improve(d: Array, _: None) -> tuple[Array, None]:
        z = jnp.maximum(d * log_ratios, TIE)  # The term below tends to 1 at a tie.
        return scale * (weights.sum() - 1 + (k - 1) * (weights * z / -jnp.expm1(-z)).sum()), None

    # Each step at least halves the error.
    return jnp.where(scale > 0, jax.lax.scan(improve, jnp.zeros_like(scale), length=24)[0], jnp.nan)


@functools.partial(jax.jit, static_argnames="cosine")
def tight_inverses(
    x: rows.Rows, q: rows.Rows, indices: Int[Array, "rows neighbors"], cosine: bool
) -> PerRow:
    """TLE: log ratios seen from each neighbour, to each other one and to its mirror image."""
    if cosine:
        x, q = (unit_rows(Points(a, jnp.ones(a.shape[0], bool))).values for a in (x, q))

    def of_query(asked: tuple[Array, Array]) -> Float[Array, ""]:
        query, neighbors = asked
        v = _dense(x, jnp.minimum(neighbors, x.shape[0] - 1)) - _dense(q, query[None])
        v = jnp.where(neighbors[-1] < x.shape[0], v, 1)  # Such a row is not used.
        v /= jax.lax.stop_gradient(abs(v).max())
        squares = jnp.square(v).sum(axis=1)
        v, squares = v / jnp.sqrt(squares.max()), squares / squares.max()
        gaps, mirrored = (jnp.square(v[:, None] + sign * v).sum(axis=2) for sign in (-1, 1))
        apart = (gaps > TIE**2) & (mirrored > TIE**2)

        def logs(gaps: Array) -> Float[Array, ""]:
            """Of each gap over the way from neighbour i, through j, to the ball's surface."""
            gaps, room = jnp.where(apart, gaps, 1), 1 - squares[:, None]
            inward = jnp.where(apart, (squares[:, None] + gaps - squares) / 2, 1)
            root = jnp.sqrt(inward**2 + gaps * room)
            # The two forms are equal, and each is stable on its own side.
            outward = (root - inward) / jnp.where(inward > 0, 1, room)
            ratios = jnp.where(inward > 0, gaps / (root + abs(inward)), outward)
            return jnp.log(jnp.where(apart, ratios, 1)).sum()

        total = logs(gaps) + logs(mirrored) + jnp.log(squares).sum()
        return -total / (2 * (apart.sum() + len(v)))

    batch = max(blocks().scores // (indices.shape[1] ** 2 * x.shape[1]), 1)
    return jax.lax.map(of_query, (jnp.arange(len(indices)), indices), batch_size=batch)


def reciprocal(values: Array, otherwise: float) -> Array:
    """1 / values where they are positive, with a finite gradient elsewhere."""
    return jnp.where(values > 0, 1 / jnp.where(values > 0, values, 1), otherwise)


def _relative(distances: Distances) -> tuple[Distances, Bool[Array, "rows"]]:
    """No estimate has a unit, so dividing by a constant changes neither it nor its gradient."""
    complete = ((distances > 0) & jnp.isfinite(distances)).all(axis=1)
    safe = jnp.where(complete[:, None], distances, 1)
    return safe / jax.lax.stop_gradient(safe[:, -1:]), complete


def _expected_log_ratio(k: int) -> float:
    """Of r_2k / r_k, in one dimension."""
    return float(digamma(2 * k) - digamma(k))


def _dense(x: rows.Rows, picked: Int[Array, "picked"]) -> Float[Array, "picked columns"]:
    if not isinstance(x, SparseMatrix):
        return x[picked]
    columns, values = x.padded_rows(picked)
    empty = jnp.zeros((len(picked), x.shape[1]), values.dtype)
    return empty.at[jnp.arange(len(picked))[:, None], columns].add(values, mode="drop")
