"""The effective rank for `lidjax.measure`: it compiles nothing, and takes features of any size."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import sparse

from lidjax.data.dataset import Features
from lidjax.kernels.rows import used_columns, without_empty_columns
from lidjax.kernels.threads import slices
from lidjax.measures.spectrum import exponential_of_entropy

# The eigenvalues take time as the cube of the matrix's shorter side. Sparse rows are searched much
# faster than dense ones, so less time is fair for them.
_LONGEST_DENSE_SIDE = 4096
_LONGEST_SPARSE_SIDE = 2048
_MOST_PRODUCTS = 2**36  # About a second on two cores.
_RANKME_ROWS = 25_600  # The sample that RankMe's authors take.
_MAX_SPARSE_DENSITY = 0.05
_VALUES_AT_ONCE = 2**23


def effective_rank_on_host(x: Features) -> tuple[float, int]:
    """The effective rank, and the number of rows behind it: all, or else a random sample."""
    num_rows = _affordable_rows(x)
    if num_rows < x.shape[0]:
        sample = np.random.default_rng(0).choice(x.shape[0], num_rows, replace=False)
        x = x[np.sort(sample)]
    x = without_empty_columns(x)
    squares = np.linalg.eigvalsh(_column_products(x if x.shape[0] >= x.shape[1] else x.T))
    return float(exponential_of_entropy(np.sqrt(squares.clip(min=0)))), num_rows


def _affordable_rows(x: Features) -> int:
    num_rows, num_columns = x.shape
    longest_side = _LONGEST_DENSE_SIDE
    if isinstance(x, sparse.csr_array):
        num_columns, longest_side = len(used_columns(x)), _LONGEST_SPARSE_SIDE
    if num_columns > longest_side:
        return min(num_rows, longest_side)
    return min(num_rows, max(_RANKME_ROWS, _MOST_PRODUCTS // num_columns**2))


def _column_products(x: Any) -> Float[np.ndarray, "columns columns"]:
    """XᵀX. In float64, its eigenvalues give the singular values as well as float32 holds them."""
    num_rows, num_columns = x.shape
    if sparse.issparse(x):
        x = sparse.csr_array(x, dtype=np.float64)
        if x.nnz < _MAX_SPARSE_DENSITY * num_rows * num_columns:
            return (x.T @ x).toarray()
    products = np.zeros((num_columns, num_columns))
    for rows in slices(num_rows, _VALUES_AT_ONCE // num_columns):
        block = x[rows].toarray() if sparse.issparse(x) else np.asarray(x[rows], np.float64)
        products += block.T @ block
    return products
