"""The inner products of sparse rows, at a cost that follows the columns that two rows share.

The few columns that many rows use are multiplied as dense matrices. For each other column, an
entry of a query meets only the rows that are listed under that column.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

from lidjax.kernels.backend import blocks

# A dense term takes a hundredth of the time of a listed one, and two rows share a column with the
# square of this chance. It also keeps the dense part within ten values for each stored one.
_LEAST_COMMON_SHARE = 0.1

Block = Float[np.ndarray, "queries rows"]


class Split(NamedTuple):
    """A sparse matrix, as its common columns and its rare ones."""

    common: Float[np.ndarray, "rows common"]
    rare: sparse.csr_array


def split(queries: sparse.csr_array, rows: sparse.csr_array) -> tuple[Split, Split]:
    """Both matrices, split at the same columns."""
    is_common = np.minimum(_column_shares(queries), _column_shares(rows)) > _LEAST_COMMON_SHARE
    common, rare = np.flatnonzero(is_common), np.flatnonzero(~is_common)
    split_rows = Split(rows[:, common].toarray(), rows[:, rare])
    if queries is rows:
        return split_rows, split_rows
    return Split(queries[:, common].toarray(), queries[:, rare]), split_rows


def _column_shares(matrix: sparse.csr_array) -> Float[np.ndarray, "columns"]:
    return np.bincount(matrix.indices, minlength=matrix.shape[1]) / max(matrix.shape[0], 1)


def in_blocks(
    queries: Split, rows: Split, first_query: int, tile: slice
) -> Iterator[tuple[slice, Block]]:
    """Slices of the queries from `first_query` on, each with its products with a tile of rows."""
    block_size = 16 * blocks().tile ** 2  # Its products and their listed terms, together.
    dense_columns = rows.common[tile].T.copy()
    lists = _lists_by_column(rows.rare[tile])
    starts, columns = queries.rare.indptr[first_query:], queries.rare.indices

    terms = np.diff(lists.indptr).take(columns[starts[0] :])
    terms_before = np.append(0, terms.cumsum()).take(starts[:-1] - starts[0])
    size_before = terms_before + lists.shape[1] * np.arange(len(terms_before))
    firsts = first_query + np.flatnonzero(np.diff(size_before // block_size, prepend=-1))

    for start, stop in itertools.pairwise([*firsts, len(queries.common)]):
        products = _listed_products(queries.rare, slice(start, stop), lists)
        if len(dense_columns):
            products += queries.common[start:stop] @ dense_columns
        yield slice(start, stop), products


def _lists_by_column(tile: sparse.csr_array) -> sparse.csr_array:
    """The transpose, with the 32-bit indices that SciPy copies fastest."""
    by_column = tile.tocsc()
    indices, starts = by_column.indices.astype(np.int32), by_column.indptr.astype(np.int32)
    return sparse.csr_array((by_column.data, indices, starts), tile.shape[::-1])


def _listed_products(queries: sparse.csr_array, asked: slice, lists: sparse.csr_array) -> Block:
    """`queries[asked] @ lists`, five times as fast as SciPy's product, whose result is sparse."""
    starts = queries.indptr[asked.start : asked.stop + 1]
    entries = slice(starts[0], starts[-1])
    terms = lists[queries.indices[entries]]
    terms.data *= queries.data[entries].repeat(np.diff(terms.indptr))
    # A query's row holds the lists of all its entries, and `toarray` sums the repeated places.
    by_query = terms.data, terms.indices, terms.indptr.take(starts - starts[0])
    return sparse.csr_array(by_query, (len(starts) - 1, lists.shape[1])).toarray()
