"""Random samples of nodes, and the 95% intervals of a graph's value."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lidjax.errors import check_count
from lidjax.kernels.backend import is_traced
from lidjax.kernels.rows import padded_size
from lidjax.measures.host import library_of, without_gradient

_NORMAL_QUANTILE = 1.959964  # At 97.5%.
_MAX_SHARED_VARIANCE = 0.75  # About the share of neighbours that are mutual.


class Average(NamedTuple):
    """A graph's value, and its derivative with respect to the weight of each node."""

    value: Float[Array, ""]
    influences: Float[Array, "nodes"]


def plain_average(values: Float[Array, "nodes"], mask: Bool[Array, "nodes"]) -> Average:
    """The mean over the mask, and NaN over an empty one. It runs in NumPy too."""
    xp = library_of(values, mask)
    count = xp.maximum(mask.sum(), 1).astype(values.dtype)
    mean = xp.where(mask, values, 0).sum() / count
    return Average(xp.where(mask.any(), mean, np.nan), xp.where(mask, values - mean, 0) / count)


def differentiated_average(
    of_weights: Callable[[Float[Array, "nodes"]], Float[Array, ""]], num_nodes: int
) -> Average:
    """Any other average, from its formula as a function of the nodes' weights."""
    return Average(*jax.value_and_grad(of_weights)(jnp.ones(num_nodes, jnp.float32)))


def draw_nodes(key: PRNGKeyArray | None, mask: Any, sample: int) -> Int[Array, "sample"]:
    """`sample` different nodes of the mask, in ascending order.

    Unless the key or the mask is traced, the result is a concrete array, even under `jit`.
    """
    check_count("sample", sample, least=2)
    available = len(mask) if is_traced(mask) else int(np.count_nonzero(mask))
    size = min(int(sample), available)
    if is_traced(key, mask):
        return _draw(key, mask, size)
    with jax.core.eval_context():
        # One program serves many numbers of nodes, if more numbers leave the first as they were.
        num_drawn = padded_size(len(mask), least=2**12) if _extends(key) else len(mask)
        priorities = np.where(mask, np.asarray(_priorities(key, num_drawn))[: len(mask)], -1)
        nodes = np.argsort(-priorities, kind="stable")[:size]  # As in `top_k`, ties go by index.
        return jax.device_put(np.sort(nodes).astype(np.int32))


def _extends(key: PRNGKeyArray | None) -> bool:
    """Whether a longer draw with this key starts with a shorter one, as it does by default."""
    settings: Any = jax.config
    generator = settings.jax_default_prng_impl if key is None else jax.random.key_impl(key)
    return generator == "threefry2x32" and settings.jax_threefry_partitionable


@functools.partial(jax.jit, static_argnums=1)
def _priorities(key: PRNGKeyArray | None, num_nodes: int) -> Float[Array, "nodes"]:
    key = jax.random.key(0) if key is None else key
    return jax.random.uniform(key, (num_nodes,), "float32")


@functools.partial(jax.jit, static_argnums=2)
def _draw(key: PRNGKeyArray | None, mask: Bool[Array, "nodes"], size: int) -> Int[Array, "size"]:
    _, nodes = jax.lax.top_k(jnp.where(mask, _priorities(key, len(mask)), -1), size)
    return jnp.sort(nodes)


def sampling_interval(average: Average, measured: Any, population: Any) -> Float[Array, "2"]:
    """Where the average of `measured` nodes would lie if the whole population were measured."""
    value, influences = average
    xp = library_of(value, measured, population)
    finite_population = xp.sqrt(xp.maximum(1 - measured / population, 0)).astype(value.dtype)
    deviation = finite_population * xp.linalg.norm(influences)
    return _skewed_interval(value, deviation, finite_population * _skew(influences))


def redrawing_interval(
    average: Average, linked: Int[Array, "nodes neighbors"]
) -> Float[Array, "2"]:
    """Where the average's expectation lies, over datasets like this one.

    Two nodes that are each other's neighbours share a distance, so the variance includes the
    covariance of each node with its neighbours. That term is capped: beyond the cap it measures
    smooth trends, such as the fall in dimension near a border, and those repeat in every dataset.
    """
    value, influences = average
    xp = library_of(value, linked)
    # A missing neighbour has an index past the nodes, and no influence.
    of_neighbors = xp.take(xp.pad(influences, (0, 1)), linked, mode="clip").sum(axis=1)
    own_variance = xp.square(influences).sum()
    covariance = (influences * of_neighbors).sum()
    variance = own_variance + xp.clip(covariance, 0, _MAX_SHARED_VARIANCE * own_variance)
    return _skewed_interval(value, xp.sqrt(variance), _skew(influences))


def _skew(influences: Float[Array, "nodes"]) -> Float[Array, ""]:
    """The skewness of the influences' sum."""
    xp = library_of(influences)
    shares = influences / xp.where(influences.any(), xp.linalg.norm(influences), 1)
    return (xp.square(shares) * shares).sum()


def _skewed_interval(value: Array, deviation: Array, skew: Array) -> Float[Array, "2"]:
    """Dimensions of single nodes have long tails, so the interval leans with them (Hall, 1992)."""
    xp = library_of(value, skew)
    quantiles = xp.asarray([_NORMAL_QUANTILE, -_NORMAL_QUANTILE], skew.dtype) - skew / 6
    root = xp.cbrt(1 + skew * quantiles)
    corrected_quantiles = 3 * quantiles / (root**2 + root + 1)
    return without_gradient(value - deviation * corrected_quantiles)
