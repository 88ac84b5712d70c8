"""A matrix of rows as the kernels take it: dense or sparse, checked, and in floating point."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from lidjax.data.arrays import is_jax_sparse
from lidjax.data.limits import check_size
from lidjax.errors import InputError
from lidjax.kernels.backend import blocks, is_traced, on_cpu
from lidjax.kernels.frames import as_host_matrix
from lidjax.kernels.sparse import SparseMatrix, from_jax, from_scipy

Rows = Float[Array, "rows columns"] | SparseMatrix


@dataclasses.dataclass(frozen=True, eq=False)
class CheckedRows:
    """A matrix that needs no further check, with the mask and the metric that go with it."""

    matrix: Any = dataclasses.field(repr=False)
    mask: Bool[Any, "rows"] = dataclasses.field(repr=False)
    metric: str

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape


def checked_rows(x: Any, name: str = "x", mask: Any = None) -> Any:
    """`x` as a NumPy, JAX or SciPy matrix. Refuses a NaN or an infinity that Python can see."""
    if isinstance(x, CheckedRows):
        if mask is not x.mask and (x.metric != "euclidean" or not _keeps_all(x.mask)):
            raise InputError(
                f"{name} is an index with a mask or a metric of its own, which would be lost here. "
                "Pass the rows themselves."
            )
        return x.matrix
    is_plain = type(x) is np.ndarray and x.dtype != object
    if not (is_plain or isinstance(x, jax.Array | SparseMatrix) or is_traced(x)):
        with jax.ensure_compile_time_eval():
            x = as_host_matrix(x, name)
    if len(x.shape) != 2 or 0 in x.shape:
        raise InputError(
            f"{name} must be a 2-D array with a row for each point, but has shape {x.shape}. "
            "Reshape it to [rows, columns], with at least one of each."
        )
    if isinstance(x, SparseMatrix):
        return x
    if not any(jnp.issubdtype(x.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)):
        raise InputError(f"{name} must hold real numbers, but has type {x.dtype}. Convert it.")
    mask = checked_mask(mask, x.shape[0])
    if not is_traced(x, mask) and getattr(x, "is_fully_addressable", True):
        _refuse_non_finite(x, name, mask)
    return x


def checked_mask(mask: Any, length: int, name: str = "mask") -> Bool[Array, "length"]:
    """A boolean mask of this length. None keeps everything."""
    if mask is None:
        mask = np.ones(length, bool)
    refuse_masked_cells(mask, name)
    mask = mask if isinstance(mask, jax.Array) else np.asarray(mask)
    if mask.shape != (length,):
        raise InputError(f"{name} must have shape ({length},), but has shape {mask.shape}.")
    if mask.dtype != bool:
        raise InputError(f"{name} must be boolean, not {mask.dtype}. Pass `{name} != 0`.")
    return mask


def refuse_masked_cells(array: Any, name: str) -> None:
    """For an argument in which no value can be missing."""
    if np.ma.isMaskedArray(array) and np.ma.is_masked(array):
        raise InputError(
            f"{name} has masked cells, which hold no value. Give them one with `.filled(value)`."
        )


def refuse_traced(function: str, *arguments: Any) -> None:
    """For a function that works on the host. A dict of the user's may have keys of any kind."""
    if is_traced([argument for argument in arguments if not isinstance(argument, dict)]):
        raise InputError(
            f"{function} runs on the host, so it cannot read values that jit, vmap, grad or "
            "shard_map traces. Call it outside, and pass its result in as an argument."
        )


def stays_sparse(num_entries: float, shape: tuple[int, ...]) -> bool:
    """Whether a matrix with so many non-zeros is best multiplied as a sparse one on this device."""
    return num_entries <= blocks().max_sparse_density * shape[0] * shape[1]


def as_rows(x: Any, *, transpose: bool = False) -> Rows:
    """Checked rows in the faster of the two layouts, at least as wide as float32."""
    if isinstance(x, SparseMatrix):
        return x
    if is_jax_sparse(x):
        return from_jax(x)
    if sparse.issparse(x):
        if stays_sparse(x.nnz, x.shape):
            return from_scipy(x, transpose=transpose)
        x = x.toarray()
    dtype = jax.dtypes.canonicalize_dtype(np.float64 if x.dtype == np.float64 else np.float32)
    return x if x.dtype == dtype else x.astype(dtype)


def as_dense(x: Rows) -> Float[Array, "rows columns"]:
    """The rows with their zeros written out."""
    if isinstance(x, SparseMatrix):
        return jnp.zeros(x.shape, x.values.dtype).at[x.rows, x.columns].add(x.values)
    return x


def used_columns(x: sparse.csr_array) -> Int[np.ndarray, "used"]:
    """The columns that have an entry, or the first if none has."""
    check_size("columns", x.shape[1])
    is_used = np.zeros(x.shape[1], bool)
    is_used[x.indices if x.nnz else 0] = True
    return np.flatnonzero(is_used)


def without_empty_columns(x: Any) -> Any:
    """A SciPy matrix with only its `used_columns`. Any other matrix stays as it is."""
    if not sparse.issparse(x):
        return x
    x = sparse.csr_array(x)
    used = used_columns(x)
    return x if len(used) == x.shape[1] else x[:, used]


