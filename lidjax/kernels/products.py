"""The three products with a sparse matrix, as one JAX primitive with derivatives of every order.

For a matrix A with the given `values`, and dense matrices `left` and `right`, take the number

    Σ_e values[e] ⟨left[row of e], right[column of e]⟩

Its gradient in any one of the three is a product of the other two:

    in left:    A @ right
    in right:   Aᵀ @ left
    in values:  left @ rightᵀ, at A's entries only

So every derivative of a product is again one of these products, and none of them stores
entries × width numbers on a CPU. A `custom_vjp` could say the same, but would forbid forward mode.

With an axis of heads, each head has its own values on the one pattern, as in attention.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int

from lidjax.kernels.backend import blocks
from lidjax.kernels.sharding import on_any_mesh

_VECTOR_WIDTH = 8
_MAX_UNROLLED_WIDTH = 16

# Each product is named after the factor in which it is the gradient. These are its two inputs.
_INPUTS = {"left": ("values", "right"), "right": ("values", "left"), "values": ("left", "right")}

# For each enclosing vmap, outermost first: which operands have that leading axis.
Batching = tuple[tuple[bool, ...], ...]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Transpose:
    """A matrix's entries, sorted by column.

    Attributes:
        order: The index of each entry among those sorted by row.
        rows: The row of each entry.
        offsets: Where each column's entries start.
    """

    order: Int[Array, "entries"]
    rows: Int[Array, "entries"]
    offsets: Int[Array, "columns+1"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pattern:
    """Where a sparse matrix has entries. The fields are those of `SparseMatrix`."""

    rows: Int[Array, "entries"]
    columns: Int[Array, "entries"]
    offsets: Int[Array, "rows+1"]
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})
    transpose: Transpose | None = None


def take_rows(array: Array, indices: Int[Array, "picked"]) -> Array:
    """`array[indices]`. It is faster, since it makes no allowance for negative indices."""
    return jnp.take(array, indices, axis=0, mode="clip")


def matmul(
    pattern: Pattern,
    values: Float[Array, "entries *heads"],
    right: Float[Array, "columns *heads width"],
) -> Float[Array, "rows *heads width"]:
    """A @ right."""
    if values.shape[1:] == (1,):  # The CSR kernel is the faster one, but knows no heads.
        return matmul(pattern, values[:, 0], right[:, 0])[:, None]
    return _bind("left", pattern, values, right)


def sampled_matmul(
    pattern: Pattern, left: Float[Array, "rows width"], right: Float[Array, "columns width"]
) -> Float[Array, "entries"]:
    """left @ right.T, at the pattern's entries only."""
    return _bind("values", pattern, left, right)


@on_any_mesh
def _bind(result: str, pattern: Pattern, first: Array, second: Array) -> Array:
    dtype = jnp.result_type(first, second)
    indices, structure = jax.tree.flatten(pattern)
    operands = (first.astype(dtype), second.astype(dtype), *indices)
    return _product_p.bind(*operands, result=result, structure=structure, batched=())


# How each product is computed.


@jax.custom_batching.sequential_vmap  # JAX's batched CSR product falls back to a slow scatter.
def _csr_matmul(values: Array, columns: Array, offsets: Array, right: Array) -> Array:
    from jax.experimental.sparse import BCSR  # It is slow to import, and small jobs need none.

    num_columns, width = right.shape
    matrix = BCSR((values, columns, offsets), shape=(len(offsets) - 1, num_columns))
    # The kernel is four times as fast on whole vectors as on any other width.
    padded = jnp.pad(right, ((0, 0), (0, -width % _VECTOR_WIDTH)))
    return (matrix @ padded)[:, :width]


def _scatter_matmul(pattern: Pattern, values: Array, right: Array) -> Array:
    terms = values[:, None] * take_rows(right, pattern.columns)
    return jax.ops.segment_sum(terms, pattern.rows, pattern.shape[0], indices_are_sorted=True)


def _matmul(pattern: Pattern, values: Array, right: Array) -> Array:
    if values.ndim > 1:  # One pass over the entries serves all heads.
        return _scatter_in_batches(values, right, pattern.columns, pattern.rows, pattern.shape[0])
    return jax.lax.platform_dependent(
        cpu=lambda: _csr_matmul(values, pattern.columns, pattern.offsets, right),
        default=lambda: _scatter_matmul(pattern, values, right),
    )


def _transposed_matmul(pattern: Pattern, values: Array, left: Array) -> Array:
    by_column = pattern.transpose
    if by_column is None or values.ndim > 1:
        return _scatter_in_batches(values, left, pattern.rows, pattern.columns, pattern.shape[1])
    transposed = Pattern(
        rows=take_rows(pattern.columns, by_column.order),
        columns=by_column.rows,
        offsets=by_column.offsets,
        shape=(pattern.shape[1], pattern.shape[0]),
    )
    return _matmul(transposed, take_rows(values, by_column.order), left)


def _scatter_in_batches(
    values: Array, dense: Array, sources: Array, targets: Array, num_rows: int
) -> Array:
    """Adds values[e] × dense[sources[e]] to row targets[e], a batch of entries at a time."""

    def add_batch(total: Array, batch: list[Array]) -> tuple[Array, None]:
        values, sources, targets = batch
        terms = values[..., None] * take_rows(dense, sources)
        return total.at[targets].add(terms, mode="promise_in_bounds"), None

    batches = _in_batches([values, sources, targets], dense)
    zeros = jnp.zeros((num_rows, *dense.shape[1:]), dense.dtype)
    return jax.lax.scan(add_batch, zeros, batches)[0]


