"""Rows that Python can see stay in NumPy or SciPy, so that nothing compiles.

Traced rows go through the same code with `jax.numpy`.
"""

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # It loads scipy.linalg only when that is used.
from jaxtyping import Bool, Float

from lidjax.kernels.backend import is_traced, loop_instead_of_vmap_on_cpu, symmetric_eigenvalues
from lidjax.kernels.threads import slices
from lidjax.measures.host import library_of

AnyArray = np.ndarray | jax.Array

_ROWS_AT_ONCE = 64


def map_alike(work: Callable, *items: Any) -> list[Any]:
    """`work` on each item. Traced items have the same shapes, and share one compiled program."""
    if not is_traced(items):
        return [work(item) for item in items]
    results = jax.lax.map(work, jax.tree.map(lambda *arrays: jnp.stack(arrays), *items))
    return [jax.tree.map(operator.itemgetter(i), results) for i in range(len(items))]


def only_if(condition: Bool[Any, ""], compute: Callable[[], Any], otherwise: Any) -> Any:
    """`compute()`, which takes no time unless the condition holds."""
    if is_traced(condition):
        return jax.lax.cond(condition, compute, lambda: otherwise)
    return compute() if condition else otherwise


def scaled_to_one(values: Any) -> Any:
    """Scales a matrix, or each of a stack of them, so that no square overflows or vanishes."""
    xp = library_of(values)
    if isinstance(values, AnyArray):
        each: dict[str, Any] = {"axis": (-2, -1), "keepdims": True, "initial": 0}
        peak = xp.maximum(values.max(**each), -values.min(**each))
    else:
        peak = abs(values.data).max(initial=0)
    return values / xp.where(peak > 0, peak, 1)


def mean_of(values: AnyArray, counted: Bool[AnyArray, "rows ..."]) -> AnyArray:
    """Over the first axis, and 0 where nothing is counted."""
    xp = library_of(values, counted)
    counted = counted.reshape(counted.shape + (1,) * (values.ndim - counted.ndim))
    return xp.where(counted, values, 0).sum(axis=0) / xp.maximum(counted.sum(axis=0), 1)


def quantile_of(values: AnyArray, counted: Bool[AnyArray, "rows"], share: float = 0.5) -> AnyArray:
    """The value with this share of the others below it, and 0 if nothing is counted."""
    xp = library_of(values, counted)
    place = (share * xp.maximum(counted.sum() - 1, 0)).astype(np.int32)
    return xp.where(counted.any(), xp.sort(xp.where(counted, values, np.inf))[place], 0)


def smallest(values: Float[AnyArray, "rows n"], count: int) -> Float[AnyArray, "rows count"]:
    """So many of each row's values, ascending."""
    if is_traced(values):
        return -jax.lax.top_k(-values, count)[0]
    blocks = (np.partition(values[some], count - 1) for some in slices(len(values), _ROWS_AT_ONCE))
    return np.vstack([np.sort(block[:, :count]) for block in blocks])


def descending_eigenvalues(matrices: Float[AnyArray, "count n n"]) -> Float[AnyArray, "count n"]:
    of_each: Callable = (
        jax.vmap(symmetric_eigenvalues) if is_traced(matrices) else np.linalg.eigvalsh
    )
    return of_each(matrices)[:, ::-1]


def eigenvectors(matrix: Float[AnyArray, "n n"]) -> tuple[AnyArray, AnyArray]:
    """The eigenvalues, ascending, and their vectors. Under `vmap`, a CPU takes one at a time."""
    if is_traced(matrix):
        return loop_instead_of_vmap_on_cpu(lambda: jax.scipy.linalg.eigh(matrix))
    return scipy.linalg.eigh(matrix, driver="evd", check_finite=False)


def whitened(
    values: Float[AnyArray, "n columns"], covariances: Float[AnyArray, "n n"]
) -> Float[AnyArray, "n columns"]:
    """The values, divided by the Cholesky factor of the covariances."""

    def compute(linalg: Any) -> AnyArray:
        factor = linalg.cholesky(covariances, lower=True, check_finite=False)
        return linalg.solve_triangular(factor, values, lower=True, check_finite=False)

    if is_traced(values, covariances):
        return loop_instead_of_vmap_on_cpu(lambda: compute(jax.scipy.linalg))
    return compute(scipy.linalg)
