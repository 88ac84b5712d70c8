"""A graph's value from a random sample of its nodes, with a confidence interval."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lidjax.errors import check_count
from lidjax.kernels.backend import is_traced

_Z = 1.959964  # For 95%.


def draw_nodes(key: PRNGKeyArray | None, mask: Any, sample: int) -> Int[Array, "sample"]:
    """So many different nodes of the mask, in order. They are known to Python where possible."""
    check_count("sample", sample, least=2)
    size = min(int(sample), len(mask) if is_traced(mask) else int(np.count_nonzero(mask)))
    if is_traced(key, mask):
        return _draw(key, mask, size)
    with jax.ensure_compile_time_eval():
        return _draw(key, mask, size)


@functools.partial(jax.jit, static_argnums=2)
def _draw(key: PRNGKeyArray | None, mask: Bool[Array, "nodes"], size: int) -> Int[Array, "size"]:
    priority = jax.random.uniform(jax.random.key(0) if key is None else key, mask.shape, "float32")
    return jnp.sort(jax.lax.top_k(jnp.where(mask, priority, -1), size)[1])


def sampling_interval(
    average: Callable[[Float[Array, "sample"]], Float[Array, ""]], sample: int, population: Any
) -> Float[Array, "2"]:
    """Where `average`, a function of the nodes' weights, would lie if all were measured.

    Its gradient gives each node's influence, whatever the kind of average. Per-node dimensions
    have long tails, so the interval leans as their skew demands (Hall, 1992).
    """
    value, influence = jax.value_and_grad(average)(jnp.ones(sample, jnp.float32))
    unmeasured = jnp.sqrt(jnp.maximum(1 - sample / population, 0))
    spread = jnp.linalg.norm(influence)
    skew = unmeasured * jnp.sum((influence / jnp.where(spread > 0, spread, 1)) ** 3)
    quantiles = jnp.array([_Z, -_Z]) - skew / 6
    root = jnp.cbrt(1 + skew * quantiles)
    return value - unmeasured * spread * 3 * quantiles / (root**2 + root + 1)
