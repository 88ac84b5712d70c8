"""Random samples of nodes, and the 95% intervals of a graph's value."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lidjax.errors import check_count
from lidjax.kernels.backend import is_traced

_Z = 1.959964

# A graph's value as a function of its nodes' weights. The gradient gives each node's influence.
Average = Callable[[Float[Array, "nodes"]], Float[Array, ""]]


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
    average: Average, sample: int, population: Any, measured: Any = None
) -> Float[Array, "2"]:
    """Where the average of a sample would lie if all nodes were measured.

    `sample` is the number of weights. If some of them are padding, `measured` counts the others.
    """
    value, influence = jax.value_and_grad(average)(jnp.ones(sample, jnp.float32))
    measured = sample if measured is None else measured
    unmeasured = jnp.sqrt(jnp.maximum(1 - measured / population, 0))
    return _interval(value, unmeasured * jnp.linalg.norm(influence), unmeasured * _skew(influence))


def redrawing_interval(
    average: Average, linked: Int[Array, "nodes neighbors"]
) -> Float[Array, "2"]:
    """Where the average's expectation lies, over datasets like this one.

    Neighbours share distances, so the variance takes in the products of their influences. Pairs
    that are nearest to each other count twice, which stands in for those a little farther apart.
    """
    value, influence = jax.value_and_grad(average)(jnp.ones(len(linked), jnp.float32))
    around = influence.at[linked].get(mode="fill", fill_value=0).sum(axis=1)
    variance = (influence**2).sum() + 2 * jnp.maximum((influence * around).sum(), 0)
    return _interval(value, jnp.sqrt(variance), _skew(influence))


def _skew(influence: Float[Array, "nodes"]) -> Float[Array, ""]:
    return jnp.sum((influence / jnp.where(influence.any(), jnp.linalg.norm(influence), 1)) ** 3)


def _interval(value: Array, deviation: Array, skew: Array) -> Float[Array, "2"]:
    """Per-node dimensions have long tails, so it leans as their skew demands (Hall, 1992)."""
    quantiles = jnp.array([_Z, -_Z]) - skew / 6
    root = jnp.cbrt(1 + skew * quantiles)
    return jax.lax.stop_gradient(value - deviation * 3 * quantiles / (root**2 + root + 1))
