"""The kernels of the search on the host. The host hands them work in pieces of fixed shapes.

Each kernel loops over as many steps of its piece as hold work, so a short piece costs little.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.rounding import least_half_squares, product, screening_product
from lidjax.kernels.neighbors.shortcuts import squared_lengths, tagged, take

WORD = 32  # Pairs whose verdicts share one integer.
NEVER = np.float32(-1e37)  # The bias of a row that is only padding.

Tiles = Float[Array, "tiles size width"]
Coordinates = Float[Array, "places width"]


def in_steps(step: Callable[..., Array]) -> Callable[..., Array]:
    """Compiles `step(whole, *items)` into a loop over the first `count` items of each list."""

    @functools.wraps(step)
    def loop(whole: Any, lists: tuple[Array, ...], count: Array, **static: Any) -> Array:
        def result_at(i: Array | int) -> Array:
            # The barriers keep XLA from fusing the loop's own indexing into the step's loops.
            items = [lax.dynamic_index_in_dim(each, i, keepdims=False) for each in lists]
            return lax.optimization_barrier(step(whole, *lax.optimization_barrier(items), **static))

        def add_result(i: Array, results: Array) -> Array:
            return lax.dynamic_update_index_in_dim(results, result_at(i), i, axis=0)

        like = jax.eval_shape(result_at, 0)
        results = jnp.zeros((len(lists[0]), *like.shape), like.dtype)
        return lax.fori_loop(0, count, add_result, results)

    static = tuple(step.__kwdefaults__ or ())
    return jax.jit(loop, static_argnames=static)


def run(
    kernel: Callable[..., Array],
    whole: Any,
    lists: tuple[np.ndarray, ...],
    per_step: int,
    steps: int,
    **static: Any,
) -> np.ndarray:
    """A kernel's result for every item of the lists, from calls of `steps` × `per_step` items."""
    length, per_call = len(lists[0]), per_step * steps
    results = []
    for start in range(0, max(length, 1), per_call):
        count = min(length - start, per_call)
        piece = []
        for items in lists:
            padded = np.zeros((per_call, *items.shape[1:]), items.dtype)
            padded[:count] = items[start : start + count]
            piece.append(padded.reshape(steps, per_step, *items.shape[1:]))
        result = np.asarray(kernel(whole, tuple(piece), np.int32(-(-count // per_step)), **static))
        results.append(result.reshape(per_call, *result.shape[2:])[:count])
    return np.concatenate(results)


def packed(
    passes: Callable[[slice], Bool[Array, "*lead words queries"]], size: int
) -> UInt32[Array, "*lead words queries"]:
    """One bit for each row of a tile and each query. `passes` judges a slice of the rows."""
    words = size // WORD
    bits = (
        jnp.where(passes(slice(bit * words, (bit + 1) * words)), jnp.uint32(1 << bit), 0)
        for bit in range(WORD)
    )
    return functools.reduce(jnp.bitwise_or, bits)


def unpacked(words: UInt32[np.ndarray, "visits words queries"]) -> tuple[np.ndarray, ...]:
    """The visit, the query's slot and the row's slot of each bit that `packed` set."""
    places = np.flatnonzero(words.ravel() != 0).astype(np.int32)
    left = words.take(places)
    found_places, found_bits = [places[:0]], [places[:0]]
    while len(left):  # Most words hold one bit, so they are peeled off from the lowest.
        found_places.append(places)
        found_bits.append(np.bitwise_count(~left & (left - 1)).astype(np.int32))
        left = left & (left - 1)
        more = np.flatnonzero(left != 0)
        places, left = places.take(more), left.take(more)
    places, bits = np.concatenate(found_places), np.concatenate(found_bits)
    _, per_query, queries = words.shape
    lines = places // queries
    visits = lines // per_query
    return visits, places - lines * queries, bits * per_query + lines - visits * per_query


def pair_distances(
    queries: Coordinates, rows: Coordinates, asked: np.ndarray, found: np.ndarray
) -> Float[np.ndarray, "pairs"]:
    """The distances of pairs of places, from their differences."""
    # A CPU hands part of each step to another thread, which only a long step repays.
    per_step = max(4 * blocks().measured // rows.shape[1], 1)
    lists = asked.astype(np.int32, copy=False), found.astype(np.int32, copy=False)
    return run(_pair_distances, (queries, rows), lists, per_step, max(2**14 // per_step, 1))


@in_steps
def _pair_distances(whole: tuple[Array, Array], asked: Array, found: Array) -> Array:
    queries, rows = whole
    return jnp.sqrt(squared_lengths(take(queries, asked) - take(rows, found)))


# A visit takes some queries to one tile. Both are centred on the tile, where products cancel
# least. A query's last coordinate is 1 and a row's is minus half its squared length, so that
# their product is the score (|q|² - distance²) / 2, less an allowance for rounding.

Visited = tuple[Coordinates, Tiles, Float[Array, "tiles width"]]  # Queries, tiles and centres.


def _visit(whole: Visited, tiles: Array, asked: Array) -> tuple[Array, Array, Array]:
    """The centred queries, the tiles' rows, and the score that the distance 0 would have."""
    queries, rows, centres = whole
    centred = lax.optimization_barrier(take(queries, asked) - take(centres, tiles)[:, None])
    width = centred.shape[-1]
    squares = lax.optimization_barrier(jnp.square(centred))
    halves = least_half_squares(jnp.ones(width, jnp.float32), width).at[-1].set(0)
    return centred, take(rows, tiles), product("vqw,w->vq", squares, halves)


@in_steps
def any_within(whole: Visited, tiles: Array, asked: Array, reach: Array) -> Bool[Array, "v q"]:
    """Whether the tile may hold a row within reach of each query."""
    queries, rows, top_score = _visit(whole, tiles, asked)
    scores = screening_product("vqw,vtw->vqt", queries, rows)
    return scores.max(axis=2) > _least_score(top_score, reach)


@in_steps
def rows_within(whole: Visited, tiles: Array, asked: Array, reach: Array) -> Array:
    """Which rows of the tile may be within reach of each query, as `packed` gives them."""
    queries, rows, top_score = _visit(whole, tiles, asked)
    scores = screening_product("vtw,vqw->vtq", rows, queries)
    least = lax.optimization_barrier(_least_score(top_score, reach))[:, None]
    return packed(lambda some: scores[:, some] > least, rows.shape[1])


@in_steps
def likely_nearest(
    whole: Visited, tiles: Array, asked: Array, *, groups: int = 1
) -> Int[Array, "visits queries groups"]:
    """The best row of each group of the tile's rows, as `group_winners` gives it."""
    queries, rows, top_score = _visit(whole, tiles, asked)
    scores = screening_product("vtw,vqw->vtq", rows, queries)
    return group_winners(top_score[:, None] - scores, groups)


def group_winners(
    costs: Float[Array, "visits size queries"], groups: int
) -> Int[Array, "visits queries groups"]:
    """Keys that sort as the costs do, with the row's slot as their remainder by the tile's size.

    The least key of each group is far cheaper than a `top_k`, and finds nearly the same rows.
    """
    size = costs.shape[1]
    keys = tagged(jnp.maximum(costs, 0), jnp.arange(size, dtype=jnp.int32)[:, None])
    return functools.reduce(jnp.minimum, jnp.split(keys, size // groups, axis=1)).swapaxes(1, 2)


def _least_score(top_score: Array, reach: Array) -> Array:
    """A reach of 0 asks for nothing, and an infinite one for every row but the padding."""
    return jnp.where(reach > 0, jnp.maximum(top_score - jnp.square(reach) / 2, NEVER / 2), jnp.inf)
