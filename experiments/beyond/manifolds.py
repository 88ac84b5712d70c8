"""Points on manifolds of known dimension, after the benchmark of Campadelli et al. (2015)."""

import numpy as np
from jaxtyping import Float

Points = Float[np.ndarray, "points columns"]


def points_on(name: str, dimension: int, count: int, seed: int) -> Points:
    """The names are the keys below, and "grid N", which has N values a column."""
    rng = np.random.default_rng([seed, dimension])
    if name.startswith("grid"):
        return rng.integers(int(name.split()[1]), size=(count, dimension)).astype(np.float32)
    u, normal = rng.random((count, dimension)), rng.normal(size=(count, dimension + 1))
    t, v = 2 * np.pi * u[:, :1], u[:, -1:]
    roll, band = 1.5 * np.pi + 1.5 * t, 1 + (v - 0.5) * np.cos(5 * t)
    shapes = {
        "cube": [u],
        "Gaussian": [normal[:, 1:]],
        "sphere": [normal / np.linalg.norm(normal, axis=1, keepdims=True)],
        "torus": [np.cos(2 * np.pi * u), np.sin(2 * np.pi * u)],
        "nonlinear": [np.roll(u, 1, axis=1) * f(2 * np.pi * u) for f in (np.cos, np.sin)],
        "helix": [np.cos(4 * t), np.sin(4 * t), t],
        "Swiss roll": [roll * np.cos(roll), roll * np.sin(roll), 21 * v],
        "Möbius band": [band * np.cos(t), band * np.sin(t), (v - 0.5) * np.sin(5 * t)],
    }
    return np.hstack(shapes[name]).astype(np.float32)
