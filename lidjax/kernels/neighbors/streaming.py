"""Searches host rows in pieces, so that a mapped file need not fit in memory. Most fit in one."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from lidjax.kernels import threads
from lidjax.kernels.neighbors import choose, searcher
from lidjax.kernels.neighbors.host.parts.best import MISSING, nearest_of
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.neighbors.searcher import Ids, Searcher
from lidjax.kernels.neighbors.source import Source
from lidjax.kernels.rows import CheckedRows

_BYTES_PER_VALUE = 20  # A search holds a float32 row in up to five forms.


def outgrows(matrix: Any, memory_gb: float) -> bool:
    return isinstance(matrix, np.ndarray) and _BYTES_PER_VALUE * matrix.size > 1e9 * memory_gb


def search_in_pieces(
    request: Request,
    metric: str,
    memory_gb: float,
    indexed: Searcher | None,
    progress: threads.Progress,
) -> Answer:
    """Each piece of queries meets each piece of rows, and keeps the k nearest so far.

    The request holds `Source`s. `indexed` has all its rows, if an index has converted them.
    """
    row_pieces = [request.rows.used] if indexed else _pieces(request.rows, memory_gb)
    query_pieces = row_pieces if request.among_themselves else _pieces(request.queries, memory_gb)
    on_device = choose.stays_on_device(
        [request.rows.matrix, request.queries.matrix], request.method
    )

    def search_of(row_ids: Ids) -> Callable[[Ids | None, threads.Progress], Answer]:
        if on_device:
            return functools.partial(_compiled, request, metric, row_ids)
        piece = indexed or searcher.convert(request.rows, row_ids, metric)
        if not indexed and len(query_pieces) > 1:
            num_queries = len(request.queries.used)
            piece = searcher.with_methods(piece, num_queries, request.k, request.method)
        return functools.partial(searcher.search, piece, request)

    rows = np.full((request.queries.matrix.shape[0], request.k), MISSING, np.int32)
    distances = np.full(rows.shape, np.inf, np.float32)
    recalls: list[float] = []
    method, meetings = None, len(row_pieces) * len(query_pieces)
    for row_ids in row_pieces:
        search = search_of(row_ids)
        for ids in query_pieces:
            part = threads.part_of(progress, len(recalls) / meetings, (len(recalls) + 1) / meetings)
            answer = search(None if ids is row_ids else ids, part)
            found, method = (answer.rows, answer.distances), answer.method
            recalls.append(answer.recall)
            if row_ids is not row_pieces[0]:
                both = np.hstack([distances[ids], answer.distances], dtype=np.float32)
                found = nearest_of(np.hstack([rows[ids], answer.rows]), both, request.k)
            asked = ids if len(ids) < len(rows) else slice(None)
            rows[asked], distances[asked] = found
        del search  # So that two pieces never share the memory.
    return Answer(rows, distances, sum(recalls) / meetings if meetings else 1.0, method)


def _pieces(source: Source, memory_gb: float) -> list[Ids]:
    """The rows in use, in pieces of equal length whose search fits in this much memory."""
    if len(source.used) == 0:
        return []
    needed = _BYTES_PER_VALUE * len(source.used) * source.matrix.shape[1]
    if needed <= 1e9 * memory_gb or sparse.issparse(source.matrix):
        return [source.used]
    count = int(np.clip(np.ceil(needed / (1e9 * memory_gb)), 1, len(source.used)))
    return np.array_split(source.used, count)


def _compiled(
    request: Request, metric: str, row_ids: Ids, query_ids: Ids | None, progress: threads.Progress
) -> Answer:
    """The compiled search of one piece, which it may share out among several devices."""

    def piece(source: Source, ids: Ids) -> CheckedRows:
        return CheckedRows(source.matrix[ids], np.ones(len(ids), bool), metric)

    rows = piece(request.rows, row_ids)
    queries = rows if query_ids is None else piece(request.queries, query_ids)
    request = dataclasses.replace(request, rows=rows, queries=queries)
    answer = choose.search_on_device(request, progress)
    in_source = np.append(row_ids, MISSING)[np.asarray(answer.rows)]
    return answer._replace(rows=in_source, distances=np.asarray(answer.distances))
