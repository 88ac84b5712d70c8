"""`knn`: checks its input, runs the search, and gives the distances a gradient."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse as jax_sparse
from jaxtyping import Array, Float, Int
from scipy import sparse

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels import backend, rows, streaming
from lidjax.kernels.neighbors import metrics
from lidjax.kernels.neighbors.metrics import Points
from lidjax.kernels.neighbors.search import Found, search, top
from lidjax.kernels.sharding import count_shards, on_shards, shared_out
from lidjax.kernels.sparse import SparseMatrix, from_jax, from_scipy

_MOST_PADDING = 1024  # k may pass the number of rows up to here, and gets missing neighbours.
_METRICS = {
    "euclidean": metrics.euclidean,
    "cosine": metrics.euclidean,  # On unit rows.
    "jaccard": metrics.jaccard,
    "precomputed": metrics.precomputed,
}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Neighbors:
    indices: Int[Array, "queries k"]  # The number of rows, where a neighbour is missing.
    distances: Float[Array, "queries k"]  # Ascending; inf where a neighbour is missing.


def knn(
    x: Any,
    k: int,
    *,
    queries: Any = None,
    mask: Any = None,
    metric: str = "euclidean",
    skip_copies: bool = False,
    memory_gb: float | None = None,
) -> Neighbors:
    """The k nearest rows of `x` to each query, exactly, without a rows × queries matrix.

    Works under `jit` and `vmap`, and the distances have a gradient. A traced row with a NaN or an
    infinity has no neighbours and is nobody's neighbour; a concrete one is refused. Under
    `jax.set_mesh`, the devices share the work.

    Args:
        x: [rows, columns], dense or sparse (SciPy, BCOO or BCSR).
        k: How many neighbours. Among equal distances the index is not specified.
        queries: [queries, columns]. By default the rows of `x`, none its own neighbour.
        mask: [rows], False for rows of `x` to leave out, as neighbours and as queries.
        metric: "euclidean"; "cosine", the Euclidean distance between unit rows; "jaccard", on the
            sets of non-zero columns; or "precomputed", where `x` is [rows, rows] distances and
            `queries` is [queries, rows].
        skip_copies: Pass over rows that equal the query, up to float32 rounding.
        memory_gb: A NumPy array, memory-mapped or not, whose search would need more than this on
            a device is read a tile at a time. The default is 1.5 on a CPU, and 8 elsewhere.
    """
    check_choice("metric", metric, _METRICS)
    memory_gb = backend.blocks().search_gb if memory_gb is None else memory_gb
    if not memory_gb > 0:
        raise InputError(f"memory_gb must be above 0, but is {memory_gb}.")
    x = rows.checked_rows(x, "x", mask) if metric != "precomputed" else _table(x, "x", mask, mask)
    mask = rows.checked_mask(mask, x.shape[0])
    check_count("k", k, most=max(x.shape[0], _MOST_PADDING))
    matrices = [x]
    if queries is not None:
        if metric == "precomputed":
            queries = _table(queries, "queries", None, mask)
        else:
            queries = rows.checked_rows(queries, "queries")
        if queries.shape[1] != x.shape[1]:
            raise InputError(
                f"queries has {queries.shape[1]} columns, but x has {x.shape[1]}. They must match."
            )
        matrices.append(queries)

    def among(matrices: list[Any], masks: list[Any], widths: Any, own_row: int | None) -> Neighbors:
        points = _as_points(matrices, masks, exact_differences=metric == "euclidean")
        return _knn(points, widths, own_row, int(k), metric, bool(skip_copies), backend.blocks())

    def in_tile(tile: streaming.Tile, asked: streaming.Tile, *rest: Any) -> Found:
        found = among([tile[0], asked[0]], [tile[1], asked[1]], *rest)
        return found.indices, found.distances

    streams = all(map(_is_host_dense, matrices)) and not backend.is_traced(mask)
    if streams and metric != "precomputed" and streaming.outgrows(x, memory_gb):
        whole, asked = (x, np.asarray(mask)), None if queries is None else np.asarray(queries)
        with jax.ensure_compile_time_eval():
            found = streaming.streamed(in_tile, whole, asked, k, memory_gb, metric == "cosine")
            return Neighbors(*jax.device_put(found))
    masks = [mask, np.ones(matrices[-1].shape[0], bool)]
    return among(matrices, masks, None, 0 if queries is None else None)


def _table(table: Any, name: str, row_mask: Any, column_mask: Any) -> Any:
    """Checks a matrix of precomputed distances."""
    if sparse.issparse(table) or isinstance(table, jax_sparse.JAXSparse):
        raise InputError(
            f"Precomputed {name} must be dense, as an absent entry would read as distance 0. "
            "For the distances to a few neighbours, use lid_from_distances."
        )
    shape = np.shape(table)
    if name == "x" and len(shape) == 2 and shape[0] != shape[1]:
        raise InputError(f"Precomputed x must be square, but has shape {shape}.")
    if backend.is_traced(table, column_mask):
        return rows.checked_rows(jnp.asarray(table), name, row_mask)
    if column_mask is not None and shape[1:] == np.shape(column_mask):
        table = np.where(column_mask, table, 0)
    table = rows.checked_rows(table, name, row_mask)
    negative = (np.asarray(table) < 0).any(axis=1) & rows.checked_mask(row_mask, shape[0])
    if negative.any():
        raise InputError(f"Row {negative.argmax()} of {name} holds a negative distance. Mend it.")
    return table


def _as_points(matrices: list[Any], masks: list[Any], exact_differences: bool) -> list[Points]:
    """x, and the queries if there are any, in one layout."""
    rounds = any(map(rows.outgrows_float32, matrices))
    if exact_differences and rounds and all(map(_is_host_dense, matrices)):
        wide = [np.asarray(matrix, np.float64) for matrix in matrices]
        return list(map(_split_float64, rows.shifted_to_origin(*wide, mask=masks[0]), masks))
    values = [rows.as_rows(matrix) for matrix in matrices]
    if len({isinstance(v, SparseMatrix) for v in values}) > 1:
        values = [_sparse(matrix) for matrix in matrices]
    return [Points(v, used) for v, used in zip(values, masks, strict=False)]


def _is_host_dense(matrix: Any) -> bool:
    return isinstance(matrix, np.ndarray | jax.Array) and not backend.is_traced(matrix)


def _split_float64(matrix: Any, mask: Any) -> Points:
    with np.errstate(invalid="ignore", over="ignore"):
        rounded = matrix.astype(np.float32)
        return Points(rounded, mask, np.nan_to_num(matrix - rounded).astype(np.float32))


def _sparse(matrix: Any) -> SparseMatrix:
    if isinstance(matrix, SparseMatrix):
        return matrix
    if not backend.is_traced(matrix):
        return from_scipy(matrix if sparse.issparse(matrix) else np.asarray(matrix, np.float32))
    if isinstance(matrix, jax.Array):
        matrix = jax_sparse.BCOO.fromdense(matrix, nse=matrix.size)
    return from_jax(matrix)


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6))
def _knn(
    points: list[Points],
    widths: Float[Array, "columns"] | None,
    own_row: Int[Array, ""] | None,
    k: int,
    metric: str,
    skip_copies: bool,
    blocks: backend.Blocks,
) -> Neighbors:
    points = _sound_tables(points) if metric == "precomputed" else [_sound(p) for p in points]
    if metric == "cosine":
        points = [metrics.unit_rows(p) for p in points]
    x, q = dataclasses.replace(points[0], widths=widths), points[-1]

    def run(asked: Array, x: Points, q: Points, own_row: Array | None) -> Found:
        bound = _METRICS[metric](x, q, blocks.group)
        indices, distances = search(
            bound, x.used, q.used, asked, k, own_row=own_row, skip_copies=skip_copies, blocks=blocks
        )
        return indices, distances * metrics.power_of_two(bound.unit_exponent)

    # Sparse rows and tables stay whole on every device, and the queries are shared out instead.
    queries, fixed = jnp.arange(len(q.used), dtype=jnp.int32), jax.lax.stop_gradient((x, q))
    if count_shards() > 1 and metric != "precomputed" and not isinstance(x.values, SparseMatrix):
        indices, distances = _by_shards_of_rows(run, queries, *fixed, own_row)
    else:
        indices, distances = shared_out(run, queries, *fixed, own_row)
    picked = jnp.minimum(indices, len(x.used) - 1)
    if metric == "precomputed":
        looked_up = jnp.asarray(q.values)[queries[:, None], picked]
        distances = jnp.where(jnp.isinf(distances), jnp.inf, looked_up)
    elif metric != "jaccard":
        distances = _with_gradient(distances, x.values, q.values, picked)
    return Neighbors(indices, distances)


def _by_shards_of_rows(
    run: Callable[..., Found], queries: Array, x: Points, q: Points, own_row: Array | None
) -> Found:
    """Each device searches its own rows for all queries, and the nearest of their finds win."""
    widths = rows.column_widths(x.values, x.used) if x.widths is None else x.widths

    def on_one_device(share: Any, queries: Array, q: Points, widths: Array, own_row: Any) -> Found:
        (values, used, residual), ids = share
        own = None if own_row is None else own_row - ids[0]
        indices, distances = run(queries, Points(values, used, residual, widths), q, own)
        return indices + ids[0], distances

    parts = (x.values, x.used, x.residual)
    padded = jax.tree.map(lambda a: metrics.pad_rows(a, count_shards()), parts)
    ids = jnp.arange(len(padded[0]), dtype=jnp.int32)
    found = on_shards(on_one_device, (padded, ids), queries, q, widths, own_row)
    indices, distances = (a.swapaxes(0, 1).reshape(len(q.used), -1) for a in found)
    negated, picked = top(-distances, found[0].shape[-1])
    indices = jnp.take_along_axis(indices, picked, axis=1)
    return jnp.where(jnp.isinf(negated), len(x.used), indices), -negated


def _sound(points: Points) -> Points:
    """Takes rows that are not finite out of use, and clears all rows that are not in use."""
    used = points.used & (rows.row_sums(points.values, lambda v: 1.0 - jnp.isfinite(v)) == 0)
    values = rows.map_values(points.values, lambda v, keep: jnp.where(keep, v, 0), used)
    return Points(values, used, points.residual)


def _sound_tables(tables: list[Points]) -> list[Points]:
    """A bad point spoils a column as well as a row: it alone goes, and not every row with it."""
    x, q = tables[0], tables[-1]
    distances = jnp.asarray(q.values)
    sound = jnp.isfinite(distances) & (distances >= 0)
    others = x.used & ~jnp.eye(len(x.used), dtype=bool)
    used = x.used & (jnp.isfinite(jnp.asarray(x.values)) & others).any(axis=1)
    query_used = (used if len(tables) == 1 else q.used) & (sound | ~used).all(axis=1)
    q = Points(jnp.where(sound, distances, jnp.inf), query_used)
    return [q] if len(tables) == 1 else [Points(x.values, used), q]


@jax.custom_jvp
def _with_gradient(distances: Array, x: rows.Rows, q: rows.Rows, picked: Array) -> Array:
    """The distances as found. Only the chosen pairs are differentiated, and only when asked."""
    return distances


@_with_gradient.defjvp
def _distance_tangents(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    _, x, q, picked = primals
    distances = _with_gradient(*primals)

    def gaps(x: rows.Rows, q: rows.Rows) -> Array:
        return jnp.subtract(*metrics.aligned(q, jnp.arange(len(picked)), x, picked))

    gap, gap_tangent = jax.jvp(gaps, (x, q), tangents[1:3])
    smooth = (jnp.isfinite(distances) & (distances > 0))[..., None]
    direction = jnp.where(smooth, gap, 0) / jnp.where(smooth, distances[..., None], 1)
    return distances, (direction * gap_tangent).sum(axis=-1)
