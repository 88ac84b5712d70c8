"""`knn`: checks its input, and hands it to the method that `choose` picks."""

import dataclasses
import functools
from numbers import Real
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.backend import blocks, is_traced
from lidjax.kernels.neighbors import choose, searcher, streaming
from lidjax.kernels.neighbors import segments as segmented
from lidjax.kernels.neighbors.indexes import Index, as_index, checked_queries
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.neighbors.source import Source, difference, row_lengths
from lidjax.kernels.rows import CheckedRows, jax_has_float64
from lidjax.kernels.sharding import count_shards, on_any_mesh
from lidjax.kernels.threads import Progress, no_progress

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
        method: The name of the method that ran, or None if no row was in use. Of a search in
            pieces, it is that of the last.

    >>> import lidjax
    >>> found = lidjax.knn([[0.0], [2.0]], 2)
    >>> found.indices.tolist(), found.distances.tolist()
    ([[1, 2], [0, 2]], [[2.0, inf], [2.0, inf]])
    """

    indices: Int[Array, "queries k"]
    distances: Float[Array, "queries k"]
    recall: Float[Array, ""] | None = None
    method: str | None = dataclasses.field(default=None, metadata={"static": True})


@on_any_mesh
def knn(
    x: Any,
    k: int,
    *,
    queries: Any = None,
    mask: Any = None,
    segments: Any = None,
    query_segments: Any = None,
    metric: str = "euclidean",
    skip_copies: bool = False,
    memory_gb: float | None = None,
    recall: float | None = None,
    method: str = "auto",
    progress: Progress | None = None,
) -> Neighbors:
    """The k nearest rows of `x` to each query, exactly, without a rows × queries matrix.

    The lower the dimension of the rows, the fewer pairs it scores. That holds under `jit` and
    `vmap` too, with the same answer; the distances have a gradient. Arrays on an accelerator stay
    there. A traced row with a NaN or an infinity has no neighbours and is nobody's
    neighbour; a concrete one is refused. Under `jax.set_mesh`, the devices share the work.

    Args:
        x: [rows, columns], dense or sparse (SciPy, BCOO or BCSR), or an `index` of such rows.
        k: How many neighbours. Among equal distances the index is not specified.
        queries: [queries, columns]. By default the rows of `x`, none its own neighbour. If both
            are data frames, their columns are matched by name.
        mask: [rows], False for rows of `x` to leave out, as neighbours and as queries.
        segments: [rows], an integer for each row, in any order, such as the number of its cloud in
            a batch. Neighbours then come from the row's own segment, and the time follows the
            segments' sizes. Under `jit` this needs dense rows, and "euclidean" or "cosine".
        query_segments: [queries], the segment in which to search for each of `queries`.
        metric: "euclidean"; "cosine", the Euclidean distance between unit rows; "jaccard", on the
            sets of non-zero columns; or "precomputed", where `x` is [rows, rows] distances and
            `queries` is [queries, rows].
        skip_copies: Pass over rows that equal the query in every column, up to rounding.
        memory_gb: A NumPy array, memory-mapped or not, whose search would need more than this on
            a device is read in pieces. The default is 1.5 on a CPU, and 8 elsewhere.
        recall: Such as 0.95: be content with this share of the true neighbours, where that is
            faster. The distances of the rows that are found stay exact.
        method: "auto", or the one to use: "compiled", "compiled_tiles", "tree", "tiles",
            "all_pairs", "scan", "sparse", "table" or "forest". One that cannot search this input
            is refused.
        progress: A function that a long plain search calls with the share that is done.

    >>> import lidjax
    >>> lidjax.knn([[0.0], [1.0], [3.0], [7.0]], 2).distances.tolist()
    [[1.0, 3.0], [1.0, 2.0], [2.0, 3.0], [4.0, 6.0]]
    """
    memory_gb = blocks().search_gb if memory_gb is None else memory_gb
    if not memory_gb > 0:
        raise InputError(f"memory_gb must be above 0, but is {memory_gb}.")
    if recall is not None and not (isinstance(recall, Real) and 0 < float(recall) <= 1):
        raise InputError(f"recall must be above 0 and at most 1, such as 0.95, but is {recall!r}.")
    check_choice("method", method, ("auto", *choose.METHODS))
    x = as_index(x, mask, metric)
    check_count("k", k, most=max(x.shape[0], _MOST_PADDING))
    asked: CheckedRows = x
    if queries is not None:
        queries = checked_queries(queries, x)
        asked = CheckedRows(queries, np.ones(queries.shape[0], bool), x.metric)
    request = Request(x, asked, int(k), bool(skip_copies), recall or 1.0, method)
    progress = progress or no_progress

    if segments is not None or query_segments is not None:
        sides = segmented.segments_of_sides(request, segments, query_segments)
        options: Any = {"memory_gb": memory_gb, "recall": recall, "method": method}
        search_one = functools.partial(knn, metric=x.metric, skip_copies=skip_copies, **options)
        answer = segmented.search(request, sides, search_one, progress)
        reached = None if recall is None else jax.device_put(np.float32(answer.recall))
        return Neighbors(answer.rows, answer.distances, reached, answer.method)

    memory_gb *= count_shards()
    arrays = [x.matrix, x.mask, asked.matrix]
    too_large = streaming.outgrows(x.matrix, memory_gb) and x.metric in ("euclidean", "cosine")
    if choose.stays_on_device(arrays, method) and (is_traced(arrays) or not too_large):
        answer = choose.search_on_device(request, progress)
        reached = None if recall is None else jax.device_put(np.float32(1))
        return Neighbors(answer.rows, answer.distances, reached, answer.method)

    with jax.core.eval_context():  # Concrete rows are searched at once, even inside a trace.
        answer = _on_host(x, request, memory_gb, progress)
        rows = np.where(np.isinf(answer.distances), x.shape[0], answer.rows)
        measured = None if recall is None else np.float32(answer.recall)
        found = rows.astype(np.int32, copy=False), answer.distances, measured
        return jax.device_put(Neighbors(*found, answer.method))


def _on_host(x: Index, request: Request, memory_gb: float, progress: Progress) -> Answer:
    if x.metric == "precomputed":
        return choose.search(x, choose.Form.TABLE, request, progress)

    indexed = None if choose.stays_on_device([x.matrix], request.method) else x._searcher
    matrices = [side.matrix for side in request.sides]
    sources = searcher.as_sources(
        matrices, x.mask, x.metric, indexed.cloud.source if indexed else None
    )
    request = dataclasses.replace(request, rows=sources[0], queries=sources[-1])
    answer = streaming.search_in_pieces(request, x.metric, memory_gb, indexed, progress)
    if any(source.matrix.dtype == np.float64 for source in sources) and jax_has_float64():
        return _in_float64(sources[0], sources[-1], answer)
    return answer


def _in_float64(rows: Source, queries: Source, answer: Answer) -> Answer:
    """Measures the neighbours again, for those who have asked JAX for 64 bits."""
    distances = answer.distances.astype(np.float64)
    asked, ranks = np.nonzero(np.isfinite(distances))
    for step in rows.steps(len(asked)):
        places = asked[step], ranks[step]
        gaps = difference(queries.read(asked[step]), rows.read(answer.rows[places]))
        distances[places] = row_lengths(gaps)
    order = np.argsort(distances, axis=1, kind="stable")
    nearest, distances = (np.take_along_axis(a, order, axis=1) for a in (answer.rows, distances))
    return answer._replace(rows=nearest, distances=distances)
