"""The search in a concrete table of precomputed distances."""

import numpy as np
from jaxtyping import Bool

from lidjax.kernels import threads
from lidjax.kernels.neighbors.host.parts.best import Found
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.rows import CheckedRows

_DISTANCES_AT_ONCE = 2**18


def build(x: CheckedRows) -> Bool[np.ndarray, "rows"]:
    """The queries bring their distances with them, so only the mask is needed."""
    return np.asarray(x.mask)


def search(mask: Bool[np.ndarray, "rows"], request: Request, progress: threads.Progress) -> Answer:
    """Only a distance of 0 marks a copy."""
    table, k = np.asarray(request.queries.matrix), request.k
    dtype = np.float64 if table.dtype == np.float64 else np.float32
    missing = max(k - len(mask), 0)

    def of_queries(some: slice) -> Found:
        allowed = np.tile(mask, (some.stop - some.start, 1))
        if request.skip_copies:
            allowed &= table[some] != 0
        if request.among_themselves:
            np.fill_diagonal(allowed[:, some], False)
            allowed &= mask[some, None]
        distances = np.where(allowed, table[some].astype(dtype), np.inf)
        distances = np.pad(distances, ((0, 0), (0, missing)), constant_values=np.inf)
        rows = np.argpartition(distances, k - 1, axis=1)[:, :k]
        rows = np.take_along_axis(rows, np.take_along_axis(distances, rows, 1).argsort(1), 1)
        return rows, np.take_along_axis(distances, rows, axis=1)

    steps = threads.slices(len(table), _DISTANCES_AT_ONCE // len(mask))
    rows, distances = zip(*threads.in_parallel(of_queries, steps, progress), strict=True)
    return Answer(np.concatenate(rows), np.concatenate(distances))
