"""Shapes for testing `lidjax.dimension`. Never use them to design or calibrate it."""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

from lidjax.experiments.beyond.manifolds import Points

Random = np.random.Generator


def trefoil(rng: Random, rows: int) -> Points:
    t = rng.uniform(0, 2 * np.pi, rows)
    return np.c_[np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), np.sin(3 * t)]


def henon(rng: Random, rows: int) -> Points:
    """The attractor of the Hénon map, whose information dimension is 1.26."""
    x, y = rng.uniform(-0.1, 0.1, (2, rows))
    for _ in range(200):
        x, y = 1 - 1.4 * x**2 + y, 0.3 * x
    return np.c_[x, y]


def klein_bottle(rng: Random, rows: int) -> Points:
    u, v = rng.uniform(0, 2 * np.pi, (2, rows))
    ring, twist = 2 + np.cos(v), np.sin(v)
    return np.c_[ring * np.cos(u), ring * np.sin(u), twist * np.cos(u / 2), twist * np.sin(u / 2)]


def blobs(rng: Random, rows: int) -> Points:
    """Images of 9 × 9 pixels, of a spot with a random position and width."""
    pixels = np.indices((9, 9)).reshape(1, 2, -1)
    centres, widths = rng.uniform(2, 6, (rows, 2, 1)), rng.uniform(1, 2, (rows, 1))
    return np.exp(-np.square(pixels - centres).sum(axis=1) / (2 * widths**2))


def robot_arm(rng: Random, rows: int, joints: int) -> Points:
    """The positions of the joints of a flat arm, each of which bends by up to a right angle."""
    headings = rng.uniform(-np.pi / 2, np.pi / 2, (rows, joints)).cumsum(axis=1)
    return np.hstack([np.cos(headings).cumsum(axis=1), np.sin(headings).cumsum(axis=1)])


def frames(rng: Random, rows: int, length: int, count: int) -> Points:
    """So many orthonormal vectors of this length."""
    rotations = stats.special_ortho_group.rvs(length, rows, random_state=rng)
    return rotations[:, :count].reshape(rows, -1)


def subspaces(rng: Random, rows: int, length: int, count: int) -> Points:
    """The matrices that project onto random subspaces."""
    bases = frames(rng, rows, length, count).reshape(rows, count, length)
    return (bases.mT @ bases).reshape(rows, -1)


def low_rank(rng: Random, rows: int, side: int, rank: int) -> Points:
    left, right = rng.normal(size=(2, rows, side, rank))
    return (left @ right.mT).reshape(rows, -1)


def cone(rng: Random, rows: int, d: int) -> Points:
    base = rng.normal(size=(rows, d))
    return np.c_[base, np.linalg.norm(base, axis=1)]


def cube_surface(rng: Random, rows: int, d: int) -> Points:
    inside = rng.uniform(-1, 1, (rows, d + 1))
    return inside / abs(inside).max(axis=1, keepdims=True)


def simplex(rng: Random, rows: int, d: int) -> Points:
    return rng.dirichlet(np.ones(d + 1), rows)


def cross_polytope(rng: Random, rows: int, d: int) -> Points:
    return simplex(rng, rows, d)[:, :d] * rng.choice([-1, 1], (rows, d))


def softmax(rng: Random, rows: int, d: int) -> Points:
    """Probabilities of 40 classes, from a random linear classifier."""
    logits = rng.normal(size=(rows, d)) @ rng.normal(0, d**-0.5, (d, 40))
    return special.softmax(logits, axis=1)


def landmarks(rng: Random, rows: int, d: int) -> Points:
    """The distances from a point in a cube to 4d fixed points."""
    return np.linalg.norm(rng.random((rows, 1, d)) - rng.random((4 * d, d)), axis=2)


# By name: the dimension, the function, and its arguments after the number of rows.
SHAPES: dict[str, tuple[float, Callable[..., Points], tuple[int, ...]]] = {
    "Trefoil knot": (1, trefoil, ()),
    "Hénon attractor": (1.26, henon, ()),
    "Klein bottle": (2, klein_bottle, ()),
    "Projective plane": (2, subspaces, (3, 1)),
    "Images of a spot": (3, blobs, ()),
    "Rotations in 3-D": (3, frames, (3, 3)),
    "Robot arm": (4, robot_arm, (4,)),
    "Cone": (5, cone, (5,)),
    "Planes in 5-D": (6, subspaces, (5, 2)),
    "Softmax": (7, softmax, (7,)),
    "Surface of a cube": (8, cube_surface, (8,)),
    "Matrices of rank 1": (9, low_rank, (5, 1)),
    "Rotations in 5-D": (10, frames, (5, 5)),
    "Simplex": (12, simplex, (12,)),
    "Distances to landmarks": (14, landmarks, (14,)),
    "Orthonormal triples": (18, frames, (8, 3)),
    "Matrices of rank 2": (20, low_rank, (6, 2)),
    "Cross-polytope": (35, cross_polytope, (35,)),
}
