"""One estimate to read as the dimension, with k chosen from the data."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from lidjax.kernels.neighbors import knn
from lidjax.kernels.rows import rows_at
from lidjax.measures.estimators import TIE
from lidjax.measures.lid import estimate_lid

KS = (4, 8, 16, 32, 64, 128)
QUERIES = 1024
_ROWS_A_NEIGHBOR = 8  # With fewer, a neighbourhood is no longer local.
_MOST_TIED = 0.02  # Of the neighbours, the share that may be as far as the last.
_LEVEL = 1.12  # Over three values of k in a row, the greatest estimate over the least.


@dataclasses.dataclass(frozen=True)
class Dimension:
    value: float
    interval: tuple[float, float]
    k: int
    level: bool  # False if the curve never levels off, so that the value depends on k.
    curve: Mapping[int, float]


def recommended_dimension(x: Any) -> Dimension | None:
    """The harmonic estimate at the least k that ties leave alone and where the curve is level.

    A small k suffers least from curvature and borders, but on discrete data its distances tie. If
    ties touch every k, the greatest averages best over them. None for too few distinct rows.
    """
    total = x.shape[0]
    ks = [k for k in KS if k * _ROWS_A_NEIGHBOR <= total]
    if not ks:
        return None
    nodes = np.sort(np.random.default_rng(0).permutation(total)[:QUERIES])
    found = knn(x, ks[-1] + 1, queries=rows_at(x, nodes), skip_copies=True)
    distances = np.asarray(found.distances)
    ks = [k for k in ks if np.isfinite(distances[:, k]).all()]
    logs = np.log(distances[:, : max(ks, default=0) + 1], dtype=np.float64)
    ratios = {k: logs[:, [k]] - logs[:, :k] for k in ks}
    curve = {k: 1 / ratio.mean() for k, ratio in ratios.items() if ratio.mean() > TIE}
    if not curve:
        return None

    untied = [k for k in curve if np.mean(ratios[k] <= TIE) <= _MOST_TIED] or [max(curve)]
    spreads = {k: _spread(np.array([*curve.values()]), [*curve].index(k)) for k in untied}
    k = next((k for k in untied if spreads[k] <= _LEVEL), min(untied, key=spreads.__getitem__))
    place = np.full(total + 1, len(nodes))
    place[nodes] = np.arange(len(nodes))
    linked = place[np.asarray(found.indices)[:, : k + 1]]
    estimate = estimate_lid(distances[:, : k + 1], "harmonic", "equation", linked=linked)
    low, high = np.asarray(estimate.interval).tolist()
    return Dimension(float(estimate.value), (low, high), k, bool(spreads[k] <= _LEVEL), curve)


def _spread(curve: Float[np.ndarray, "ks"], start: int) -> float:
    """Over three values from this one on, or over the last three."""
    window = curve[max(min(start, len(curve) - 3), 0) :][:3]
    return window.max() / window.min() if len(window) == 3 else np.inf
