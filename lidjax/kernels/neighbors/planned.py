"""The search of a plain call: Python sees the rows, and plans the work from them."""

import dataclasses
import math
from typing import Any

import numpy as np
from jaxtyping import Bool
from scipy import sparse

from lidjax.errors import InputError
from lidjax.kernels.backend import blocks, is_traced
from lidjax.kernels.neighbors import approximate, duplicates, plan, scan, tree, workers
from lidjax.kernels.neighbors.all_pairs import AllPairs
from lidjax.kernels.neighbors.cloud import GREATEST_VALUE, Cloud, as_cloud
from lidjax.kernels.neighbors.duplicates import Groups
from lidjax.kernels.neighbors.exact import Request
from lidjax.kernels.neighbors.pruned import TileIndex
from lidjax.kernels.neighbors.source import Source, as_source
from lidjax.kernels.neighbors.sparse_pairs import SparsePairs
from lidjax.kernels.rows import stays_sparse
from lidjax.kernels.sharding import count_shards
from lidjax.kernels.sparse import SparseMatrix

_MOST_SCANNED = 2**26  # Pairs. Beyond, even half-empty visits to tiles are cheaper than a scan.


@dataclasses.dataclass(frozen=True)
class Searcher:
    """Rows that are converted, grouped and laid out for one method. Rows go by their source ids."""

    cloud: Cloud
    groups: Groups
    method: plan.Method
    for_few_queries: scan.Scan | None = None

    @property
    def source(self) -> Source:
        return self.cloud.source

    def among_themselves(
        self, k: int, skip_copies: bool, recall: float | None
    ) -> approximate.Answer:
        """The neighbours of each row of the cloud."""
        groups = self.groups
        request = Request(groups.distinct, groups.distinct, k, skip_copies)
        found, measured_recall = self._search(request, recall)
        if len(groups.distinct) == len(self.cloud):
            found = duplicates.spread_over_members(groups, found)
        elif skip_copies:
            rows, distances = duplicates.spread_over_members(groups, found)
            found = rows.take(groups.of_row, axis=0), distances.take(groups.of_row, axis=0)
        else:
            found = duplicates.with_own_group(groups, found, self.cloud.ids)
        return found, measured_recall

    def nearest_to(
        self, queries: Source, ids: np.ndarray, k: int, skip_copies: bool, recall: float | None
    ) -> approximate.Answer:
        """The neighbours of these rows of another source."""
        asked = as_cloud(queries, ids, like=self.cloud)
        request = Request(self.groups.distinct, asked, k, skip_copies)
        searcher = self
        if not asked.lengths.max() < 16 * GREATEST_VALUE:  # Only float64 holds their squares.
            if sparse.issparse(asked.values):
                raise InputError(
                    f"Row {ids[asked.lengths.argmax()]} of queries lies too far beyond the rows of "
                    "x for float32. If it holds a code for a missing value, fill that in."
                )
            searcher = Searcher(self.cloud, self.groups, tree.build(request.rows))
            recall = None if recall is None else 1
        found, measured_recall = searcher._search(request, recall)
        return duplicates.spread_over_members(self.groups, found), measured_recall

    def _search(self, request: Request, recall: float | None) -> approximate.Answer:
        found, measured_recall = None, None if recall is None else 1.0
        num_queries = len(request.queries)
        few = num_queries < blocks().tile and num_queries * len(request.rows) < _MOST_SCANNED
        if self.for_few_queries and few and not request.among_themselves:
            found = self.for_few_queries.search(request)
        if found is None:
            repeats = self.groups.sizes if request.among_themselves else None
            found, measured_recall = approximate.search(self.method, request, recall, repeats)
        rows, distances = found
        if request.rows.scale != 1:
            with np.errstate(over="ignore"):
                distances = distances * np.float32(1 / request.rows.scale)
        return (rows, distances), measured_recall


def suits(matrices: list[Any], mask: Any) -> bool:
    """Whether these rows can be searched by a plan, and are searched faster that way."""
    if is_traced(matrices, mask) or count_shards() > 1:
        return False
    at_hand = all(getattr(array, "is_fully_addressable", True) for array in (*matrices, mask))
    return at_hand and matrices[0].shape[0] >= blocks().planned_rows


def build_searcher(source: Source, ids: np.ndarray, metric: str, work: plan.Workload) -> Searcher:
    cloud = as_cloud(source, ids)
    groups = duplicates.group_equal_rows(cloud)
    if sparse.issparse(cloud.values):
        return Searcher(cloud, groups, SparsePairs(sets=metric == "jaccard"))
    if work.approximate:
        return Searcher(cloud, groups, plan.Deferred(groups.distinct, work))
    with workers.one_blas_thread():
        method = plan.choose(groups.distinct, work)
        if work.queries < math.inf or not isinstance(method, TileIndex | AllPairs):
            return Searcher(cloud, groups, method)
        projection = plan.projection_for_scan(groups.distinct, work.k)
        return Searcher(cloud, groups, method, scan.build(groups.distinct, projection))


def as_sources(
    matrices: list[Any], mask: Bool[Any, "rows"], metric: str, known: Source | None = None
) -> list[Source]:
    """The checked rows and perhaps the queries, on the host and in one layout.

    `known` is what this gave for the rows before, if they are dense.
    """
    if known is not None:
        matrices = [known.matrix, *matrices[1:]]
    matrices = [_from_layout(m) if isinstance(m, SparseMatrix) else m for m in matrices]
    mostly_zeros = stays_sparse(getattr(matrices[0], "nnz", np.inf), matrices[0].shape)
    if metric == "jaccard":
        matrices = [(_as_csr(matrix) != 0).astype(np.float32) for matrix in matrices]
    elif mostly_zeros:
        matrices = [_as_csr(matrix) for matrix in matrices]
    else:
        matrices = [m.toarray() if sparse.issparse(m) else np.asarray(m) for m in matrices]
    if sparse.issparse(matrices[0]) and matrices[0].shape[1] > matrices[0].nnz:
        matrices = _without_empty_columns(matrices)
    unit = metric == "cosine"
    queries = [as_source(matrix, np.ones(matrix.shape[0], bool), unit) for matrix in matrices[1:]]
    return [known or as_source(matrices[0], np.asarray(mask), unit), *queries]


def _from_layout(matrix: SparseMatrix) -> sparse.coo_array:
    values, rows, columns = map(np.asarray, (matrix.values, matrix.rows, matrix.columns))
    return sparse.coo_array((values, (rows, columns)), matrix.shape)


def _as_csr(matrix: Any) -> sparse.csr_array:
    """With repeated entries summed, in a type that SciPy has."""
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix)
        dtype = np.float32 if matrix.dtype.itemsize < 4 else matrix.dtype.newbyteorder("=")
        matrix = matrix.astype(dtype, copy=False)
    csr = sparse.csr_array(matrix)
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr


def _without_empty_columns(matrices: list[sparse.csr_array]) -> list[sparse.csr_array]:
    """Hashed features can have millions of columns, and nearly all of them empty."""
    indices = [matrix.indices for matrix in matrices]
    columns, renumbered = np.unique(np.concatenate(indices), return_inverse=True)
    parts = np.split(renumbered.astype(np.int32), [len(indices[0])])
    return [
        sparse.csr_array((m.data, part, m.indptr), (m.shape[0], max(len(columns), 1)))
        for m, part in zip(matrices, parts, strict=False)
    ]
