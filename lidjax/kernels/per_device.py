"""Runs ordinary JAX code inside the caller's `shard_map`.

There the type of a value says over which mesh axes it varies. A loop that starts from zeros, and a
primitive that knows nothing of these types, are then refused. Our kernels never talk to another
device, so they need no such care. `per_device` traces one as if nothing varied, and hides it in a
primitive whose inputs and results all vary alike. Its derivatives and batches are again such calls.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir
from jax.sharding import PartitionSpec
from jaxtyping import Array


def per_device(f: Callable[..., Any], *arguments: Any) -> Any:
    """`f(*arguments)`, for an f without collectives that reads no traced value from its closure."""
    arrays = jax.tree.leaves(arguments)
    axes = frozenset().union(*map(varying_axes, arrays))
    if not axes:
        return f(*arguments)
    shapes = jax.tree.map(lambda array: _shape_of(jax.typeof(array)), arguments)
    program, results = jax.make_jaxpr(f, return_shape=True)(*shapes)
    values = _call_p.bind(*(_varying_over(axes, array) for array in arrays), program=program)
    return jax.tree.unflatten(jax.tree.structure(results), values)


def varying_like(values: Any, *others: Any) -> Any:
    """The start of a loop, typed to vary over the mesh as whatever the loop reads."""
    axes = frozenset().union(*map(varying_axes, jax.tree.leaves(others)))
    return jax.tree.map(functools.partial(_varying_over, axes), values)


def varying_axes(value: Any) -> frozenset[str]:
    """The mesh axes over which a value varies. Older versions of JAX call them `vma`."""
    if not isinstance(value, jax.core.Tracer):
        return frozenset()
    aval = jax.typeof(value)
    return aval.manual_axis_type.varying if hasattr(aval, "manual_axis_type") else aval.vma


def _varying_over(axes: frozenset[str], array: Any) -> Any:
    """The gradient of a value that the devices share is thereby summed over them."""
    missing = tuple(sorted(axes - varying_axes(array)))
    if not missing:
        return array
    if hasattr(jax.lax, "pcast"):
        return jax.lax.pcast(array, missing, to="varying")
    return jax.lax.pvary(array, missing)  # type: ignore[attr-defined]


def _shape_of(aval: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


def _replaced(values: Sequence[Any], places: Sequence[int], new: Sequence[Any]) -> list[Any]:
    by_place = dict(zip(places, new, strict=True))
    return [by_place.get(place, value) for place, value in enumerate(values)]


# The primitive's rules.


def _result_types(*operands: Any, program: ClosedJaxpr) -> list[Any]:
    like = operands[0]
    sharding = like.sharding.update(spec=PartitionSpec())
    return [
        like.update(shape=aval.shape, dtype=aval.dtype, weak_type=aval.weak_type, sharding=sharding)
        for aval in program.out_avals
    ]


def _lower(context: Any, *operands: Any, program: ClosedJaxpr) -> Any:
    as_traced = context.replace(avals_in=program.in_avals, avals_out=program.out_avals)
    return mlir.lower_fun(jaxpr_as_fun(program))(as_traced, *operands)


def _jvp(operands: Sequence[Array], tangents: Sequence[Any], *, program: ClosedJaxpr) -> Any:
    """Two calls, of which the second is linear in the tangents, so that it can be transposed."""
    moving = [place for place, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]
    types: list[Any] = program.out_avals
    smooth = [place for place, aval in enumerate(types) if jnp.issubdtype(aval.dtype, jnp.inexact)]

    def linearized(*operands: Array) -> Any:
        def evaluate(*moved: Array) -> Any:
            results = jaxpr_as_fun(program)(*_replaced(operands, moving, moved))
            return [results[place] for place in smooth], results

        point = [operands[place] for place in moving]
        _, linear_map, results = jax.linearize(evaluate, *point, has_aux=True)
        linear = jax.make_jaxpr(linear_map)(*point)  # Its constants are the values that it keeps.
        apply = functools.partial(jax.core.eval_jaxpr, linear.jaxpr)
        return results, jax.tree_util.Partial(apply, linear.consts)

    results, linear_map = per_device(linearized, *operands)
    changes = per_device(lambda f, *t: f(*t), linear_map, *(tangents[place] for place in moving))
    zeros = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    return results, _replaced(zeros, smooth, changes)


def _transpose(cotangents: Sequence[Any], *operands: Any, program: ClosedJaxpr) -> list[Any]:
    linear = [place for place, operand in enumerate(operands) if ad.is_undefined_primal(operand)]
    shapes = [_shape_of(operands[place].aval) for place in linear]
    nothing = [None] * len(linear)

    def transposed(known: list[Any], cotangents: list[Array]) -> Any:
        def evaluate(*values: Array) -> Any:
            return jaxpr_as_fun(program)(*_replaced(known, linear, values))

        return jax.linear_transpose(evaluate, *shapes)(cotangents)

    dense = [ad.instantiate_zeros(cotangent) for cotangent in cotangents]
    pulled_back = per_device(transposed, _replaced(operands, linear, nothing), dense)
    return _replaced([None] * len(operands), linear, pulled_back)


def _batch(operands: Sequence[Array], axes: Sequence[int | None], *, program: ClosedJaxpr) -> Any:
    results = per_device(jax.vmap(jaxpr_as_fun(program), in_axes=tuple(axes)), *operands)
    return results, [0] * len(results)


_call_p = Primitive("per_device")
_call_p.multiple_results = True
_call_p.def_abstract_eval(_result_types)
ad.primitive_jvps[_call_p] = _jvp
ad.primitive_transposes[_call_p] = _transpose
batching.primitive_batchers[_call_p] = _batch
mlir.register_lowering(_call_p, _lower)
