"""The search for few columns, or few rows: SciPy's k-d tree, which compiles nothing."""

import functools
from typing import TypeAlias

import numpy as np
import scipy
from jaxtyping import Float

from lidjax.kernels import threads
from lidjax.kernels.neighbors.host.parts.best import MISSING, Found
from lidjax.kernels.neighbors.host.parts.cloud import Cloud
from lidjax.kernels.neighbors.host.parts.exact import exact_distances
from lidjax.kernels.neighbors.host.parts.problem import Problem
from lidjax.kernels.neighbors.request import Answer, Request

_NEIGHBORS_PER_BATCH = 2**15  # Ctrl-C waits for the batches that have begun.
_LEAST_BATCH = 256  # Queries. A thread takes longer to start than fewer take to answer.

Tree: TypeAlias = (
    "scipy.spatial.cKDTree"  # SciPy imports `spatial`, which is slow, at its first use.
)


def build(problem: Problem) -> Tree:
    return scipy.spatial.cKDTree(_points(problem.rows), leafsize=24, balanced_tree=False)


def search(tree: Tree, request: Request, progress: threads.Progress) -> Answer:
    mutual, k = request.among_themselves, request.k
    points = tree.data if mutual else _points(request.queries)
    rows = np.empty((len(points), k), np.int32)
    distances = np.empty(rows.shape, np.float32)

    # In the tree's own order, one query finds the nodes of the last one in the cache.
    lacking = tree.indices if mutual else np.arange(len(points))
    count = k + mutual
    while len(lacking):  # A query that met copies of itself asks again, for more rows.
        batches = _batches(lacking, count)
        nearest = functools.partial(_nearest, tree, request, points, count)
        # SciPy's own threads would outlive a Ctrl-C, and then write to freed memory.
        answers = threads.in_parallel(nearest, batches, progress, threads.count_cores())
        for done, found in enumerate(answers):
            rows[batches[done]], distances[batches[done]] = found
        if count >= tree.n:
            break
        lacking = np.flatnonzero(np.isinf(distances[:, -1]))
        count, progress = min(4 * count, tree.n), threads.no_progress
    return Answer(rows, distances)


def _nearest(
    tree: Tree, request: Request, points: np.ndarray, count: int, asked: np.ndarray
) -> Found:
    """The k nearest that count, among each query's `count` nearest rows."""
    ranks = np.arange(1, count + 1)
    distances, rows = tree.query(points.take(asked, axis=0), ranks)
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


def _batches(queries: np.ndarray, count: int) -> list[np.ndarray]:
    """At least one batch for each core, if there are enough queries of `count` neighbours."""
    per_core = max(-(-len(queries) // threads.count_cores()), _LEAST_BATCH)
    size = min(per_core, _NEIGHBORS_PER_BATCH // count)
    return [queries[step] for step in threads.slices(len(queries), size)]


def _points(cloud: Cloud) -> Float[np.ndarray, "rows columns"]:
    if not cloud.rounded and np.isfinite(cloud.lengths).all():
        return cloud.values.astype(np.float64)
    return cloud.source.read_about(cloud.ids, cloud.origin) * cloud.scale
