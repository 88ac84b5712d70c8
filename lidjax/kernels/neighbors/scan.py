"""The search of an index for a few queries: too few to fill visits, so they scan every row.

One kernel finds the best score in each group of rows. The host reads only the best groups again,
which is so little work that a second kernel would take longer to start.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors import tiling, workers
from lidjax.kernels.neighbors.best import Pairs, join, nearest_of, nothing_found
from lidjax.kernels.neighbors.cloud import Cloud
from lidjax.kernels.neighbors.duplicates import Found
from lidjax.kernels.neighbors.exact import Request, measure_few
from lidjax.kernels.neighbors.projection import Projection, reach_of
from lidjax.kernels.neighbors.rounding import least_half_squares
from lidjax.kernels.neighbors.screen import NEVER, screening_product

_SPARE = 3  # Guesses beyond k, for the query itself and its copies.
_SPARE_GROUPS = 64
_MOST_GROUPS_PER_GUESS = 16  # With more, the scores are too blurred for a scan to pay.

Places = Int[np.ndarray, "pairs"]  # In the flattened table of groups and queries.


@dataclasses.dataclass(frozen=True)
class Scan:
    """The rows' coordinates in their given order, each followed by its `_biases`."""

    projection: Projection
    groups: Float[np.ndarray, "groups size width"]
    on_device: Float[Array, "groups size width"]

    def search(self, request: Request) -> Found | None:
        """None if another method would be faster."""
        if 8 * (request.k + _SPARE) > len(request.rows) // self.groups.shape[1]:
            return None
        if len(request.queries) <= blocks().visitors:
            return self._of_block(request)
        parts = []
        for some in workers.slices(len(request.queries), blocks().visitors):
            found = self._of_block(dataclasses.replace(request, queries=request.queries.take(some)))
            if found is None:
                return None
            parts.append(found)
        rows, distances = map(np.concatenate, zip(*parts, strict=True))
        return rows, distances

    def _of_block(self, request: Request) -> Found | None:
        cloud, guesses = request.queries, request.k + _SPARE
        most_groups = _MOST_GROUPS_PER_GUESS * guesses * len(cloud)
        queries = np.ones((blocks().visitors, self.groups.shape[2]), np.float32)
        coordinates = self.projection(cloud.values, out=queries[: len(cloud), :-1])
        on_its_way = _group_maxima(queries.T.copy(), self.on_device)
        top_scores, blur = -_biases(coordinates), self.projection.blur(cloud, coordinates)
        maxima = np.asarray(on_its_way)

        # Each band of groups has a best row, so several rows beat a band of middling rank.
        bands = 4 * guesses
        in_bands = maxima[: len(maxima) // bands * bands].reshape(-1, bands, len(queries))
        high = np.sort(in_bands.max(axis=0), axis=0)[-guesses, : len(cloud)]
        likeliest = _reaching(maxima, high)
        if len(likeliest) > most_groups:
            return None
        first = self._scores(queries, likeliest)
        is_guess = first.scores >= high.take(first.asked)[:, None]
        guessed = _measured(request, first, is_guess)

        radius = _nearest(request, guessed)[1][:, -1]
        reach = reach_of(np.maximum(radius, cloud.copy_reach), blur)
        least = np.maximum(top_scores - np.square(reach) / 2, NEVER / 2)
        within = _reaching(maxima, least)
        others = within[maxima.take(within) < high.take(within % len(queries))]
        if len(others) > most_groups:
            return None
        both = _Scores(*map(np.concatenate, zip(first, self._scores(queries, others), strict=True)))
        is_new = both.scores >= least.take(both.asked)[:, None]
        is_new[: len(is_guess)] &= ~is_guess
        return _nearest(request, join([guessed, _measured(request, both, is_new)]))

    def _scores(self, queries: Float[np.ndarray, "queries width"], places: Places) -> "_Scores":
        groups, asked = np.divmod(places, len(queries))
        products = self.groups.take(groups, axis=0) @ queries.take(asked, axis=0)[:, :, None]
        return _Scores(asked, groups, products[:, :, 0])


class _Scores(NamedTuple):
    """Of some queries, each with the rows of one group."""

    asked: Int[np.ndarray, "pairs"]
    groups: Int[np.ndarray, "pairs"]
    scores: Float[np.ndarray, "pairs size"]


def _reaching(
    maxima: Float[np.ndarray, "groups queries"], thresholds: Float[np.ndarray, "real_queries"]
) -> Places:
    """Where a group reaches a query's threshold. NumPy compares long rows much faster."""
    repeated = np.full((_SPARE_GROUPS, maxima.shape[1]), np.inf, np.float32)
    repeated[:, : len(thresholds)] = thresholds
    return np.flatnonzero(maxima.reshape(-1, repeated.size) >= repeated.ravel())


def _measured(request: Request, scored: _Scores, wanted: Bool[np.ndarray, "pairs size"]) -> Pairs:
    pair, slot = np.divmod(np.flatnonzero(wanted), wanted.shape[1])
    rows = scored.groups.take(pair) * wanted.shape[1] + slot
    return measure_few(request, scored.asked.take(pair), rows)


def _nearest(request: Request, pairs: Pairs) -> Found:
    """The k nearest of each query. For so few pairs, this is faster than `merged`."""
    order = np.argsort(pairs.queries.astype(np.uint16), kind="stable")
    asked, counts = pairs.queries.take(order), np.bincount(pairs.queries)
    ranks = np.arange(len(asked)) - (counts.cumsum() - counts).take(asked)
    table = nothing_found(len(request.queries), max(counts.max(initial=0), request.k))
    places = asked * table.rows.shape[1] + ranks
    table.rows.put(places, pairs.rows.take(order))
    table.distances.put(places, pairs.distances.take(order))
    return nearest_of(table.rows, table.distances, request.k)


def build(cloud: Cloud, projection: Projection) -> Scan:
    size = blocks().group
    # Every spare group is scanned, so an index keeps fewer than other methods do.
    places = -(-len(cloud) // (_SPARE_GROUPS * size)) * _SPARE_GROUPS * size
    extended = tiling.empty_places(places, size, projection.width + 1)[:places]
    coordinates = projection(cloud.values, out=extended[: len(cloud), :-1])
    extended[: len(cloud), -1], extended[len(cloud) :, -1] = _biases(coordinates), NEVER
    groups = extended.reshape(-1, size, projection.width + 1)
    return Scan(projection, groups, jax.device_put(groups))


def _biases(coordinates: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "rows"]:
    """Minus half the squared lengths, less what rounding can add to a product."""
    squares = np.einsum("ij,ij->i", coordinates, coordinates)
    return -least_half_squares(squares, coordinates.shape[1] + 1)


@jax.jit
def _group_maxima(
    queries: Float[Array, "width queries"], groups: Array
) -> Float[Array, "groups queries"]:
    # As a batch of small products, XLA reduces each while it is still in the cache.
    for_each_group = jnp.broadcast_to(queries, (len(groups), *queries.shape))
    return screening_product("gtw,gwq->gtq", groups, for_each_group).max(axis=1)