def rows_at(x: Any, indices: Int[Array | np.ndarray, "picked"]) -> Any:
    """Some rows of a checked matrix. Those of a host matrix stay on the host if they can."""
    if isinstance(x, np.ndarray) and not is_traced(indices):
        return x[np.asarray(indices)]
    if isinstance(x, np.ndarray | jax.Array):
        return jnp.asarray(x)[indices]
    if not sparse.issparse(x) or is_traced(indices):
        raise InputError("Sparse rows cannot be sampled under jit. Draw them first, as `queries`.")
    return sparse.csr_array(x)[np.asarray(indices)]


def shifted_to_origin(*matrices: Any, mask: Any = None) -> tuple[Any, ...]:
    """Moves host matrices together so that a large common offset costs no float32 digits.

    The shift is the point of the first matrix's bounding box nearest the origin, so none of its
    values grows. Anything that float32 holds exactly, or that is not on the host, stays.
    """
    if not all(map(outgrows_float32, matrices)):
        return matrices
    used = matrices[0] if mask is None or is_traced(mask) else matrices[0][np.asarray(mask)]
    used = used[np.isfinite(used).all(axis=1)]
    shift = np.clip(0.0, used.min(axis=0), used.max(axis=0)) if len(used) else 0.0
    return tuple(matrix - shift for matrix in matrices)


def jax_has_float64() -> bool:
    """Whether the user has turned on JAX's 64-bit numbers."""
    return jax.dtypes.canonicalize_dtype(np.float64) == np.float64


def outgrows_float32(x: Any) -> bool:
    """Whether these are host numbers that JAX would round on the way in."""
    if not isinstance(x, np.ndarray):
        return False
    widest = jax.dtypes.canonicalize_dtype(np.float64) if x.dtype == np.float64 else np.float32
    return not np.can_cast(x.dtype, widest)


def padded_size(size: int, least: int = 8) -> int:
    """One of a few sizes, so that a program compiled for it serves all sizes up to it.

    Small sizes double, and large ones grow by at most a quarter, since there memory counts.
    """
    power = 1 << (max(size, least) - 1).bit_length()
    step = power if size <= 32 * least else power // 8
    return max(-(-size // step) * step, least)


def stored(x: Rows) -> Array:
    """All the values of dense rows, or the entries of sparse ones."""
    return x.values if isinstance(x, SparseMatrix) else x


def map_values(x: Rows, f: Callable[..., Array], *per_row: Array) -> Rows:
    """Applies f(value, its row's item of each `per_row`) to the stored values. f keeps 0 at 0."""
    if isinstance(x, SparseMatrix):
        return dataclasses.replace(x, values=f(x.values, *(item[x.rows] for item in per_row)))
    return f(x, *(item[:, None] for item in per_row))


def row_sums(x: Rows, f: Callable[[Array], Array]) -> Float[Array, "rows"]:
    """The sum of f over each row's values. f keeps 0 at 0."""
    return x.sum_rows(f(x.values)) if isinstance(x, SparseMatrix) else f(x).sum(axis=1)


def row_peaks(x: Rows) -> Float[Array, "rows"]:
    """The largest magnitude in each row."""
    if isinstance(x, SparseMatrix):
        return jnp.zeros(x.shape[0], x.values.dtype).at[x.rows].max(jnp.abs(x.values))
    return jnp.abs(x).max(axis=1)


def _keeps_all(mask: Any) -> bool:
    return not is_traced(mask) and bool(np.all(np.asarray(mask)))


def _all_within(x: Any, limit: np.floating) -> bool:
    """Makes no copy: a mapped file is only read through, and an array on a GPU stays there."""
    if isinstance(x, jax.Array) and not on_cpu():
        with jax.ensure_compile_time_eval():
            return bool(jax.device_get(_largest_magnitude(x)) <= limit)
    with np.errstate(invalid="ignore"):
        return bool(np.asarray(x).max() <= limit and np.asarray(x).min() >= -limit)


@jax.jit
def _largest_magnitude(x: Array) -> Float[Array, ""]:
    return jnp.where(jnp.isnan(x), jnp.inf, jnp.abs(jnp.float32(x))).max()


def _refuse_non_finite(x: Any, name: str, mask: Any) -> None:
    limit = np.finfo(np.float32).max
    if sparse.issparse(x):
        entries = x.tocoo()
        bad = entries.row[~(np.abs(entries.data) <= limit)]
    elif _all_within(x, limit):
        return
    else:
        with np.errstate(invalid="ignore"):
            host = np.asarray(x)
            bad = np.flatnonzero(~((host.max(axis=1) <= limit) & (host.min(axis=1) >= -limit)))
    bad = np.unique(bad[np.asarray(mask)[bad]])
    if len(bad):
        others = f" (as do {len(bad) - 1} more)" if len(bad) > 1 else ""
        raise InputError(
            f"Row {bad[0]} of {name} holds a NaN, a masked cell, an infinity or a number beyond "
            f"float32{others}. Fill in or remove such rows."
        )
