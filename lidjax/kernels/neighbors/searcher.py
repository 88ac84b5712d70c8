"""Hands concrete rows to the host's methods: converted, and with equal rows only once."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from lidjax.errors import InputError
from lidjax.kernels.neighbors import choose
from lidjax.kernels.neighbors.choose import Form
from lidjax.kernels.neighbors.host.parts import equal_rows
from lidjax.kernels.neighbors.host.parts.cloud import GREATEST_VALUE, Cloud, as_cloud
from lidjax.kernels.neighbors.host.parts.problem import Problem
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.neighbors.source import Source, as_source
from lidjax.kernels.rows import stays_sparse
from lidjax.kernels.sparse import SparseMatrix, canonical
from lidjax.kernels.threads import Progress

_WHOLE_IN_FLOAT64 = 2.0**53

Ids = Int[np.ndarray, "piece"]


@dataclasses.dataclass(frozen=True)
class Searcher:
    """Some rows of a source. `built` holds the states of the methods that are kept for them."""

    cloud: Cloud
    groups: equal_rows.EqualRows
    metric: str
    form: Form
    built: Mapping[str, Any] = dataclasses.field(default_factory=dict)


def convert(source: Source, ids: Ids, metric: str) -> Searcher:
    cloud = as_cloud(source, ids)
    form = Form.SPARSE if sparse.issparse(cloud.values) else Form.DENSE
    if cloud.precision == 0 and cloud.lengths.max() >= _WHOLE_IN_FLOAT64 * cloud.scale:
        form = Form.LONG
    return Searcher(cloud, equal_rows.group_equal_rows(cloud), metric, form)


def with_methods(searcher: Searcher, num_queries: float, k: int, method: str) -> Searcher:
    """For rows that will be searched more than once, by so many queries in all."""
    problem = Problem(searcher.groups, searcher.metric, num_queries, k)
    built = dict(choose.choose(problem, searcher.form, method, {}))
    return dataclasses.replace(searcher, built=built)


def search(searcher: Searcher, request: Request, ids: Ids | None, progress: Progress) -> Answer:
    """For these rows of the request's queries, or with None for the searcher's own rows.

    The request holds `Source`s, and the answer names rows by their places there.
    """
    groups, rows = searcher.groups, searcher.groups.distinct
    queries = rows if ids is None else as_cloud(request.queries, ids, like=searcher.cloud)
    request = dataclasses.replace(request, rows=rows, queries=queries)
    problem = Problem(groups, searcher.metric, len(queries), request.k, ids is None, request.recall)
    answer = choose.search(problem, _form(searcher, queries), request, progress, searcher.built)

    found = answer.rows, answer.distances
    if rows.scale != 1:
        with np.errstate(over="ignore"):
            found = answer.rows, answer.distances * np.float32(1 / rows.scale)
    if ids is not None or len(rows) == len(searcher.cloud):
        found = equal_rows.spread_over_members(groups, found)
    elif request.skip_copies:
        nearest, distances = equal_rows.spread_over_members(groups, found)
        found = nearest.take(groups.of_row, axis=0), distances.take(groups.of_row, axis=0)
    else:
        found = equal_rows.with_own_group(groups, found, searcher.cloud.ids)
    return answer._replace(rows=found[0], distances=found[1])


def _form(searcher: Searcher, queries: Cloud) -> Form:
    if queries.lengths.max() < 16 * GREATEST_VALUE:
        return searcher.form
    if searcher.form is Form.SPARSE:
        raise InputError(
            f"Row {queries.ids[queries.lengths.argmax()]} of queries lies too far beyond the rows "
            "of x for float32. If it holds a code for a missing value, fill that in."
        )
    return Form.FAR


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
    return canonical(sparse.csr_array(matrix))


def _without_empty_columns(matrices: list[sparse.csr_array]) -> list[sparse.csr_array]:
    """Hashed features can have millions of columns, and nearly all of them empty."""
    indices = [matrix.indices for matrix in matrices]
    columns, renumbered = np.unique(np.concatenate(indices), return_inverse=True)
    parts = np.split(renumbered.astype(np.int32), [len(indices[0])])
    return [
        sparse.csr_array((m.data, part, m.indptr), (m.shape[0], max(len(columns), 1)))
        for m, part in zip(matrices, parts, strict=False)
    ]
