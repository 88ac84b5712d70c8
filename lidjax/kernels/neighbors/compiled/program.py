"""What surrounds a compiled method: padding the rows, sharing them out, and the gradient."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lidjax.kernels import backend, rows
from lidjax.kernels.neighbors.compiled import metrics
from lidjax.kernels.neighbors.compiled.candidates import Found, Task, top
from lidjax.kernels.neighbors.compiled.gradients import with_gradient
from lidjax.kernels.neighbors.compiled.metrics import Points
from lidjax.kernels.neighbors.compiled.points import as_points, prepared
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.sharding import count_shards, on_shards, shared_out
from lidjax.kernels.sparse import SparseMatrix

_METRICS = {
    "euclidean": metrics.euclidean,
    "cosine": metrics.euclidean,  # On unit rows.
    "jaccard": metrics.jaccard,
    "precomputed": metrics.precomputed,
}

Kernel = Callable[[Task, metrics.Queries], Found]


def search(kernel: Kernel, request: Request) -> Answer:
    """A missing neighbour has the number of rows as its index."""
    x = request.rows

    def found(matrices: Any, masks: Any) -> Found:
        points, metric = as_points(matrices, masks, x.metric)
        return _search(points, kernel, request.k, metric, request.skip_copies, backend.blocks())

    arrays = [(side.matrix, side.mask) for side in request.sides]
    can_be_padded = x.metric != "precomputed" and count_shards() == 1
    if not (can_be_padded and _is_numpy(arrays[-1])) or backend.is_traced(arrays):
        return Answer(*found(*zip(*arrays, strict=True)))

    with jax.core.eval_context():
        of_padded = found(*zip(*map(_padded_side, arrays), strict=True))
        return Answer(*without_padding(of_padded, request))


def padded(per_row: Any, mode: Any = "constant") -> np.ndarray:
    """To one of a few lengths, so that a few programs serve all numbers of rows."""
    spare = rows.padded_size(len(per_row), least=64) - len(per_row)
    return np.pad(np.asarray(per_row), [(0, spare)] + [(0, 0)] * (per_row.ndim - 1), mode)


def without_padding(found: Found, request: Request) -> Found:
    """What was found for `padded` rows and queries, as the request's own would have it."""
    indices, distances = (part[: request.queries.shape[0]] for part in jax.device_get(found))
    return jax.device_put((np.minimum(indices, request.rows.shape[0]), distances))


def _is_numpy(arrays: tuple[Any, Any]) -> bool:
    return all(isinstance(array, np.ndarray) for array in arrays)


def _padded_side(arrays: tuple[Any, Any]) -> tuple[Any, Any]:
    """Rows on a device stay as they are."""
    if not _is_numpy(arrays):
        return arrays
    matrix, mask = arrays
    return padded(matrix, "edge"), padded(mask)


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4, 5))
def _search(
    points: list[Points],
    kernel: Kernel,
    k: int,
    metric: str,
    skip_copies: bool,
    blocks: backend.Blocks,
) -> Found:
    points = prepared(points, metric)
    x, q = points[0], points[-1]
    own_row = jnp.int32(0) if len(points) == 1 else None

    def run(asked: Array, x: Points, q: Points, own_row: Array | None) -> Found:
        bound = _METRICS[metric](x, q, blocks)
        indices, distances = kernel(Task(bound, x, q, k, own_row, skip_copies, blocks), asked)
        indices = jnp.where(jnp.isinf(distances), len(x.used), indices).astype(jnp.int32)
        return indices, distances * metrics.power_of_two(bound.unit_exponent)

    # Sparse rows and tables stay whole on every device, and the queries are shared out instead.
    queries, constants = jnp.arange(len(q.used), dtype=jnp.int32), jax.lax.stop_gradient(points)
    fixed = constants[0], constants[-1]
    if count_shards() > 1 and metric != "precomputed" and not isinstance(x.values, SparseMatrix):
        indices, distances = _by_shards_of_rows(run, queries, *fixed, own_row)
    else:
        indices, distances = shared_out(run, queries, *fixed, own_row)
    picked = jnp.minimum(indices, len(x.used) - 1)
    if metric == "precomputed":
        looked_up = jnp.asarray(q.values)[queries[:, None], picked]
        distances = jnp.where(jnp.isinf(distances), jnp.inf, looked_up)
    elif metric != "jaccard":
        distances = with_gradient(distances, (x.values, x.residual), (q.values, q.residual), picked)
    return indices, distances


def _by_shards_of_rows(
    run: Callable[..., Found], queries: Array, x: Points, q: Points, own_row: Array | None
) -> Found:
    """Each device searches its own rows for all queries, and the nearest of their finds win."""
    scales = metrics.column_scales(x)

    def on_one_device(share: Any, queries: Array, q: Points, scales: Array, own_row: Any) -> Found:
        (values, used, residual), ids = share
        own = None if own_row is None else own_row - ids[0]
        own_rows = Points(values, used, residual, scales, x.precision)
        indices, distances = run(queries, own_rows, q, own)
        return indices + ids[0], distances

    parts = (x.values, x.used, x.residual)
    padded = jax.tree.map(lambda a: metrics.pad_rows(a, count_shards()), parts)
    ids = jnp.arange(len(padded[0]), dtype=jnp.int32)
    found = on_shards(on_one_device, (padded, ids), queries, q, scales, own_row)
    indices, distances = (a.swapaxes(0, 1).reshape(len(q.used), -1) for a in found)
    negated, picked = top(-distances, found[0].shape[-1])
    indices = jnp.take_along_axis(indices, picked, axis=1)
    return jnp.where(jnp.isinf(negated), len(x.used), indices), -negated
