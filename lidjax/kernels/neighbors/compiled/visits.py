"""One block of near queries visits the tiles within its reach, and measures the best rows."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from lidjax.kernels.neighbors import rounding
from lidjax.kernels.neighbors.compiled import tiling
from lidjax.kernels.neighbors.compiled.candidates import Found, Task, least, shortlist
from lidjax.kernels.neighbors.compiled.tiling import Tiles
from lidjax.kernels.neighbors.shortcuts import squared_lengths, take

PAGE = 16  # Tiles in one step. The rows at the same place in these tiles are a group.
_MARGIN = 1.001  # A radius is longer by more than the tags take from a cost.


class Visits(NamedTuple):
    """What a block has seen. A cost is at most half the squared distance of a group's nearest row.

    Attributes:
        pages: The tiles of each step so far.
        costs: Each query's least, ascending.
        groups: Theirs, as the step times the size of a tile, plus the place.
        radii: Within these, the queries probably have k neighbours.
        wanted: The tiles not yet seen that may hold a row within a radius.
    """

    steps: Int[Array, ""]
    pages: Int[Array, "most_steps page"]
    costs: Float[Array, "kept queries"]
    groups: Int[Array, "kept queries"]
    radii: Float[Array, "queries"]
    seen: Bool[Array, "tiles"]
    wanted: Bool[Array, "tiles"]


def search_block(
    task: Task, tiles: Tiles, blur: Array, block: Tiles, reaches: Float[Array, "tiles"]
) -> tuple[Found, Bool[Array, "queries"], Int[Array, ""]]:
    """The block's neighbours, the queries that remain in doubt, and how many rows each scored.

    Args:
        blur: The most that a true distance is shorter than that of the rows in the tiles.
        reaches: Each tile's greatest advance towards the block's centre.
    """
    visits = _visit(task, tiles, blur, block, reaches)
    rows, nearest_left = _best_rows(task, tiles, block, visits)
    queries = jnp.minimum(block.members, len(task.q.used) - 1)
    found, _ = task.nearest(queries, rows)
    nearest_unread = jnp.sqrt(2 * visits.costs[-1])
    floor = jnp.minimum(jnp.minimum(visits.radii, nearest_unread), nearest_left) - blur
    doubt = block.real & task.in_doubt(queries, found, floor)
    return found, doubt, visits.steps * PAGE * tiles.real.shape[1]


def _visit(task: Task, tiles: Tiles, blur: Array, block: Tiles, reaches: Array) -> Visits:
    """Scores the nearest of the wanted tiles, a page at a time, until none is wanted."""
    num_tiles, size, columns = tiles.rows.shape
    kept = task.k + task.blocks.spare // 2 + 1
    advances = tiling.advances(block, tiles.centres)
    fronts = jnp.where(tiles.real.any(axis=1), advances.apart - reaches, jnp.inf)

    def centred(rows: Array) -> tuple[Array, Array]:
        """About the block's centre, products hardly cancel."""
        offsets = jnp.float32(rows - block.centres[None])
        return offsets, rounding.least_half_squares(squared_lengths(offsets), columns)

    queries, query_halves = centred(block.rows)

    def radii_from(costs: Array) -> Array:
        # A cost of 0 may be that of the query itself or of a copy, so it does not count.
        ranks = jnp.minimum((costs == 0).sum(axis=0) + task.k - 1, kept - 1)
        cost = jnp.take_along_axis(costs, ranks[None], axis=0)[0]
        greatest_cost = cost + 8 * rounding.screening_error(columns) * (cost + query_halves)
        return jnp.where(block.real, _MARGIN * jnp.sqrt(2 * greatest_cost) + 2 * blur, -jnp.inf)

    def visit(so_far: Visits) -> Visits:
        last = jnp.where(so_far.seen, -jnp.inf, jnp.finfo(jnp.float32).min)
        page = lax.top_k(jnp.where(so_far.wanted, -advances.apart, last), PAGE)[1]
        rows, halves = centred(take(tiles.rows, page).reshape(-1, columns))
        halves = jnp.where(take(tiles.real, page).ravel(), halves, jnp.inf)
        scores = halves[:, None] - rounding.screening_product("rc,qc->rq", rows, queries)
        new_costs = jnp.maximum(scores.reshape(PAGE, size, -1).min(axis=0) + query_halves[None], 0)

        costs, picked = least(jnp.vstack([so_far.costs, new_costs]), kept)
        earlier = jnp.take_along_axis(so_far.groups, picked, axis=0, mode="clip")
        groups = jnp.where(picked < kept, earlier, so_far.steps * size + picked - kept)
        radii, seen = radii_from(costs), so_far.seen.at[page].set(True)
        wanted = (advances.greatest(radii) > fronts) & ~seen
        pages = so_far.pages.at[so_far.steps].set(page)
        return Visits(so_far.steps + 1, pages, costs, groups, radii, seen, wanted)

    start = Visits(
        steps=jnp.int32(0),
        pages=jnp.zeros((num_tiles // PAGE, PAGE), jnp.int32),
        costs=jnp.full((kept, len(queries)), jnp.inf, jnp.float32),
        groups=jnp.zeros((kept, len(queries)), jnp.int32),
        radii=jnp.full(len(queries), jnp.inf, jnp.float32),
        seen=jnp.zeros(num_tiles, bool),
        wanted=tiles.real.any(axis=1) & block.real.any(),
    )
    return lax.while_loop(lambda so_far: so_far.wanted.any(), visit, start)


def _best_rows(
    task: Task, tiles: Tiles, block: Tiles, visits: Visits
) -> tuple[Int[Array, "queries candidates"], Float[Array, "queries"]]:
    """The nearest rows of each query's groups but the last, and how near any other of them is."""
    _, size, columns = tiles.rows.shape
    steps, places_in_tile = jnp.divmod(visits.groups[:-1].T, size)
    places = take(visits.pages, steps) * size + places_in_tile[:, :, None]
    real = take(tiles.real.ravel(), places) & jnp.isfinite(visits.costs[:-1].T)[:, :, None]
    places, real = (each.reshape(len(places), -1) for each in (places, real))

    gaps = jnp.float32(take(tiles.rows.reshape(-1, columns), places) - block.rows[:, None])
    squares = jnp.where(real, squared_lengths(gaps), jnp.inf)
    picked, least_left = shortlist(squares.T, task.k + task.blocks.spare)
    places, real = (jnp.take_along_axis(each, picked, axis=1) for each in (places, real))
    rows = jnp.where(real, take(tiles.members.ravel(), places), len(task.x.used))
    return rows, jnp.sqrt(least_left * (1 - rounding.product_error(columns)))
