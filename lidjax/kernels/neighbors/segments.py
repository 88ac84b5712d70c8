"""Neighbours from a row's own segment: by one compiled program, or by a search of each segment."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from lidjax.data.arrays import as_host_array
from lidjax.errors import InputError
from lidjax.kernels import rows
from lidjax.kernels.backend import blocks, is_traced
from lidjax.kernels.neighbors import choose
from lidjax.kernels.neighbors.compiled import program, windows
from lidjax.kernels.neighbors.compiled.points import as_points
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.threads import Progress

Ids = Int[Array | np.ndarray, "points"]

# Starting a search on the host takes as long as the compiled one needs for so many pairs, and
# compiling takes as long as starting so many searches.
_PAIRS_PER_START = 2**16
_STARTS_PER_COMPILATION = 2048


def checked_segments(segments: Any, length: int, name: str = "segments") -> Ids:
    """One integer for each row."""
    rows.refuse_masked_cells(segments, name)
    if not isinstance(segments, jax.Array):
        segments = jnp.asarray(segments) if is_traced(segments) else as_host_array(segments)
    if segments.shape != (length,) or not jnp.issubdtype(segments.dtype, jnp.integer):
        raise InputError(
            f"{name} must hold one integer for each of the {length:,} rows, but is "
            f"{segments.dtype} of shape {segments.shape}. For a jraph batch, pass "
            "jnp.repeat(jnp.arange(len(n_node)), n_node, total_repeat_length=rows)."
        )
    if is_traced(segments) or np.can_cast(segments.dtype, np.int32):
        return segments
    narrowed = np.asarray(segments).astype(np.int32)
    if (narrowed != np.asarray(segments)).any():
        raise InputError(
            f"{name} holds an id beyond 32 bits. "
            f"Number them from 0, with np.unique({name}, return_inverse=True)[1]."
        )
    return narrowed


def segments_of_sides(request: Request, segments: Any, query_segments: Any) -> list[Ids]:
    """Those of the rows and, unless they are their own queries, those of the queries."""
    if segments is None or request.among_themselves != (query_segments is None):
        raise InputError(
            "To search new queries within segments, give all of `queries`, `segments` and "
            "`query_segments`. To search the rows among themselves, give only `segments`."
        )
    sides = [checked_segments(segments, request.rows.shape[0])]
    if query_segments is not None:
        sides.append(checked_segments(query_segments, request.queries.shape[0], "query_segments"))
    return sides


def search(
    request: Request, segments: list[Ids], search_one: Callable[..., Any], progress: Progress
) -> Answer:
    """`search_one(x, k, queries=...)` is `knn`, for the rows of one segment."""
    matrices = [side.matrix for side in request.sides]
    masks = [side.mask for side in request.sides]
    is_dense = all(isinstance(matrix, np.ndarray | jax.Array) for matrix in matrices)
    can_compile = is_dense and request.rows.metric in ("euclidean", "cosine")
    is_unknown = is_traced(matrices, masks, segments)
    if is_unknown and not can_compile:
        raise InputError(
            "Under jit, `segments` needs dense rows, and the euclidean or the cosine metric. "
            "Make the rows dense, or search outside jit."
        )
    may_compile = request.method in ("auto", "compiled")
    if is_unknown and not may_compile:
        raise InputError(f"The method {request.method} takes no traced segments. Leave it out.")
    if is_unknown:
        return _compiled(matrices, masks, segments, request)

    with jax.core.eval_context():  # Concrete rows are searched at once, even inside a trace.
        on_device = choose.stays_on_device([*matrices, *masks], request.method)
        if can_compile and may_compile and (on_device or _are_many_and_small(segments[0])):
            return _compiled_for_few_sizes(matrices, masks, segments, request)
        return _one_by_one(request, segments, search_one, progress)


def _are_many_and_small(segments: Ids) -> bool:
    sizes = np.unique(np.asarray(segments), return_counts=True)[1]
    are_small = np.square(sizes).mean() < _PAIRS_PER_START
    return len(sizes) > _STARTS_PER_COMPILATION and are_small


def _compiled(
    matrices: list[Any], masks: list[Any], segments: list[Ids], request: Request
) -> Answer:
    points, metric = as_points(matrices, masks, request.rows.metric)
    ids = [jnp.asarray(side, jnp.result_type(*segments)) for side in segments]
    indices, distances = windows.search(
        points, ids, request.k, metric, request.skip_copies, blocks()
    )
    return Answer(indices, distances, method="compiled")


def _compiled_for_few_sizes(
    matrices: list[Any], masks: list[Any], segments: list[Ids], request: Request
) -> Answer:
    """NumPy rows are padded, so that a few programs serve all numbers of rows."""
    if not all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return _compiled(matrices, masks, segments, request)

    matrices, masks, segments = jax.tree.map(program.padded, (matrices, masks, segments))
    answer = _compiled(matrices, masks, segments, request)
    indices, distances = program.without_padding((answer.rows, answer.distances), request)
    return Answer(indices, distances, method=answer.method)


def _one_by_one(
    request: Request, segments: list[Ids], search_one: Callable[..., Any], progress: Progress
) -> Answer:
    x, q, k = request.rows, request.queries, request.k
    row_matrix, query_matrix = _sliceable(x.matrix), _sliceable(q.matrix)
    members, askers = _by_segment(segments[0], x.mask), _by_segment(segments[-1], q.mask)
    indices = np.full((q.shape[0], k), x.shape[0], np.int32)
    distances = np.full((q.shape[0], k), np.inf, jnp.result_type(np.float32, x.matrix.dtype))
    method, num_done, num_missed = None, 0, 0.0

    for segment, asked in askers.items():
        if segment not in members:
            continue
        own = members[segment]
        some_rows = _part(row_matrix, own, own, x.metric)
        queries = None if request.among_themselves else _part(query_matrix, asked, own, x.metric)
        count = min(k, len(own))
        found = search_one(some_rows, count, queries=queries)
        indices[asked, :count] = np.append(own, x.shape[0])[np.asarray(found.indices)]
        distances[asked, :count] = found.distances
        method, num_done = found.method, num_done + len(asked)
        if found.recall is not None:
            num_missed += (1 - float(found.recall)) * len(asked)
        progress(num_done / q.shape[0])
    recall = 1 - num_missed / max(num_done, 1)
    return Answer(jax.device_put(indices), jax.device_put(distances), recall, method)


def _by_segment(segments: Ids, mask: Any) -> dict[int, Int[np.ndarray, "members"]]:
    used = np.flatnonzero(np.asarray(mask))
    order = used[np.argsort(np.asarray(segments)[used], kind="stable")]
    ids, starts = np.unique(np.asarray(segments)[order], return_index=True)
    return dict(zip(ids.tolist(), np.split(order, starts[1:]), strict=False))


def _sliceable(matrix: Any) -> Any:
    return matrix.tocsr() if hasattr(matrix, "tocsr") else np.asarray(matrix)


def _part(matrix: Any, picked: Ids, members: Ids, metric: str) -> Any:
    """The columns of a table of distances are rows too."""
    return matrix[np.ix_(picked, members)] if metric == "precomputed" else matrix[picked]
