"""The compiled search within segments, such as the clouds of a batch.

Rows and queries are sorted by segment. The candidates of a block of queries are then one window of
the rows, which a loop reads a tile at a time. The number of tiles is found as the program runs, so
the time follows the sum of the segments' squared sizes, though their ids are traced.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from lidjax.kernels.backend import Blocks
from lidjax.kernels.neighbors import rounding
from lidjax.kernels.neighbors.compiled import metrics
from lidjax.kernels.neighbors.compiled.candidates import Found, top
from lidjax.kernels.neighbors.compiled.gradients import with_gradient
from lidjax.kernels.neighbors.compiled.metrics import Points
from lidjax.kernels.neighbors.compiled.points import prepared
from lidjax.kernels.sharding import shared_out


class _Sorted(NamedTuple):
    """Points in the order of their segments, each scaled by a power of two of its segment.

    Attributes:
        centred: About the segment's mean, where inner products cancel least.
        squares: Their squared lengths, less what rounding can add to a product.
    """

    values: Float[Array, "*points columns"]
    residual: Float[Array, "*points columns"] | None
    centred: Float[Array, "*points columns"]
    squares: Float[Array, "*points"]


class _Queries(NamedTuple):
    """Each query may have the sorted rows from `start` up to `end`, except its `own`."""

    points: _Sorted
    start: Int[Array, "*queries"]
    end: Int[Array, "*queries"]
    own: Int[Array, "*queries"]
    scales: Float[Array, "*queries columns"] | None  # Given if copies are to be passed over.


@functools.partial(jax.jit, static_argnames=("k", "metric", "skip_copies", "blocks"))
def search(
    points: list[Points],
    segments: list[Int[Array, "_"]],
    k: int,
    metric: str,
    skip_copies: bool,
    blocks: Blocks,
) -> Found:
    """The lists describe dense rows and, unless they are their own queries, the queries."""
    points = prepared(points, metric)
    x, q = points[0], points[-1]
    indices, distances = _search(lax.stop_gradient(points), segments, k, skip_copies, blocks)
    picked = jnp.minimum(indices, len(x.used) - 1)
    return indices, with_gradient(distances, (x.values, x.residual), (q.values, q.residual), picked)


def _search(
    points: list[Points], segments: list[Array], k: int, skip_copies: bool, blocks: Blocks
) -> Found:
    orders = [jnp.lexsort((ids, ~side.used)) for side, ids in zip(points, segments, strict=True)]
    in_order = [_taken(side, order) for side, order in zip(points, orders, strict=True)]
    x, q = in_order[0], in_order[-1]
    num_rows, num_queries = len(x.used), len(q.used)
    row_ids = jnp.where(x.used, segments[0][orders[0]], jnp.iinfo(segments[0].dtype).max)

    def bounds(ids: Array, used: Array, side: str) -> Array:
        places = jnp.minimum(jnp.searchsorted(row_ids, ids, side=side), x.used.sum())
        return jnp.where(used, places, num_rows).astype(jnp.int32)

    # A segment is numbered by the place of its first row. What is out of use gets the last number.
    query_ids = segments[-1][orders[-1]]
    start, end = bounds(query_ids, q.used, "left"), bounds(query_ids, q.used, "right")
    of_query = jnp.where(start < end, start, num_rows)
    of_row = of_query if len(points) == 1 else bounds(row_ids, x.used, "left")

    peaks = jnp.zeros(num_rows + 1, jnp.asarray(x.values).dtype)
    for side, of_point in ((x, of_row), (q, of_query)):
        peaks = peaks.at[of_point].max(jnp.abs(jnp.asarray(side.values)).max(axis=1))
    exponents = metrics.unit_exponent(peaks)
    factors = metrics.power_of_two(-exponents)[:, None]
    sizes = jnp.bincount(of_row, length=num_rows + 1)[:, None]
    sums = jax.ops.segment_sum(jnp.asarray(x.values) * factors[of_row], of_row, num_rows + 1)
    means = sums / jnp.maximum(sizes, 1)

    def laid_out(side: Points, of_point: Array) -> _Sorted:
        values = jnp.asarray(side.values) * factors[of_point]
        residual = None if side.residual is None else jnp.asarray(side.residual) * factors[of_point]
        centred = jnp.float32(values - means[of_point] + (0 if residual is None else residual))
        error = rounding.likely_product_error(values.shape[1])
        return _Sorted(values, residual, centred, (1 - error) * jnp.square(centred).sum(axis=1))

    own = jnp.arange(num_queries, dtype=jnp.int32) if len(points) == 1 else jnp.full_like(end, -1)
    scales = (_column_scales(x, of_row) * factors)[of_query] if skip_copies else None
    queries = _Queries(laid_out(q, of_query), start, end, own, scales)
    places, distances = _search_blocks(laid_out(x, of_row), queries, k, x.precision, blocks)

    distances *= metrics.power_of_two(exponents[of_query])[:, None]
    indices = jnp.where(jnp.isinf(distances), num_rows, orders[0][places]).astype(jnp.int32)
    place_of_query = jnp.zeros_like(orders[-1]).at[orders[-1]].set(jnp.arange(num_queries))
    return indices[place_of_query], distances[place_of_query]


def _taken(points: Points, order: Int[Array, "points"]) -> Points:
    return jax.tree.map(lambda per_row: per_row[order], dataclasses.replace(points, scales=None))


def _column_scales(x: Points, of_row: Int[Array, "rows"]) -> Float[Array, "rows+1 columns"]:
    """Each segment has its own, so that a distant cloud cannot make copies of another's rows."""
    values = jnp.float32(x.values)

    def total(terms: Array) -> Array:
        return jax.ops.segment_sum(terms, of_row, len(of_row) + 1)

    def most(terms: Array) -> Array:
        return jax.ops.segment_max(terms, of_row, len(of_row) + 1)

    summary = rounding.ColumnSummary(
        low=-most(-values),
        high=most(values),
        log_sum=total(jnp.where(values != 0, jnp.log2(jnp.abs(values)), 0)),
        nonzeros=total(jnp.float32(values != 0)),
        fractional=most(jnp.abs(values - jnp.rint(values))) > 0,
    )
    return rounding.column_scales(summary, jnp)


