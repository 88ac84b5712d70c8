"""Replaces some rows by near copies of others, as happens in real sets of embeddings."""

import numpy as np
from scipy.spatial.distance import cdist

from lidjax.experiments.beyond.draws import Random, choose, log_uniform
from lidjax.experiments.beyond.manifolds import Points

_PROBES = 8


def with_near_copies(rng: Random, x: Points, share: float, originals: int | None = None) -> Points:
    """The last rows become copies of the first, or of only so many `originals`.

    Each is a little noisier, or brighter or darker. That can take it off the cloud, as an outlier.
    """
    count = max(round(share * len(x)), 1)
    copies = x[np.arange(count) % min(originals or count, len(x) - count)]
    spread = np.sqrt(x[:500].var(axis=0).mean())
    if rng.random() < 0.3 and x.shape[1] > 50:
        changes = log_uniform(rng, 0.01, 0.15) * rng.choice([-1, 1], count)
        copies = copies * (1 + changes * rng.uniform(0.5, 1.5, count))[:, None]
    else:
        nearest = np.median(np.sort(cdist(x[:_PROBES], x), axis=1)[:, 1]) / x.shape[1] ** 0.5
        by_neighbors = nearest * log_uniform(rng, 0.003, 0.5)
        deviation = choose(rng, {by_neighbors: 3, spread * log_uniform(rng, 0.003, 0.08): 2})
        copies = copies + deviation * rng.standard_normal(copies.shape, np.float32)
    return np.vstack([x[:-count], copies.astype(x.dtype)])
