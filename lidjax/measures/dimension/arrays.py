"""Rows that Python can see stay in NumPy or SciPy, so that nothing compiles.

Traced rows go through the same code with `jax.numpy`.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from lidjax.kernels.backend import is_traced, loop_instead_of_vmap_on_cpu, symmetric_eigenvalues

AnyArray = np.ndarray | jax.Array


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any array is traced, and NumPy otherwise."""
    return jnp if is_traced(*arrays) else np


def scaled_to_one(values: Any) -> Any:
    """Scales a matrix, or each of a stack of them, so that no square overflows or vanishes."""
    xp = namespace(values)
    if isinstance(values, AnyArray):
        each: dict[str, Any] = {"axis": (-2, -1), "keepdims": True, "initial": 0}
        peak = xp.maximum(values.max(**each), -values.min(**each))
    else:
        peak = abs(values.data).max(initial=0)
    return values / xp.where(peak > 0, peak, 1)


def mean_of(values: AnyArray, counted: Bool[AnyArray, "rows ..."]) -> AnyArray:
    """Over the first axis, and 0 where nothing is counted."""
    xp = namespace(values, counted)
    counted = counted.reshape(counted.shape + (1,) * (values.ndim - counted.ndim))
    return xp.where(counted, values, 0).sum(axis=0) / xp.maximum(counted.sum(axis=0), 1)


def quantile_of(values: AnyArray, counted: Bool[AnyArray, "rows"], share: float = 0.5) -> AnyArray:
    """The value with this share of the others below it, and 0 if nothing is counted."""
    xp = namespace(values, counted)
    place = (share * xp.maximum(counted.sum() - 1, 0)).astype(np.int32)
    return xp.where(counted.any(), xp.sort(xp.where(counted, values, np.inf))[place], 0)


def smallest(values: Float[AnyArray, "rows n"], count: int) -> Float[AnyArray, "rows count"]:
    """So many of each row's values, ascending."""
    if is_traced(values):
        return -jax.lax.top_k(-values, count)[0]
    return np.sort(values, axis=1)[:, :count]


def descending_eigenvalues(matrices: Float[AnyArray, "count n n"]) -> Float[AnyArray, "count n"]:
    of_each: Callable = (
        jax.vmap(symmetric_eigenvalues) if is_traced(matrices) else np.linalg.eigvalsh
    )
    return of_each(matrices)[:, ::-1]


def decomposed(name: str, matrix: Float[AnyArray, "n n"]) -> Any:
    """`linalg.eigh` or `linalg.cholesky`. Under `vmap`, a CPU takes one matrix at a time."""
    decompose = getattr(namespace(matrix).linalg, name)
    if not is_traced(matrix):
        return decompose(matrix)
    return loop_instead_of_vmap_on_cpu(lambda: decompose(matrix))