def _search_blocks(
    x: _Sorted, queries: _Queries, k: int, precision: float, blocks: Blocks
) -> Found:
    """A step searches as many blocks side by side as the device has room for."""
    num_queries, num_columns = queries.points.values.shape
    size, tile = min(2 * blocks.group, num_queries), min(4 * blocks.group, len(x.values))
    per_step = max(blocks.gathered // (size * max(tile, k) * num_columns), 1)
    per_step = min(per_step, -(-num_queries // size))

    def in_steps(per_query: Array) -> Array:
        """The padding has an empty window."""
        padded = metrics.pad_rows(per_query, per_step * size)
        return padded.reshape(-1, per_step, size, *per_query.shape[1:])

    def run(steps: _Queries, x: _Sorted) -> Found:
        search_block = functools.partial(_search_block, x, k, blocks.spare, tile, precision)
        return lax.map(jax.vmap(search_block), steps)

    places, distances = shared_out(run, jax.tree.map(in_steps, queries), x)
    return places.reshape(-1, k)[:num_queries], distances.reshape(-1, k)[:num_queries]


def _search_block(
    x: _Sorted, k: int, spare: int, tile: int, precision: float, q: _Queries
) -> Found:
    """Measures the rows with the least lower bounds, and all if those leave a query in doubt."""

    def at(places: Array) -> _Sorted:
        return jax.tree.map(lambda per_row: jnp.take(per_row, places, axis=0, mode="clip"), x)

    def least_squared_distances(places: Int[Array, "1 tile"]) -> Float[Array, "queries tile"]:
        rows = at(places[0])
        products = rounding.product("qc,rc->qr", q.points.centred, rows.centred)
        return q.points.squares[:, None] + rows.squares[None] - 2 * products

    def measured(places: Int[Array, "#queries rows"]) -> Float[Array, "queries rows"]:
        rows, values = at(places), q.points.values[:, None]
        gaps = values - rows.values
        if q.points.residual is not None:  # The rows have one only if the queries do.
            gaps += q.points.residual[:, None] - (0 if rows.residual is None else rows.residual)
        distances = jnp.linalg.norm(gaps, axis=-1)
        if q.scales is None:
            return distances
        copies = metrics.are_copies(values, rows.values, gaps, q.scales[:, None], precision)
        return jnp.where(copies, jnp.inf, distances)

    candidates, bounds = _least(least_squared_distances, q, q.start < q.end, k + spare + 1, tile)
    of_candidates = jnp.where(jnp.isinf(bounds[:, :-1]), jnp.inf, measured(candidates[:, :-1]))
    negated, picked = top(-of_candidates, k)
    places, distances = jnp.take_along_axis(candidates, picked, axis=1), -negated

    nearest_unseen = jnp.sqrt(jnp.maximum(bounds[:, -1], 0))
    in_doubt = nearest_unseen < (1 - rounding.TOLERANCE) * distances[:, -1]
    again = _least(measured, q, in_doubt, k, tile)
    in_doubt = in_doubt[:, None]
    return jnp.where(in_doubt, again[0], places), jnp.where(in_doubt, again[1], distances)


def _least(
    cost: Callable[[Int[Array, "1 tile"]], Float[Array, "queries tile"]],
    q: _Queries,
    is_asking: Bool[Array, "queries"],
    count: int,
    tile: int,
) -> Found:
    """The places and costs of each asking query's cheapest rows. If none asks, it takes no time."""
    end = jnp.where(is_asking, q.end, 0).max()
    start = jnp.where(is_asking, q.start, end).min()
    tile_places = jnp.arange(tile, dtype=jnp.int32)[None]

    def read_tile(state: tuple[Array, Found]) -> tuple[Array, Found]:
        start, (best_places, best) = state
        places = start + tile_places
        allowed = (places >= q.start[:, None]) & (places < q.end[:, None])
        costs = jnp.where(allowed & (places != q.own[:, None]), cost(places), jnp.inf)
        negated, picked = top(-jnp.hstack([best, costs]), count)
        earlier = jnp.take_along_axis(best_places, picked, axis=1, mode="clip")
        return start + tile, (jnp.where(picked < count, earlier, start + picked - count), -negated)

    shape, dtype = (len(is_asking), count), jax.eval_shape(cost, tile_places).dtype
    nothing = jnp.zeros(shape, jnp.int32), jnp.full(shape, jnp.inf, dtype)
    return lax.while_loop(lambda state: state[0] < end, read_tile, (start, nothing))[1]
