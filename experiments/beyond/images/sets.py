"""Random sets of transformed images: as pixels, in a network's layers, and side by side.

The families are split in three. The calibration of `lidjax.dimension` is fitted on the first part,
the second decides its design and the width of its intervals, and the third is only ever reported.
"""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from lidjax.experiments.beyond.draws import Random, choose, log_uniform, parts_of
from lidjax.experiments.beyond.images.networks import NETWORKS
from lidjax.experiments.beyond.images.pictures import Images, garment, photograph
from lidjax.experiments.beyond.images.transformations import FAMILIES, Latents
from lidjax.experiments.beyond.manifolds import Points

Scene = Callable[[Latents], Images]

_STRENGTHS = (0.015, 0.2)  # In an image of 28 pixels, that moves a pixel by 0.2 to 2.8.
_WEAKEST_EFFECT = 1 / 200  # Of the strongest. With less, the dimension would be d in name only.
_STEP = 0.05


@dataclasses.dataclass(frozen=True)
class Split:
    """The transformations, the networks and the pictures of one part, each with its weight."""

    families: Mapping[str, float]
    networks: Mapping[str, float]
    has_test_pictures: bool = False
    pictures: Mapping[Callable, float] = dataclasses.field(
        default_factory=lambda: {garment: 1, photograph: 1}
    )


CALIBRATION = Split(
    {"augmented": 6, "waves": 5, "fields": 3, "bumps": 3}
    | {"polynomials": 2, "lighting": 2, "ripples": 1, "blends": 1},
    {"MLP": 3, "Smooth MLP": 1, "CNN": 3, "Transformer": 2, "ResNet-18": 0.7},
)
VALIDATION = Split({"splines": 1, "lenses": 1}, {"Deep CNN": 1})
TEST = Split({"swirls": 1, "glare": 1, "collage": 1}, {"DINOv2": 1}, has_test_pictures=True)


def pixels(rng: Random, split: Split, rows: int, d: int) -> Points:
    return images(rng, split, rows, d).reshape(rows, -1)


def layers(rng: Random, split: Split, rows: int, d: int) -> list[Points]:
    """The same images in each layer of a network that has the active units for d dimensions."""
    network = NETWORKS[choose(rng, split.networks)]
    found = network(images(rng, split, rows, d))
    return [layer for layer in found if np.count_nonzero(layer[:100]) >= 2 * d * len(layer[:100])]


def side_by_side(rng: Random, split: Split, rows: int, d: int) -> Points:
    """The columns of independent sets, whose dimensions add up to d."""
    parts = [pixels(rng, split, rows, part) for part in parts_of(rng, d, int(rng.integers(2, 6)))]
    if rng.random() < 0.5:
        parts = [part / np.sqrt(part.var(axis=0).sum()) for part in parts]
    return np.hstack(parts)


def images(rng: Random, split: Split, rows: int, d: int) -> Images:
    scene = random_scene(rng, split, d)
    if rng.random() < 0.6:
        return scene(rng.uniform(-(3**0.5), 3**0.5, (rows, d)))
    return scene(rng.normal(size=(rows, d)))


def random_scene(rng: Random, split: Split, d: int) -> Scene:
    """A map from d numbers to an image, whose Jacobian has been seen to have rank d."""
    while True:
        scene = _any_scene(rng, split)
        centres = rng.normal(0, 0.5, (2, 1, d))
        steps = _STEP * np.vstack([np.eye(d), -np.eye(d)])
        ahead, behind = scene((centres + steps).reshape(-1, d)).reshape(2, 2, d, -1).swapaxes(0, 1)
        jacobians = np.asarray(ahead - behind, np.float64)
        metrics = jacobians @ jacobians.mT
        effects = np.linalg.eigvalsh(metrics)
        if (effects[:, 0] > _WEAKEST_EFFECT**2 * effects[:, -1]).all():
            break
    if rng.random() < 0.8:
        return scene

    # Some sets give every direction about the same effect on the image.
    effects, directions = np.linalg.eigh(metrics.mean(axis=0))
    scales = effects**-0.4 / np.sqrt(np.mean(effects**-0.8))
    return lambda z: scene(z * scales @ directions.T)


def _any_scene(rng: Random, split: Split) -> Scene:
    family = FAMILIES[choose(rng, split.families)]
    picture = choose(rng, split.pictures)(rng, split.has_test_pictures)
    strength = log_uniform(rng, *_STRENGTHS)
    seed = rng.integers(2**32)
    return lambda z: np.asarray(
        family(np.random.default_rng(seed), picture, np.asarray(z, np.float32), strength),
        np.float32,
    )
