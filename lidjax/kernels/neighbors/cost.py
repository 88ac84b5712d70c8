"""What an exact search would cost, for those who must decide whether to take a sample instead."""

from typing import Any

import numpy as np
from scipy import sparse

from lidjax.kernels.neighbors import choose, searcher
from lidjax.kernels.neighbors.host.parts import trial
from lidjax.kernels.neighbors.host.parts.problem import Problem, cost_of_a_query, likely_scores
from lidjax.kernels.neighbors.host.parts.projection import evenly_spaced
from lidjax.kernels.neighbors.indexes import as_index

_SAMPLE = 4096
_COST_OF_A_SPARSE_ENTRY = 4


def search_cost(x: Any, *, mask: Any = None, metric: str = "euclidean") -> float:
    """Roughly, the multiply-adds of a matrix product that take as long as a search of all rows.

    Two cores do about 10^11 of them in a second. Beyond the check, only a sample of `x` is read.
    """
    x = as_index(x, mask, metric)
    used = np.flatnonzero(x.mask)
    count = len(used)
    if x.metric == "precomputed" or count <= _SAMPLE:
        return float(count) ** 2 * trial.COST_OF_A_SCORE
    matrix = sparse.csr_array(x.matrix) if sparse.issparse(x.matrix) else np.asarray(x.matrix)
    sample = matrix[used[evenly_spaced(count, _SAMPLE)]]
    [source] = searcher.as_sources([sample], np.ones(_SAMPLE, bool), x.metric)
    groups = searcher.convert(source, source.used, x.metric).groups
    problem = Problem(groups, x.metric, count, k=5)

    scored, columns = count / 2, x.shape[1]
    if sparse.issparse(problem.rows.values):
        columns = _COST_OF_A_SPARSE_ENTRY * problem.rows.values.nnz / max(len(problem.rows), 1)
    elif not problem.allows_a_trial:
        scored = 0
    elif not choose.stays_on_device([matrix, x.mask]):
        scored = min(scored, likely_scores(problem.dimension))
    return count * cost_of_a_query(scored, columns)
