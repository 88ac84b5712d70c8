"""The search for rows of a high dimension: every pair is scored, but only once for both ends."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.kernels import threads
from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.host.parts import screen, tiling
from lidjax.kernels.neighbors.host.parts.best import (
    Best,
    Indices,
    Pairs,
    first_guesses,
    join,
    merged,
    of_interest,
)
from lidjax.kernels.neighbors.host.parts.cloud import Cloud
from lidjax.kernels.neighbors.host.parts.exact import measure
from lidjax.kernels.neighbors.host.parts.problem import Problem
from lidjax.kernels.neighbors.host.parts.projection import Projection, reach_of
from lidjax.kernels.neighbors.host.parts.screen import NEVER, in_steps
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.neighbors.rounding import least_half_squares, screening_product
from lidjax.kernels.neighbors.shortcuts import take

_PAIRS_PER_TASK = 2**23
_WIDE = 128  # From so many coordinates on, larger tiles repay the copying of each pair of them.
_GUESSED_AT_ONCE = 2**12


class Side(NamedTuple):
    """The queries or the rows, in tiles in their given order.

    Attributes:
        tiled: The full rows, which are measured.
        coordinates: Their projections, which are scored.
        halves: The `least_half_squares` of those. Padding gets a value that no pair can pass.
        blur: The most by which rounding lengthens a distance from each row.
    """

    tiled: tiling.Tiled
    coordinates: Float[Array, "tiles size width"]
    halves: Float[np.ndarray, "tiles size"]
    blur: Float[np.ndarray, "rows"]


@dataclasses.dataclass(frozen=True)
class AllPairs:
    """Rows laid out for a search that scores every pair of tiles."""

    projection: Projection
    rows: Side


def build(problem: Problem) -> AllPairs:
    cloud = problem.rows
    if problem.cost_of_tiling > 1:  # With so few queries, projecting costs more than it saves.
        return lay_out(cloud, Projection(problem.origin))
    rounds = max(np.log2(problem.num_tiles), 1)
    return lay_out(cloud, problem.cheapest_projection(problem.share_scored * len(cloud), rounds))


def search(
    pairs: AllPairs, request: Request, progress: threads.Progress, guessed: Best | None = None
) -> Answer:
    """Each tile of queries meets ever more tiles of rows, in rounds that shorten the radii.

    `guessed` is a start from `from_guesses`, for a caller who knows some near rows already.
    """
    rows, mutual = pairs.rows, request.among_themselves
    size = rows.halves.shape[1]
    queries = rows if mutual else _side(request.queries, pairs.projection, size)
    num_tiles = len(rows.tiled.members) // size
    query_tiles = np.arange(len(queries.tiled.members) // size, dtype=np.int32)
    best = _guess(request, queries, rows) if guessed is None else guessed

    # In a ring of tiles, each meets those in the half of the ring that follows it.
    shifts = num_tiles // 2 + 1 if mutual else num_tiles
    start, first_round = 0, 2 if guessed is None else max(shifts // 8, 2)
    while start < shifts:
        stop = min(max(2 * start, first_round), shifts)
        asked, shift = np.meshgrid(query_tiles, np.arange(start, stop), indexing="ij")
        met = (asked + shift).astype(np.int32) % num_tiles
        once = (2 * shift != num_tiles) | (asked < met) | (not mutual)
        meetings = np.stack([asked[once], met[once]])
        of_round = threads.part_of(progress, start / shifts, stop / shifts)
        best = _round(request, queries, rows, best, meetings, of_round)
        start = stop
    return Answer(best.rows, best.distances)


def lay_out(cloud: Cloud, projection: Projection) -> AllPairs:
    """Projects the rows, and cuts them into tiles."""
    size = blocks().tile
    if projection.width >= _WIDE and len(cloud) >= 32 * size:
        size *= 2
    return AllPairs(projection, _side(cloud, projection, size))


def _side(cloud: Cloud, projection: Projection, size: int) -> Side:
    padded = tiling.empty_places(len(cloud), size, projection.width)
    coordinates = projection(cloud.values, out=padded[: len(cloud)])
    halves = np.full(len(padded), -NEVER)
    squares = np.einsum("ij,ij->i", coordinates, coordinates)
    halves[: len(cloud)] = least_half_squares(squares, projection.width)
    return Side(
        tiled=tiling.in_given_order(cloud.values, size),
        coordinates=jax.device_put(padded.reshape(-1, size, projection.width)),
        halves=halves.reshape(-1, size),
        blur=projection.blur(cloud, coordinates),
    )


def _guess(request: Request, queries: Side, rows: Side) -> Best:
    """A first radius for each query, from the likeliest rows of one tile."""
    size = rows.halves.shape[1]
    real = rows.tiled.real.reshape(-1, size)
    whole = jax.device_put((queries.coordinates, queries.halves, rows.coordinates, rows.halves))

    def of_batch(batch: slice) -> Best:
        def winners(asked: Indices, tiles: Indices, groups: int) -> np.ndarray:
            places = asked + batch.start
            own, first, meeting = np.unique(places // size, return_index=True, return_inverse=True)
            lists = own.astype(np.int32), tiles[first].astype(np.int32)
            keys = screen.run(_likely_nearest, whole, lists, _per_step(size), 8, groups=groups)
            return keys[meeting, places % size]

        def measured(asked: Indices, found: Indices) -> Pairs:
            return measure(request, queries.tiled, rows.tiled, asked + batch.start, found)

        # The last tile may be nearly empty, so it is nobody's home.
        homes = np.arange(batch.start, batch.stop) // size % max(len(real) - 1, 1)
        return first_guesses(winners, measured, homes, real, request.k)

    batches = threads.slices(len(request.queries), _GUESSED_AT_ONCE)
    return join(threads.in_parallel(of_batch, batches))


def _round(
    request: Request,
    queries: Side,
    rows: Side,
    best: Best,
    meetings: Int[np.ndarray, "2 meetings"],
    progress: threads.Progress,
) -> Best:
    """`best`, improved by `meetings`: tiles of queries, and the tile of rows that each meets."""
    size, mutual = rows.halves.shape[1], request.among_themselves
    # A pair passes if its product is above one end's threshold plus the other's half square.
    reach = reach_of(best.radius, queries.blur)
    thresholds = queries.halves.ravel().copy()
    with np.errstate(over="ignore"):
        lowered = np.maximum(thresholds[: len(reach)] - np.square(reach) / 2, NEVER / 2)
    thresholds[: len(reach)] = np.where(reach > 0, lowered, -NEVER)
    query_side = queries.coordinates, queries.halves, thresholds.reshape(-1, size)
    row_side = query_side if mutual else (rows.coordinates, rows.halves, None)
    whole = jax.device_put((query_side, row_side))
    per_step = _per_step(size)
    steps = max(_PAIRS_PER_TASK // (per_step * size**2), 1)

    def meet(some: slice) -> Pairs:
        asked_tiles, met_tiles = meetings[:, some]
        bits = screen.run(_pairs_within, whole, (asked_tiles, met_tiles), per_step, steps)
        meeting, query_slot, row_slot = screen.unpacked(bits)
        asked = asked_tiles.take(meeting) * size + query_slot
        found = met_tiles.take(meeting) * size + row_slot
        if mutual and (asked_tiles == met_tiles).any():  # Such a meeting holds each pair twice.
            once = np.flatnonzero((asked < found) | (asked_tiles != met_tiles)[meeting])
            asked, found = asked[once], found[once]
        pairs = measure(request, queries.tiled, rows.tiled, asked, found)
        return of_interest(best, pairs.both_ways() if mutual else pairs)

    count = meetings.shape[1]
    tasks = -(-count // (per_step * steps * threads.count_workers())) * threads.count_workers()
    per_task = max(-(-count // tasks), 4 * per_step)  # As many tasks for each worker.
    found = threads.in_parallel(meet, threads.slices(count, per_task), progress)
    return merged(best, found, threads.count_workers())


def _per_step(size: int) -> int:
    """How many pairs of tiles of this size a kernel scores at once."""
    return max(blocks().met // size**2, 1)


@in_steps
def _pairs_within(whole: tuple[tuple, tuple], asked: Array, met: Array) -> Array:
    """The pairs that may be within the radius of the query or, if it has one, of the row."""
    query_side = jax.tree.map(functools.partial(take, indices=asked), whole[0])
    row_side = jax.tree.map(functools.partial(take, indices=met), whole[1])
    queries, query_halves, query_thresholds = jax.lax.optimization_barrier(query_side)
    rows, row_halves, row_thresholds = jax.lax.optimization_barrier(row_side)
    products = screening_product("vtw,vqw->vtq", rows, queries)

    def passes(some: slice) -> Array:
        near_query = products[:, some] - row_halves[:, some, None] > query_thresholds[:, None]
        if row_thresholds is None:
            return near_query
        near_row = products[:, some] - row_thresholds[:, some, None] > query_halves[:, None]
        return near_query | near_row

    return screen.packed(passes, rows.shape[1])


@in_steps
def _likely_nearest(
    whole: tuple[Array, ...], asked: Array, met: Array, *, groups: int = 1
) -> Array:
    """The best row of each group of the met tile, as `screen.group_winners` gives it."""
    queries, query_halves, rows, row_halves = whole
    products = screening_product("vtw,vqw->vtq", take(rows, met), take(queries, asked))
    costs = take(row_halves, met)[:, :, None] - products + take(query_halves, asked)[:, None]
    return screen.group_winners(costs, groups)
