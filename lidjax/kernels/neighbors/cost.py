"""What an exact search would cost, for those who must decide whether to take a sample instead."""

from typing import Any

import numpy as np
from scipy import sparse

from lidjax.kernels.neighbors import plan, planned, trial
from lidjax.kernels.neighbors.cloud import as_cloud
from lidjax.kernels.neighbors.duplicates import group_equal_rows
from lidjax.kernels.neighbors.indexes import as_index
from lidjax.kernels.neighbors.projection import evenly_spaced, typical_row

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
    [source] = planned.as_sources([sample], np.ones(_SAMPLE, bool), x.metric)
    cloud = group_equal_rows(as_cloud(source, source.used)).distinct

    scored, columns = count / 2, x.shape[1]
    if sparse.issparse(cloud.values):
        columns = _COST_OF_A_SPARSE_ENTRY * cloud.values.nnz / max(len(cloud), 1)
    elif len(cloud) <= 4 * trial.QUERIES:
        scored = 0
    elif planned.suits([matrix], x.mask):
        dimension = trial.run_trial(cloud, typical_row(cloud.values), k=5).dimension
        scored = min(scored, plan.likely_scores(dimension))
    return count * plan.cost_of_a_query(scored, columns)
