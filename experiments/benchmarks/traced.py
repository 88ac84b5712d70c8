"""The search inside a user's `jit` or `vmap`, with the rows on the device and building counted."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial.distance import cdist

import lidjax
from lidjax.experiments.benchmarks import searches
from lidjax.experiments.benchmarks.timing import Call, Timed, timed

_NEIGHBORS = 5
_CHECKED = 256  # Rows whose distances are the answer.
_CHECKED_AT_ONCE = 16


def ours(x: np.ndarray) -> Call:
    return _on_device(lambda x: lidjax.knn(x, _NEIGHBORS).distances, x)


def of_all_pairs(x: np.ndarray) -> Call:
    return _on_device(lambda x: lidjax.knn(x, _NEIGHBORS, method="compiled").distances, x)


def plain_call(x: np.ndarray) -> Call:
    """On an accelerator, the guard refuses any implicit copy of the rows to the host."""
    rows = jax.device_put(x)

    def search() -> jax.Array:
        with jax.transfer_guard_device_to_host("disallow"):
            return lidjax.knn(rows, _NEIGHBORS).distances

    return _with_checked_rows(search)


def peer(name: str, x: np.ndarray) -> Call:
    """A slow peer answers a share of the queries, and that part of its time is scaled up."""
    timed_call = searches.PEERS[name](x, _NEIGHBORS - 1)
    _, search = searches.SEARCHES[name](x, _NEIGHBORS + 1)
    answer = search(_checked(len(x)))[:, 1:]
    return lambda: Timed(answer, timed_call().seconds)


def in_float64(x: np.ndarray) -> Call:
    """The reference for exactness, by differences. Its time is scaled up to all rows."""
    rows = x.astype(np.float64)

    def nearest(asked: np.ndarray) -> np.ndarray:
        least = np.partition(cdist(rows[asked], rows), _NEIGHBORS, axis=1)[:, : _NEIGHBORS + 1]
        return np.sort(least, axis=1)[:, 1:]

    blocks = _checked(len(x)).reshape(-1, _CHECKED_AT_ONCE)
    answer, seconds = timed(lambda: np.vstack([nearest(asked) for asked in blocks]))
    return lambda: Timed(answer, seconds * len(x) / _CHECKED)


def our_clouds(clouds: str, rows: str, columns: str) -> Call:
    search = jax.vmap(lambda x: lidjax.knn(x, _NEIGHBORS).distances)
    return _on_device(search, _clouds(clouds, rows, columns))


def clouds_written_out(clouds: str, rows: str, columns: str) -> Call:
    """What users write by hand: it allows for no rounding."""

    def nearest(x: jax.Array) -> jax.Array:
        squares = jnp.square(x).sum(axis=1)
        products = jnp.matmul(x, x.T, precision="highest")
        closeness = 2 * products - squares[:, None] - squares
        of_others = jnp.where(jnp.eye(len(x), dtype=bool), -jnp.inf, closeness)
        return jnp.sqrt(-jax.lax.top_k(of_others, _NEIGHBORS)[0])

    return _on_device(jax.vmap(nearest), _clouds(clouds, rows, columns))


def _clouds(*shape: str) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(tuple(map(int, shape)), np.float32)


def _checked(num_rows: int) -> np.ndarray:
    return np.linspace(0, num_rows - 1, _CHECKED).astype(int)


def _on_device(search: Callable[[Any], jax.Array], x: np.ndarray) -> Call:
    rows, compiled = jax.device_put(x), jax.jit(search)
    return _with_checked_rows(lambda: compiled(rows))


def _with_checked_rows(search: Callable[[], jax.Array]) -> Call:
    def call() -> Timed:
        distances, seconds = timed(lambda: search().block_until_ready())
        return Timed(np.asarray(distances)[_checked(len(distances))], seconds)

    return call
