"""The three products with a sparse matrix, as one JAX primitive with derivatives of every order.

For a matrix A with the given `values`, and dense matrices `left` and `right`, take the number

    Σ_e values[e] ⟨left[row of e], right[column of e]⟩

Its gradient in any one of the three is a product of the other two:

    in left:    A @ right
    in right:   Aᵀ @ left
    in values:  left @ rightᵀ, at A's entries only

So every derivative of a product is again one of these products, and none of them stores
entries × width numbers on a CPU. A `custom_vjp` could say the same, but would forbid forward mode.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import sparse as jax_sparse
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, Int

from lidjax.kernels.backend import blocks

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


def matmul(
    pattern: Pattern, values: Float[Array, "entries"], right: Float[Array, "columns width"]
) -> Float[Array, "rows width"]:
    """A @ right."""
    return _bind("left", pattern, values, right)


def sampled_matmul(
    pattern: Pattern, left: Float[Array, "rows width"], right: Float[Array, "columns width"]
) -> Float[Array, "entries"]:
    """left @ right.T, at the pattern's entries only."""
    return _bind("values", pattern, left, right)


def _bind(result: str, pattern: Pattern, first: Array, second: Array) -> Array:
    dtype = jnp.result_type(first, second)
    indices, structure = jax.tree.flatten(pattern)
    operands = (first.astype(dtype), second.astype(dtype), *indices)
    return _product_p.bind(*operands, result=result, structure=structure, batched=())


# How each product is computed.


@jax.custom_batching.sequential_vmap  # JAX's batched CSR product falls back to a slow scatter.
def _csr_matmul(values: Array, columns: Array, offsets: Array, right: Array) -> Array:
    num_columns, width = right.shape
    matrix = jax_sparse.BCSR((values, columns, offsets), shape=(len(offsets) - 1, num_columns))
    # The kernel is four times as fast on whole vectors as on any other width.
    padded = jnp.pad(right, ((0, 0), (0, -width % _VECTOR_WIDTH)))
    return (matrix @ padded)[:, :width]


def _scatter_matmul(pattern: Pattern, values: Array, right: Array) -> Array:
    terms = values[:, None] * right[pattern.columns]
    return jax.ops.segment_sum(terms, pattern.rows, pattern.shape[0], indices_are_sorted=True)


def _matmul(pattern: Pattern, values: Array, right: Array) -> Array:
    return jax.lax.platform_dependent(
        cpu=lambda: _csr_matmul(values, pattern.columns, pattern.offsets, right),
        default=lambda: _scatter_matmul(pattern, values, right),
    )


def _transposed_matmul(pattern: Pattern, values: Array, left: Array) -> Array:
    by_column = pattern.transpose
    if by_column is None:
        return _scatter_by_column(pattern, values, left)
    transposed = Pattern(
        rows=pattern.columns[by_column.order],
        columns=by_column.rows,
        offsets=by_column.offsets,
        shape=(pattern.shape[1], pattern.shape[0]),
    )
    return _matmul(transposed, values[by_column.order], left)


def _scatter_by_column(pattern: Pattern, values: Array, left: Array) -> Array:
    """Aᵀ @ left for entries that are not sorted by column, a batch of entries at a time."""
    width = left.shape[1]
    batch_size = min(max(blocks().gathered // width, 1), len(values))

    def in_batches(per_entry: Array) -> Array:
        return jnp.pad(per_entry, (0, -len(values) % batch_size)).reshape(-1, batch_size)

    def add_batch(total: Array, batch: list[Array]) -> tuple[Array, None]:
        weights, rows, columns = batch
        return total.at[columns].add(weights[:, None] * left[rows]), None

    batches = [in_batches(part) for part in (values, pattern.rows, pattern.columns)]
    zeros = jnp.zeros((pattern.shape[1], width), left.dtype)
    return jax.lax.scan(add_batch, zeros, batches)[0]


def _sampled_matmul(pattern: Pattern, left: Array, right: Array) -> Array:
    width = left.shape[1]

    def inner_product(entry: tuple[Array, Array]) -> Array:
        row, column = entry
        terms = left[row] * right[column]
        if width > _MAX_UNROLLED_WIDTH:
            return terms.sum()
        return functools.reduce(jnp.add, jnp.unstack(terms))  # A CPU reduces short rows slowly.

    batch_size = max(blocks().gathered // width, 1)
    return jax.lax.map(inner_product, (pattern.rows, pattern.columns), batch_size=batch_size)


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
    width = shapes[1][1]
    own_shape = {
        "left": (pattern.shape[0], width),
        "right": (pattern.shape[1], width),
        "values": pattern.rows,
    }[result]
    return jax.core.ShapedArray((*batch_shape, *own_shape), operands[0].dtype)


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
