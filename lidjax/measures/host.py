"""Lets one formula run in NumPy or in JAX.

On a few thousand nodes NumPy is done in a millisecond, while JAX takes a tenth of a second to trace
and compile. So a plain call on small arrays stays on the host.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from lidjax.kernels.backend import is_traced
from lidjax.kernels.sharding import count_shards
from lidjax.kernels.sparse import SparseMatrix

Result = TypeVar("Result")

_MOST_VALUES = 2**18  # In one array. With more, repeated calls are clearly faster when compiled.


def library_of(*trees: Any) -> Any:
    """`jax.numpy` if any array in these is JAX's, traced or not, and NumPy otherwise."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def for_products(matrix: Any) -> Any:
    """A dense or sparse matrix whose `@` stays in NumPy if the matrix is on the host."""
    if isinstance(matrix, SparseMatrix) and library_of(matrix) is np:
        return sparse.csr_array((matrix.values, matrix.columns, matrix.offsets), matrix.shape)
    return matrix


def without_gradient(array: Any) -> Any:
    return jax.lax.stop_gradient(array) if is_traced(array) else array


def is_at_hand(*trees: Any) -> bool:
    """Whether NumPy can read these arrays: they are not traced, nor shared among devices."""
    return not is_traced(*trees) and count_shards() == 1


def suits_host(*trees: Any) -> bool:
    """Whether these arrays are at hand, and small."""
    sizes = (getattr(leaf, "size", 1) for leaf in jax.tree.leaves(trees))
    return is_at_hand(*trees) and max(sizes, default=0) <= _MOST_VALUES


def on_host(formula: Callable[..., Result], *arrays: Any, **named_arrays: Any) -> Result:
    """`formula` on NumPy's view of the arrays, with the result as JAX arrays.

    As in JAX, a division by zero gives no warning.
    """
    arrays, named_arrays = jax.tree.map(np.asarray, (arrays, named_arrays))
    with np.errstate(all="ignore"):
        result = formula(*arrays, **named_arrays)
    with jax.core.eval_context():
        return jax.device_put(result)
