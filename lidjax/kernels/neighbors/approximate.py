"""Trades a few of the true neighbours for speed, and measures how many.

A forest grows until its candidates hold enough of the true neighbours of a sample of the queries.
Every query's candidates are then measured exactly.
"""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors import all_pairs, forest, plan, tiling, workers
from lidjax.kernels.neighbors.all_pairs import AllPairs
from lidjax.kernels.neighbors.best import MISSING, from_guesses, nearest_of
from lidjax.kernels.neighbors.duplicates import Found
from lidjax.kernels.neighbors.exact import Request, measure
from lidjax.kernels.neighbors.forest import Forest
from lidjax.kernels.neighbors.rounding import TOLERANCE

Answer = tuple[Found, float | None]  # With the measured recall, if one was asked for.
Queries = Int[np.ndarray, "asked"]
Repeats = Int[np.ndarray, "queries"]

_SAMPLE = 256  # Queries that say when to stop, and as many others that measure the recall.
_LEAST_QUERIES = 12 * _SAMPLE  # With fewer, the exact samples would cost what the forest saves.
_SHARE_OF_TREES = 0.8  # The progress bar nears this, as their number is not known in advance.


def search(
    exact: plan.Method, request: Request, recall: float | None, repeats: Repeats | None
) -> Answer:
    """The exact method answers wherever a forest would not be the faster way to this recall.

    `repeats` is the number of equal rows that each query stands for, or None for one each.
    """
    if recall is not None and recall < 1 and len(request.queries) >= _LEAST_QUERIES:
        with workers.one_blas_thread():
            design = plan.design_forest(request, recall)
            answer = None if design is None else _search_forest(request, design, recall, repeats)
        if answer is not None:
            return answer
    return exact.search(request), None if recall is None else 1.0


@dataclasses.dataclass(frozen=True)
class _Candidates:
    """A forest, with what it takes to measure its candidates."""

    request: Request
    forest: Forest
    tiled_queries: tiling.Tiled
    tiled_rows: tiling.Tiled

    @property
    def first_query(self) -> int:
        """Among the forest's points."""
        return 0 if self.request.among_themselves else len(self.request.rows)

    def measured(self, asked: Queries, count: int) -> Found:
        """So many candidates of each query, from the likeliest, and their distances."""
        rows = self.forest.candidates(self.first_query + asked, count)
        queries, found = np.repeat(asked, rows.shape[1]), np.maximum(rows.ravel(), 0)
        pairs = measure(self.request, self.tiled_queries, self.tiled_rows, queries, found)
        return rows, np.where(rows == MISSING, np.inf, pairs.distances.reshape(rows.shape))

    def nearest(self, points: Int[np.ndarray, "points"], count: int) -> Found:
        """Of all queries. In the order of a tree's leaves, candidates are often still cached."""
        num_queries, k = len(self.request.queries), self.request.k
        queries = points - self.first_query
        queries = queries[(queries >= 0) & (queries < num_queries)]
        rows, distances = np.empty((num_queries, k), np.int32), np.empty((num_queries, k), "f")

        def measure_some(some: slice) -> None:
            asked = queries[some]
            rows[asked], distances[asked] = nearest_of(*self.measured(asked, count), k)

        tasks = workers.slices(num_queries, forest.POINTS_PER_CALL)
        done = workers.in_parallel(measure_some, tasks)
        for _ in workers.with_progress(done, len(tasks), _SHARE_OF_TREES, 1):
            pass
        return rows, distances


