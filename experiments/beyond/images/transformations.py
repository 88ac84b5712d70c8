"""Families of smooth transformations. Each turns d random numbers into an image of a picture.

The numbers have unit variance. `strength` is about how far they move a pixel, as a share of half
the image. What a family draws from `rng` does not depend on the number of rows.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from jaxtyping import Complex, Float
from scipy import ndimage

from lidjax.experiments.beyond.draws import Random, choose, log_uniform
from lidjax.experiments.beyond.images.pictures import Images, Picture, Positions

Latents = Float[np.ndarray, "rows d"]
Fields = Complex[np.ndarray, "d pixels"]  # How each number moves each pixel.
Patterns = Float[np.ndarray, "count pixels"]
Move = Callable[[Random, Positions, Latents, float], Positions]
Shade = Callable[[Random, Positions, Images, Latents, float], Images]
Family = Callable[[Random, Picture, Latents, float], Images]


def waves(rng: Random, grid: Positions, z: Latents, strength: float) -> Positions:
    """The slowest cosines, across and down. The faster ones may be weaker."""
    d = z.shape[1]
    cosines, frequencies = _cosines(rng, grid, (d + 1) // 2)
    decay = max(rng.uniform(-0.7, 1.2), 0)
    return grid + _mixed(z, _both_ways(cosines / frequencies[:, None] ** decay)[:d], strength)


def fields(rng: Random, grid: Positions, z: Latents, strength: float) -> Positions:
    """Each number has a smooth random field of its own."""
    across, down = _random_patterns(rng, grid, 2 * z.shape[1]).reshape(2, z.shape[1], -1)
    return grid + _mixed(z, across + 1j * down, strength)


def bumps(rng: Random, grid: Positions, z: Latents, strength: float) -> Positions:
    """Each number pushes one place, in a direction of its own."""
    offsets = grid - _places(rng, z.shape[1])[:, None]
    directions = np.exp(2j * np.pi * rng.random((z.shape[1], 1)))
    return grid + _mixed(z, directions * _bell(offsets, _reach(rng, z.shape[1])), strength)


def polynomials(rng: Random, grid: Positions, z: Latents, strength: float) -> Positions:
    """The first six numbers are an affine map, and the others are terms of higher degree."""
    d = z.shape[1]
    degrees = [(total - down, down) for total in range(12) for down in range(total + 1)]
    basis = choose(rng, {np.polynomial.Legendre: 2, np.polynomial.Chebyshev: 1}).basis
    terms = [basis(i)(grid[0].real) * basis(j)(grid[0].imag) for i, j in degrees[: (d + 1) // 2]]
    return grid + _mixed(z, _both_ways(np.array(terms))[:d], strength)


def ripples(rng: Random, grid: Positions, z: Latents, strength: float) -> Positions:
    """Each number is the phase of a travelling wave."""
    d = z.shape[1]
    vectors = (rng.normal(size=(d, 2)) @ [1, 1j]) * log_uniform(rng, 1, 2) * d**0.25
    angles = (vectors[:, None] * grid).real + rng.uniform(0, 7, (d, 1))
    directions = np.exp(2j * np.pi * rng.random((d, 1)))
    phases = log_uniform(rng, 0.3, 1.8) * z
    parts = np.vstack([directions * np.sin(angles), directions * np.cos(angles)])
    return grid + _mixed(np.hstack([np.cos(phases), np.sin(phases)]), parts, 2 * strength)


def splines(rng: Random, grid: Positions, z: Latents, strength: float) -> Positions:
    """The numbers move the control points of a mesh."""
    d = z.shape[1]
    across = max(int(np.ceil((d / 2) ** 0.5)), 2)
    side = round(grid.size**0.5)
    points = np.eye(across**2).reshape(-1, across, across)
    order = choose(rng, {1: 1, 3: 2})
    weights = [ndimage.zoom(point, side / across, order=order).ravel() for point in points]
    central_first = np.argsort(np.array(weights) @ abs(grid[0]) / np.sum(weights, axis=1))
    return grid + _mixed(z, _both_ways(np.array(weights)[central_first])[:d], strength)


def _in_turn(turn: complex, rng: Random, grid: Positions, z: Latents, strength: float) -> Positions:
    """Each number magnifies the picture around one place, or turns it if `turn` is imaginary."""
    d = z.shape[1]
    reach = _reach(rng, d)
    amounts = np.asarray(min(2.5 * strength / reach**2 / d**0.5, 0.6), np.float32) * z
    positions = grid
    for place, amount in zip(_places(rng, d), amounts.T, strict=True):
        offsets = positions - place
        change = amount[:, None] * _bell(offsets, reach)
        factor = (1 + turn * change / 2) / (1 - turn * change.clip(-1.5, 1.5) / 2)
        positions = place + offsets * factor
    return positions


lenses = partial(_in_turn, 1)
swirls = partial(_in_turn, 1j)


def lighting(rng: Random, grid: Positions, images: Images, z: Latents, strength: float) -> Images:
    """Smooth patterns of light and shade, which multiply the image or add to it."""
    d = z.shape[1]
    patterns = _cosines(rng, grid, d)[0] if rng.random() < 0.5 else _random_patterns(rng, grid, d)
    light = _mixed(z, patterns, 2 * strength).real[:, :, None]
    return images * np.exp(light) if rng.random() < 0.65 else images + light / 2


def glare(rng: Random, grid: Positions, images: Images, z: Latents, strength: float) -> Images:
    """Each number changes the gamma around one place."""
    spots = _bell(grid - _places(rng, z.shape[1])[:, None], _reach(rng, z.shape[1]))
    gamma = np.exp(_mixed(z, spots, 3 * strength).real[:, :, None])
    return (0.02 + images) ** gamma


def moved(move: Move, rng: Random, picture: Picture, z: Latents, strength: float) -> Images:
    return picture.at(move(rng, picture.grid, z, strength))


def shaded(shade: Shade, rng: Random, picture: Picture, z: Latents, strength: float) -> Images:
    return shade(rng, picture.grid, picture.at(picture.grid), z, strength)


def augmented(rng: Random, picture: Picture, z: Latents, strength: float) -> Images:
    """As a training pipeline does it: pose and tone first, and then warps and lighting."""
    d = z.shape[1]
    poses = min(d, choose(rng, {0: 1, 2: 1, 3: 1, 4: 2, 6: 4}))
    tones = min(d - poses, choose(rng, {0: 3, 1: 1, 2: 2, 3: 1, 4: 1}))
    lights = int((d - poses - tones) * choose(rng, {0: 3, 0.25: 1, 0.5: 1}))
    pose, tone, light, warp = np.split(z, np.cumsum([poses, tones, lights]), axis=1)

    positions = np.repeat(picture.grid, len(z), axis=0)
    if warp.size:
        move = choose(rng, {waves: 3, fields: 2, bumps: 2})
        positions = move(rng, picture.grid, warp, strength * log_uniform(rng, 0.4, 1.5))
    images = picture.at(_posed(rng, positions, pose, strength))
    if light.size:
        images = lighting(rng, picture.grid, images, light, strength * log_uniform(rng, 0.3, 1.5))
    return _toned(rng, images, tone, strength)


def blends(rng: Random, picture: Picture, z: Latents, strength: float) -> Images:
    """A weighted mean of d + 1 views of the picture."""
    views = picture.at(_posed(rng, picture.grid, rng.normal(size=(z.shape[1] + 1, 6)), 0.3))
    weights = np.exp(5 * strength * np.pad(z, ((0, 0), (1, 0))))
    return np.tensordot(weights / weights.sum(axis=1, keepdims=True), views, axes=1)


def collage(rng: Random, picture: Picture, z: Latents, strength: float) -> Images:
    """Cuttings lie on the picture and may overlap. Each has up to three numbers for its pose."""
    count = -(-z.shape[1] // 3)
    reach = 0.7 / count**0.5
    images = picture.at(picture.grid)
    for place, pose in zip(_places(rng, count), np.array_split(z, count, axis=1), strict=True):
        across, down, turn = strength * np.pad(pose, ((0, 0), (0, 3 - pose.shape[1]))).T[:, :, None]
        offsets = (picture.grid - place - across - 1j * down) * np.exp(1j * turn / reach)
        cutting = 1 - picture.at(offsets + _places(rng, 1))
        opacity = 0.8 * _bell(offsets, reach)[:, :, None]
        images = images + opacity * (cutting - images)
    return images


def _posed(rng: Random, positions: Positions, z: Latents, strength: float) -> Positions:
    """Up to six of: shifts across and down, rotation, zoom, stretch and shear."""
    amounts = np.pad(z, ((0, 0), (0, 6 - z.shape[1])))
    if rng.random() < 0.5:
        amounts[:, :4] = amounts[:, rng.permutation(4)]
    amounts = np.asarray(amounts * strength * np.exp(rng.normal(0, 0.4, 6)), np.float32)
    across, down, turn, zoom, stretch, shear = amounts.T[:, :, None]
    skewed = positions + np.tanh(stretch + 1j * shear) / 2 * positions.conj()
    return skewed * np.exp(0.7 * zoom + 1.5j * turn) + across + 1j * down


def _toned(rng: Random, images: Images, z: Latents, strength: float) -> Images:
    """Up to four of: brightness, contrast, gamma and sharpness."""
    if z.size == 0:
        return images
    amounts = np.pad(z, ((0, 0), (0, 4 - z.shape[1]))) * strength * np.exp(rng.normal(0, 0.4, 4))
    brightness, contrast, gamma, sharpness = np.asarray(amounts.T[:, :, None, None], np.float32)
    side = round(images.shape[1] ** 0.5)
    if z.shape[1] == 4:
        squares = images.reshape(len(images), side, side, -1)
        blurred = ndimage.uniform_filter(squares, (0, 3, 3, 0)).reshape(images.shape)
        images = images + np.tanh(4 * sharpness) * (images - blurred)
    if z.shape[1] >= 3:
        images = np.sign(images) * abs(images) ** np.exp(2 * gamma)
    return images * np.exp(1.5 * contrast) + brightness / 2


def _mixed(z: Latents, each: Fields, strength: float) -> Positions:
    """The sum of the fields, weighted by the numbers, with `strength` as its root mean square."""
    scale = strength / np.sqrt((abs(each) ** 2).mean(axis=1).sum())
    return np.asarray(z, np.complex64) @ np.asarray(scale * each, np.complex64)


def _both_ways(patterns: Patterns) -> Fields:
    return np.stack([patterns, 1j * patterns], axis=1).reshape(-1, patterns.shape[1])


def _cosines(rng: Random, grid: Positions, count: int) -> tuple[Patterns, np.ndarray]:
    """The slowest products of two cosines, or of two sines, and their frequencies."""
    phase = choose(rng, {0: 2, np.pi / 2: 1})
    pairs = np.indices((14, 14)).reshape(2, -1) + (phase > 0)
    frequencies = np.hypot(*pairs)
    slowest = np.argsort(np.where(frequencies > 0, frequencies, np.inf), kind="stable")[:count]
    across, down = np.pi / 2 * pairs[:, slowest, None]
    cosines = np.cos(across * (grid.real + 1) - phase) * np.cos(down * (grid.imag + 1) - phase)
    return cosines, frequencies[slowest]


def _random_patterns(rng: Random, grid: Positions, count: int) -> Patterns:
    side = round(grid.size**0.5)
    smoothness = side * log_uniform(rng, 0.06, min(0.3, 0.9 / count**0.5 + 0.02))
    noise = rng.normal(size=(count, side, side))
    return ndimage.gaussian_filter(noise, (0, smoothness, smoothness)).reshape(count, -1)


def _places(rng: Random, count: int) -> Complex[np.ndarray, "count"]:
    """Random places within the picture, no two of them in one cell of a grid."""
    across = int(np.ceil(count**0.5))
    cells = np.divmod(rng.permutation(across**2)[:count], across)
    down, right = 1.4 * (cells + rng.uniform(0.15, 0.85, (2, count))) / across - 0.7
    return np.asarray(right + 1j * down, np.complex64)


def _reach(rng: Random, count: int) -> float:
    """How far each of so many local changes extends."""
    return log_uniform(rng, 0.7, 1.7) / (count + 3) ** 0.5


def _bell(offsets: np.ndarray, reach: float) -> np.ndarray:
    return np.exp((offsets.real**2 + offsets.imag**2) / (-2 * reach**2))


FAMILIES: dict[str, Family] = {
    "waves": partial(moved, waves),
    "fields": partial(moved, fields),
    "bumps": partial(moved, bumps),
    "polynomials": partial(moved, polynomials),
    "ripples": partial(moved, ripples),
    "lighting": partial(shaded, lighting),
    "augmented": augmented,
    "blends": blends,
    "splines": partial(moved, splines),
    "lenses": partial(moved, lenses),
    "swirls": partial(moved, swirls),
    "glare": partial(shaded, glare),
    "collage": collage,
}
