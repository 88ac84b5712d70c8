"""Random choices, for the code that makes up sets of known dimension."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Random = np.random.Generator


def log_uniform(rng: Random, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def choose(rng: Random, weights: Mapping[Any, float]) -> Any:
    """One key, with a chance in proportion to its weight."""
    chances = np.array(list(weights.values()), float)
    return list(weights)[rng.choice(len(chances), p=chances / chances.sum())]


def parts_of(rng: Random, total: int, count: int) -> list[int]:
    """So many positive whole numbers, or else `total` of them, that add up to `total`."""
    cuts = np.sort(rng.permutation(np.arange(1, total))[: count - 1])
    return np.diff([0, *cuts, total]).tolist()
