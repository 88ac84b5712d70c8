"""What a method is built for, and what searches of it are likely to cost."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Float

from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.host.parts.cloud import Cloud
from lidjax.kernels.neighbors.host.parts.equal_rows import EqualRows
from lidjax.kernels.neighbors.host.parts.projection import Projection, typical_row
from lidjax.kernels.neighbors.host.parts.trial import COST_OF_A_SCORE, QUERIES, Trial, run_trial

# In multiply-adds of a matrix product.
_COST_OF_TILING = 1.5e5  # For each row.
_COST_OF_A_QUERY = 5e5  # In an exact search, besides its scores.


@dataclasses.dataclass(frozen=True)
class Problem:
    """Rows, and what they will be asked. `num_queries` is infinite for an index."""

    groups: EqualRows
    metric: str
    num_queries: float
    k: int
    among_themselves: bool = False
    recall: float = 1.0

    @property
    def rows(self) -> Cloud:
        """One of each group of equal rows."""
        return self.groups.distinct

    @property
    def num_tiles(self) -> float:
        return len(self.rows) / blocks().tile

    @property
    def share_scored(self) -> float:
        """Of all pairs, without tiles. Among themselves, one score serves both ends."""
        return 0.5 if self.among_themselves else 1.0

    @property
    def cost_of_tiling(self) -> float:
        """As a share of the cost of scoring all pairs in all columns."""
        return _COST_OF_TILING / (self.num_queries * (self.rows.values.shape[1] + COST_OF_A_SCORE))

    @property
    def allows_a_trial(self) -> bool:
        return len(self.rows) > 4 * QUERIES

    @functools.cached_property
    def origin(self) -> Float[np.ndarray, "columns"]:
        return typical_row(self.rows.values)

    @functools.cached_property
    def trial(self) -> Trial:
        return run_trial(self.rows, self.origin, self.k)

    @property
    def dimension(self) -> float:
        """As the trial estimates it. Too few rows count as of a high dimension."""
        return self.trial.dimension if self.allows_a_trial else np.inf

    def cheapest_projection(self, pairs: float, candidates: float) -> Projection:
        """As the trial finds it. Too few rows keep all their coordinates."""
        if not self.allows_a_trial:
            return Projection(self.origin)
        return self.trial.cheapest_projection(pairs, candidates)


def cost_of_a_query(scores: float, columns: float) -> float:
    """In an exact search."""
    return _COST_OF_A_QUERY + scores * (columns + COST_OF_A_SCORE)


def likely_scores(dimension: float) -> float:
    """What a query's visits to tiles cost, in pairs of `all_pairs`."""
    return 2 * likely_visits(dimension) * blocks().tile


def likely_visits(dimension: float) -> float:
    """The tiles within a query's reach, among very many. This fits manifolds up to dimension 10."""
    return 2 ** (0.75 * min(dimension, 64))
