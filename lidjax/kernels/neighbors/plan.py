"""Picks a method for dense rows, from their shape and a trial. No choice changes an answer."""

from typing import NamedTuple, Protocol

import numpy as np

from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors import all_pairs, pruned, tree, trial
from lidjax.kernels.neighbors.cloud import Cloud
from lidjax.kernels.neighbors.duplicates import Found
from lidjax.kernels.neighbors.exact import Request
from lidjax.kernels.neighbors.projection import Projection, typical_row

_SMALL_SEARCH = 4e7  # Pairs × columns that a tree gets through before a kernel could be started.
_FEW_COLUMNS = 6  # Up to so many, a tree always wins.
_MOST_TREE_COLUMNS = 16  # Up to so many, it wins if the dimension is below the next figure.
_MOST_TREE_DIMENSION = 6.5
_WHOLE_IN_FLOAT64 = 2.0**53

_COST_OF_TILING = 1.5e5  # For each row, in multiply-adds of a matrix product.
_COST_OF_A_VISITED_PAIR = 1.2  # Relative to that of a pair in `all_pairs`.


class Method(Protocol):
    def search(self, request: Request) -> Found:
        """Each query's k nearest rows, by their numbers in the cloud, and their distances."""


class Workload(NamedTuple):
    """What the method will be asked."""

    queries: float  # Their number, over all calls. It is infinite for an index.
    k: int
    among_themselves: bool
    approximate: bool = False


def choose(cloud: Cloud, work: Workload) -> Method:
    """The method that should be the fastest, built for these rows."""
    rows, columns = cloud.values.shape
    tree_is_exact = cloud.precision > 0 or cloud.lengths.max() < _WHOLE_IN_FLOAT64 * cloud.scale
    small = min(work.queries, rows) * rows * columns < _SMALL_SEARCH and rows < 4096
    if tree_is_exact and (small or columns <= _FEW_COLUMNS):
        return tree.build(cloud)
    origin = typical_row(cloud.values)
    if rows <= 4 * trial.QUERIES:
        return all_pairs.build(cloud, Projection(origin))

    tried = trial.run_trial(cloud, origin, work.k)
    if tree_is_exact and columns <= _MOST_TREE_COLUMNS and tried.dimension < _MOST_TREE_DIMENSION:
        return tree.build(cloud)

    # These are shares of the cost of scoring all pairs in all columns.
    without_tiles = 0.5 if work.among_themselves else 1.0
    building = _COST_OF_TILING / (work.queries * (columns + trial.COST_OF_A_SCORE))
    num_tiles = rows / blocks().tile
    needs_tiles = tried.products_cancel() or (work.approximate and building < without_tiles)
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


def likely_visits(dimension: float) -> float:
    """The tiles within a query's reach, among very many. This fits manifolds up to dimension 10."""
    return 2 ** (0.75 * min(dimension, 64))
