"""What rounding can do to a distance, and which rows differ by rounding alone.

Every method of the search takes its products, their error bounds and its rule for copies from
here. The bounds and the rule work on NumPy and JAX arrays alike.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from lidjax.kernels.backend import blocks

EPSILON = 2.0**-23  # One unit in the last place of a float32, relative to its value.
TF32_EPSILON = 2.0**-10  # The same for TF32, to which tensor cores cut the numbers they multiply.
TOLERANCE = 2e-5  # A row that is passed over is at most this share nearer than the k-th.
COPY_UNITS = 16  # Sums of the same terms in another order differ by up to so many last places.
_SCALES_PER_TYPICAL_VALUE = 64

# In full float32 on every device, as `product_error` assumes.
product = functools.partial(jnp.einsum, precision="highest")


def screening_product(subscripts: str, left: Array, right: Array) -> Array:
    """An `einsum` on tensor cores, if there are any, within `screening_error`."""
    if blocks().tensor_cores:
        return tf32_product(subscripts, left, right)
    return product(subscripts, left, right)


def tf32_product(subscripts: str, left: Array, right: Array) -> Array:
    """Arrays may lie on the CPU of a machine with a GPU, and a CPU refuses TF32."""
    tf32 = lax.DotAlgorithmPreset.TF32_TF32_F32
    return lax.platform_dependent(
        left,
        right,
        cuda=functools.partial(jnp.einsum, subscripts, precision=tf32),
        default=functools.partial(product, subscripts),
    )


def product_error(terms: Any) -> Any:
    """The most that a float32 inner product is off, relative to the product of the two lengths.

    Equal terms, as in rows of zeros and ones, all round the same way, so their errors add up.
    """
    return (terms / 2 + 4) * EPSILON


def unrelated_errors(terms: int) -> float:
    """Some ten deviations of a sum of unrelated errors, which grows as a root. In last places."""
    return terms**0.5 + 4


def likely_product_error(terms: int) -> float:
    """A tighter allowance, for a dense product, which sums its terms in blocks.

    To the unrelated errors it adds twice what equal terms were seen to build up within a block.
    """
    return (unrelated_errors(terms) + min(terms, 1024) / 8) * EPSILON


def screening_error(terms: int) -> float:
    """The most that a score from `screening_product` is off on this device.

    A score is ⟨a, b⟩ − ‖b‖²/2, and its error is relative to (‖a‖² + ‖b‖²) / 2, which is at least
    Σ|aᵢbᵢ|. On tensor cores, with δ = `TF32_EPSILON` and ε = `EPSILON`, these errors add up:

    - Each operand is rounded or truncated by up to δ, so each term is off by 2δ + δ², and δ² = 8ε.
    - If −‖b‖²/2 is one of the terms, as a last coordinate times 1, it is off by δ.
    - A sum truncates each term to the last place of the largest one, and then truncates the
      result: 2ε for each term. With −‖b‖²/2 among them the sum is up to twice as large, so 4ε.
    - The squared lengths are sums in float32, which adds less than ε for each term.
    """
    if not blocks().tensor_cores:
        return product_error(terms)
    return 3 * TF32_EPSILON + (5 * terms + 16) * EPSILON


def least_half_squares(squared_lengths: Any, terms: int) -> Any:
    """Half of each squared length, less what rounding can take from a screening product.

    With h for this function, h(a) + h(b) − ⟨a, b⟩ as computed is never above ‖a − b‖² / 2, so
    screening by it misses no neighbour.
    """
    return squared_lengths * np.float32((1 - screening_error(terms)) / 2)


def greatest_lengths(squared_lengths: np.ndarray, terms: int) -> np.ndarray:
    """The most that lengths can be, given their rounded squares."""
    return np.sqrt(squared_lengths) * np.float32(1 + 2 * product_error(terms))


def tf32_sum_error(terms: int) -> float:
    """As `screening_error`, for rows that are TF32 numbers already: only the sums are rounded."""
    return (3 * terms + 8) * EPSILON


def least_distance_before_tf32(distances: Any, lengths: Any) -> Any:
    """The least that two rows were apart, before they were rounded to the nearest TF32 numbers.

    Each row moved by at most δ/2 of its length, and the second is no longer than the first plus
    their distance. For near rows this is far tighter than `screening_error`.

    Args:
        distances: Between the rounded rows.
        lengths: Of the first row of each pair.
    """
    share_moved = TF32_EPSILON / 2 + 4 * EPSILON  # Centring the rows in float32 moved them too.
    return (1 - share_moved) * distances - 2 * share_moved * lengths


class ColumnSummary(NamedTuple):
    """What `column_scales` needs to know of the rows in use."""

    low: Float[ArrayLike, "columns"]
    high: Float[ArrayLike, "columns"]
    log_sum: Float[ArrayLike, "columns"]  # Of log2 |value|, over the values that are not zero.
    nonzeros: Float[ArrayLike, "columns"]
    fractional: Bool[ArrayLike, "columns"]  # Whether any value is not a whole number.


def column_scales(summary: ColumnSummary, xp: Any = np) -> Any:
    """The size of the numbers that each column's values may have been summed from.

    That is the column's range, unless a few huge values stretch the range far beyond a typical
    value. A column of whole numbers was not rounded at all, and has the scale 0.
    """
    typical = xp.exp2(summary.log_sum / xp.maximum(summary.nonzeros, 1))
    scales = xp.minimum(xp.subtract(summary.high, summary.low), _SCALES_PER_TYPICAL_VALUE * typical)
    return xp.where(summary.fractional, scales, 0)


def greatest_copy_distance(
    low: Float[np.ndarray, "columns"], high: Float[np.ndarray, "columns"], precision: float
) -> np.float64:
    """Among rows within these bounds, no two copies are farther apart than this.

    Beside one large column, this is far less than a bound from the rows' lengths.
    """
    spans = high - low
    tolerances = precision * np.maximum(np.maximum(-low, high), COPY_UNITS * spans)
    greatest_gaps = np.minimum(tolerances, spans)
    return np.sqrt(np.square(greatest_gaps).sum()) * (1 + TOLERANCE)  # A distance is rounded too.


def copy_tolerance(sizes: Any, peaks: Any, scales: Any, precision: float, xp: Any = np) -> Any:
    """How far two rows may differ in one column, and still be copies if all columns agree so.

    A graph network gives twin nodes rows that differ only by the order of a sum. Each column is
    judged by its own scale, so a large column cannot hide a true difference in a small one.

    Args:
        sizes: The greater magnitude of the two rows' values in this column.
        peaks: The greatest magnitude anywhere in the two rows.
        scales: This column's item of `column_scales`.
        precision: One unit in the last place of the input's own type. It is 0 for integers.
    """
    return precision * xp.maximum(sizes, COPY_UNITS * xp.minimum(peaks, scales))
