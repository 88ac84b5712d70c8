"""Compiling with little optimisation, for a job so short that compiling would be most of it."""

import functools
from collections.abc import Callable
from typing import Any

import jax

# LLVM's levels. Level 0 compiles twice as fast as level 1, and its code is three times as slow.
FOR_ONE_CALL, FOR_MANY_CALLS = 0, 1


@functools.cache
def compiled_quickly(function: Callable[..., Any], num_static: int, level: int) -> Any:
    """`jax.jit(function)` for a CPU, with its first arguments static. Only rounding can differ."""
    options = {"xla_backend_optimization_level": level}
    return jax.jit(function, static_argnums=tuple(range(num_static)), compiler_options=options)
