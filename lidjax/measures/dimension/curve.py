"""The plain estimate at each scale, and where it levels off."""

import numpy as np
from jaxtyping import Bool, Float, Int

from lidjax.measures.dimension.arrays import AnyArray
from lidjax.measures.dimension.features import KS, mean_log_ratios
from lidjax.measures.dimension.survey import View
from lidjax.measures.estimators import TIE
from lidjax.measures.host import library_of

_KS = np.array(KS)
_SMALLEST_K = 4  # Below it, the curve is too noisy to look level.
_MIN_ROWS_PER_NEIGHBOR = 8  # With fewer, a neighbourhood is no longer local.
_MAX_TIED = 0.02  # Of the neighbours, the share that may be as far away as the last.
_LEVEL = 1.12  # Over three successive values of k, the greatest estimate over the least.


def curve_over_scales(view: View) -> Float[AnyArray, "ks"]:
    xp = library_of(view)
    inverses = mean_log_ratios(view)
    known = (inverses > TIE) & (view.reach > _KS)
    return xp.where(known, 1 / xp.maximum(inverses, TIE), np.nan)


def plateau(view: View) -> tuple[Int[AnyArray, ""], Bool[AnyArray, ""]]:
    """The smallest untied k from which the curve is level, or else the steadiest; and which."""
    xp = library_of(view)
    local = (_KS >= _SMALLEST_K) & (view.rows >= _KS * _MIN_ROWS_PER_NEIGHBOR)
    local &= view.reach > _KS
    largest_k = xp.where(local, _KS, _SMALLEST_K).max()
    curve = xp.where(local, curve_over_scales(view), np.nan)

    # Each k is judged on three points from it on, or on the last three.
    starts = xp.minimum(np.arange(len(KS)), (largest_k >= _KS).sum() - 3)
    windows = curve[starts[:, None] + np.arange(3)[None]]
    spreads = xp.nan_to_num(windows.max(axis=1) / windows.min(axis=1), nan=np.inf)

    # If each neighbour ties the one before with chance t, then t / (1 - t) of them tie the last.
    chances = view.ties[_KS - 1]
    tied = local & (chances > _MAX_TIED * _KS * (1 - chances))
    # If ties touch every k, the largest averages best over them.
    allowed = (local & (xp.where(tied, _KS, 0).max() < _KS)) | (largest_k == _KS)

    # All level spreads rank the same, so the smallest such k wins.
    ranks = xp.where(allowed, xp.clip(spreads, _LEVEL, 1e9), np.inf)
    best = ranks.argmin()
    return xp.asarray(_KS)[best], spreads[best] <= _LEVEL
