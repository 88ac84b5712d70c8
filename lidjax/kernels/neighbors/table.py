"""The search in a concrete table of precomputed distances."""

import numpy as np
from jaxtyping import Bool, Float

from lidjax.kernels.neighbors import workers
from lidjax.kernels.neighbors.duplicates import Found

_DISTANCES_AT_ONCE = 2**18


def search(
    table: Float[np.ndarray, "queries rows"],
    mask: Bool[np.ndarray, "rows"],
    among_themselves: bool,
    k: int,
    skip_copies: bool,
) -> Found:
    """Only a distance of 0 marks a copy. A missing neighbour has the distance inf."""
    dtype = np.float64 if table.dtype == np.float64 else np.float32
    missing = max(k - len(mask), 0)

    def of_queries(some: slice) -> Found:
        allowed = np.tile(mask, (some.stop - some.start, 1))
        if skip_copies:
            allowed &= table[some] != 0
        if among_themselves:
            np.fill_diagonal(allowed[:, some], False)
            allowed &= mask[some, None]
        distances = np.where(allowed, table[some].astype(dtype), np.inf)
        distances = np.pad(distances, ((0, 0), (0, missing)), constant_values=np.inf)
        rows = np.argpartition(distances, k - 1, axis=1)[:, :k]
        rows = np.take_along_axis(rows, np.take_along_axis(distances, rows, 1).argsort(1), 1)
        return rows, np.take_along_axis(distances, rows, axis=1)

    steps = workers.slices(len(table), _DISTANCES_AT_ONCE // len(mask))
    rows, distances = zip(*workers.in_parallel(of_queries, steps), strict=True)
    return np.concatenate(rows), np.concatenate(distances)
