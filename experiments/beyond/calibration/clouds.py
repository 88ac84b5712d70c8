"""The random clouds on which `lidjax.dimension` is calibrated.

A cloud is a random distribution in d dimensions, stretched, bent by a random smooth map, and
sometimes spoilt by noise or rounding. No cloud is taken from a benchmark.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from lidjax.experiments.beyond.calibration import maps
from lidjax.experiments.beyond.draws import Random, choose, log_uniform, parts_of
from lidjax.experiments.beyond.manifolds import Points
from lidjax.measures.dimension.sample import MAX_ROWS

_MAX_TABLE_ROWS = 1200  # For a cloud that is given as a table of distances.


@dataclasses.dataclass(frozen=True)
class Cloud:
    points: Points
    dimension: float
    kind: str
    metric: str = "euclidean"


def random_cloud(rng: Random) -> Cloud:
    low, high = choose(rng, {(6, 100): 8, (100, 500): 20, (500, 6000): 64, (6000, 40_000): 8})
    rows = min(int(log_uniform(rng, low, high)), MAX_ROWS)
    low, high = choose(rng, {(1, 32): 82, (32, 140): 18})
    d = int(log_uniform(rng, low, high))
    kinds: dict[Callable, float] = {
        flat: 12,
        bent: 36,
        noisy: 16,
        elongated: 10,
        decaying: 5,
        side_by_side: 5,
    }
    kinds |= {scattered: 6, rounded: 5, fractal: 2, mixed: 1.5, non_euclidean: 2}
    cloud = choose(rng, kinds)(rng, rows, d)
    return dataclasses.replace(cloud, points=cloud.points.astype(np.float32))


def flat(rng: Random, rows: int, d: int) -> Cloud:
    return Cloud(_stretched(rng, _distribution(rng, rows, d)), d, "flat")


def bent(rng: Random, rows: int, d: int) -> Cloud:
    points = _stretched(rng, _distribution(rng, rows, d))
    # More rows along each direction can resolve tighter bends.
    rows_across = rows ** (1 / d)
    frequency = log_uniform(rng, 0.25, max(1.6, min(rows_across / 6, 40)))
    points = choose(rng, {maps.waves: 3, maps.products: 4, maps.graph: 2, maps.network: 2})(
        rng, points, frequency
    )
    return Cloud(points, d, "bent")


def elongated(rng: Random, rows: int, d: int) -> Cloud:
    """Far longer in some directions than in others. The thin ones count, unlike noise."""
    d = d if 1 < d <= 32 else int(log_uniform(rng, 2, 8))
    points = _distribution(rng, rows, d)
    columns = points.shape[1]
    if rng.random() < 0.2:
        points = points @ rng.normal(size=(columns, columns + rng.integers(4)))
    else:
        # The thinnest direction is still about as wide as the gaps between rows, or wider.
        ratio = log_uniform(rng, 3, np.clip(4 * rows ** (1 / d), 4, 30))
        steps = np.linspace(0, 1, columns) if rng.random() < 0.5 else rng.random(columns)
        points = points * ratio ** -((steps - np.min(steps)) / np.ptp(steps))
    if rng.random() < 0.3:
        points /= np.sqrt(points.var(axis=0).mean())
        points = choose(rng, {maps.waves: 1, maps.graph: 1, maps.network: 1})(
            rng, points, rng.uniform(0.2, 1)
        )
    return Cloud(points, d, "elongated")


def decaying(rng: Random, rows: int, d: int) -> Cloud:
    """The directions' widths fall as a power of their rank, as in most embeddings."""
    d = d if d > 5 else int(log_uniform(rng, 5, 60))
    points = _distribution(rng, rows, d)
    points = points * np.arange(1, points.shape[1] + 1) ** -rng.uniform(0.2, 1)
    if rng.random() < 0.75:
        points /= np.sqrt(points.var(axis=0).mean())
        points = choose(rng, {maps.waves: 1, maps.network: 3})(
            rng, points, log_uniform(rng, 0.15, 1.2)
        )
    return Cloud(points, d, "decaying")