def _search_forest(
    request: Request, design: plan.ForestDesign, recall: float, repeats: Repeats | None
) -> Answer | None:
    """None as soon as the first trees show that the recall would take too many."""
    pairs, k = all_pairs.build(request.rows, design.projection), request.k
    candidates = _planted(request, pairs)
    growth = candidates.forest.grow()
    leaves, trees = next(growth), 1

    sample = np.random.default_rng(0).choice(len(request.queries), 2 * _SAMPLE, replace=False)
    guesses = candidates.measured(sample, 2 * k + 2)
    true_radii = _exact_answers(pairs, request, sample, guesses)[1][:, -1]
    stopping, checking = slice(_SAMPLE), slice(_SAMPLE, None)

    distances, missing = guesses[1][stopping], {0: 1.0}
    while (reached := _assured_recalls(distances, true_radii[stopping], k)).max() < recall:
        missing[trees] = 1 - reached.max()
        least_trees = _least_trees(missing, recall)
        if max(least_trees, trees + 1) > design.most_trees:
            return None
        for _ in range(max(int(least_trees - trees) // 2, 1)):
            leaves, trees = next(growth), trees + 1
            workers.report_progress(_SHARE_OF_TREES * trees / (trees + 3))
        distances = candidates.measured(sample[stopping], design.most_candidates)[1]

    count = max(int(np.argmax(reached >= recall)) + 1, k)
    rows, distances = candidates.nearest(leaves.ravel(), count)
    needs_exact = np.isinf(distances[:, -1])  # Their candidates were mostly copies.
    if repeats is not None:  # One unlucky query must not lower the recall of many rows.
        needs_exact |= repeats > repeats.sum() / _SAMPLE
    if len(redone := np.flatnonzero(needs_exact)):
        rows[redone], distances[redone] = _exact_answers(pairs, request, redone)
    recalls = _recalls(distances[sample[checking]], true_radii[checking], k)
    return (rows, distances), float(recalls[:, -1].mean())


def _least_trees(missing: dict[int, float], recall: float) -> float:
    """From the share of the neighbours that was missing after some numbers of trees.

    A new tree seldom finds more of what is missing than each of the later half of the trees did.
    """
    now = max(missing)
    before = max(trees for trees in missing if 2 * trees <= now)
    gain_per_tree = np.log(missing[before] / missing[now]) / (now - before)
    return now + np.log(missing[now] / (1 - recall)) / max(gain_per_tree, 1e-9)


def _planted(request: Request, pairs: AllPairs) -> _Candidates:
    rows, width = pairs.rows, pairs.projection.width
    coordinates = np.asarray(rows.coordinates).reshape(-1, width)[: len(request.rows)]
    queries, tiled_queries = None, rows.tiled
    if not request.among_themselves:
        queries = pairs.projection(request.queries.values)
        tiled_queries = tiling.in_given_order(request.queries.values, blocks().tile)
    planted = forest.plant(coordinates, queries, request.k)
    return _Candidates(request, planted, tiled_queries, rows.tiled)


def _recalls(
    distances: Float[np.ndarray, "queries candidates"],
    true_radii: Float[np.ndarray, "queries"],
    k: int,
) -> Float[np.ndarray, "queries candidates"]:
    """With the first candidate, the first two, and so on. Among equal distances any row will do."""
    is_neighbor = distances <= true_radii[:, None] * (1 + 2 * TOLERANCE)
    return np.minimum(is_neighbor.cumsum(axis=1), k) / k


def _assured_recalls(
    distances: np.ndarray, true_radii: np.ndarray, k: int
) -> Float[np.ndarray, "candidates"]:
    """The sample's `_recalls` less two standard errors, so that all queries seldom fall short."""
    recalls = _recalls(distances, true_radii, k)
    return recalls.mean(axis=0) - 2 * recalls.std(axis=0) / np.sqrt(len(recalls))


def _exact_answers(
    pairs: AllPairs, request: Request, asked: Queries, guesses: Found | None = None
) -> Found:
    own = request.among_themselves and not request.skip_copies  # Each finds itself first.
    some = dataclasses.replace(request, queries=request.queries.take(asked), k=request.k + own)
    with workers.reporting_progress(None):
        rows, distances = pairs.search(some, guesses and from_guesses(*guesses, some.k))
    return rows[:, int(own) :], distances[:, int(own) :]
