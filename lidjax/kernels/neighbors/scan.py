"""The search of an index for a few queries: too few to fill visits, so they scan every row.

One kernel finds the least cost in each group of rows. The host reads only the best groups again,
which is so little work that a second kernel would take longer to start. Near rows share a group,
so a query's neighbours lie in few of them.
"""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors import group_costs, tiling, workers
from lidjax.kernels.neighbors.best import Pairs, join
from lidjax.kernels.neighbors.cloud import Cloud
from lidjax.kernels.neighbors.duplicates import Found
from lidjax.kernels.neighbors.exact import Request, measure_few
from lidjax.kernels.neighbors.projection import Projection, reach_of
from lidjax.kernels.neighbors.rounding import least_half_squares
from lidjax.kernels.neighbors.screen import NEVER, bits_for_tags, tagged

_SPARE_GROUPS = 3  # Beyond k, among those that a query reads first.
_SPARE_GUESSES = 7  # Beyond k, for the query itself, its copies, and rows that only seem near.
_MOST_FURTHER_GROUPS = 16  # For each first one. With more, the costs are too blurred for a scan.
_LEAST_TILE = 32  # To sort the rows more finely takes longer, and gains little.


class _Costs(NamedTuple):
    """Of some queries, each with the rows of a few groups."""

    asked: Int[np.ndarray, "queries"]
    rows: Int[np.ndarray, "queries rows"]
    costs: Float[np.ndarray, "queries rows"]

    def within(
        self, limits: Float[np.ndarray, "all_queries"]
    ) -> tuple[Int[np.ndarray, "pairs"], Int[np.ndarray, "pairs"]]:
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
    on_device: group_costs.Layers

    def search(self, request: Request) -> Found | None:
        """None if another method would be faster."""
        _, bands, size, _ = self.on_device.shape
        num_first = min(request.k + _SPARE_GROUPS, bands)
        if not 2 * (request.k + _SPARE_GUESSES) <= num_first * size <= len(request.rows) / 8:
            return None
        if len(request.queries) <= blocks().visitors:
            return self._of_block(request, num_first)
        parts = []
        for some in workers.slices(len(request.queries), blocks().visitors):
            block = dataclasses.replace(request, queries=request.queries.take(some))
            found = self._of_block(block, num_first)
            if found is None:
                return None
            parts.append(found)
        rows, distances = map(np.concatenate, zip(*parts, strict=True))
        return rows, distances

    def _of_block(self, request: Request, num_first: int) -> Found | None:
        cloud, everyone = request.queries, np.arange(len(request.queries))
        queries = np.ones((blocks().visitors, self.groups.shape[2]), np.float32)
        coordinates = self.projection(cloud.values, out=queries[: len(cloud), :-1])
        top_scores = _top_scores(queries[:, :-1])
        on_its_way = group_costs.start(queries, top_scores, self.on_device)
        blur = self.projection.blur(cloud, coordinates)
        table = group_costs.read(on_its_way, len(cloud))

        # The best rows of each query's best groups give it a radius.
        first_groups = table.best_groups(num_first)
        first = self._costs(queries, top_scores, everyone, first_groups)
        guesses = everyone[:, None], _least(first.costs, request.k + _SPARE_GUESSES)
        guessed_rows = first.rows[guesses]
        guessed = measure_few(request, everyone.repeat(guessed_rows.shape[1]), guessed_rows.ravel())
        radius = np.sort(guessed.distances.reshape(len(cloud), -1), axis=1)[:, request.k - 1]
        reach = reach_of(np.maximum(radius, cloud.copy_reach), blur)
        limits = np.minimum(np.square(reach) / 2, -NEVER / 2)

        # Other rows within that radius may lie in the same groups, or in further ones.
        first.costs[guesses] = np.inf
        asked, groups = table.groups_within(limits)
        is_further = (first_groups.T.take(asked, axis=1) != groups).all(axis=0)
        asked, groups = asked[is_further], groups[is_further]
        if len(groups) > _MOST_FURTHER_GROUPS * first_groups.size:
            return None
        further = self._costs(queries, top_scores, asked, groups[:, None])
        others = map(np.concatenate, zip(first.within(limits), further.within(limits), strict=True))
        return _nearest(join([guessed, measure_few(request, *others)]), request.k)

    def _costs(
        self,
        queries: Float[np.ndarray, "visitors width"],
        top_scores: Float[np.ndarray, "visitors"],
        asked: Int[np.ndarray, "asked"],
        groups: Int[np.ndarray, "asked groups"],
    ) -> _Costs:
        _, size, width = self.groups.shape
        shape = len(asked), groups.shape[1] * size
        coordinates = self.groups.take(groups, axis=0).reshape(*shape, width)
        scores = coordinates @ queries.take(asked, axis=0)[:, :, None]
        rows = self.members.take(groups, axis=0).reshape(shape)
        return _Costs(asked, rows, top_scores.take(asked)[:, None] - scores.reshape(shape))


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


def build(cloud: Cloud, projection: Projection) -> Scan:
    coordinates, width = projection(cloud.values), projection.width + 1
    bands, size = group_costs.layer_shape(width)
    tiles, _ = tiling.cut_into_tiles(coordinates, max(size, _LEAST_TILE))
    order = np.concatenate(tiles).astype(np.int32)

    # Every spare group is scanned, so an index keeps fewer than other methods do.
    places = -(-len(cloud) // (bands * size)) * bands * size
    extended = tiling.empty_places(places, size, width)[:places]
    extended[: len(cloud), :-1] = coordinates.take(order, axis=0)
    extended[: len(cloud), -1] = -_top_scores(coordinates).take(order)
    extended[len(cloud) :, -1] = NEVER
    members = np.resize(order, (places // size, size))
    layers = jax.device_put(extended.reshape(-1, bands, size, width))
    return Scan(projection, members, extended.reshape(-1, size, width), layers)


def _top_scores(coordinates: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "rows"]:
    """Half the squared lengths, less what rounding can add to a product."""
    squares = np.einsum("ij,ij->i", coordinates, coordinates)
    return least_half_squares(squares, coordinates.shape[1] + 1)
