"""The least cost in each group of rows, for one block of queries, and how the host reads them.

A cost is a query's top score less a row's score, and so at most half their squared distance.
The groups are dealt into bands, as cards into hands, and each round of the deal is a layer. The
host reads the whole table once, for the best group of each band, and after that only a few bands.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.screen import bits_for_tags, screening_product, tagged

_ROWS_IN_A_LAYER = 3072  # More bands are quicker to read, but pad the last layer with more rows.
_LEAST_BANDS = 96

_WIDEST_UNROLLED = 24  # The coordinates of wider queries would spill out of the registers.
_UNROLLED_VALUES_PER_LANE = 12  # With more loads in one loop, LLVM's code is up to 40% slower.
_LEAST_UNROLLED_GROUP = 8  # Smaller groups leave the host too long a table.

Layers = Float[Array, "layers bands size width"]
Table = Int[Array, "layers chunks bands lanes"]  # Each chunk has a query in each lane.


class GroupCosts(NamedTuple):
    """The kernel's table on the host. Each cost is `tagged` with its group.

    Attributes:
        columns: The table's column for each query and band.
        of_bands: The least cost in that column.
    """

    table: Int[np.ndarray, "layers columns"]
    columns: Int[np.ndarray, "queries bands"]
    of_bands: Int[np.ndarray, "queries bands"]
    tag_bits: int

    def best_groups(self, count: int) -> Int[np.ndarray, "queries count"]:
        """The best groups of each query, but only one from a band."""
        return np.sort(self.of_bands, axis=1)[:, :count] & self.tag_bits

    def groups_within(
        self, limits: Float[np.ndarray, "queries"]
    ) -> tuple[Int[np.ndarray, "pairs"], Int[np.ndarray, "pairs"]]:
        """Each query and group whose cost may be within the query's limit."""
        greatest = limits.view(np.int32) | self.tag_bits
        places = np.flatnonzero(self.of_bands <= greatest[:, None])
        queries = places // self.of_bands.shape[1]
        costs = self.table.take(self.columns.take(places), axis=1)
        within = np.flatnonzero(costs <= greatest.take(queries))
        return queries.take(within % len(queries)), costs.take(within) & self.tag_bits


def layer_shape(width: int) -> tuple[int, int]:
    """The bands, and the rows in a group."""
    size = blocks().group
    if _unrolls(width):
        in_one_loop = _UNROLLED_VALUES_PER_LANE * blocks().lanes // width
        size = min(size, max(in_one_loop, _LEAST_UNROLLED_GROUP))
    return max(_ROWS_IN_A_LAYER // size, _LEAST_BANDS), size


def start(
    queries: Float[np.ndarray, "visitors width"],
    top_scores: Float[np.ndarray, "visitors"],
    layers: Layers,
) -> Table:
    """Returns at once, while the kernel runs. Each query's last coordinate is 1."""
    kernel = _unrolled if _unrolls(layers.shape[-1]) else _by_products
    return kernel(queries.T.copy(), top_scores, layers)


def read(table: Table, num_queries: int) -> GroupCosts:
    """Waits for the kernel. The queries after the first `num_queries` were only padding."""
    num_layers, chunks, bands, lanes = table.shape
    flat = np.asarray(table).reshape(num_layers, -1)
    columns = _columns(chunks, bands, lanes)[:num_queries]
    of_bands = flat.min(axis=0).take(columns)
    return GroupCosts(flat, columns, of_bands, bits_for_tags(num_layers * bands))


@functools.cache
def _columns(chunks: int, bands: int, lanes: int) -> Int[np.ndarray, "queries bands"]:
    numbers = np.arange(chunks * bands * lanes).reshape(chunks, bands, lanes)
    return numbers.swapaxes(1, 2).reshape(-1, bands)


def _unrolls(width: int) -> bool:
    return blocks().lanes > 0 and width <= _WIDEST_UNROLLED


@jax.jit
def _by_products(
    queries: Float[Array, "width visitors"], top_scores: Float[Array, "visitors"], layers: Layers
) -> Table:
    groups = layers.reshape(-1, *layers.shape[2:])
    # As a batch of small products, XLA reduces each while it is still in the cache.
    for_each_group = jnp.broadcast_to(queries, (len(groups), *queries.shape))
    best = screening_product("gtw,gwq->gtq", groups, for_each_group).max(axis=1)
    return _as_table(top_scores, best.reshape(len(layers), 1, -1, len(top_scores)))


@functools.partial(
    jax.jit,
    compiler_options={"xla_cpu_prefer_vector_width": 512, "xla_cpu_enable_fast_min_max": True},
)
def _unrolled(
    queries: Float[Array, "width visitors"], top_scores: Float[Array, "visitors"], layers: Layers
) -> Table:
    """One loop over the groups, which keeps a chunk of queries and their scores in registers."""
    _, _, size, width = layers.shape
    chunks = queries.reshape(width, 1, -1, 1, min(len(top_scores), blocks().lanes))

    def scores(slot: int) -> Float[Array, "layers chunks bands lanes"]:
        *coordinates, bias = (layers[:, None, :, slot, axis, None] for axis in range(width))
        return sum((value * chunks[axis] for axis, value in enumerate(coordinates)), start=bias)

    return _as_table(top_scores, functools.reduce(jnp.maximum, map(scores, range(size))))


def _as_table(
    top_scores: Float[Array, "visitors"], best: Float[Array, "layers chunks bands lanes"]
) -> Table:
    num_layers, chunks, bands, lanes = best.shape
    groups = jnp.arange(num_layers * bands, dtype=jnp.int32).reshape(num_layers, 1, bands, 1)
    return tagged(top_scores.reshape(1, chunks, 1, lanes) - best, groups)
