"""Random smooth maps, which bend a cloud into more columns and keep its dimension."""

import numpy as np

from lidjax.experiments.beyond.draws import Random, choose, log_uniform
from lidjax.experiments.beyond.manifolds import Points

MAX_COLUMNS = 256


def waves(rng: Random, points: Points, frequency: float) -> Points:
    """Sines of random mixtures of the columns."""
    columns = _more_columns(rng, points)
    sines = np.sin(frequency * _mixtures(rng, points, columns) + rng.uniform(0, 7, columns))
    return _with_linear_part(rng, points, sines, needed=columns < 2 * points.shape[1] + 1)


def products(rng: Random, points: Points, frequency: float) -> Points:
    """Each new column is a random function of one column, or the product of two such."""
    inputs, columns = points.shape[1], _more_columns(rng, points)

    def factors(sources: np.ndarray) -> Points:
        chosen = points[:, sources]
        kind = choose(rng, {"wave": 3, "line": 2, "step": 1, "growth": 1})
        if kind == "wave":
            return np.sin(frequency * chosen + rng.uniform(0, 7, columns))
        if kind == "line":
            return chosen + rng.uniform(0, 2.5) * rng.choice([-1, 1], columns)
        if kind == "step":
            return np.tanh(min(frequency, 1.5) * chosen + rng.normal(0, 0.7, columns))
        return np.exp(np.clip(rng.uniform(0.2, 0.7) * rng.choice([-1, 1], columns) * chosen, -4, 4))

    terms = factors(np.arange(columns) % inputs)
    if rng.random() < 0.75:
        terms = terms * factors(rng.permutation(columns) % inputs)
    return _with_linear_part(rng, points, terms, needed=columns < 2 * inputs)


def graph(rng: Random, points: Points, frequency: float) -> Points:
    """The graph of a few quadratic or wavy functions."""
    columns = int(log_uniform(rng, 1, points.shape[1] + 3))
    terms = _mixtures(rng, points, _more_columns(rng, points))
    terms = terms**2 if rng.random() < 0.5 else np.sin(frequency * terms + rng.uniform(0, 7))
    heights = terms @ rng.normal(rng.choice([0, 1]), 1, (terms.shape[1], columns))
    return _with_linear_part(rng, points, heights, needed=True)


def network(rng: Random, points: Points, frequency: float) -> Points:
    """One or two layers of a random neural network."""
    width = max(_more_columns(rng, points), min(3 * points.shape[1], MAX_COLUMNS), 8)
    activation = np.tanh if rng.random() < 0.5 else lambda z: z / (1 + np.exp(-z.clip(-30, 30)))
    for _ in range(rng.integers(1, 3)):
        points = (points - points.mean(axis=0)) / np.sqrt(points.var(axis=0).mean())
        weights = rng.normal(0, points.shape[1] ** -0.5, (points.shape[1], width))
        inputs = min(1.5 * frequency, 2.5) * points @ weights + rng.normal(0, 0.7, width)
        points = activation(np.float32(inputs))
    return points


def _mixtures(rng: Random, points: Points, columns: int) -> Points:
    """Unit combinations of all columns, or of a few each. Every column is used in turn."""
    inputs = points.shape[1]
    share = 1 if rng.random() < 0.5 else rng.uniform(0, 2) / inputs
    weights = rng.normal(size=(inputs, columns)) * (rng.random((inputs, columns)) < share)
    weights[np.arange(columns) % inputs, np.arange(columns)] = rng.choice([-1, 1], columns)
    return points @ (weights / np.linalg.norm(weights, axis=0))


def _with_linear_part(rng: Random, points: Points, bends: Points, needed: bool) -> Points:
    """Keeping the old columns ensures that the map loses no dimension and does not fold."""
    if not needed and rng.random() < 0.65:
        return bends
    ratio = np.sqrt(points.var(axis=0).sum() / bends.var(axis=0).sum())
    widest = np.sqrt(points.var(axis=0).mean() / bends.var(axis=0).mean())
    return np.hstack([points, bends * min(ratio * log_uniform(rng, 0.3, 3), 4 * widest)])


def _more_columns(rng: Random, points: Points) -> int:
    inputs = points.shape[1]
    wanted = int(log_uniform(rng, inputs + 1, 6 * inputs + 12))
    return max(min(wanted, MAX_COLUMNS), inputs + 1)
