"""Points on manifolds of known dimension, after the benchmark of Campadelli et al. (2015)."""

import numpy as np
from jaxtyping import Float

Points = Float[np.ndarray, "points columns"]


def points_on(name: str, dimension: int, count: int, seed: int) -> Points:
    """Random points on a shape named below, or on "grid N", which has N values in each column."""
    rng = np.random.default_rng([seed, dimension])
    if name.startswith("grid"):
        levels = int(name.split()[1])
        return rng.integers(levels, size=(count, dimension)).astype(np.float32)

    uniform = rng.random((count, dimension))
    normal = rng.normal(size=(count, dimension + 1))
    angles = 2 * np.pi * uniform
    angle, height = angles[:, :1], uniform[:, -1:]
    radii = np.roll(uniform, 1, axis=1)
    roll = 1.5 * np.pi + 1.5 * angle
    across = height - 0.5
    band = 1 + across * np.cos(5 * angle)
    columns = {
        "cube": [uniform],
        "Gaussian": [normal[:, 1:]],
        "sphere": [normal / np.linalg.norm(normal, axis=1, keepdims=True)],
        "torus": [np.cos(angles), np.sin(angles)],
        "nonlinear": [radii * np.cos(angles), radii * np.sin(angles)],
        "helix": [np.cos(4 * angle), np.sin(4 * angle), angle],
        "Swiss roll": [roll * np.cos(roll), roll * np.sin(roll), 21 * height],
        "Möbius band": [band * np.cos(angle), band * np.sin(angle), across * np.sin(5 * angle)],
    }
    return np.hstack(columns[name]).astype(np.float32)


def with_columns(points: Points, columns: int) -> Points:
    """Adds columns of zeros. They change no distance, and let clouds share compiled programs."""
    return np.pad(points, ((0, 0), (0, columns - points.shape[1])))
