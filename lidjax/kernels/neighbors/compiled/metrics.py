"""What the compiled search needs of a metric: cheap bounds for all pairs, and exact pairs."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from lidjax.kernels.backend import Blocks
from lidjax.kernels.neighbors import rounding
from lidjax.kernels.neighbors.shortcuts import squared_lengths
from lidjax.kernels.rows import Rows, map_values, row_sums, stored
from lidjax.kernels.sparse import SparseMatrix

_PEAK_EXPONENT = 50  # Scaled to 2^50, squares neither overflow nor vanish over 34 decades.

Queries = Int[Array, "queries"]
Candidates = Int[Array, "queries candidates"]
Distances = Float[Array, "queries candidates"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Points:
    """Rows as the compiled search takes them.

    Attributes:
        residual: What float32 lost of rows with more digits, in the layout of `values`.
        scales: The `column_scales` of all rows, if these are only some or have been shifted.
        precision: One unit in the last place of the input, relative to its size.
    """

    values: Rows
    used: Bool[Array, "rows"]
    residual: Rows | None = None
    scales: Float[Array, "columns"] | None = None
    precision: float = dataclasses.field(default=rounding.EPSILON, metadata={"static": True})


@dataclasses.dataclass(frozen=True)
class Metric:
    """The functions by which the compiled search compares queries with rows.

    Attributes:
        scores: A score for every row, higher when nearer. Rows are padded to whole groups.
        floor: No row with the given score, or a lower one, is nearer than this.
        pairs: Exact distances, and which pairs are copies.
        bias: Added to each row's scores.
        unit_exponent: True distances are 2^this times those above.
        equal_at_zero: Whether two points at distance 0 are equally far from any third.
        points: The rows and the queries in the unit of `pairs`, if distances are Euclidean.
    """

    scores: Callable[[Queries], Float[Array, "padded_rows queries"]]
    floor: Callable[[Queries, Float[Array, "queries"]], Float[Array, "queries"]]
    pairs: Callable[[Queries, Candidates], tuple[Distances, Bool[Array, "queries candidates"]]]
    bias: Float[Array, "rows"] | float = 0.0
    unit_exponent: Int[Array, ""] | int = 0
    equal_at_zero: bool = True
    points: tuple[Points, ...] = ()


def euclidean(x: Points, q: Points, blocks: Blocks) -> Metric:
    """Picks candidates by ‖a‖² + ‖b‖² − 2ab, less its rounding error; measures by differences."""
    peak = jnp.maximum(jnp.abs(stored(x.values)).max(), jnp.abs(stored(q.values)).max())
    exponent = unit_exponent(peak)
    scales = column_scales(x) * power_of_two(-exponent)
    x, q = (_times_power_of_two(points, -exponent) for points in (x, q))

    x_centred, q_centred = _centred(x, x), _centred(q, x)
    in_tf32 = blocks.tensor_cores and not isinstance(x_centred, SparseMatrix)
    if in_tf32:  # Tensor cores multiply such numbers exactly, however they would have cut them.
        x_centred, q_centred = _nearest_tf32(x_centred), _nearest_tf32(q_centred)
    x_squares, q_squares = _least_squares(x_centred, in_tf32), _least_squares(q_centred, in_tf32)

    def floor(queries: Queries, score: Array) -> Array:
        distances = jnp.sqrt(jnp.maximum(q_squares[queries] - 2 * score, 0))
        if not in_tf32:
            return distances
        lengths = jnp.sqrt(row_sums(q_centred, jnp.square))[queries]
        return jnp.maximum(rounding.least_distance_before_tf32(distances, lengths), 0)

    def pairs(queries: Queries, rows: Candidates) -> tuple[Array, Array]:
        a, b = aligned(q.values, queries, x.values, rows)
        gaps = a - b + residual_gaps(q.residual, queries, x.residual, rows)
        own_scales = _aligned_scales(scales, q.values, queries, x.values, rows)
        return jnp.sqrt(squared_lengths(gaps)), are_copies(a, b, gaps, own_scales, x.precision)

    return Metric(
        scores=_products(x_centred, q_centred, blocks),
        floor=floor,
        pairs=pairs,
        bias=-x_squares / 2,
        unit_exponent=exponent,
        points=(x, q),
    )


def jaccard(x: Points, q: Points, blocks: Blocks) -> Metric:
    """1 − |a ∩ b| / |a ∪ b| on the sets of non-zero columns. Two empty sets are copies."""
    x_sets, q_sets = (map_values(p.values, lambda v: jnp.float32(v != 0)) for p in (x, q))
    x_sizes, q_sizes = pad_rows(row_sums(x_sets, jnp.abs), blocks.group), row_sums(q_sets, jnp.abs)
    products = _products(x_sets, q_sets, blocks)  # Counts are exact, in TF32 too.

    def distance(common: Array, sizes: Array) -> Array:
        return (sizes - 2 * common) / jnp.maximum(sizes - common, 1)

    def scores(queries: Queries) -> Array:
        return -distance(products(queries), x_sizes[:, None] + q_sizes[None, queries])

    def pairs(queries: Queries, rows: Candidates) -> tuple[Array, Array]:
        a, b = aligned(q_sets, queries, x_sets, rows)
        distances = distance((a * b).sum(axis=-1), q_sizes[queries, None] + x_sizes[rows])
        return distances, distances == 0

    return Metric(scores, lambda _, score: -score, pairs)


def precomputed(x: Points, q: Points, blocks: Blocks) -> Metric:
    """Row i of `q` holds the distances from query i to the rows of `x`. Only 0 is a copy."""
    table = jnp.asarray(q.values)

    def scores(queries: Queries) -> Array:
        return pad_rows(-table[queries].T.astype(jnp.float32), blocks.group)

    def pairs(queries: Queries, rows: Candidates) -> tuple[Array, Array]:
        distances = table[queries[:, None], rows]
        return distances, distances == 0

    return Metric(scores, lambda _, score: -score, pairs, equal_at_zero=False)


def are_copies(
    a: Array, b: Array, gaps: Float[Array, "*pairs width"], scales: Array, precision: float
) -> Bool[Array, "*pairs"]:
    """Whether each pair's gaps are within `rounding.copy_tolerance` in every column."""
    sizes = jnp.maximum(jnp.abs(a), jnp.abs(b))
    peaks = sizes.max(axis=-1, keepdims=True)
    tolerances = rounding.copy_tolerance(sizes, peaks, scales, precision, jnp)
    return (jnp.abs(gaps) - tolerances).max(axis=-1) <= 0


