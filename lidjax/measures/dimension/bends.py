"""Tells the principal components that are dimensions from those that are only bends.

A curved cloud has more components than dimensions. But one that comes from a bend is a function of
the stronger ones: their products predict it, and neighbours hardly differ in it.
"""

import numpy as np
from jaxtyping import Float, Int

from lidjax.measures.dimension.arrays import (
    AnyArray,
    decomposed,
    descending_eigenvalues,
    mean_of,
    namespace,
    smallest,
)
from lidjax.measures.dimension.components import COMPONENTS, Scores

Signs = list[Float[AnyArray, "ranks"]]

_RANKS = np.arange(COMPONENTS)
_FACTORS = 32  # The components whose products are the regressors.
_MOST_REGRESSORS_PER_ROW = 0.6
_SPECTRA_AFTER = np.array([6, 12, 20, _FACTORS])  # So many factors.
_QUERIES = 256
_POWERS = (0.25, 0.05)  # Of its variance, a component's new width. At 0.5 it would be unchanged.
_KS = np.array([4, 16])


def bends(scores: Scores) -> Signs:
    """What is left of the components, once the products of stronger ones have predicted them."""
    xp = namespace(scores)
    rows = scores.present.sum()
    is_real = (scores.values != 0).any(axis=0)
    affordable = xp.sqrt(2 * _MOST_REGRESSORS_PER_ROW * rows) - 1.5
    factors = xp.clip(xp.minimum(is_real.sum(), affordable), 0, _FACTORS).astype(np.int32)
    loadings = _loadings(scores, factors)

    # left[p, j] is the variance of component j that the first p components leave unexplained.
    regressors = _count_regressors(xp.minimum(np.arange(COMPONENTS + 1), factors))
    inflation = rows / xp.maximum(rows - regressors, 1)  # Regressors also fit chance.
    explained = xp.cumsum(loadings**2, axis=0)[regressors - 1]
    left = xp.maximum(is_real[None] - explained, 0) * inflation[:, None]
    own = left[_RANKS, _RANKS]

    is_weaker = (_RANKS[None] > _RANKS[:, None]) & is_real[None]
    of_weaker = xp.where(is_weaker, left[1:], 0)
    variance_left = of_weaker @ scores.shares
    shares_left = [
        own,
        left[_RANKS // 2, _RANKS],
        of_weaker.sum(axis=1) / xp.maximum(is_weaker.sum(axis=1), 1),
        of_weaker.max(axis=1),
        variance_left / (xp.where(is_weaker, scores.shares[None], 0).sum(axis=1) + 1e-9),
    ]

    # A thin dimension may be spread over many components. The residuals' spectrum gathers it.
    is_used = np.arange(len(loadings))[None] < regressors[_SPECTRA_AFTER, None]
    predicted = xp.where(is_used[:, None], loadings.T[None], 0) @ loadings
    residuals = (xp.diag(is_real)[None] - predicted) * inflation[_SPECTRA_AFTER, None, None]
    is_factor = _RANKS[None] < xp.minimum(_SPECTRA_AFTER, factors)[:, None]
    residuals += is_factor[:, None] * np.eye(COMPONENTS, dtype=np.float32)[None]
    widths = xp.sqrt(scores.shares)
    weighted = residuals[1::2] * xp.outer(widths, widths)[None]
    return [
        own,
        xp.log((xp.cumsum(own) + 0.01) / (_RANKS + 1)),
        *(xp.log(share + 0.003) for share in shares_left),
        xp.log(variance_left + 1e-6),
        factors >= _RANKS,
        *xp.maximum(descending_eigenvalues(residuals), 0),
        *xp.log(xp.maximum(descending_eigenvalues(weighted), 0) + 1e-6),
    ]


def _count_regressors(factors: Int[AnyArray, "..."]) -> Int[AnyArray, "..."]:
    """The constant, the factors, and their products in pairs."""
    return (factors + 1) * (factors + 2) // 2


def _loadings(scores: Scores, factors: Int[AnyArray, ""]) -> Float[AnyArray, "regressors ranks"]:
    """Each component's covariance with each regressor, made orthonormal to those before it.

    The regressors of p factors come before all others, so one Cholesky factor serves every p.
    """
    xp = namespace(scores)
    terms = xp.vstack([scores.present[None].astype(np.float32), scores.values.T])
    terms = np.ascontiguousarray(terms) if xp is np else terms
    later, earlier = np.tril_indices(1 + (int(factors) if xp is np else _FACTORS))
    # After the regressors come the components, each as its product with the constant.
    stacked = terms[np.r_[later, _RANKS + 1]]
    stacked *= terms[np.r_[earlier, 0 * _RANKS]]
    gram = stacked @ stacked.T / xp.maximum(scores.present.sum(), 1).astype(np.float32)

    # The last block of the factor is not read, and must only be positive definite.
    count = len(later)
    ridge = xp.where(np.arange(len(gram)) < count, 1e-3 + 3e-4 * xp.diag(gram), 1)
    return decomposed("cholesky", gram + xp.diag(ridge))[count:, :count].T


def rescaled_neighbors(scores: Scores) -> tuple[Float[AnyArray, "estimates"], Signs]:
    """Finds neighbours again with the thin components stretched, which they would else not see.

    Returns:
        The log likelihood estimates, and how much nearest neighbours differ in each component.
    """
    xp = namespace(scores)
    values, is_query = scores.values, scores.present[:_QUERIES]
    is_self = np.eye(len(is_query), len(values), dtype=bool)
    is_real = (values != 0).any(axis=0)
    most_k = min(_KS[-1], len(values) - 1)
    ks = xp.clip(scores.present.sum() - 2, 0, np.minimum(_KS, most_k))

    estimates, roughness = [], []
    for power in _POWERS:
        points = values * (scores.shares / xp.maximum(scores.shares[0], 1e-9))[None] ** power
        lengths = xp.where(scores.present, (points**2).sum(axis=1), 1e9)
        costs = xp.where(is_self, 1e9, (-2 * points[:_QUERIES]) @ points.T + lengths[None])
        squares = smallest(costs, most_k + 1) + lengths[:_QUERIES, None]
        log_radii = mean_of(xp.log(xp.maximum(squares, 1e-5)) / 2, is_query)
        inverses = log_radii[ks] - xp.cumsum(log_radii)[ks - 1] / xp.maximum(ks, 1)
        estimates.append(-xp.log(xp.clip(inverses, 1e-3, 10)))

        differences = values[:_QUERIES] - values[costs.argmin(axis=1)]
        roughness.append(xp.log(mean_of(differences**2, is_query) / 2 + 1e-3 + ~is_real))
    return xp.concatenate(estimates), roughness
