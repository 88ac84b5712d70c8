"""The search of an index for a few queries: too few to fill visits, so they scan every row.

One kernel finds the least cost in each group of rows. The host reads only the best groups again,
which is so little work that a second kernel would take longer to start. Near rows share a group,
so a query's neighbours lie in few of them.

A cost is a query's top score less a row's score, and so at most half their squared distance.
Group g goes to band g % bands. The host reads all costs once, for the best group of each band, and
after that only a few bands.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.kernels import threads
from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.host.parts import tiling
from lidjax.kernels.neighbors.host.parts.best import Found, Indices, Pairs, join
from lidjax.kernels.neighbors.host.parts.exact import measure_few
from lidjax.kernels.neighbors.host.parts.problem import Problem
from lidjax.kernels.neighbors.host.parts.projection import Projection, reach_of
from lidjax.kernels.neighbors.host.parts.screen import NEVER
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.neighbors.rounding import least_half_squares, screening_product
from lidjax.kernels.neighbors.shortcuts import bits_for_tags, tagged

_SPARE_GROUPS = 3  # Beyond k, among those that a query reads first.
_SPARE_GUESSES = 7  # Beyond k, for the query itself, its copies, and rows that only seem near.
_MOST_FURTHER_GROUPS = 16  # For each first one. With more, the costs are too blurred for a scan.
_LEAST_TILE = 32  # To sort the rows more finely takes longer, and gains little.
_BANDS = 96  # More are quicker to read, but pad the last layer with more rows.
_MOST_PAIRS = 2**26  # Beyond, even half-empty visits to tiles are cheaper than a scan.

Layers = Float[Array, "layers bands size width"]


class _Costs(NamedTuple):
    """Of some queries, each with the rows of a few groups."""

    asked: Int[np.ndarray, "queries"]
    rows: Int[np.ndarray, "queries rows"]
    costs: Float[np.ndarray, "queries rows"]

    def within(self, limits: Float[np.ndarray, "all_queries"]) -> tuple[Indices, Indices]:
        """The query and the row of each pair that costs no more than the query's limit."""
        places = np.flatnonzero(self.costs <= limits.take(self.asked)[:, None])
        return self.asked.take(places // self.costs.shape[1]), self.rows.take(places)


@dataclasses.dataclass(frozen=True)
class Scan:
    """Groups of near rows.

    Attributes:
        members: The cloud's rows in each group.
        groups: Their coordinates, each followed by minus its `_top_scores`.
    """

    projection: Projection
    members: Int[np.ndarray, "groups size"]
    groups: Float[np.ndarray, "groups size width"]
    on_device: Layers


def build(problem: Problem) -> Scan:
    cloud, size = problem.rows, blocks().group
    projection = problem.cheapest_projection(len(cloud), candidates=3)
    coordinates, width = projection(cloud.values), projection.width + 1
    tiles, _ = tiling.cut_into_tiles(coordinates, max(size, _LEAST_TILE))
    order = np.concatenate(tiles).astype(np.int32)

    # Every spare group is scanned, so an index keeps fewer than other methods do.
    places = -(-len(cloud) // (_BANDS * size)) * _BANDS * size
    extended = tiling.empty_places(places, size, width)[:places]
    extended[: len(cloud), :-1] = coordinates.take(order, axis=0)
    extended[: len(cloud), -1] = -_top_scores(coordinates).take(order)
    extended[len(cloud) :, -1] = NEVER
    members = np.resize(order, (places // size, size))
    layers = jax.device_put(extended.reshape(-1, _BANDS, size, width))
    return Scan(projection, members, extended.reshape(-1, size, width), layers)


def search(scan: Scan, request: Request, progress: threads.Progress) -> Answer | None:
    """None if another method would be faster. It is too brief to report any progress."""
    num_queries, num_rows = len(request.queries), len(request.rows)
    is_few = num_queries < blocks().tile and num_queries * num_rows < _MOST_PAIRS
    num_first = min(request.k + _SPARE_GROUPS, _BANDS)
    first_rows = num_first * scan.groups.shape[1]
    k_fits = 2 * (request.k + _SPARE_GUESSES) <= first_rows <= num_rows / 8
    if request.among_themselves or not (is_few and k_fits):
        return None
    parts = []
    for some in threads.slices(num_queries, blocks().visitors):
        block = dataclasses.replace(request, queries=request.queries.take(some))
        found = _of_block(scan, block, num_first)
        if found is None:
            return None
        parts.append(found)
    rows, distances = map(np.concatenate, zip(*parts, strict=True))
    return Answer(rows, distances)


def _of_block(scan: Scan, request: Request, num_first: int) -> Found | None:
    cloud, everyone = request.queries, np.arange(len(request.queries))
    queries = np.ones((blocks().visitors, scan.groups.shape[2]), np.float32)
    coordinates = scan.projection(cloud.values, out=queries[: len(cloud), :-1])
    top_scores = _top_scores(queries[:, :-1])
    on_its_way = _group_costs(queries.T.copy(), top_scores, scan.on_device)
    blur = scan.projection.blur(cloud, coordinates)
    table = np.asarray(on_its_way)
    of_bands = table.min(axis=0).T[: len(cloud)]

    # The best rows of each query's best groups give it a radius.
    first_groups = np.sort(of_bands, axis=1)[:, :num_first] & bits_for_tags(len(scan.groups))
    first = _costs(scan, queries, top_scores, everyone, first_groups)
    guesses = everyone[:, None], _least(first.costs, request.k + _SPARE_GUESSES)
    guessed_rows = first.rows[guesses]
    guessed = measure_few(request, everyone.repeat(guessed_rows.shape[1]), guessed_rows.ravel())
    radius = np.sort(guessed.distances.reshape(len(cloud), -1), axis=1)[:, request.k - 1]
    reach = reach_of(np.maximum(radius, cloud.copy_reach), blur)
    limits = np.minimum(np.square(reach) / 2, -NEVER / 2)

    # Other rows within that radius may lie in the same groups, or in further ones.
    first.costs[guesses] = np.inf
    asked, groups = _groups_within(table, of_bands, limits)
    is_further = (first_groups.T.take(asked, axis=1) != groups).all(axis=0)
    asked, groups = asked[is_further], groups[is_further]
    if len(groups) > _MOST_FURTHER_GROUPS * first_groups.size:
        return None
    further = _costs(scan, queries, top_scores, asked, groups[:, None])
    others = map(np.concatenate, zip(first.within(limits), further.within(limits), strict=True))
    return _nearest(join([guessed, measure_few(request, *others)]), request.k)


def _costs(
    scan: Scan,
    queries: Float[np.ndarray, "visitors width"],
    top_scores: Float[np.ndarray, "visitors"],
    asked: Int[np.ndarray, "asked"],
    groups: Int[np.ndarray, "asked groups"],
) -> _Costs:
    _, size, width = scan.groups.shape
    shape = len(asked), groups.shape[1] * size
    coordinates = scan.groups.take(groups, axis=0).reshape(*shape, width)
    scores = coordinates @ queries.take(asked, axis=0)[:, :, None]
    rows = scan.members.take(groups, axis=0).reshape(shape)
    return _Costs(asked, rows, top_scores.take(asked)[:, None] - scores.reshape(shape))


@jax.jit
def _group_costs(
    queries: Float[Array, "width visitors"], top_scores: Float[Array, "visitors"], layers: Layers
) -> Int[Array, "layers bands visitors"]:
    """The least cost in each group, `tagged` with the group."""
    groups = layers.reshape(-1, *layers.shape[2:])
    # As a batch of small products, each is reduced while it is still in the cache.
    for_each_group = jnp.broadcast_to(queries, (len(groups), *queries.shape))
    best = screening_product("gtw,gwq->gtq", groups, for_each_group).max(axis=1)
    numbers = jnp.arange(len(groups), dtype=jnp.int32)[:, None]
    return tagged(top_scores[None] - best, numbers).reshape(*layers.shape[:2], -1)


def _groups_within(
    table: Int[np.ndarray, "layers bands visitors"],
    of_bands: Int[np.ndarray, "queries bands"],
    limits: Float[np.ndarray, "queries"],
) -> tuple[Indices, Indices]:
    """Each query and group whose cost may be within the query's limit."""
    tag_bits = bits_for_tags(len(table) * _BANDS)
    greatest = limits.view(np.int32) | tag_bits
    queries, bands = np.divmod(np.flatnonzero(of_bands <= greatest[:, None]), _BANDS)
    costs = table[:, bands, queries].ravel()
    within = np.flatnonzero(costs <= np.tile(greatest[queries], len(table)))
    return queries[within % len(queries)], costs[within] & tag_bits


def _least(
    costs: Float[np.ndarray, "queries rows"], count: int
) -> Int[np.ndarray, "queries count"]:
    """The positions of each query's least costs."""
    positions = np.arange(costs.shape[1], dtype=np.int32)
    ordered = np.sort(tagged(costs, positions), axis=1)
    return ordered[:, :count] & bits_for_tags(len(positions))


def _nearest(pairs: Pairs, k: int) -> Found:
    """Each query has at least k of the pairs. For so few, this is faster than `merged`."""
    # A scan has so few queries and rows that both fit in one integer, beside the distance.
    row_bits = int(pairs.rows.max()).bit_length()
    keys = (pairs.queries << 31 | pairs.distances.view(np.int32)) << row_bits | pairs.rows
    keys.sort()
    counts = np.bincount(pairs.queries)
    nearest = keys.take((counts.cumsum() - counts)[:, None] + np.arange(k))
    distances = (nearest >> row_bits & 2**31 - 1).astype(np.int32).view(np.float32)
    return nearest & (1 << row_bits) - 1, distances


def _top_scores(coordinates: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "rows"]:
    """Half the squared lengths, less what rounding can add to a product."""
    squares = np.einsum("ij,ij->i", coordinates, coordinates)
    return least_half_squares(squares, coordinates.shape[1] + 1)