def column_scales(points: Points) -> Float[Array, "columns"]:
    """`rounding.column_scales` of the rows in use."""
    if points.scales is not None:
        return points.scales
    x, used = points.values, points.used
    values = stored(x).astype(jnp.float32)
    # The bits of a float, read as an integer, are nearly its logarithm, and far cheaper.
    logs = lax.bitcast_convert_type(jnp.abs(values), jnp.int32) * 2.0**-23 - 127
    if isinstance(x, SparseMatrix):
        columns = jnp.where(used[x.rows] & (values != 0), x.columns, x.shape[1])
        by_column = functools.partial(jnp.bincount, columns, length=x.shape[1])
        has_zero = by_column() < used.sum()
        summary = rounding.ColumnSummary(
            low=jnp.where(has_zero, 0, jnp.inf).at[columns].min(values, mode="drop"),
            high=jnp.where(has_zero, 0, -jnp.inf).at[columns].max(values, mode="drop"),
            log_sum=by_column(logs),
            nonzeros=by_column(),
            fractional=by_column(jnp.float32(values != jnp.rint(values))) > 0,
        )
    else:  # Rows that are not in use hold zeros.
        summary = rounding.ColumnSummary(
            low=values.min(axis=0, where=used[:, None], initial=jnp.inf),
            high=values.max(axis=0, where=used[:, None], initial=-jnp.inf),
            log_sum=jnp.where(values != 0, logs, 0).sum(axis=0),
            nonzeros=jnp.float32(values != 0).sum(axis=0),
            fractional=jnp.abs(values - jnp.rint(values)).max(axis=0) > 0,
        )
    return jnp.asarray(rounding.column_scales(summary, jnp))


def aligned(
    q: Rows, queries: Queries, x: Rows, rows: Candidates
) -> tuple[Float[Array, "queries 1 width"], Float[Array, "queries candidates width"]]:
    """Each query and its candidates as dense vectors, leaving out columns where both are 0."""
    if not (isinstance(q, SparseMatrix) and isinstance(x, SparseMatrix)):
        return jnp.asarray(q)[queries, None], jnp.asarray(x)[rows]

    def one_query(query: Array, rows: Array) -> tuple[Array, Array]:
        (a_columns, a), (b_columns, b) = q.padded_rows(query), x.padded_rows(rows)
        slot_of = jnp.full(q.shape[1], -1).at[a_columns].set(jnp.arange(q.widest), mode="drop")
        slots = slot_of.at[b_columns].get(mode="fill", fill_value=-1)
        shared = jnp.zeros((len(rows), q.widest), b.dtype)
        shared = shared.at[jnp.arange(len(rows))[:, None], slots].add(
            b, mode="drop", wrap_negative_indices=False
        )
        return jnp.pad(a, (0, x.widest))[None], jnp.hstack([shared, jnp.where(slots < 0, b, 0)])

    return jax.vmap(one_query)(queries, rows)


