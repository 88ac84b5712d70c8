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

_NORMAL_QUANTILE = 1.959964  # At 97.5%.
_MAX_SHARED_VARIANCE = 0.75  # About the share of neighbours that are mutual.

# A graph's value as a function of its nodes' weights. The gradient gives each node's influence.
Average = Callable[[Float[Array, "nodes"]], Float[Array, ""]]


def draw_nodes(key: PRNGKeyArray | None, mask: Any, sample: int) -> Int[Array, "sample"]:
    """`sample` different nodes of the mask, in ascending order.

    Unless the key or the mask is traced, the result is a concrete array, even under `jit`.
    """
    check_count("sample", sample, least=2)
    available = len(mask) if is_traced(mask) else int(np.count_nonzero(mask))
    size = min(int(sample), available)
    if is_traced(key, mask):
        return _draw(key, mask, size)
    with jax.ensure_compile_time_eval():
        return _draw(key, mask, size)


@functools.partial(jax.jit, static_argnums=2)
def _draw(key: PRNGKeyArray | None, mask: Bool[Array, "nodes"], size: int) -> Int[Array, "size"]:
    key = jax.random.key(0) if key is None else key
    priorities = jnp.where(mask, jax.random.uniform(key, mask.shape, "float32"), -1)
    _, nodes = jax.lax.top_k(priorities, size)
    return jnp.sort(nodes)


def sampling_interval(
    average: Average, sample: int, population: Any, measured: Any = None
) -> Float[Array, "2"]:
    """Where the average of a sample would lie if all nodes were measured.

    `sample` is the number of weights. If some of them are padding, `measured` counts the others.
    """
    value, influences = jax.value_and_grad(average)(jnp.ones(sample, jnp.float32))
    measured = sample if measured is None else measured
    finite_population = jnp.sqrt(jnp.maximum(1 - measured / population, 0))
    deviation = finite_population * jnp.linalg.norm(influences)
    return _skewed_interval(value, deviation, finite_population * _skew(influences))


def redrawing_interval(
    average: Average, linked: Int[Array, "nodes neighbors"]
) -> Float[Array, "2"]:
    """Where the average's expectation lies, over datasets like this one.

    Two nodes that are each other's neighbours share a distance, so the variance includes the
    covariance of each node with its neighbours. That term is capped: beyond the cap it measures
    smooth trends, such as the fall in dimension near a border, and those repeat in every dataset.
    """
    value, influences = jax.value_and_grad(average)(jnp.ones(len(linked), jnp.float32))
    of_neighbors = influences.at[linked].get(mode="fill", fill_value=0).sum(axis=1)
    own_variance = jnp.square(influences).sum()
    covariance = (influences * of_neighbors).sum()
    variance = own_variance + jnp.clip(covariance, 0, _MAX_SHARED_VARIANCE * own_variance)
    return _skewed_interval(value, jnp.sqrt(variance), _skew(influences))


def _skew(influences: Float[Array, "nodes"]) -> Float[Array, ""]:
    """The skewness of the influences' sum."""
    length = jnp.where(influences.any(), jnp.linalg.norm(influences), 1)
    return jnp.sum((influences / length) ** 3)


def _skewed_interval(value: Array, deviation: Array, skew: Array) -> Float[Array, "2"]:
    """Dimensions of single nodes have long tails, so the interval leans with them (Hall, 1992)."""
    quantiles = jnp.array([_NORMAL_QUANTILE, -_NORMAL_QUANTILE]) - skew / 6
    root = jnp.cbrt(1 + skew * quantiles)
    corrected_quantiles = 3 * quantiles / (root**2 + root + 1)
    return jax.lax.stop_gradient(value - deviation * corrected_quantiles)
