"""Trades a few of the true neighbours for speed, and measures how many.

A forest grows until its candidates hold enough of the true neighbours of a sample of the queries.
Every query's candidates are then measured exactly.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lidjax.kernels import threads
from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.host import all_pairs
from lidjax.kernels.neighbors.host.all_pairs import AllPairs
from lidjax.kernels.neighbors.host.parts import shortlists, tiling, trial
from lidjax.kernels.neighbors.host.parts.best import MISSING, Found, from_guesses, nearest_of
from lidjax.kernels.neighbors.host.parts.exact import measure
from lidjax.kernels.neighbors.host.parts.problem import Problem, cost_of_a_query, likely_scores
from lidjax.kernels.neighbors.host.parts.projection import Projection
from lidjax.kernels.neighbors.host.parts.shortlists import Forest
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.neighbors.rounding import TOLERANCE

Queries = Int[np.ndarray, "asked"]

_SAMPLE = 256  # Queries that say when to stop, and as many others that measure the recall.
LEAST_QUERIES = 12 * _SAMPLE  # With fewer, the exact samples would cost what the forest saves.
_SHARE_OF_TREES = 0.8  # The progress bar nears this, as their number is not known in advance.
_LEAST_MEASURABLE_LOSS = 0.02  # Of the few neighbours in a trial.

# In multiply-adds of a matrix product.
_COST_OF_A_TREE = 2.5e4  # For each point, besides its scores.
_COST_OF_A_LISTED_ROW = 1.5e3  # For each tree.


class Design(NamedTuple):
    """How to grow a forest. Its trees hold the queries too, so they wait for those.

    Attributes:
        most_candidates: To measure for each query. One more tree would be cheaper than more.
        most_trees: With more, an exact search is faster.
        repeats: If the rows are their own queries, the number of equal rows that each stands for.
    """

    projection: Projection
    most_candidates: int
    most_trees: float
    repeats: Int[np.ndarray, "queries"] | None


def build(problem: Problem) -> Design | None:
    """None without a recall to aim for, or with too few rows or queries to sample."""
    k, length = problem.k, shortlists.list_length(problem.k)
    size, (rows, columns) = shortlists.leaf_size(length), problem.rows.values.shape
    if problem.recall == 1 or problem.num_queries < LEAST_QUERIES or rows < 8 * size:
        return None
    # Among all rows a neighbour ranks lower than in the trial, but should still make the shortlist.
    most_lost = max(1 - problem.recall, _LEAST_MEASURABLE_LOSS)
    projection = problem.trial.narrowest_projection(k, (k + length) // 2, most_lost)

    # These are the costs for each query.
    points = 1 if problem.among_themselves else 1 + rows / problem.num_queries
    scores = size * (projection.width + trial.COST_OF_A_SCORE)
    tree_cost = points * (_COST_OF_A_TREE + scores + length * _COST_OF_A_LISTED_ROW)
    exact_scores = min(problem.share_scored * rows, likely_scores(problem.dimension))
    most_trees = cost_of_a_query(exact_scores, projection.width) / tree_cost
    most_candidates = 2 * length + int(tree_cost / trial.cost_of_measuring(columns))
    repeats = problem.groups.sizes if problem.among_themselves else None
    return Design(projection, most_candidates, most_trees, repeats)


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

    def nearest(
        self, points: Int[np.ndarray, "points"], count: int, progress: threads.Progress
    ) -> Found:
        """Of all queries. In the order of a tree's leaves, candidates are often still cached."""
        num_queries, k = len(self.request.queries), self.request.k
        queries = points - self.first_query
        queries = queries[(queries >= 0) & (queries < num_queries)]
        rows, distances = np.empty((num_queries, k), np.int32), np.empty((num_queries, k), "f")

        def measure_some(some: slice) -> None:
            asked = queries[some]
            rows[asked], distances[asked] = nearest_of(*self.measured(asked, count), k)

        tasks = threads.slices(num_queries, shortlists.POINTS_PER_CALL)
        threads.for_each(measure_some, tasks, progress)
        return rows, distances


@threads.one_blas_thread()
def search(design: Design, request: Request, progress: threads.Progress) -> Answer | None:
    """None as soon as the first trees show that the recall would take too many."""
    k, recall, repeats = request.k, request.recall, design.repeats
    pairs = all_pairs.lay_out(request.rows, design.projection)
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
            progress(_SHARE_OF_TREES * trees / (trees + 3))
        distances = candidates.measured(sample[stopping], design.most_candidates)[1]

    count = max(int(np.argmax(reached >= recall)) + 1, k)
    measuring = threads.part_of(progress, _SHARE_OF_TREES, 1)
    rows, distances = candidates.nearest(leaves.ravel(), count, measuring)
    needs_exact = np.isinf(distances[:, -1])  # Their candidates were mostly copies.
    if repeats is not None:  # One unlucky query must not lower the recall of many rows.
        needs_exact |= repeats > repeats.sum() / _SAMPLE
    if len(redone := np.flatnonzero(needs_exact)):
        rows[redone], distances[redone] = _exact_answers(pairs, request, redone)
    recalls = _recalls(distances[sample[checking]], true_radii[checking], k)
    return Answer(rows, distances, float(recalls[:, -1].mean()))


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
    planted = shortlists.plant(coordinates, queries, request.k)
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
    guessed = guesses and from_guesses(*guesses, some.k)
    exact = all_pairs.search(pairs, some, threads.no_progress, guessed)
    return exact.rows[:, int(own) :], exact.distances[:, int(own) :]