def residual_gaps(
    q: Rows | None, queries: Queries, x: Rows | None, rows: Candidates
) -> Float[Array, "queries #candidates width"] | float:
    """What the residuals add to the differences of `aligned` rows. Only `q` may have any."""
    if q is None:
        return 0.0
    if x is None:
        return jnp.asarray(q)[queries, None]
    return jnp.subtract(*aligned(q, queries, x, rows))


def _nearest_tf32(x: Rows) -> Array:
    return lax.reduce_precision(jnp.asarray(x), exponent_bits=8, mantissa_bits=10)


def _least_squares(x: Rows, in_tf32: bool) -> Float[Array, "rows"]:
    """Squared lengths, less what rounding can add to a product with the row."""
    if isinstance(x, SparseMatrix):
        error = rounding.product_error(jnp.diff(x.offsets))
    elif in_tf32:
        error = rounding.tf32_sum_error(x.shape[1])
    else:  # On wide rows, the worst case would leave every query with a tie in doubt.
        error = rounding.likely_product_error(x.shape[1])
    return (1 - error) * row_sums(x, jnp.square)


def _aligned_scales(scales: Array, q: Rows, queries: Queries, x: Rows, rows: Candidates) -> Array:
    """The scale of the column behind each item of what `aligned` gives."""
    if not (isinstance(q, SparseMatrix) and isinstance(x, SparseMatrix)):
        return scales[None, None]
    own = jnp.broadcast_to(q.padded_rows(queries)[0][:, None], (*rows.shape, q.widest))
    columns = jnp.concatenate([own, x.padded_rows(rows)[0]], axis=-1)
    return scales.at[columns].get(mode="fill", fill_value=0)


def _products(x: Rows, q: Rows, blocks: Blocks) -> Callable[[Queries], Array]:
    """From some queries to their inner products with every row."""
    if not (isinstance(q, SparseMatrix) and isinstance(x, SparseMatrix)):
        rows, dense = pad_rows(jnp.asarray(x), blocks.group), jnp.asarray(q)
        if blocks.tensor_cores:
            return lambda queries: rounding.tf32_product("rc,qc->rq", rows, dense[queries])
        # Accelerators would otherwise multiply with fewer digits than the bound allows for.
        return lambda queries: jnp.matmul(rows, dense[queries].T, precision="highest")
    offsets = jnp.pad(x.offsets, (0, -x.shape[0] % blocks.group), mode="edge")
    tall = dataclasses.replace(x, offsets=offsets, shape=(len(offsets) - 1, x.shape[1]))

    def products(queries: Queries) -> Array:
        columns, values = q.padded_rows(queries)
        block = jnp.zeros((q.shape[1], len(queries)), values.dtype)
        return tall @ block.at[columns, jnp.arange(len(queries))[:, None]].set(values, mode="drop")

    return products


def _centred(points: Points, on: Points) -> Rows:
    """Dense rows about the mean of `on`, where inner products cancel least."""
    if isinstance(points.values, SparseMatrix):
        return points.values
    mean = jnp.asarray(on.values).sum(axis=0, keepdims=True) / jnp.maximum(on.used.sum(), 1)
    centred = points.values - mean
    if points.residual is not None:
        centred += jnp.asarray(points.residual)
    return centred.astype(jnp.float32)


def _times_power_of_two(points: Points, exponent: Array) -> Points:
    factor = power_of_two(exponent)
    scaled = functools.partial(map_values, f=lambda values: values * factor)
    values = scaled(points.values)
    residual = None if points.residual is None else scaled(points.residual)
    return Points(values, points.used, residual, precision=points.precision)


def unit_exponent(peak: Float[Array, "..."]) -> Int[Array, "..."]:
    """Values up to this peak are searched in units of 2 to this power."""
    return jnp.maximum(jnp.frexp(peak)[1] - _PEAK_EXPONENT, -126)


def power_of_two(exponent: Int[Array, "..."] | int) -> Float[Array, "..."]:
    """Exact for exponents from -126 to 127, which `exp2` is not."""
    return lax.bitcast_convert_type((jnp.int32(exponent) + 127) << 23, jnp.float32)


def pad_rows(array: Array, multiple: int, value: float = 0) -> Array:
    widths = [(0, -len(array) % multiple)] + [(0, 0)] * (array.ndim - 1)
    return jnp.pad(array, widths, constant_values=value)
