"""The search for few columns, or few rows: SciPy's k-d tree, which compiles nothing."""

import dataclasses
import functools

import numpy as np
import scipy
from jaxtyping import Float

from lidjax.kernels.neighbors import workers
from lidjax.kernels.neighbors.best import MISSING
from lidjax.kernels.neighbors.cloud import Cloud
from lidjax.kernels.neighbors.duplicates import Found
from lidjax.kernels.neighbors.exact import Request, exact_distances
from lidjax.kernels.neighbors.source import difference

_NEIGHBORS_PER_BATCH = 2**15  # Ctrl-C waits for the batches that have begun.
_LEAST_BATCH = 256  # Queries. A thread takes longer to start than fewer take to answer.


@dataclasses.dataclass(frozen=True)
class Tree:
    tree: "scipy.spatial.cKDTree"  # SciPy imports `spatial`, which is slow, at its first use.

    def search(self, request: Request) -> Found:
        mutual, k = request.among_themselves, request.k
        points = self.tree.data if mutual else _points(request.queries)
        rows = np.empty((len(points), k), np.int32)
        distances = np.empty(rows.shape, np.float32)

        # In the tree's own order, one query finds the nodes of the last one in the cache.
        lacking = self.tree.indices if mutual else np.arange(len(points))
        count = k + mutual
        cores = workers.count_cores()
        while len(lacking):  # A query that met copies of itself asks again, for more rows.
            batches = _batches(lacking, count)
            nearest = functools.partial(self._nearest, request, points, count)
            # SciPy's own threads would outlive a Ctrl-C, and then write to freed memory.
            for done, found in enumerate(workers.in_parallel(nearest, batches, cores)):
                rows[batches[done]], distances[batches[done]] = found
                if count == k + mutual:
                    workers.report_progress((done + 1) / len(batches))
            if count >= self.tree.n:
                break
            lacking = np.flatnonzero(np.isinf(distances[:, -1]))
            count = min(4 * count, self.tree.n)
        return rows, distances

    def _nearest(
        self, request: Request, points: np.ndarray, count: int, asked: np.ndarray
    ) -> Found:
        """The k nearest that count, among each query's `count` nearest rows."""
        ranks = np.arange(1, count + 1)
        distances, rows = self.tree.query(points.take(asked, axis=0), ranks)
        own = int(request.among_themselves)
        # Nearly always the query itself comes first, and nothing else is as near as a copy.
        reach = request.queries.copy_reach[asked]
        unusual = np.flatnonzero(distances[:, own] <= reach)
        if len(unusual):
            queries, found, far = asked[unusual], rows[unusual], distances[unusual]
            query, place = np.nonzero(far <= reach[unusual, None])
            far[query, place] = exact_distances(request, queries[query], found[query, place])
            if own:
                far[found == queries[:, None]] = np.inf
            order = np.argsort(far, axis=1, kind="stable")[:, : count - own]
            distances[unusual, own:] = np.take_along_axis(far, order, axis=1)
            rows[unusual, own:] = np.take_along_axis(found, order, axis=1)
        rows, distances = (part[:, own : own + request.k] for part in (rows, distances))
        return np.where(np.isinf(distances), MISSING, rows), distances


def build(cloud: Cloud) -> Tree:
    return Tree(scipy.spatial.cKDTree(_points(cloud), leafsize=24, balanced_tree=False))


def _batches(queries: np.ndarray, count: int) -> list[np.ndarray]:
    """At least one batch for each core, if there are enough queries of `count` neighbours."""
    per_core = max(-(-len(queries) // workers.count_cores()), _LEAST_BATCH)
    size = min(per_core, _NEIGHBORS_PER_BATCH // count)
    return [queries[step] for step in workers.slices(len(queries), size)]


def _points(cloud: Cloud) -> Float[np.ndarray, "rows columns"]:
    if not cloud.rounded and np.isfinite(cloud.lengths).all():
        return cloud.values.astype(np.float64)
    rows = cloud.source.read(cloud.ids)
    moved = rows.astype(np.float64) if cloud.origin is None else difference(rows, cloud.origin)
    return moved * cloud.scale
