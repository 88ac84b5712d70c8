"""Picks a method for dense rows, from their shape and a trial."""

import dataclasses
import functools
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors import all_pairs, forest, pruned, tree, trial, workers
from lidjax.kernels.neighbors.cloud import Cloud
from lidjax.kernels.neighbors.duplicates import Found
from lidjax.kernels.neighbors.exact import Request
from lidjax.kernels.neighbors.projection import Projection, typical_row

_SMALL_SEARCH = 4e7  # Pairs × columns that a tree gets through before a kernel could be started.
_FEW_COLUMNS = 6  # Up to so many, a tree always wins.
_MOST_TREE_COLUMNS = 16  # Up to so many, it wins if the dimension is below the next figure.
_MOST_TREE_DIMENSION = 6.5
_WHOLE_IN_FLOAT64 = 2.0**53

_TOO_FEW_FOR_A_TRIAL = 4 * trial.QUERIES
_LEAST_MEASURABLE_LOSS = 0.02  # Of the few neighbours in a trial.

_COST_OF_TILING = 1.5e5  # For each row, in multiply-adds of a matrix product.
_COST_OF_A_VISITED_PAIR = 1.2  # Relative to that of a pair in `all_pairs`.
_COST_OF_A_TREE = 2.5e4  # For each point of a forest, besides its scores.
_COST_OF_A_LISTED_ROW = 1.5e3  # For each tree.
_COST_OF_A_QUERY = 5e5  # In an exact search, besides its scores.


class Method(Protocol):
    def search(self, request: Request) -> Found:
        """Each query's k nearest rows, by their numbers in the cloud, and their distances."""


class Workload(NamedTuple):
    """What the method will be asked."""

    queries: float  # Their number, over all calls. It is infinite for an index.
    k: int
    among_themselves: bool
    approximate: bool = False


class ForestDesign(NamedTuple):
    """How to search approximately.

    Attributes:
        most_candidates: To measure for each query. One more tree would be cheaper than more.
        most_trees: With more, an exact search is faster.
    """

    projection: Projection
    most_candidates: int
    most_trees: float


@dataclasses.dataclass(frozen=True)
class Deferred:
    """The method that `choose` picks, built only if it is needed."""

    cloud: Cloud
    work: Workload

    @functools.cached_property
    def method(self) -> Method:
        with workers.one_blas_thread():
            return choose(self.cloud, self.work)

    def search(self, request: Request) -> Found:
        return self.method.search(request)


def choose(cloud: Cloud, work: Workload) -> Method:
    """The method that should be the fastest, built for these rows."""
    rows, columns = cloud.values.shape
    tree_is_exact = cloud.precision > 0 or cloud.lengths.max() < _WHOLE_IN_FLOAT64 * cloud.scale
    small = min(work.queries, rows) * rows * columns < _SMALL_SEARCH and rows < 4096
    if tree_is_exact and (small or columns <= _FEW_COLUMNS):
        return tree.build(cloud)
    origin = typical_row(cloud.values)
    if rows <= _TOO_FEW_FOR_A_TRIAL:
        return all_pairs.build(cloud, Projection(origin))

    tried = trial.run_trial(cloud, origin, work.k)
    if tree_is_exact and _suits_a_tree(columns, tried.dimension):
        return tree.build(cloud)

    # These are shares of the cost of scoring all pairs in all columns.
    without_tiles = 0.5 if work.among_themselves else 1.0
    building = _COST_OF_TILING / (work.queries * (columns + trial.COST_OF_A_SCORE))
    num_tiles = rows / blocks().tile
    needs_tiles = tried.share_blurred() > 0
    tiles_may_pay = building < without_tiles / 2 and tried.dimension < 2.5 * np.log2(num_tiles)
    if needs_tiles or tiles_may_pay:
        visits = min(likely_visits(tried.dimension), 0.3 * num_tiles)
        projection = tried.cheapest_projection(visits * blocks().tile, candidates=2)
        tiles = pruned.build(cloud, projection)
        visited = tiles.share_in_reach(cloud.take(tried.queries), tried.radius)
        if needs_tiles or _COST_OF_A_VISITED_PAIR * visited < without_tiles:
            return tiles
    if building > 1:  # With so few queries, projecting the rows would cost more than it saves.
        return all_pairs.build(cloud, Projection(origin))
    rounds = max(np.log2(num_tiles), 1)
    return all_pairs.build(cloud, tried.cheapest_projection(without_tiles * rows, rounds))


def projection_for_scan(cloud: Cloud, k: int) -> Projection:
    """A scan scores every row, so it gains more from fewer coordinates than the methods do."""
    origin = typical_row(cloud.values)
    if len(cloud) <= _TOO_FEW_FOR_A_TRIAL:
        return Projection(origin)
    return trial.run_trial(cloud, origin, k).cheapest_projection(len(cloud), candidates=3)


def design_forest(request: Request, recall: float) -> ForestDesign | None:
    """None for rows that an exact method suits better."""
    cloud, k, length = request.rows, request.k, forest.list_length(request.k)
    size = forest.leaf_size(length)
    rows, columns = cloud.values.shape
    if sparse.issparse(cloud.values) or columns <= _FEW_COLUMNS or rows < 8 * size:
        return None
    tried = trial.run_trial(cloud, typical_row(cloud.values), k)
    if _suits_a_tree(columns, tried.dimension) or tried.share_blurred() > 1 - recall:
        return None
    # Among all rows a neighbour ranks lower than in the trial, but should still make the shortlist.
    most_lost = max(1 - recall, _LEAST_MEASURABLE_LOSS)
    projection = tried.narrowest_projection(k, (k + length) // 2, most_lost)

    # These are the costs for each query.
    points = 1 if request.among_themselves else 1 + rows / len(request.queries)
    scores = size * (projection.width + trial.COST_OF_A_SCORE)
    tree_cost = points * (_COST_OF_A_TREE + scores + length * _COST_OF_A_LISTED_ROW)
    all_scores = rows / 2 if request.among_themselves else rows
    exact_cost = cost_of_a_query(min(all_scores, likely_scores(tried.dimension)), projection.width)
    if exact_cost < 2 * tree_cost:
        return None
    most_candidates = 2 * length + int(tree_cost / trial.cost_of_measuring(columns))
    return ForestDesign(projection, most_candidates, most_trees=exact_cost / tree_cost)


def cost_of_a_query(scores: float, columns: float) -> float:
    """In an exact search."""
    return _COST_OF_A_QUERY + scores * (columns + trial.COST_OF_A_SCORE)


def likely_scores(dimension: float) -> float:
    """What a query's visits to tiles cost, in pairs of `all_pairs`."""
    return 2 * likely_visits(dimension) * blocks().tile


def _suits_a_tree(columns: int, dimension: float) -> bool:
    return columns <= _MOST_TREE_COLUMNS and dimension < _MOST_TREE_DIMENSION


def likely_visits(dimension: float) -> float:
    """The tiles within a query's reach, among very many. This fits manifolds up to dimension 10."""
    return 2 ** (0.75 * min(dimension, 64))
