"""Random trees that sort points into leaves of one size. Near points often share a leaf."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from lidjax.kernels.threads import slices

_SAMPLE = 64  # Points that choose a part's cuts. So few make each tree different.
_MOST_LEVELS = 4  # Of cuts, for which a part's coordinates are read once.
_VALUES_AT_ONCE = 2**19

Parts = Int[np.ndarray, "parts length"]  # Each lists its points.


def padded_count(points: int, size: int) -> int:
    """A number of points that fills its leaves, and that most cuts divide into equal halves."""
    unit = size << max((points // size).bit_length() - 6, 0)
    return -(-points // unit) * unit


def random_leaves(points: Float[np.ndarray, "points width"], size: int, seed: int) -> Parts:
    """Cuts the points near their middle, again and again. Their number is a `padded_count`."""
    generator = np.random.default_rng(seed)

    def leaves_of(parts: Parts) -> Iterator[Parts]:
        length = parts.shape[1]
        if length == size:
            yield parts
            return
        levels_left = (length // size - 1).bit_length()
        levels = levels_left // -(-levels_left // _MOST_LEVELS)
        for some in slices(len(parts), _VALUES_AT_ONCE // (length * points.shape[1])):
            coordinates = points[None] if length == len(points) else points.take(parts[some], 0)
            directions = _directions(coordinates, levels, generator)
            along = (directions @ coordinates.swapaxes(1, 2)).swapaxes(0, 1).reshape(levels, -1)
            places = np.arange(along.shape[1]).reshape(-1, length)
            for smaller in _cut(places, along, size):
                yield from leaves_of(parts[some].take(smaller))

    return np.concatenate(list(leaves_of(np.arange(len(points), dtype=np.int32)[None])))


def _cut(parts: Parts, along: Float[np.ndarray, "levels points"], size: int) -> Iterator[Parts]:
    """Cuts each part in two by the first positions in `along`, those by the second, and so on."""
    count, length = parts.shape
    if len(along) == 0 or length == size:
        yield parts
        return
    cut = length // size // 2 * size
    order = np.argpartition(along[0].take(parts), cut, axis=1)
    order += np.arange(count)[:, None] * length
    parts = parts.take(order)
    sides = [parts.reshape(-1, cut)] if 2 * cut == length else np.split(parts, [cut], axis=1)
    for side in sides:
        yield from _cut(side, along[1:], size)


def _directions(
    parts: Float[np.ndarray, "parts length width"], levels: int, generator: np.random.Generator
) -> Float[np.ndarray, "parts levels width"]:
    """Each leads from one random point to another, and is turned to where a sample varies most."""
    sample = parts[:, generator.integers(parts.shape[1], size=_SAMPLE)].astype(np.float64)
    sample -= sample.mean(axis=1, keepdims=True)
    directions = []
    for level in range(levels):
        direction = (sample[:, 2 * level] - sample[:, 2 * level + 1])[:, :, None]
        direction = sample.swapaxes(1, 2) @ (sample @ direction)
        direction /= np.linalg.norm(direction, axis=1, keepdims=True).clip(np.finfo(float).tiny)
        directions.append(direction[:, :, 0])
        # Laying the two sides onto each other leaves the spread that the next cut will meet.
        sides = np.sign(sample @ direction)
        sample -= sides * (sides.swapaxes(1, 2) @ sample) / _SAMPLE
    return np.stack(directions, axis=1).astype(np.float32)
