"""Brings the arrays of other libraries to the host."""

from typing import Any

import numpy as np
from scipy import sparse

from lidjax.errors import InputError


def from_torch(array: Any) -> Any:
    """A torch tensor as a NumPy or SciPy array. Anything else is returned as it is."""
    if not hasattr(type(array), "is_floating_point"):
        return array
    tensor = array.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # NumPy has no bfloat16.
    if "sparse" not in str(tensor.layout):
        return tensor.numpy()
    entries = tensor.to_sparse_coo().coalesce()
    return sparse.coo_array(
        (entries.values().numpy(), tuple(entries.indices().numpy())), shape=tuple(entries.shape)
    )


def is_jax_sparse(array: Any) -> bool:
    """Whether it is a BCOO or BCSR matrix, found out without importing those, which is slow."""
    return hasattr(type(array), "nse")  # A DataFrame has its columns as attributes.


def as_host_array(array: Any) -> np.ndarray | sparse.sparray:
    """A list, or a NumPy, JAX or torch array, as NumPy's. A sparse matrix stays sparse.

    A masked cell becomes NaN, so it is refused or counts as missing wherever a NaN does.
    """
    array = from_torch(array)
    if is_jax_sparse(array):  # Its padding lies out of bounds.
        entries = array.to_bcoo() if hasattr(array, "to_bcoo") else array
        indices, values = np.asarray(entries.indices), np.asarray(entries.data)
        real = (indices < entries.shape).all(axis=1)
        return sparse.coo_array((values[real], tuple(indices[real].T)), shape=entries.shape)
    if sparse.issparse(array):
        return array
    try:
        return _with_nan_where_masked(array)
    except ValueError as error:
        raise InputError("The rows differ in length. Give a rectangular array.") from error


def _with_nan_where_masked(array: Any) -> np.ndarray:
    """`np.asarray` would read the numbers that lie under a mask."""
    if isinstance(array, list | tuple) and any(map(np.ma.isMaskedArray, array)):
        array = np.ma.stack(array)
    if not (np.ma.isMaskedArray(array) and np.ma.is_masked(array)):
        return np.asarray(array)
    is_numeric = array.dtype.kind in "biuf"
    dtype = np.promote_types(array.dtype, np.float32) if is_numeric else np.dtype(object)
    return np.asarray(np.ma.filled(array.astype(dtype), np.nan))
