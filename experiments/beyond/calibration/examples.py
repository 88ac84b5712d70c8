"""What `lidjax.dimension` is calibrated on: made-up clouds and transformed images, some spoilt."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from lidjax.experiments.beyond.calibration.clouds import (
    Cloud,
    bent,
    carpet,
    coil,
    flat,
    fractal,
    layered,
    noisy,
    random_cloud,
    side_by_side,
    symmetric,
)
from lidjax.experiments.beyond.draws import Random, choose, log_uniform
from lidjax.experiments.beyond.images import sets
from lidjax.experiments.beyond.images.networks import NETWORKS
from lidjax.experiments.beyond.images.pictures import fashion_mnist, patches
from lidjax.experiments.beyond.manifolds import Points
from lidjax.experiments.beyond.near_copies import with_near_copies
from lidjax.measures.dimension.sample import MAX_ROWS

RAW_VARIANTS = 5  # The rows as they are, with near copies, and thrice with more dimensions.
_MAX_IMAGE_DIMENSION = 60
_MAX_COLUMNS = 512  # A wider set keeps a random choice of its columns, to save time.
_MAX_NETWORK_ROWS = 3000


def calibration_clouds(seed: int) -> Iterator[Cloud]:
    """One cloud, or several that are related."""
    rng = np.random.default_rng(seed)
    if rng.random() < 0.42:
        return iter([_spoilt(rng, random_cloud(rng))])
    kind = choose(rng, {_pixels: 48, _layers: 22, _side_by_side: 19, _beside_a_cloud: 9, _raw: 2})
    return _image_clouds(rng, kind, sets.CALIBRATION)


def noisy_clouds(seed: int) -> Iterator[Cloud]:
    """More of the kind that is hardest to tell from real rows with a few strong directions."""
    rng = np.random.default_rng([seed, 2])
    rows, d = int(log_uniform(rng, 200, 5000)), int(log_uniform(rng, 1, 24))
    if rng.random() < 0.6:
        points = noisy(rng, rows, d).points
    else:  # In as many columns as an embedding has.
        points = choose(rng, {flat: 1, bent: 1})(rng, rows, d).points
        points = np.pad(points, ((0, 0), (0, int(log_uniform(rng, 30, 500)))))
        deviation = np.sqrt(points.var(axis=0).mean()) * log_uniform(rng, 0.02, 0.6)
        points = points + deviation * rng.standard_normal(points.shape, np.float32)
    yield _spoilt(rng, Cloud(np.asarray(points, np.float32), d, "noisy"))


def rare_clouds(seed: int) -> Iterator[Cloud]:
    """More of the kinds that the networks would otherwise take for exceptions."""
    rng = np.random.default_rng([seed, 3])
    rows, d = int(log_uniform(rng, 200, 6000)), int(log_uniform(rng, 1, 30))
    cloud = choose(rng, {fractal: 2, carpet: 2, layered: 2, side_by_side: 5})(rng, rows, d)
    yield dataclasses.replace(cloud, points=np.asarray(cloud.points, np.float32))


def fine_clouds(seed: int) -> Iterator[Cloud]:
    """Fine structure that counts, as in a coil, and that which does not, as in near copies."""
    rng = np.random.default_rng([seed, 4])
    rows = int(log_uniform(rng, 300, 6000))
    if rng.random() < 0.55:
        yield coil(rng, rows, choose(rng, {1: 4, 2: 1}))
        return
    cloud = choose(rng, {flat: 1, bent: 1})(rng, rows, int(log_uniform(rng, 3, 50)))
    points = with_near_copies(rng, np.asarray(cloud.points, np.float32), rng.uniform(0.4, 0.85))
    yield dataclasses.replace(cloud, points=points)


def symmetric_clouds(seed: int) -> Iterator[Cloud]:
    rng = np.random.default_rng([seed, 5])
    cloud = symmetric(rng, int(log_uniform(rng, 200, 5000)), int(log_uniform(rng, 2, 45)))
    yield _spoilt(rng, dataclasses.replace(cloud, points=cloud.points.astype(np.float32)))


def grouped_clouds(seed: int) -> Iterator[Cloud]:
    """Groups along a line or in a plane, which from afar look like that under a little noise."""
    rng = np.random.default_rng([seed, 6])
    rows, d = int(log_uniform(rng, 300, 4000)), int(log_uniform(rng, 2, 24))
    points = choose(rng, {flat: 1, bent: 1})(rng, rows, d).points.astype(np.float64)
    places = rng.normal(size=(int(log_uniform(rng, 2, 12)), choose(rng, {1: 3, 2: 1})))
    if rng.random() < 0.5:
        places[:, 0] = np.arange(len(places))
    distance = np.sqrt(points.var(axis=0).mean()) * log_uniform(rng, 5, 1e6)
    shifts = distance * places @ rng.normal(size=(places.shape[1], points.shape[1]))
    yield Cloud(points + shifts[rng.integers(len(shifts), size=rows)], d, "scattered")


def raw_clouds(seed: int) -> Iterator[Cloud]:
    """More real rows of unknown dimension, which are what users bring."""
    return _image_clouds(np.random.default_rng([seed, 7]), _raw, sets.CALIBRATION)


def validation_clouds(seed: int) -> Iterator[Cloud]:
    """Of families that the calibration lacks."""
    rng = np.random.default_rng([seed, 1])
    kind = choose(rng, {_pixels: 5, _layers: 1, _side_by_side: 3})
    return _image_clouds(rng, kind, sets.VALIDATION)


def _image_clouds(rng: Random, kind: Callable, split: sets.Split) -> Iterator[Cloud]:
    ranges = {(40, 400): 9, (400, 1500): 40, (1500, 3500): 45, (3500, 40_000): 6}
    rows = min(int(log_uniform(rng, *choose(rng, ranges))), MAX_ROWS)
    d = round(rng.uniform(0.8, _MAX_IMAGE_DIMENSION**0.5) ** 2)
    for cloud in kind(rng, split, rows, d):
        yield cloud if cloud.kind == "raw" else _spoilt(rng, cloud)


def _pixels(rng: Random, split: sets.Split, rows: int, d: int) -> Iterator[Cloud]:
    points = _narrowed(rng, sets.pixels(rng, split, rows, d))
    spread = np.sqrt(points[:200].var(axis=0).mean())
    treatment = choose(rng, {"none": 16, "bytes": 2, "noise": 1, "projection": 1})
    if treatment == "bytes":
        points = np.round(255 * points)
    elif treatment == "noise":
        deviation = spread * log_uniform(rng, 0.01, 0.3)
        points += deviation * rng.standard_normal(points.shape, np.float32)
    elif treatment == "projection":
        columns = int(log_uniform(rng, 2 * d + 8, 256))
        points = points @ rng.standard_normal((points.shape[1], columns), np.float32)
    yield Cloud(points, d, "pixels")


def _layers(rng: Random, split: sets.Split, rows: int, d: int) -> Iterator[Cloud]:
    for layer in sets.layers(rng, split, min(rows, _MAX_NETWORK_ROWS), d):
        yield Cloud(_narrowed(rng, layer), d, "layers", choose(rng, {"euclidean": 6, "cosine": 1}))


def _side_by_side(rng: Random, split: sets.Split, rows: int, d: int) -> Iterator[Cloud]:
    yield Cloud(_narrowed(rng, sets.side_by_side(rng, split, rows, d)), d, "side by side")


def _beside_a_cloud(rng: Random, split: sets.Split, rows: int, d: int) -> Iterator[Cloud]:
    points, added = _with_more_dimensions(rng, _narrowed(rng, sets.pixels(rng, split, rows, d)))
    yield Cloud(points, d + added, "side by side")


def _raw(rng: Random, split: sets.Split, rows: int, d: int) -> Iterator[Cloud]:
    """Real rows, and then variants of them. Only the dimensions that were added are known."""
    rows = int(np.clip(rows, 400, 8000))
    if rng.random() < 0.25:
        points = patches(rng, rows)
    else:
        items = rng.choice(len(fashion_mnist()), rows, replace=False)
        points = np.asarray(fashion_mnist()[items].reshape(rows, -1) / 255, np.float32)
        if rng.random() < 0.35:
            layers = NETWORKS[choose(rng, {"MLP": 1, "CNN": 1})](points[:, :, None])
            points = _narrowed(rng, layers[rng.integers(len(layers))])
    yield Cloud(points, 0, "raw")
    yield Cloud(with_near_copies(rng, points, log_uniform(rng, 0.01, 0.1)), 0, "raw")
    for _ in range(RAW_VARIANTS - 2):
        yield Cloud(*_with_more_dimensions(rng, points), "raw")


def _with_more_dimensions(rng: Random, points: Points) -> tuple[Points, int]:
    """Beside an independent cloud, which may be much wider or narrower; and its dimension."""
    d = int(log_uniform(rng, 1, 16))
    other = choose(rng, {flat: 3, bent: 1})(rng, len(points), d).points
    ratio = np.sqrt(points[:500].var(axis=0).sum() / other.var(axis=0).sum())
    return np.hstack([points, np.asarray(other * ratio * log_uniform(rng, 0.15, 4), np.float32)]), d


def _narrowed(rng: Random, points: Points) -> Points:
    if points.shape[1] <= _MAX_COLUMNS:
        return points
    return points.take(np.sort(rng.permutation(points.shape[1])[:_MAX_COLUMNS]), axis=1)


def _spoilt(rng: Random, cloud: Cloud) -> Cloud:
    """A quarter of the clouds get near copies: mostly a few, but also many, or of a few rows."""
    if rng.random() > 0.25 or len(cloud.points) < 50 or cloud.metric in ("precomputed", "jaccard"):
        return cloud
    share = log_uniform(rng, *choose(rng, {(0.01, 0.1): 5, (0.1, 0.5): 1, (0.5, 0.8): 1}))
    originals = int(log_uniform(rng, 1, 8)) if share < 0.1 and rng.random() < 0.15 else None
    return dataclasses.replace(cloud, points=with_near_copies(rng, cloud.points, share, originals))
