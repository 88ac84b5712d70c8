"""Searches host rows in pieces, so that a mapped file need not fit in memory. Most fit in one."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from jaxtyping import Int
from scipy import sparse

from lidjax.kernels.neighbors import compiled, workers
from lidjax.kernels.neighbors.approximate import Answer
from lidjax.kernels.neighbors.best import MISSING
from lidjax.kernels.neighbors.source import Source

_BYTES_PER_VALUE = 20  # A search holds a float32 row in up to five forms.

Ids = Int[np.ndarray, "piece"]


class PieceSearcher(Protocol):
    """Searches one piece of the rows, and names the neighbours by their places in the source."""

    def among_themselves(self, k: int, skip_copies: bool, recall: float | None) -> Answer: ...

    def nearest_to(
        self, queries: Source, ids: Ids, k: int, skip_copies: bool, recall: float | None
    ) -> Answer: ...


def outgrows(matrix: Any, memory_gb: float) -> bool:
    return isinstance(matrix, np.ndarray) and _BYTES_PER_VALUE * matrix.size > 1e9 * memory_gb


def pieces(source: Source, memory_gb: float) -> list[Ids]:
    """The rows in use, in pieces of equal length whose search fits in this much memory."""
    if len(source.used) == 0:
        return []
    needed = _BYTES_PER_VALUE * len(source.used) * source.matrix.shape[1]
    if needed <= 1e9 * memory_gb or sparse.issparse(source.matrix):
        return [source.used]
    count = int(np.clip(np.ceil(needed / (1e9 * memory_gb)), 1, len(source.used)))
    return np.array_split(source.used, count)


def search_in_pieces(
    build: Callable[[Ids], PieceSearcher],
    row_pieces: list[Ids],
    queries: Source,
    query_pieces: list[Ids],
    k: int,
    skip_copies: bool,
    recall: float | None,
) -> Answer:
    """Each piece of queries meets each piece of rows, and keeps the k nearest so far.

    If the two lists of pieces are one, the rows are their own queries.
    """
    rows = np.full((queries.matrix.shape[0], k), MISSING, np.int32)
    distances = np.full(rows.shape, np.inf, np.float32)
    recalls, meetings = [], itertools.count()
    for row_ids in row_pieces:
        searcher = build(row_ids)
        for ids in query_pieces:
            with workers.as_part(next(meetings), len(row_pieces) * len(query_pieces)):
                if ids is row_ids:
                    found, measured = searcher.among_themselves(k, skip_copies, recall)
                else:
                    found, measured = searcher.nearest_to(queries, ids, k, skip_copies, recall)
            recalls.append(measured or 0)
            if row_ids is not row_pieces[0]:
                both = np.hstack([distances[ids], found[1]])
                nearest = np.argsort(both, axis=1, kind="stable")[:, :k]
                both_rows = np.hstack([rows[ids], found[0]])
                found = (
                    np.take_along_axis(both_rows, nearest, 1),
                    np.take_along_axis(both, nearest, 1),
                )
            asked = ids if len(ids) < len(rows) else slice(None)
            rows[asked], distances[asked] = found
        del searcher  # So that two never share the memory.
    return (rows, distances), None if recall is None else float(np.mean(recalls or 1))


@dataclasses.dataclass(frozen=True)
class CompiledSearcher:
    """A piece for the compiled search, which shares it out among several devices. It is exact."""

    source: Source
    metric: str
    ids: Ids

    def among_themselves(self, k: int, skip_copies: bool, recall: float | None) -> Answer:
        return self._search([], k, skip_copies)

    def nearest_to(
        self, queries: Source, ids: Ids, k: int, skip_copies: bool, recall: float | None
    ) -> Answer:
        return self._search([queries.matrix[ids]], k, skip_copies)

    def _search(self, queries: list[np.ndarray], k: int, skip_copies: bool) -> Answer:
        matrices, mask = [self.source.matrix[self.ids], *queries], np.ones(len(self.ids), bool)
        rows, distances = map(
            np.asarray, compiled.search(matrices, mask, k, self.metric, skip_copies)
        )
        return (np.append(self.ids, MISSING)[rows], distances), 1.0