def _sampled_matmul(pattern: Pattern, left: Array, right: Array) -> Array:
    def terms_at(rows: Array, columns: Array) -> Array:
        return take_rows(left, rows) * take_rows(right, columns)

    if left.shape[-1] <= _MAX_UNROLLED_WIDTH:
        # XLA fuses these additions with the gathers, so that the terms are never stored.
        terms = terms_at(pattern.rows, pattern.columns)
        return functools.reduce(jnp.add, jnp.unstack(terms, axis=-1))
    batches = _in_batches([pattern.rows, pattern.columns], left)
    sums = jax.lax.map(lambda batch: terms_at(*batch).sum(axis=-1), batches)
    return sums.reshape(-1, *sums.shape[2:])[: len(pattern.rows)]


def _in_batches(per_entry: list[Array], dense: Array) -> list[Array]:
    """Equal batches, padded with zeros, of so many entries that their rows of `dense` fit."""
    num_entries, row_size = len(per_entry[0]), math.prod(dense.shape[1:])
    num_batches = math.ceil(num_entries / max(blocks().gathered // row_size, 1))

    def split(array: Array) -> Array:
        padding = [(0, -num_entries % num_batches)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(num_batches, -1, *array.shape[1:])

    return [split(array) for array in per_entry]


_KERNELS = {"left": _matmul, "right": _transposed_matmul, "values": _sampled_matmul}


# The primitive's rules. Its operands are the two inputs, then the leaves of the pattern.


def _evaluate(*operands: Array, result: str, structure: Any, batched: Batching) -> Array:
    def product(first: Array, second: Array, *indices: Array) -> Array:
        return _KERNELS[result](jax.tree.unflatten(structure, indices), first, second)

    for has_axis in reversed(batched):
        product = jax.vmap(product, in_axes=tuple(0 if has else None for has in has_axis))
    return product(*operands)


def _result_type(*operands: Any, result: str, structure: Any, batched: Batching) -> Any:
    shapes = [operand.shape for operand in operands]
    batch_shape = []
    for has_axis in batched:
        batch_shape.append(shapes[has_axis.index(True)][0])
        shapes = [shape[1:] if has else shape for shape, has in zip(shapes, has_axis, strict=True)]
    pattern = jax.tree.unflatten(structure, shapes[2:])  # With shapes in place of the arrays.
    *heads, width = shapes[1][1:]
    own_shape = {
        "left": (pattern.shape[0], *heads, width),
        "right": (pattern.shape[1], *heads, width),
        "values": (*pattern.rows, *heads),
    }[result]
    sharding = NamedSharding(jax.sharding.get_abstract_mesh(), PartitionSpec())
    return jax.core.ShapedArray((*batch_shape, *own_shape), operands[0].dtype, sharding=sharding)


def _jvp(operands: tuple[Array, ...], tangents: tuple[Any, ...], **params: Any) -> tuple[Any, Any]:
    """The product rule."""
    first, second, *indices = operands
    terms = []
    if not isinstance(tangents[0], ad.Zero):
        terms.append(_product_p.bind(tangents[0], second, *indices, **params))
    if not isinstance(tangents[1], ad.Zero):
        terms.append(_product_p.bind(first, tangents[1], *indices, **params))
    product = _product_p.bind(*operands, **params)
    return product, functools.reduce(jnp.add, terms) if terms else jnp.zeros_like(product)


def _transpose(
    cotangent: Any, *operands: Any, result: str, structure: Any, batched: Batching
) -> list[Any]:
    """The cotangent takes the result's place, and the linear input becomes the result."""
    cotangents: list[Any] = [None] * len(operands)
    if isinstance(cotangent, ad.Zero):
        return cotangents
    linear, fixed = (0, 1) if ad.is_undefined_primal(operands[0]) else (1, 0)
    new_result = _INPUTS[result][linear]
    cotangent_is_first = _INPUTS[new_result][0] == result

    def in_order(of_cotangent: Any, per_operand: tuple[Any, ...]) -> tuple[Any, ...]:
        if cotangent_is_first:
            return of_cotangent, per_operand[fixed], *per_operand[2:]
        return per_operand[fixed], of_cotangent, *per_operand[2:]

    product = _product_p.bind(
        *in_order(cotangent, operands),
        result=new_result,
        structure=structure,
        batched=tuple(in_order(True, has_axis) for has_axis in batched),
    )
    # An input that a whole batch shares gets the sum of the batch's cotangents.
    shared_axes = [axis for axis, has_axis in enumerate(batched) if not has_axis[linear]]
    cotangents[linear] = product.sum(shared_axes) if shared_axes else product
    return cotangents


def _batch(
    operands: tuple[Array, ...], axes: tuple[int | None, ...], *, batched: Batching, **params: Any
) -> tuple[Array, int]:
    has_axis = tuple(axis is not None for axis in axes)
    moved = [
        operand if axis is None else jnp.moveaxis(operand, axis, 0)
        for operand, axis in zip(operands, axes, strict=True)
    ]
    return _product_p.bind(*moved, batched=(has_axis, *batched), **params), 0


_product_p = Primitive("sparse_product")
_product_p.def_impl(jax.jit(_evaluate, static_argnames=("result", "structure", "batched")))
_product_p.def_abstract_eval(_result_type)
ad.primitive_jvps[_product_p] = _jvp
ad.primitive_transposes[_product_p] = _transpose
batching.primitive_batchers[_product_p] = _batch
mlir.register_lowering(_product_p, mlir.lower_fun(_evaluate, multiple_results=False))
