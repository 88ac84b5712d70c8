"""DANCo's table: the summaries of uniform balls, by dimension and number of rows."""

import jax
import jax.numpy as jnp
import numpy as np

from lidjax.measures.estimators import danco, neighborhoods

_QUERIES = 2048  # For each entry. Small balls are drawn several times.


def table_text() -> str:
    lines = ["# dimension, rows, MiND's estimate, mean angle, concentration"]
    for d in danco.TABLE_DIMENSIONS:
        for rows in danco.TABLE_ROWS:
            summary = ball_summary(d, rows)
            lines.append(",".join([str(d), str(rows), *(f"{value:.5g}" for value in summary)]))
    return "\n".join(lines) + "\n"


def ball_summary(d: int, rows: int) -> np.ndarray:
    rng = np.random.default_rng([d, rows])
    offsets = np.vstack([_offsets(rng, d, rows) for _ in range(max(_QUERIES // rows, 1))])
    offsets /= np.linalg.norm(offsets[:, -1:], axis=2, keepdims=True)
    # Columns of zeros let every dimension share one compiled program.
    widths = ((0, 0), (0, 0), (0, danco.TABLE_DIMENSIONS[-1] - d))
    return np.asarray(_summary(np.pad(np.float32(offsets), widths)))


def _offsets(rng: np.random.Generator, d: int, rows: int) -> np.ndarray:
    """From some rows of a new ball to their neighbours, nearest first."""
    sphere = rng.normal(size=(rows, d + 2))
    ball = (sphere / np.linalg.norm(sphere, axis=1, keepdims=True))[:, :d]
    half_lengths = np.square(ball).sum(axis=1) / 2
    offsets = []
    for queries in np.array_split(ball[:_QUERIES], 1 + rows // 256):
        scores = half_lengths - queries @ ball.T
        nearest = np.argpartition(scores, danco.K + 1, axis=1)[:, : danco.K + 2]
        order = np.take_along_axis(scores, nearest, axis=1).argsort(axis=1)
        neighbors = np.take_along_axis(nearest, order, axis=1)[:, 1:]
        offsets.append(ball[neighbors] - queries[:, None])
    return np.vstack(offsets)


@jax.jit
def _summary(offsets: jax.Array) -> jax.Array:
    near = neighborhoods(jnp.linalg.norm(offsets, axis=2), jax.vmap(danco.geometry)(offsets))
    return danco.summary(near, jnp.ones(len(offsets)))
