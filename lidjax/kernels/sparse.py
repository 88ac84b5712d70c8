"""A sparse matrix with fast products, gradients and vmap."""

import dataclasses
import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse as jax_sparse
from jaxtyping import Array, Float, Int
from scipy import sparse

from lidjax.kernels.backend import blocks


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Transpose:
    """The same entries, sorted by column."""

    order: Int[Array, "entries"]
    rows: Int[Array, "entries"]
    offsets: Int[Array, "columns+1"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseMatrix:
    """Entries sorted by row. One that is only padding has the value 0."""

    values: Float[Array, "entries"]
    rows: Int[Array, "entries"]
    columns: Int[Array, "entries"]
    offsets: Int[Array, "rows+1"]
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})
    widest: int = dataclasses.field(metadata={"static": True})  # No row has more entries.
    transpose: Transpose | None = None  # Speeds up the gradient of a product.
    # If the entries are a sample of a larger matrix's: how many each row has there.
    sampled_from: Float[Array, "rows"] | None = None

    def with_values(self, values: Float[Array, "entries"]) -> Self:
        return dataclasses.replace(self, values=values)

    def __matmul__(self, dense: Float[Array, "columns width"]) -> Float[Array, "rows width"]:
        dtype = jnp.result_type(self.values, dense)
        return _product(self.with_values(self.values.astype(dtype)), dense.astype(dtype))

    def sum_rows(self, values: Float[Array, "entries ..."]) -> Float[Array, "rows ..."]:
        """Adds up one value for each entry, row by row."""
        return jax.ops.segment_sum(values, self.rows, self.shape[0], indices_are_sorted=True)

    def inner_products(
        self, left: Float[Array, "rows width"], right: Float[Array, "columns width"]
    ) -> Float[Array, "entries"]:
        """left @ right.T, at the entries only."""
        return _inner_products(self, left, right)

    def padded_rows(
        self, rows: Int[Array, "*picked"]
    ) -> tuple[Int[Array, "*picked widest"], Float[Array, "*picked widest"]]:
        """The columns and values of some rows, padded with a zero one past the last column."""
        entries = self.offsets[rows][..., None] + jnp.arange(self.widest)
        real = entries < self.offsets[rows + 1][..., None]
        return (
            jnp.where(real, self.columns[entries], self.shape[1]),
            jnp.where(real, self.values[entries], 0),
        )

    def picked_rows(self, rows: Int[Array, "picked"]) -> "SparseMatrix":
        """For products only: each row is padded with zeros that repeat the last column."""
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
    """Float32, with repeated entries summed. The arrays stay on the host."""
    csr = sparse.csr_array(matrix, dtype=np.float32)
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    if csr.nnz == 0:  # XLA cannot gather from an empty array.
        csr = sparse.csr_array((np.zeros(1, np.float32), ([0], [0])), shape=csr.shape)
    lengths = np.diff(csr.indptr)
    by_column = None
    if transpose:
        csc = sparse.csr_array((np.arange(csr.nnz), csr.indices, csr.indptr), csr.shape).tocsc()
        by_column = Transpose(*map(_int32, (csc.data, csc.indices, csc.indptr)))
    rows = np.repeat(np.arange(csr.shape[0]), lengths)
    rows, columns, offsets = map(_int32, (rows, csr.indices, csr.indptr))
    widest = int(lengths.max())
    return SparseMatrix(csr.data, rows, columns, offsets, csr.shape, widest, by_column)


def from_jax(matrix: Any) -> SparseMatrix:
    """The same for a traced BCOO or BCSR matrix."""
    coo = matrix.to_bcoo() if isinstance(matrix, jax_sparse.BCSR) else matrix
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


def _short_sum(terms: Float[Array, "*lead width"]) -> Float[Array, "*lead"]:
    """The sum over the last axis. A CPU's reduction is slow on a few numbers, so those unroll."""
    if terms.shape[-1] > 16:
        return terms.sum(axis=-1)
    return functools.reduce(jnp.add, jnp.unstack(terms, axis=-1))


def _int32(array: Any) -> Any:
    return array.astype(np.int32, copy=False)


@jax.custom_batching.sequential_vmap  # JAX's batched CSR product falls back to a slow scatter.
def _csr_product(values: Array, columns: Array, offsets: Array, dense: Array) -> Array:
    shape = (len(offsets) - 1, len(dense))
    # The kernel is four times as fast on whole vectors of 8 numbers as on any other width.
    padded = jnp.pad(dense, ((0, 0), (0, -dense.shape[1] % 8)))
    return (jax_sparse.BCSR((values, columns, offsets), shape=shape) @ padded)[:, : dense.shape[1]]


def _scatter_product(matrix: SparseMatrix, dense: Array) -> Array:
    return matrix.sum_rows(matrix.values[:, None] * dense[matrix.columns])


def _multiply(matrix: SparseMatrix, dense: Array) -> Array:
    return jax.lax.platform_dependent(
        matrix,
        dense,
        cpu=lambda m, dense: _csr_product(m.values, m.columns, m.offsets, dense),
        default=_scatter_product,
    )


def _transposed_product(matrix: SparseMatrix, dense: Array) -> Array:
    if matrix.transpose is None:
        return _scattered_by_column(matrix, dense)
    order = matrix.transpose.order
    transposed = SparseMatrix(
        values=matrix.values[order],
        rows=matrix.columns[order],
        columns=matrix.transpose.rows,
        offsets=matrix.transpose.offsets,
        shape=(matrix.shape[1], matrix.shape[0]),
        widest=matrix.shape[0],
    )
    return _multiply(transposed, dense)


def _scattered_by_column(matrix: SparseMatrix, dense: Array) -> Array:
    size = min(max(blocks().gathered // dense.shape[1], 1), len(matrix.values))

    def add(total: Array, entries: list[Array]) -> tuple[Array, None]:
        values, rows, columns = entries
        return total.at[columns].add(values[:, None] * dense[rows]), None

    parts = (matrix.values, matrix.rows, matrix.columns)
    chunks = [jnp.pad(part, (0, -len(part) % size)).reshape(-1, size) for part in parts]
    return jax.lax.scan(add, jnp.zeros((matrix.shape[1], dense.shape[1]), dense.dtype), chunks)[0]


def _sampled(matrix: SparseMatrix, left: Array, right: Array) -> Array:
    def one_entry(ends: tuple[Array, Array]) -> Array:
        return _short_sum(left[ends[0]] * right[ends[1]])

    size = max(blocks().gathered // left.shape[1], 1)
    return jax.lax.map(one_entry, (matrix.rows, matrix.columns), batch_size=size)


# The two products are each other's gradients, so neither ever stores entries × width numbers.
_product, _inner_products = jax.custom_vjp(_multiply), jax.custom_vjp(_sampled)


def _product_backward(saved: tuple[SparseMatrix, Array], grad: Array) -> tuple[SparseMatrix, Array]:
    matrix, dense = saved
    no_grads = jax.tree.map(lambda _: None, matrix)
    return no_grads.with_values(_sampled(matrix, grad, dense)), _transposed_product(matrix, grad)


def _inner_products_backward(saved: tuple[Any, ...], grad: Array) -> tuple[None, Array, Array]:
    matrix, left, right = saved
    weighted = matrix.with_values(grad)
    return None, _multiply(weighted, right), _transposed_product(weighted, left)


_product.defvjp(lambda *args: (_multiply(*args), args), _product_backward)
_inner_products.defvjp(lambda *args: (_sampled(*args), args), _inner_products_backward)
