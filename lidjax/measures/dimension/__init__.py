"""The intrinsic dimension of a set of rows, in one call.

A call draws a sample (sample.py, order.py), and measures its neighbourhoods and its principal
components (survey.py, near_copies.py, components.py). It turns those into simple estimates and
clues (features.py, tangents.py), and weighs them with a fitted model (calibration.py).
"""

import functools
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from lidjax.errors import InputError
from lidjax.kernels.backend import is_traced
from lidjax.kernels.neighbors import as_index, knn
from lidjax.kernels.sharding import on_any_mesh
from lidjax.kernels.threads import one_blas_thread
from lidjax.measures.dimension import calibration
from lidjax.measures.dimension.arrays import AnyArray, map_alike
from lidjax.measures.dimension.curve import curve_over_scales, plateau
from lidjax.measures.dimension.features import features
from lidjax.measures.dimension.result import MAX_CALIBRATED, MIN_ROWS, Dimension
from lidjax.measures.dimension.sample import MAX_ROWS, draw_sample
from lidjax.measures.dimension.survey import Survey, survey
from lidjax.measures.host import library_of

__all__ = ["Dimension", "dimension"]


@on_any_mesh
def dimension(x: Any, *, mask: Any = None, metric: str = "euclidean") -> Dimension:
    """The intrinsic dimension of the rows of `x`: in how many directions they vary locally.

    Every simple estimator is biased by borders, curvature, noise or ties. This one computes many
    of them at several scales, and combines them with a small model that was fitted on random
    clouds and transformed images of known dimension. Copies and near copies of a row count once,
    and at most 32,768 rows are read. The order of the rows does not matter, nor whether they are
    sparse. Works under `jit` and `vmap` on dense rows, and has no gradient: use `lid` for that.

    Args:
        x: [rows, columns], dense or sparse, or an `index`. It needs at least 6 rows.
        mask: [rows], False for rows to leave out, such as padding.
        metric: "euclidean", "cosine", "jaccard" or "precomputed", as in `knn`.

    Returns:
        The value, its interval, the curve over scales, and notes on what limits the estimate.

    Example:
        >>> import numpy as np, lidjax
        >>> rng = np.random.default_rng(0)
        >>> x = rng.normal(size=(1000, 12)) @ rng.normal(size=(12, 100))
        >>> round(float(lidjax.dimension(x).value))
        12
    """
    checked = as_index(x, mask, metric)
    x, mask, metric = checked.matrix, checked.mask, checked.metric
    available = x.shape[0] if is_traced(mask) else np.count_nonzero(mask)
    if available < MIN_ROWS:
        raise InputError(
            f"dimension needs at least {MIN_ROWS} rows, but there are {available}. Give it more."
        )

    is_dense = isinstance(x, np.ndarray | jax.Array)
    if not is_traced(x, mask) and (is_dense or sparse.issparse(x)):
        # Known rows stay known inside a caller's jit. The products are too short to share.
        with jax.core.eval_context(), one_blas_thread():
            try:
                return jax.device_put(_estimate(jax.device_get(x), jax.device_get(mask), metric))
            except InputError:  # It names a row of the sample. This names the caller's own.
                knn(x, 1, queries=x[:1], mask=mask, metric=metric)
                raise
    if not is_dense:
        raise InputError(
            "Sparse rows cannot be sampled under jit. Make them dense, or call dimension outside."
        )
    return _estimate_traced(jax.lax.stop_gradient(x), mask, metric)


def _estimate(x: Any, mask: Bool[AnyArray, "rows"], metric: str) -> Dimension:
    xp = library_of(x, mask)
    sample, collapsed = draw_sample(x, mask, metric)
    surveyed, of_few_rows = survey(sample)
    curve = xp.asarray(curve_over_scales(surveyed.fine))
    k, level = map(xp.asarray, plateau(surveyed.fine))
    rows = sample.used.sum()

    value, low, high = xp.exp(xp.stack(map_alike(_log_dimension, surveyed, of_few_rows))).T
    high = xp.where(value > MAX_CALIBRATED, np.inf, high)
    estimates = xp.minimum(xp.stack([value, low, high]), x.shape[1])  # The number of columns.
    known = (rows >= MIN_ROWS) & xp.isfinite(curve).any()
    estimates, from_few_rows = xp.where(known, estimates, np.nan).astype(np.float32).T
    return Dimension(
        value=estimates[0],
        interval=estimates[1:],
        curve=curve.astype(np.float32),
        k=k.astype(np.int32),
        level=level,
        rows=xp.asarray(rows, np.int32),
        sampled=(xp.asarray(mask).sum() > MAX_ROWS) & (rows == MAX_ROWS),
        ties=surveyed.fine.ties[:4].mean().astype(np.float32),
        near_copies=xp.round(rows * surveyed.near_copies).astype(np.int32),
        collapsed=xp.asarray(collapsed, np.float32),
        from_few_rows=from_few_rows[0],
    )


def _log_dimension(surveyed: Survey) -> Float[AnyArray, "3"]:
    return calibration.log_dimension(calibration.shipped(), features(surveyed))


@functools.partial(jax.jit, static_argnames="metric")
def _estimate_traced(x: jax.Array, mask: Bool[AnyArray, "rows"], metric: str) -> Dimension:
    with jax.default_matmul_precision("highest"):  # An accelerator would otherwise round.
        return _estimate(x, mask, metric)
