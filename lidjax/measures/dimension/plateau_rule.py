"""One estimate to read as the dimension, with k chosen from the data."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from lidjax.data.dataset import Features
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


def recommended_dimension(x: Features) -> Dimension | None:
    """The harmonic estimate at the least k that ties leave alone and where the curve is level.

    A small k suffers least from curvature and borders, but on discrete data its distances tie. If
    ties touch every k, the greatest averages best over them. Equal rows count once, or a coarse
    grid's neighbourhoods would be filled by a few points' copies. None for too few distinct rows.
    """
    total, distinct = x.shape[0], _distinct_rows(x)
    ks = [k for k in KS if k * _ROWS_A_NEIGHBOR <= len(distinct)]
    if not ks:
        return None
    nodes = np.sort(np.random.default_rng(0).permutation(distinct)[:QUERIES])
    mask = np.bincount(distinct, minlength=total) > 0
    found = knn(x, ks[-1] + 1, queries=rows_at(x, nodes), mask=mask, skip_copies=True)
    distances = np.asarray(found.distances)
    ks = [k for k in ks if np.isfinite(distances[:, k]).all()]
    logs = np.log(distances[:, : max(ks, default=0) + 1], dtype=np.float64)
    ratios = {k: logs[:, [k]] - logs[:, :k] for k in ks}
    curve = {k: float(1 / ratio.mean()) for k, ratio in ratios.items() if ratio.mean() > TIE}
    if not curve:
        return None

    tied = [k for k in ks if np.mean(ratios[k] <= TIE) > _MOST_TIED]
    untied = [k for k in curve if k > max(tied, default=0)] or [max(curve)]
    spreads = {k: _spread(np.array([*curve.values()]), [*curve].index(k)) for k in untied}
    k = next((k for k in untied if spreads[k] <= _LEVEL), min(untied, key=spreads.__getitem__))
    place = np.full(total + 1, len(nodes))
    place[nodes] = np.arange(len(nodes))
    linked = place[np.asarray(found.indices)[:, : k + 1]]
    estimate = estimate_lid(distances[:, : k + 1], "harmonic", "equation", linked=linked)
    low, high = np.asarray(estimate.interval).tolist()
    return Dimension(float(estimate.value), (low, high), k, bool(spreads[k] <= _LEVEL), curve)


def _distinct_rows(x: Features) -> Int[np.ndarray, "distinct"]:
    """Told apart by a random projection, which needs no copy of a large array."""
    direction = np.random.default_rng(0).normal(size=x.shape[1])
    along = x @ direction if sparse.issparse(x) else np.einsum("ij,j", x, direction)
    return np.unique(along, return_index=True)[1]


def _spread(curve: Float[np.ndarray, "ks"], start: int) -> float:
    """Over three values from this one on, or over the last three."""
    window = curve[max(min(start, len(curve) - 3), 0) :][:3]
    return window.max() / window.min() if len(window) == 3 else np.inf
