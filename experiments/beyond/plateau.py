"""A baseline for `lidjax.dimension`: the plain estimate, read where its curve levels off."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from lidjax.data.dataset import Features
from lidjax.kernels.neighbors import knn
from lidjax.kernels.rows import rows_at
from lidjax.measures.estimators import TIE
from lidjax.measures.lid import estimate_lid
from lidjax.runs.runner import Row

KS = (4, 8, 16, 32, 64, 128)
_QUERIES = 1024
_MIN_ROWS_PER_NEIGHBOR = 8  # With fewer, a neighbourhood is no longer local.
_MAX_TIED = 0.02  # Of the neighbours, the share that may be as far away as the last.
_LEVEL = 1.12  # Over three successive values of k, the greatest estimate over the least.


def plateau_estimate(x: Features) -> Row:
    """Harmonic LID among the distinct rows, at the least untied k where the curve is level.

    A small k suffers least from curvature and borders, but on discrete data its distances tie. If
    ties touch every k, the greatest averages best over them. It needs 32 distinct rows.
    """
    num_rows, distinct = x.shape[0], _distinct_rows(x)
    ks = [k for k in KS if k * _MIN_ROWS_PER_NEIGHBOR <= len(distinct)]
    nodes = np.sort(np.random.default_rng(0).permutation(distinct)[:_QUERIES])
    mask = np.bincount(distinct, minlength=num_rows) > 0
    found = knn(x, ks[-1] + 1, queries=rows_at(x, nodes), mask=mask, skip_copies=True)
    distances = np.asarray(found.distances)

    logs = np.log(distances, dtype=np.float64)
    ratios = {k: logs[:, [k]] - logs[:, :k] for k in ks}
    curve = {k: float(1 / ratio.mean()) for k, ratio in ratios.items() if ratio.mean() > TIE}
    tied = [k for k in ks if np.mean(ratios[k] <= TIE) > _MAX_TIED]
    untied = [k for k in curve if k > max(tied, default=0)] or [max(curve)]
    spreads = {k: _spread(np.array(list(curve.values())), list(curve).index(k)) for k in untied}
    level = [k for k in untied if spreads[k] <= _LEVEL]
    k = level[0] if level else min(untied, key=lambda k: spreads[k])

    place_among_queries = np.full(num_rows + 1, len(nodes))
    place_among_queries[nodes] = np.arange(len(nodes))
    linked = place_among_queries[np.asarray(found.indices)[:, : k + 1]]
    estimate = estimate_lid(distances[:, : k + 1], "harmonic", "equation", linked=linked)
    return {
        "value": estimate.value,
        "interval": estimate.interval,
        "k": k,
        "level": bool(level),
        "curve": [curve.get(k, np.nan) for k in KS],
        "first": curve.get(KS[0], np.nan),
    }


def _distinct_rows(x: Features) -> Int[np.ndarray, "distinct"]:
    """Told apart by a random projection, which needs no copy of a large array."""
    direction = np.random.default_rng(0).normal(size=x.shape[1])
    along = x @ direction if sparse.issparse(x) else np.einsum("ij,j", x, direction)
    return np.unique(along, return_index=True)[1]


def _spread(curve: Float[np.ndarray, "ks"], start: int) -> float:
    """The greatest over the least of three values from this one on, or of the last three."""
    start = max(min(start, len(curve) - 3), 0)
    window = curve[start : start + 3]
    return window.max() / window.min() if len(window) == 3 else np.inf
