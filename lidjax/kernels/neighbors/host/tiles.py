"""The search for rows of a low dimension: each query visits only the tiles within its reach."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.kernels import threads
from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.host.parts import bounds, screen, tiling
from lidjax.kernels.neighbors.host.parts.best import (
    MISSING,
    Best,
    Indices,
    Pairs,
    first_guesses,
    merged,
)
from lidjax.kernels.neighbors.host.parts.cloud import Cloud
from lidjax.kernels.neighbors.host.parts.exact import measure
from lidjax.kernels.neighbors.host.parts.problem import Problem, likely_visits
from lidjax.kernels.neighbors.host.parts.projection import Projection, reach_of
from lidjax.kernels.neighbors.host.parts.visits import as_visits, run_visits
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.neighbors.rounding import greatest_lengths, least_half_squares

_MOST_TILES = 4096  # The bounds take memory for each pair of tiles, so beyond this, tiles grow.
_MOST_BOUNDS = 2**25  # Pairs of a query and a tile in one batch.
_MOST_QUERIES = 2**14  # In one batch.
_FIRST_ROUND = 3  # Tiles for each query. Each later round has four times as many.


class Queries(NamedTuple):
    """Queries on the device, sorted by the tile that they fall into."""

    tiled: tiling.Tiled
    coordinates: Float[Array, "places width"]  # The last is 1.
    homes: Int[np.ndarray, "places"]
    from_home: Float[np.ndarray, "places"]  # At most, to the centre of that tile.
    blur: Float[np.ndarray, "places"]


@dataclasses.dataclass(frozen=True)
class TileIndex:
    """Rows cut into tiles, with all that a visit to one needs.

    Attributes:
        rows: The rows, ready to be their own queries.
        tiles: Their coordinates about each tile's centre, as `screen` reads them.
    """

    projection: Projection
    cuts: tiling.Cuts
    rows: Queries
    tiles: Float[Array, "tiles size width"]
    apart: bounds.Separations

    def placed(self, cloud: Cloud) -> Queries:
        """Other rows, as queries."""
        size = self.tiles.shape[1]
        coordinates = self.projection(cloud.values)
        homes = tiling.home_tiles(self.cuts, coordinates)
        order = np.argsort(homes, kind="stable")
        tiled = tiling.lay_out(cloud.values, np.split(order, range(size, len(order), size)), size)
        extended = _extended(coordinates, tiled.members, size)
        blur = self.projection.blur(cloud, coordinates)
        homes = homes[tiled.members].astype(np.int32)
        offsets = extended[: len(homes), :-1] - np.asarray(self.apart.centres)[homes, :-1]
        from_home = greatest_lengths(np.einsum("qw,qw->q", offsets, offsets), extended.shape[1])
        return Queries(tiled, jax.device_put(extended), homes, from_home, blur[tiled.members])

    def share_in_reach(self, cloud: Cloud, radius: Float[np.ndarray, "queries"]) -> float:
        """The share of the tiles that these queries would visit."""
        queries = self.placed(cloud)
        places = np.arange(len(cloud), dtype=np.int32)
        reach = reach_of(radius[queries.tiled.members[places]], queries.blur[places])
        num_tiles = len(self.apart.gaps)
        return len(self.tiles_in_reach(queries, places, reach).tiles) / (len(cloud) * num_tiles)

    def tiles_in_reach(
        self, queries: Queries, places: Indices, reach: np.ndarray
    ) -> bounds.InReach:
        homes, from_home = queries.homes[places], queries.from_home[places]
        return bounds.tiles_in_reach(
            self.apart, queries.coordinates, places, homes, from_home, reach
        )


def build(problem: Problem) -> TileIndex:
    cloud, size = problem.rows, blocks().tile
    visits = min(likely_visits(problem.dimension), 0.3 * problem.num_tiles)
    projection = problem.cheapest_projection(visits * size, candidates=2)
    while len(cloud) > size * _MOST_TILES:
        size *= 2
    if projection.basis is None:  # Each tile has its own centre. A common one would only round.
        projection = Projection(np.zeros_like(projection.origin))
    coordinates = projection(cloud.values)
    groups, cuts = tiling.cut_into_tiles(coordinates, size)
    tiled = tiling.lay_out(cloud.values, groups, size)
    extended = _extended(coordinates, tiled.members, size)
    width = extended.shape[1]

    offsets = tiling.empty_places(len(tiled.members), size, width).reshape(-1, size, width)
    centres = np.zeros((len(groups), width), np.float32)
    from_home = np.empty((len(groups), size), np.float32)

    def centre_tiles(some: slice) -> None:
        rows = extended.reshape(offsets.shape)[some]
        centres[some, :-1] = tiling.robust_centres(rows[:, :, :-1])
        centred = np.subtract(rows, centres[some, None], out=offsets[some])
        squares = np.einsum("vtw,vtw->vt", centred[:, :, :-1], centred[:, :, :-1])
        from_home[some] = greatest_lengths(squares, width)
        bias = -least_half_squares(squares, width)
        centred[:, :, -1] = np.where(tiled.real.reshape(-1, size)[some], bias, screen.NEVER)

    threads.for_each(centre_tiles, threads.slices(len(groups), 2**18 // (size * width)))
    tiles = jax.device_put(offsets)
    homes = np.arange(len(tiled.members), dtype=np.int32) // size
    blur = projection.blur(cloud, coordinates)[tiled.members]
    rows = Queries(tiled, jax.device_put(extended), homes, from_home.ravel(), blur)
    apart = bounds.separations(tiles, centres)
    return TileIndex(projection, cuts, rows, tiles, apart)


def search(index: TileIndex, request: Request, progress: threads.Progress) -> Answer:
    queries = index.rows if request.among_themselves else index.placed(request.queries)
    places = np.flatnonzero(queries.tiled.real).astype(np.int32)
    most = min(_MOST_QUERIES, _MOST_BOUNDS // max(len(index.tiles), 8 * request.k))
    # As many batches for each worker, unless they would be too small to fill their visits.
    count = -(-len(places) // (most * threads.count_workers())) * threads.count_workers()
    batches = np.array_split(places, min(count, -(-len(places) // min(most, 512))))

    rows = np.empty((len(places), request.k), np.int32)
    distances = np.empty(rows.shape, np.float32)
    members = np.append(index.rows.tiled.members, MISSING)
    work = functools.partial(_search_batch, index, request, queries)
    for done, best in enumerate(threads.in_parallel(work, batches, progress)):
        asked = queries.tiled.members[batches[done]]
        rows[asked], distances[asked] = members[best.rows], best.distances
    return Answer(rows, distances)


def _extended(coordinates: np.ndarray, members: Indices, size: int) -> np.ndarray:
    """The coordinates at each place, and a last one of 1."""
    extended = tiling.empty_places(len(members), size, coordinates.shape[1] + 1)
    extended[: len(members), :-1] = coordinates.take(members, axis=0)
    extended[: len(members), -1] = 1
    return extended


def _search_batch(index: TileIndex, request: Request, queries: Queries, places: Indices) -> Best:
    """Visits tiles in rounds, from the nearest, so that each round starts from shorter radii.

    Here a query goes by its position in `places`.
    """
    size = index.tiles.shape[1]
    whole = queries.coordinates, index.tiles, index.apart.centres
    blur = queries.blur[places]

    def measured(asked: Indices, rows: Indices) -> Pairs:
        pairs = measure(request, queries.tiled, index.rows.tiled, places.take(asked), rows)
        return pairs._replace(queries=asked)

    def winners(asked: Indices, tiles: Indices, groups: int) -> np.ndarray:
        visits = as_visits(tiles)
        keys = run_visits(screen.likely_nearest, whole, visits, places[asked], groups=groups)
        return keys.reshape(-1, groups).take(visits.slots, axis=0)

    def found_in(asked: Indices, tiles: Indices, radius: np.ndarray) -> Iterator[Pairs]:
        reach = reach_of(radius, blur)
        for some in threads.slices(len(asked), 2**23 // size):
            visits = as_visits(tiles[some])
            askers = asked[some]
            bits = run_visits(screen.rows_within, whole, visits, places[askers], reach[askers])
            visit, visitor, slot = screen.unpacked(bits)
            asker = visits.spread(askers).take(visit * bits.shape[2] + visitor)
            pairs = measured(asker, visits.owners.take(visit) * size + slot)
            yield pairs.where(pairs.distances < radius.take(asker))

    real = index.rows.tiled.real.reshape(-1, size)
    best = first_guesses(winners, measured, queries.homes[places], real, request.k)
    reach = reach_of(best.radius, blur)
    all_asked, all_tiles, all_bounds = index.tiles_in_reach(queries, places, reach)
    for number, pairs in enumerate(_rounds(all_bounds, reach[all_asked], len(places))):
        asked, tiles = all_asked[pairs], all_tiles[pairs]
        if number > 0:
            reach = reach_of(best.radius, blur)
            near = np.flatnonzero(all_bounds[pairs] < reach[asked])
            asked, tiles = asked[near], tiles[near]
            # Few of these tiles hold a neighbour, and asking whether one does is cheaper.
            visits = as_visits(tiles)
            holds = run_visits(screen.any_within, whole, visits, places[asked], reach[asked])
            hits = np.flatnonzero(holds.ravel()[visits.slots])
            asked, tiles = asked[hits], tiles[hits]
        best = merged(best, found_in(asked, tiles, best.radius))
    return best


def _rounds(gaps: np.ndarray, reach: np.ndarray, num_queries: int) -> Iterator[Indices]:
    """The pairs of each round. Those whose bound is least beside their reach come first."""
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = np.fmax(gaps / reach, np.float32(-1e30))
    sample = np.sort(ratios[:: len(ratios) // 4096 + 1])
    low, count = -np.inf, _FIRST_ROUND * num_queries
    while 2 * count < len(ratios):
        high = sample[len(sample) * count // len(ratios)]
        yield np.flatnonzero((low < ratios) & (ratios <= high))
        low, count = high, 4 * count
    yield np.flatnonzero(low < ratios)