def side_by_side(rng: Random, rows: int, d: int) -> Cloud:
    """The columns of independent clouds, of which one may be several times as wide."""
    d = int(np.clip(d, 2, 60))
    kinds = {flat: 2, bent: 3}
    parts = [choose(rng, kinds)(rng, rows, part).points for part in parts_of(rng, d, 2)]
    wide, narrow = (part / np.sqrt(part.var(axis=0).sum()) for part in parts)
    return Cloud(np.hstack([wide * log_uniform(rng, 1, 4), narrow]), d, "side by side")


def noisy(rng: Random, rows: int, d: int) -> Cloud:
    """Noise is weaker than the cloud, about equal in every direction, and may add columns."""
    d = d if d <= 32 or rng.random() < 0.3 else int(log_uniform(rng, 1, 12))
    points = choose(rng, {flat: 2, bent: 3})(rng, rows, d).points
    spread = np.sqrt(points.var(axis=0).sum())
    least = max(d + 1 - points.shape[1], 0)
    extra = least if rng.random() < 0.35 else int(log_uniform(rng, 1, 120))
    points = np.pad(points, ((0, 0), (0, extra)))
    columns = points.shape[1]
    strongest = min(0.2 / np.sqrt(d), 0.5 / np.sqrt(columns))
    deviations = np.full(columns, spread * strongest * log_uniform(rng, 0.015, 1))
    if rng.random() < 0.3:
        deviations *= rng.permutation(np.arange(1, columns + 1)) ** -rng.uniform(0, 0.25)
    return Cloud(points + deviations * _normal(rng, rows, columns), d, "noisy")


def rounded(rng: Random, rows: int, d: int) -> Cloud:
    """On a grid, so that distances tie."""
    d = min(d, int(log_uniform(rng, 2, 64)))
    cells = rows * log_uniform(rng, 0.1, 100)
    levels = max(round(cells ** (1 / d)), rng.integers(2, 12) if d > 5 else 5)
    if rng.random() < 0.6:
        return Cloud(rng.integers(levels, size=(rows, d)).astype(float), d, "rounded")
    points = choose(rng, {flat: 2, bent: 1})(rng, rows, d).points
    step = np.sqrt(points.var(axis=0).mean()) * 3.5 / max(levels, 6)
    return Cloud(np.round(points / step), d, "rounded")


def fractal(rng: Random, rows: int, d: int) -> Cloud:
    """A product of Cantor sets, whose dimension is no whole number."""
    columns = min(d, int(rng.integers(1, 7)))
    ratios = rng.uniform(0.25, 0.47, columns)
    points = np.zeros((rows, columns))
    for _ in range(24):
        points = ratios * points + rng.integers(2, size=points.shape)
    return Cloud(points, float((np.log(0.5) / np.log(ratios)).sum()), "fractal")


def layered(rng: Random, rows: int, d: int) -> Cloud:
    """Bent curves or sheets, stacked as a Cantor set, as in a strange attractor."""
    d, ratio = min(d, int(rng.integers(1, 4))), log_uniform(rng, 0.04, 0.4)
    heights = np.zeros((rows, 1))
    for _ in range(24):
        heights = ratio * heights + rng.integers(2, size=(rows, 1))
    points = np.hstack([_distribution(rng, rows, d), heights * log_uniform(rng, 0.4, 3)])
    points = maps.graph(rng, points, log_uniform(rng, 0.5, 2))
    return Cloud(points, d + float(np.log(0.5) / np.log(ratio)), "fractal")


def carpet(rng: Random, rows: int, d: int) -> Cloud:
    """Some cells of a grid, and the same cells of each of those, without end."""
    columns, across = int(np.clip(d, 2, 4)), int(rng.integers(2, 5))
    cells = np.indices((across,) * columns).reshape(columns, -1).T
    count = int(log_uniform(rng, 3, max(0.7 * len(cells), 3.5)))
    kept = rng.permutation(cells)[:count]
    points = np.zeros((rows, columns))
    for _ in range(20):
        points = points / across + kept[rng.integers(count, size=rows)]
    return Cloud(_stretched(rng, points), float(np.log(count) / np.log(across)), "fractal")


