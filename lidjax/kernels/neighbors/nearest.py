"""`knn`: checks its input, and hands it to the planned or to the compiled search."""

import dataclasses
from numbers import Real
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.errors import InputError, check_count
from lidjax.kernels.backend import blocks, is_traced
from lidjax.kernels.neighbors import compiled, planned, streaming, table
from lidjax.kernels.neighbors.approximate import Answer
from lidjax.kernels.neighbors.duplicates import Found
from lidjax.kernels.neighbors.indexes import Index, as_index, checked_queries
from lidjax.kernels.neighbors.plan import Workload
from lidjax.kernels.neighbors.source import Source, difference, row_lengths
from lidjax.kernels.rows import jax_has_float64
from lidjax.kernels.sharding import count_shards

_MOST_PADDING = 1024  # k may pass the number of rows up to here, and gets missing neighbours.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Neighbors:
    """Each query's nearest rows, from the nearest.

    Attributes:
        indices: The rows. A missing neighbour has the number of rows as its index.
        distances: Their distances, and inf for a missing neighbour.
        recall: If one was asked for, the share of the true neighbours that were found, as measured
            on a sample of the queries.

    >>> import lidjax
    >>> found = lidjax.knn([[0.0], [2.0]], 2)
    >>> found.indices.tolist(), found.distances.tolist()
    ([[1, 2], [0, 2]], [[2.0, inf], [2.0, inf]])
    """

    indices: Int[Array, "queries k"]
    distances: Float[Array, "queries k"]
    recall: Float[Array, ""] | None = None


def knn(
    x: Any,
    k: int,
    *,
    queries: Any = None,
    mask: Any = None,
    metric: str = "euclidean",
    skip_copies: bool = False,
    memory_gb: float | None = None,
    recall: float | None = None,
) -> Neighbors:
    """The k nearest rows of `x` to each query, exactly, without a rows × queries matrix.

    A plain call picks its method from the rows, and the lower their dimension, the fewer pairs it
    scores. Under `jit` and `vmap` it scores all pairs, and gives the same answer; the distances
    have a gradient. A traced row with a NaN or an infinity has no neighbours and is nobody's
    neighbour; a concrete one is refused. Under `jax.set_mesh`, the devices share the work.

    Args:
        x: [rows, columns], dense or sparse (SciPy, BCOO or BCSR), or an `index` of such rows.
        k: How many neighbours. Among equal distances the index is not specified.
        queries: [queries, columns]. By default the rows of `x`, none its own neighbour. If both
            are data frames, their columns are matched by name.
        mask: [rows], False for rows of `x` to leave out, as neighbours and as queries.
        metric: "euclidean"; "cosine", the Euclidean distance between unit rows; "jaccard", on the
            sets of non-zero columns; or "precomputed", where `x` is [rows, rows] distances and
            `queries` is [queries, rows].
        skip_copies: Pass over rows that equal the query in every column, up to rounding.
        memory_gb: A NumPy array, memory-mapped or not, whose search would need more than this on
            a device is read in pieces. The default is 1.5 on a CPU, and 8 elsewhere.
        recall: Such as 0.95: be content with this share of the true neighbours, where that is
            faster. The distances of the rows that are found stay exact.

    >>> import lidjax
    >>> lidjax.knn([[0.0], [1.0], [3.0], [7.0]], 2).distances.tolist()
    [[1.0, 3.0], [1.0, 2.0], [2.0, 3.0], [4.0, 6.0]]
    """
    memory_gb = blocks().search_gb if memory_gb is None else memory_gb
    if not memory_gb > 0:
        raise InputError(f"memory_gb must be above 0, but is {memory_gb}.")
    if recall is not None and not (isinstance(recall, Real) and 0 < float(recall) <= 1):
        raise InputError(f"recall must be above 0 and at most 1, such as 0.95, but is {recall!r}.")
    x = as_index(x, mask, metric)
    check_count("k", k, most=max(x.shape[0], _MOST_PADDING))
    k, skip_copies, memory_gb = int(k), bool(skip_copies), memory_gb * count_shards()
    matrices = [x.matrix] if queries is None else [x.matrix, checked_queries(queries, x)]

    too_large = streaming.outgrows(x.matrix, memory_gb) and x.metric in ("euclidean", "cosine")
    if not planned.suits(matrices, x.mask) and (is_traced(matrices, x.mask) or not too_large):
        search = compiled.search_padded if _may_be_padded(x, matrices) else compiled.search
        found = search(matrices, x.mask, k, x.metric, skip_copies)
        return Neighbors(*found, None if recall is None else jax.device_put(np.float32(1)))

    with jax.core.eval_context():  # Concrete rows are searched at once, even inside a trace.
        (rows, distances), reached = _on_host(x, matrices, k, skip_copies, memory_gb, recall)
        rows = np.where(np.isinf(distances), x.shape[0], rows).astype(np.int32, copy=False)
        measured_recall = None if recall is None else np.float32(reached)
        return Neighbors(*jax.device_put((rows, distances, measured_recall)))


def _may_be_padded(x: Index, matrices: list[Any]) -> bool:
    from_numpy = all(isinstance(array, np.ndarray) for array in (*matrices, x.mask))
    return from_numpy and x.metric != "precomputed" and count_shards() == 1


def _on_host(
    x: Index, matrices: list[Any], k: int, skip_copies: bool, memory_gb: float, recall: float | None
) -> Answer:
    mutual = len(matrices) == 1
    if x.metric == "precomputed":
        return table.search(np.asarray(matrices[-1]), np.asarray(x.mask), mutual, k, skip_copies), 1

    built = x.searcher if count_shards() == 1 else None
    sources = planned.as_sources(matrices, x.mask, x.metric, built.source if built else None)
    rows, queries = sources[0], sources[-1]
    row_pieces = [rows.used] if built else streaming.pieces(rows, memory_gb)
    query_pieces = row_pieces if mutual else streaming.pieces(queries, memory_gb)

    def build(ids: np.ndarray) -> streaming.PieceSearcher:
        if count_shards() > 1:
            return streaming.CompiledSearcher(rows, x.metric, ids)
        work = Workload(
            len(queries.used) or 1, k, mutual and len(row_pieces) == 1, (recall or 1) < 1
        )
        return built or planned.build_searcher(rows, ids, x.metric, work)

    found, reached = streaming.search_in_pieces(
        build, row_pieces, queries, query_pieces, k, skip_copies, recall
    )
    if any(source.matrix.dtype == np.float64 for source in sources) and jax_has_float64():
        found = _in_float64(rows, queries, found)
    return found, reached


def _in_float64(rows: Source, queries: Source, found: Found) -> Found:
    """Measures the neighbours again, for those who have asked JAX for 64 bits."""
    indices, distances = found[0], found[1].astype(np.float64)
    asked, ranks = np.nonzero(np.isfinite(distances))
    for step in rows.steps(len(asked)):
        places = asked[step], ranks[step]
        gaps = difference(queries.read(asked[step]), rows.read(indices[places]))
        distances[places] = row_lengths(gaps)
    order = np.argsort(distances, axis=1, kind="stable")
    return np.take_along_axis(indices, order, axis=1), np.take_along_axis(distances, order, axis=1)
