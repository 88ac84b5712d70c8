"""A sparse matrix whose products are fast under `jit` and `vmap`, with derivatives of any order."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from lidjax.kernels import products
from lidjax.kernels.products import Pattern, Transpose

_ENTRIES_MULTIPLE = 960  # Most numbers of cores divide it.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseMatrix:
    """A matrix in compressed sparse row (CSR) form.

    Attributes:
        values: The value of each entry, sorted by row. Padding entries have the value 0.
        rows: The row of each entry.
        columns: The column of each entry.
        offsets: Where each row's entries start.
        shape: The numbers of rows and columns.
        widest: An upper bound on the number of entries in a row.
        transpose: The entries sorted by column, which speeds up the gradient of a product.
        sampled_from: If the entries are a sample of a larger matrix's, the size of each row there.
    """

    values: Float[Array, "entries"]
    rows: Int[Array, "entries"]
    columns: Int[Array, "entries"]
    offsets: Int[Array, "rows+1"]
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})
    widest: int = dataclasses.field(metadata={"static": True})
    transpose: Transpose | None = None
    sampled_from: Float[Array, "rows"] | None = None

    @property
    def pattern(self) -> Pattern:
        """Where the entries are, without their values."""
        return Pattern(self.rows, self.columns, self.offsets, self.shape, self.transpose)

    def with_values(self, values: Float[Array, "entries"]) -> Self:
        """The same entries with other values."""
        return dataclasses.replace(self, values=values)

    def transposed(self) -> "SparseMatrix":
        """The transposed matrix, for one that has its `transpose`."""
        assert self.transpose is not None
        order = jnp.asarray(self.transpose.order)
        inverse_order = jnp.zeros_like(order).at[order].set(jnp.arange(len(order), dtype=jnp.int32))
        return SparseMatrix(
            values=jnp.asarray(self.values)[order],
            rows=jnp.asarray(self.columns)[order],
            columns=self.transpose.rows,
            offsets=self.transpose.offsets,
            shape=(self.shape[1], self.shape[0]),
            widest=self.shape[0],
            transpose=Transpose(inverse_order, self.columns, self.offsets),
        )

    def __matmul__(self, dense: Float[Array, "columns width"]) -> Float[Array, "rows width"]:
        return products.matmul(self.pattern, self.values, dense)

    def sum_rows(self, values: Float[Array, "entries ..."]) -> Float[Array, "rows ..."]:
        """Sums the given values, one for each entry, within each row."""
        return jax.ops.segment_sum(values, self.rows, self.shape[0], indices_are_sorted=True)

    def inner_products(
        self, left: Float[Array, "rows width"], right: Float[Array, "columns width"]
    ) -> Float[Array, "entries"]:
        """left @ right.T, at the entries only."""
        return products.sampled_matmul(self.pattern, left, right)

    def padded_rows(
        self, rows: Int[Array, "*picked"]
    ) -> tuple[Int[Array, "*picked widest"], Float[Array, "*picked widest"]]:
        """The columns and values of some rows, padded with zeros just past the last column."""
        entries = self.offsets[rows][..., None] + jnp.arange(self.widest)
        is_real = entries < self.offsets[rows + 1][..., None]
        columns = jnp.where(is_real, self.columns[entries], self.shape[1])
        values = jnp.where(is_real, self.values[entries], 0)
        return columns, values

    def picked_rows(self, rows: Int[Array, "picked"]) -> "SparseMatrix":
        """Some rows as a matrix, for products only: its padding repeats the last column."""
        columns, values = self.padded_rows(rows)
        return SparseMatrix(
            values=values.ravel(),
            rows=jnp.arange(values.size, dtype=jnp.int32) // self.widest,
            columns=jnp.minimum(columns, self.shape[1] - 1).ravel(),
            offsets=jnp.arange(len(rows) + 1, dtype=jnp.int32) * self.widest,
            shape=(len(rows), self.shape[1]),
            widest=self.widest,
        )


def from_scipy(matrix: Any, *, transpose: bool = False) -> SparseMatrix:
    """A SciPy matrix in float32, with repeated entries summed. The arrays stay on the host.

    Args:
        matrix: Anything that `scipy.sparse.csr_array` takes.
        transpose: Also sort the entries by column, for faster gradients.
    """
    csr = canonical(sparse.csr_array(matrix, dtype=np.float32))
    if csr.nnz == 0:  # XLA cannot gather from an empty array, so add one padding entry.
        csr = sparse.csr_array((np.zeros(1, np.float32), ([0], [0])), shape=csr.shape)
    row_lengths = np.diff(csr.indptr)
    rows: Any = np.repeat(np.arange(csr.shape[0], dtype=np.int32), row_lengths)
    return SparseMatrix(
        values=csr.data,
        rows=rows,
        columns=_int32(csr.indices),
        offsets=_int32(csr.indptr),
        shape=csr.shape,
        widest=int(row_lengths.max()),
        transpose=_sorted_by_column(csr) if transpose else None,
    )


def canonical(csr: sparse.csr_array) -> sparse.csr_array:
    """With sorted entries, and repeated ones summed. The given matrix stays as it is."""
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr


def joined_ranges(
    starts: Int[np.ndarray, "ranges"], lengths: Int[np.ndarray, "ranges"]
) -> Int[np.ndarray, "numbers"]:
    """The numbers of these ranges, one after another, such as the entries of some rows."""
    places_in_result = lengths.cumsum() - lengths
    return np.arange(lengths.sum()) + (starts - places_in_result).repeat(lengths)


def with_even_entries(matrix: SparseMatrix) -> SparseMatrix:
    """A host matrix with padding entries added, so that the cores can share them equally.

    If they cannot, XLA does not vectorise a loop over the values, and dropout takes five times
    as long.
    """
    num_entries = len(matrix.values)
    num_added = -num_entries % _ENTRIES_MULTIPLE
    last_row, last_column = matrix.shape[0] - 1, matrix.shape[1] - 1

    def padded(array: Any, value: int) -> Any:
        return np.pad(array, (0, num_added), constant_values=value)

    transpose = matrix.transpose
    if transpose is not None:
        added = np.arange(num_entries, num_entries + num_added, dtype=np.int32)
        order: Any = np.append(transpose.order, added)
        transpose = Transpose(order, padded(transpose.rows, last_row), transpose.offsets)
    return dataclasses.replace(
        matrix,
        values=padded(matrix.values, 0),
        rows=padded(matrix.rows, last_row),
        columns=padded(matrix.columns, last_column),
        transpose=transpose,
    )


def from_jax(matrix: Any) -> SparseMatrix:
    """A BCOO or BCSR matrix, traced or not, in float32 and with repeated entries summed."""
    coo = matrix.to_bcoo() if hasattr(matrix, "to_bcoo") else matrix
    coo = coo.astype(jnp.float32).sum_duplicates(nse=coo.nse)  # Sorted, with the padding last.
    num_rows, num_columns = coo.shape
    rows, columns = coo.indices.astype(jnp.int32).T
    return SparseMatrix(
        values=jnp.where(rows < num_rows, coo.data, 0),
        rows=jnp.minimum(rows, num_rows - 1),
        columns=jnp.minimum(columns, num_columns - 1),
        offsets=jnp.searchsorted(rows, jnp.arange(num_rows + 1)),
        shape=(num_rows, num_columns),
        widest=min(num_columns, coo.nse),
    )


def _sorted_by_column(csr: sparse.csr_array) -> Transpose:
    entry_ids = np.arange(csr.nnz, dtype=np.int32)
    csc = sparse.csr_array((entry_ids, csr.indices, csr.indptr), csr.shape).tocsc()
    return Transpose(order=csc.data, rows=_int32(csc.indices), offsets=_int32(csc.indptr))


def _int32(array: Any) -> Any:
    return array.astype(np.int32, copy=False)