def coil(rng: Random, rows: int, d: int) -> Cloud:
    """A curve, or a sheet along it, wound so tightly that a few neighbours reach the next turn."""
    d = min(d, 2)
    # So many rows lie along the curve between a row and the distance of the next turn.
    resolved = log_uniform(rng, 1.3, 30)
    along = rows ** (1 / d)
    length = log_uniform(rng, 0.5, 30)
    turns = max(np.sqrt(along * length / (2 * np.pi * resolved)), 1.5)
    t = rng.random(rows)
    circle = np.exp(2j * np.pi * turns * t)
    shapes = {
        "helix": (circle, length * t),
        "spiral": (circle * (0.3 + 1.4 * t), 0 * t),
        "ring": (circle, length / (2 * np.pi) * np.exp(2j * np.pi * t)),
    }
    shape = choose(rng, {"helix": 3, "spiral": 1 * (length < 1.4), "ring": 1})
    points = np.stack([part(z) for z in shapes[shape] for part in (np.real, np.imag)], axis=1)
    width = rng.random((rows, d - 1)) * 2 * np.pi * turns * log_uniform(rng, 0.3, 1)
    return Cloud(np.hstack([points, width]), d, "coil")


def symmetric(rng: Random, rows: int, d: int) -> Cloud:
    """Bent by an odd function without a bias, so that no product of two directions shows it."""
    points = _normal(rng, rows, d) if rng.random() < 0.6 else rng.uniform(-1.7, 1.7, (rows, d))
    bend = choose(rng, {np.tanh: 4, np.sin: 1})
    if rng.random() < 0.2:  # Each column is only squeezed.
        return Cloud(np.tanh(log_uniform(rng, 0.5, 1.5) * points), d, "symmetric")
    columns = int(log_uniform(rng, 2 * d + 2, maps.MAX_COLUMNS))
    for _ in range(choose(rng, {1: 3, 2: 1})):
        weights = rng.normal(0, points.shape[1] ** -0.5, (points.shape[1], columns))
        points = bend(log_uniform(rng, 0.4, 2) * points @ weights)
    return Cloud(points, d, "symmetric")


