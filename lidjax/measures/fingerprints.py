"""Tells equal rows from distinct ones in one pass, however they are stored."""

from typing import Any

import numpy as np
from jaxtyping import Int, UInt32, UInt64
from scipy import sparse

from lidjax.kernels.threads import in_parallel, slices
from lidjax.measures.host import library_of

_BYTES_AT_ONCE = 2**21  # Smaller blocks make the threads wait for each other.
_GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)


def count_copies(x: Any) -> int:
    """How many rows equal some other row."""
    if sparse.issparse(x):
        x = sparse.csr_array(x, copy=True)
        x.sum_duplicates()
    _, counts = np.unique(keys_of(x if sparse.issparse(x) else np.asarray(x)), return_counts=True)
    return int(counts[counts > 1].sum())


def keys_of(x: Any) -> UInt64[Any, "rows"]:
    """Each row's fingerprint as one number, which only the host has room for."""
    low, high = fingerprints(x)
    return high.astype(np.uint64) << 32 | low


def fingerprints(x: Any) -> UInt32[Any, "2 rows"]:
    """64 bits for each row. Sums of whole numbers are exact, so equal rows get equal ones."""
    if sparse.issparse(x):
        terms = words_of(x.data)[None] * _multipliers(x.indices)
        totals = np.cumsum(np.pad(terms, ((0, 0), (1, 0))), axis=1, dtype=np.uint32)
        return np.diff(totals[:, x.indptr], axis=1)

    xp = library_of(x)
    multipliers = _multipliers(np.arange(x.shape[1]))

    def of_rows(rows: Any) -> Any:
        words = words_of(rows)
        return xp.stack([xp.einsum("ij,j->i", words, each) for each in multipliers])

    if xp is not np:
        return of_rows(x)
    bytes_per_row = max(x.itemsize, 4) * x.shape[1]
    blocks = (x[some] for some in slices(len(x), _BYTES_AT_ONCE // bytes_per_row))
    return np.hstack(list(in_parallel(of_rows, blocks)))


def words_of(values: Any) -> UInt32[Any, "..."]:
    """32 mixed bits for each value, and 0 for 0. If float32 holds it, its type does not matter."""
    xp = library_of(values)
    if values.dtype.itemsize not in (4, 8):  # No measure sees more digits than float64 has.
        values = values.astype(np.float32 if values.dtype.itemsize < 4 else np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        # This turns -0 into 0. Adding 0 is faster, but a compiler would leave it out.
        values = values + 0 if xp is np else xp.where(values == 0, 0, values)
        rounded = xp.asarray(values, np.float32)
        bits = rounded.view(np.uint32)
        if values.dtype != np.float32:
            bits += _words_of_change(values, rounded.astype(values.dtype))
    return _mixed(bits)


def _words_of_change(values: Any, rounded: Any) -> UInt32[Any, "..."]:
    """32 mixed bits for what rounding changed, or 0 for nothing. It overwrites NumPy's values."""
    if values.dtype.itemsize == 4:
        return _mixed(values.view(np.uint32) - rounded.view(np.uint32))
    changes = values.view(np.uint64)
    changes -= rounded.view(np.uint64)
    changes *= _GOLDEN_STEP  # Every bit then reaches the upper half.
    changes >>= 32
    return changes.astype(np.uint32)


def _multipliers(columns: Int[np.ndarray, "columns"]) -> UInt32[Any, "2 columns"]:
    numbers = 2 * columns.astype(np.uint32)[None] + np.array([[1], [2]], np.uint32)
    return _mixed(_mixed(numbers)) | np.uint32(1)


def _mixed(bits: UInt32[Any, "..."]) -> UInt32[Any, "..."]:
    mixed = bits >> 16
    mixed ^= bits
    mixed *= np.uint32(0x85EBCA77)
    mixed ^= mixed >> 15
    return mixed
