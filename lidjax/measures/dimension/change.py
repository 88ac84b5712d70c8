"""The difference in dimension between two representations of the same rows."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from lidjax.errors import InputError
from lidjax.kernels.backend import is_traced
from lidjax.kernels.neighbors import as_index
from lidjax.kernels.sharding import on_any_mesh
from lidjax.measures.dimension import dimension
from lidjax.measures.dimension.arrays import mean_of
from lidjax.measures.dimension.result import Dimension
from lidjax.measures.host import library_of, on_host

# The share of their own intervals by which two estimates of one dimension differ, at most, in 98%
# of the pairs of layers that the calibration held out: if their curves are alike, and if unlike.
_UNSHARED_IF_ALIKE, _UNSHARED_IF_UNLIKE = 0.25, 0.7
_UNLIKE = 0.2  # The root mean square of the difference between the logs of two curves.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class DimensionChange:
    """How the dimension of some rows differs between two layers, checkpoints or models.

    Attributes:
        value: The dimension after, less that before.
        interval: Its 95% interval. If it excludes 0, the change is real, even where the two
            estimates' own intervals overlap.
        before: The first estimate.
        after: The second.

    Example:
        >>> import numpy as np, lidjax
        >>> x = np.random.default_rng(0).normal(size=(500, 8))
        >>> round(float(lidjax.dimension_change(x, x[:, :5]).value))
        -3
    """

    value: Float[Array, ""]
    interval: Float[Array, "2"]
    before: Dimension
    after: Dimension


@on_any_mesh
def dimension_change(
    before: Any, after: Any, *, mask: Any = None, metric: str = "euclidean"
) -> DimensionChange:
    """The difference in dimension between two representations of the same rows, with its interval.

    Most of the interval of `dimension` is doubt about a bias, which two layers on the same rows
    largely share. This paired interval keeps only the part that they do not share, which is smaller
    the more alike their curves are. Works under `jit` and `vmap`, as `dimension` does.

    Args:
        before: [rows, columns], or what `dimension` or `by_layer` found for them.
        after: Likewise. It has the same rows, and may have other columns.
        mask: [rows], False for rows to leave out of both.
        metric: As in `dimension`.

    Example:
        >>> import numpy as np, lidjax
        >>> x = np.random.default_rng(0).normal(size=(500, 8))
        >>> low, high = lidjax.dimension_change(x, np.tanh(x)).interval
        >>> bool(low < 0 < high)
        True
    """
    given = (before, after)
    counts = [as_index(x, mask, metric).shape[0] for x in given if not isinstance(x, Dimension)]
    if len(set(counts)) > 1:
        raise InputError(
            f"before has {counts[0]:,} rows, but after has {counts[1]:,}. A paired interval needs "
            "the same rows in both. For other rows, compare the two intervals of dimension."
        )
    first, second = (
        x if isinstance(x, Dimension) else dimension(x, mask=mask, metric=metric) for x in given
    )
    if is_traced(first, second):
        return DimensionChange(*_difference(first, second), first, second)
    return DimensionChange(*on_host(_difference, first, second), first, second)


def _difference(first: Dimension, second: Dimension) -> tuple[Float[Any, ""], Float[Any, "2"]]:
    xp = library_of(first, second)

    # At k = 1 the curve is too noisy to compare.
    differences = xp.log(second.curve[1:] / first.curve[1:])
    distance = xp.sqrt(mean_of(differences**2, xp.isfinite(differences)))
    unlikeness = xp.tanh(distance / _UNLIKE)
    unshared = _UNSHARED_IF_ALIKE + unlikeness * (_UNSHARED_IF_UNLIKE - _UNSHARED_IF_ALIKE)

    values = xp.stack([first.value, second.value])
    reaches = xp.diff(xp.log(xp.stack([first.interval, second.interval])))[:, 0] / 2
    change = values[1] - values[0]
    of_unshared_bias = unshared * xp.linalg.norm(reaches * values)
    of_shared_bias = reaches.mean() * change  # It still scales the difference.
    margin = xp.hypot(of_unshared_bias, of_shared_bias)
    interval = xp.stack([change - margin, change + margin]).astype(np.float32)
    return change, interval