def mixed(rng: Random, rows: int, d: int) -> Cloud:
    """Separate parts of unlike dimensions. The truth is their geometric mean over the rows."""
    count = int(rng.integers(2, 6))
    dimensions = np.maximum(np.round(min(d, 40) * np.exp(rng.uniform(-0.7, 0.7, count))), 1)
    size = max(rows // count, 3)
    parts = [choose(rng, {flat: 1, bent: 1})(rng, size, int(one)).points for one in dimensions]
    columns = max(part.shape[1] for part in parts) + 1
    distance = log_uniform(rng, 2, 20) / np.sqrt(columns)
    placed = [
        np.pad(part, ((0, 0), (0, columns - part.shape[1]))) / np.sqrt(part.var(axis=0).sum())
        + distance * rng.normal(size=columns)
        for part in parts
    ]
    return Cloud(np.vstack(placed), float(np.exp(np.log(dimensions).mean())), "mixed")


def scattered(rng: Random, rows: int, d: int) -> Cloud:
    """With a few far outliers, or cut into groups that lie far apart."""
    rows = int(np.clip(rows, 100, 4000))
    cloud = choose(rng, {flat: 6, bent: 9, noisy: 3, elongated: 1, rounded: 1})(rng, rows, d)
    points = np.pad(np.float64(cloud.points), ((0, 0), (0, rng.choice([0, 10]))))
    columns = points.shape[1]
    distance = np.sqrt(points.var(axis=0).mean()) * log_uniform(rng, 3, 1000)
    if rng.random() < 0.4:
        count = int(np.ceil(rows * log_uniform(rng, 0.003, 0.05)))
        points[:count] += distance * rng.standard_t(3, (count, columns))
    else:
        shares = rng.dirichlet(np.ones(int(log_uniform(rng, 2, 13))))
        shifts = distance * rng.normal(size=(len(shares), columns))
        points += shifts[rng.choice(len(shares), rows, p=shares)]
    return Cloud(points, cloud.dimension, "scattered")


def non_euclidean(rng: Random, rows: int, d: int) -> Cloud:
    rows, d = min(rows, _MAX_TABLE_ROWS), min(d, int(log_uniform(rng, 4, 40)))
    points = choose(rng, {flat: 2, bent: 1})(rng, rows, d).points[:, : 2 * d + 8]
    norm = choose(rng, {"cityblock": 2, "chebyshev": 1, "sets": 2})
    if norm != "sets":
        return Cloud(cdist(points, points, norm), d, "non_euclidean", "precomputed")
    # A row's set holds the random half-spaces that it lies in.
    heights = points @ rng.normal(size=(points.shape[1], int(log_uniform(rng, 300, 1000))))
    heights = (heights - heights.mean(axis=0)) / heights.std(axis=0)
    sets = heights > rng.normal(rng.uniform(0, 1.5), 1, heights.shape[1])
    return Cloud(sets, d, "non_euclidean", "jaccard")


def _distribution(rng: Random, rows: int, d: int) -> Points:
    """Rows of intrinsic dimension d, with columns of about unit variance."""
    kinds = {"normal": 18, "box": 22, "ball": 7, "sphere": 8, "skewed": 17, "heavy": 6}
    kind = choose(rng, kinds | {"clusters": 10, "product": 12 * (d > 1)})
    if kind == "product":
        parts = np.array_split(np.arange(d), int(log_uniform(rng, 2, min(d, 12) + 1)))
        if rng.random() < 0.5:
            return np.hstack([_on_sphere(rng, rows, len(part) + 1) for part in parts])
        return np.hstack([_distribution(rng, rows, len(part)) for part in parts])
    if kind == "box":
        return rng.uniform(-(3**0.5), 3**0.5, (rows, d))
    if kind == "ball":
        return _on_sphere(rng, rows, d + 2)[:, :d]
    if kind == "sphere":
        return _on_sphere(rng, rows, d + 1)
    if kind == "skewed":
        # Kumaraswamy's distributions lean either way, and pile up at an end or in the middle.
        a, b = np.exp(rng.uniform(np.log(0.7), np.log([[4], [12]]), (2, rng.choice([1, d]))))
        points = (1 - rng.random((rows, d)) ** (1 / b)) ** (1 / a)
        return (points - points.mean(axis=0)) / points.std(axis=0)
    points = _normal(rng, rows, d)
    if kind == "heavy":
        columns = rng.choice([1, d])
        return points * np.exp(rng.uniform(0.1, 0.6) * _normal(rng, rows, columns))
    if kind == "clusters":
        count = int(log_uniform(rng, 2, 20))
        cluster = rng.integers(count, size=rows)
        sizes = np.exp(rng.uniform(0, 0.4) * rng.normal(size=(count, 1)))
        centres = log_uniform(rng, 0.5, 5) * rng.normal(size=(count, d))
        points = points * sizes[cluster] + centres[cluster]
        return (points - points.mean(axis=0)) / points.std()
    return points


def _stretched(rng: Random, points: Points) -> Points:
    if rng.random() < 0.55:
        return points
    scales = np.exp(rng.uniform(0, 1.4) * rng.random(points.shape[1]))
    return points * scales / np.sqrt(np.mean(scales**2))


def _on_sphere(rng: Random, rows: int, columns: int) -> Points:
    points = _normal(rng, rows, columns)
    return np.sqrt(columns) * points / np.linalg.norm(points, axis=1, keepdims=True)


def _normal(rng: Random, rows: int, columns: int) -> Points:
    return rng.standard_normal((rows, columns), np.float32)
