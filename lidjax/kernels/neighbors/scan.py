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
from lidjax.kernels.neighbors.best import Best, Pairs, join, nothing_found, stacked
from lidjax.kernels.neighbors.cloud import Cloud
from lidjax.kernels.neighbors.duplicates import Found
from lidjax.kernels.neighbors.exact import Request, exact_distances
from lidjax.kernels.neighbors.projection import Projection, reach_of
from lidjax.kernels.neighbors.rounding import product_error
from lidjax.kernels.neighbors.screen import NEVER, product

_SPARE = 3  # Guesses beyond k, for the query itself and its copies.
_SPARE_GROUPS = 64
_MOST_GROUPS_PER_GUESS = 16  # With more, the scores are too blurred for a scan to pay.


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
        parts = []
        for some in workers.slices(len(request.queries), blocks().visitors):
            best = self._of_block(dataclasses.replace(request, queries=request.queries.take(some)))
            if best is None:
                return None
            parts.append(best)
        return stacked(parts)[:2]

    def _of_block(self, request: Request) -> Best | None:
        cloud, guesses = request.queries, request.k + _SPARE
        _, size, width = self.groups.shape
        queries = np.ones((blocks().visitors, width), np.float32)
        coordinates = self.projection(cloud.values, out=queries[: len(cloud), :-1])
        top_scores, blur = -_biases(coordinates), self.projection.blur(cloud, coordinates)
        maxima = np.asarray(_group_maxima(queries, self.on_device))[
            : -(-len(request.rows) // size), : len(cloud)
        ]

        def scores_in(wanted: Bool[np.ndarray, "groups queries"]) -> _Scores:
            groups, asked = np.divmod(np.flatnonzero(wanted), len(cloud))
            products = self.groups.take(groups, axis=0) @ queries[asked, :, None]
            return _Scores(asked, groups, products[:, :, 0])

        # Each band of groups has a best row, so several rows beat a band of middling rank.
        bands = 4 * guesses
        in_bands = maxima[: len(maxima) // bands * bands].reshape(bands, -1, len(cloud))
        high = np.sort(in_bands.max(axis=1), axis=0)[-guesses]
        most_groups = _MOST_GROUPS_PER_GUESS * guesses * len(cloud)
        likeliest = maxima >= high
        if np.count_nonzero(likeliest) > most_groups:
            return None
        first = scores_in(likeliest)
        is_guess = first.scores >= high[first.asked, None]
        guessed = _measured(request, first, is_guess)

        radius = _nearest(request, guessed).distances[:, -1]
        reach = reach_of(np.maximum(radius, cloud.copy_reach), blur)
        least = np.maximum(top_scores - np.square(reach) / 2, NEVER / 2)
        others = (maxima >= least) & ~likeliest
        if np.count_nonzero(others) > most_groups:
            return None
        second = scores_in(others)
        both = _Scores(*map(np.concatenate, zip(first, second, strict=True)))
        is_new = both.scores >= least[both.asked, None]
        is_new[: len(is_guess)] &= ~is_guess
        return _nearest(request, join([guessed, _measured(request, both, is_new)]))


class _Scores(NamedTuple):
    """Of some queries, each with the rows of one group."""

    asked: Int[np.ndarray, "pairs"]
    groups: Int[np.ndarray, "pairs"]
    scores: Float[np.ndarray, "pairs size"]


def _measured(request: Request, scored: _Scores, wanted: Bool[np.ndarray, "pairs size"]) -> Pairs:
    pair, slot = np.divmod(np.flatnonzero(wanted), wanted.shape[1])
    asked, rows = scored.asked[pair], scored.groups[pair] * wanted.shape[1] + slot
    return Pairs(asked, rows, exact_distances(request, asked, rows).astype(np.float32))


def _nearest(request: Request, pairs: Pairs) -> Best:
    """The k nearest of each query. For so few pairs, this is faster than `merged`."""
    order = np.argsort(pairs.queries << 32 | pairs.distances.view(np.int32))
    asked = pairs.queries[order]
    ranks = np.arange(len(asked)) - np.searchsorted(asked, asked)
    kept = ranks < request.k
    best, places = nothing_found(len(request.queries), request.k), (asked[kept], ranks[kept])
    best.rows[places] = pairs.rows[order[kept]]
    best.distances[places] = pairs.distances[order[kept]]
    return best


def build(cloud: Cloud, projection: Projection) -> Scan:
    size = blocks().group
    extended = tiling.empty_places(len(cloud), size, projection.width + 1)
    coordinates = projection(cloud.values, out=extended[: len(cloud), :-1])
    extended[: len(cloud), -1], extended[len(cloud) :, -1] = _biases(coordinates), NEVER
    # Every spare group would be scanned, so an index keeps fewer than other methods do.
    kept = -(-len(cloud) // (_SPARE_GROUPS * size)) * _SPARE_GROUPS
    groups = extended.reshape(-1, size, projection.width + 1)[:kept]
    return Scan(projection, groups, jax.device_put(groups))


def _biases(coordinates: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "rows"]:
    """Minus half the squared lengths, less what rounding can add to a product."""
    squares = np.einsum("ij,ij->i", coordinates, coordinates)
    return squares * np.float32((product_error(coordinates.shape[1] + 1) - 1) / 2)


@jax.jit
def _group_maxima(queries: Array, groups: Array) -> Float[Array, "groups queries"]:
    # As a batch of small products, XLA reduces each while it is still in the cache.
    for_each_group = jnp.broadcast_to(queries.T, (len(groups), *queries.T.shape))
    return product("gtw,gwq->gtq", groups, for_each_group).max(axis=1)
