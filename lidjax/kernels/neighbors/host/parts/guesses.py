"""A first radius for each query, from the likeliest rows of a few tiles."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Int

from lidjax.kernels.neighbors.host.parts.best import Best, Pairs, from_guesses, nothing_found
from lidjax.kernels.threads import slices

_SPARE = 2  # Guesses beyond k: the query itself, and one that the screening may have misjudged.
_LEAST_GROUPS = 32
_KEYS_AT_ONCE = 2**21

Indices = Int[np.ndarray, "pairs"]
# From queries, a tile for each and a number of groups, to the keys of `screen.group_winners`.
Winners = Callable[[Indices, Indices, int], Int[np.ndarray, "pairs groups"]]


def first_guesses(
    winners: Winners,
    measure: Callable[[Indices, Indices], Pairs],
    homes: Int[np.ndarray, "queries"],
    real: Bool[np.ndarray, "tiles size"],
    k: int,
) -> Best:
    """Looks in each query's home tile, and in as many of the tiles beside it as k calls for.

    A query whose guesses were mostly its own copies tries again with four times as many.
    """
    num_tiles, size = real.shape

    def guess(queries: Indices, count: int) -> Best:
        groups = min(max(_LEAST_GROUPS, 1 << (2 * count - 1).bit_length()), size)
        span = min(-(-2 * count // size), num_tiles)
        first = np.clip(homes[queries] - span // 2, 0, num_tiles - span)
        keys = np.hstack([winners(queries, first + step, groups) for step in range(span)])
        if span == 1:
            places = first[:, None] * size + np.sort(keys, axis=1)[:, :count] % size
        else:
            picked = np.argsort(keys, axis=1)[:, :count]
            slots = np.take_along_axis(keys, picked, axis=1) % size
            places = (first[:, None] + picked // groups) * size + slots
        distances = measure(np.repeat(queries, places.shape[1]), places.ravel()).distances
        distances = np.where(real.ravel()[places], distances.reshape(places.shape), np.inf)
        return from_guesses(places, distances, k)

    best = nothing_found(len(homes), k)
    lacking, count = np.arange(len(homes), dtype=np.int32), k + _SPARE
    for _ in range(3):
        for step in slices(len(lacking), _KEYS_AT_ONCE // max(4 * count, _LEAST_GROUPS)):
            for whole, part in zip(best, guess(lacking[step], count), strict=True):
                whole[lacking[step]] = part
        if count >= real.size:
            break
        lacking, count = lacking[np.isinf(best.radius[lacking])], 4 * count
    return best
