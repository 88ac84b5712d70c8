"""Rows of length 1 for the cosine metric, with the digits that near directions need."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from lidjax.kernels.neighbors.compiled.metrics import Points, power_of_two
from lidjax.kernels.rows import Rows, map_values, row_peaks, row_sums, stored

_HALF_THE_BITS = 11  # The product of two such numbers is exact in float32.


def unit_rows(points: Points) -> Points:
    """A zero row has no direction, and goes out of use."""
    peaks = lax.stop_gradient(row_peaks(points.values))
    nonzero = peaks > 0
    exact_factors = power_of_two(jnp.clip(-jnp.frexp(peaks)[1], -126, 127))
    scaled = map_values(points.values, jnp.multiply, exact_factors)
    lengths = jnp.sqrt(jnp.where(nonzero, row_sums(scaled, jnp.square), 1))
    values = map_values(scaled, jnp.divide, lengths)
    residual = None
    if lengths.dtype == jnp.float32:
        rest = 0.0 if points.residual is None else stored(points.residual) * exact_factors[:, None]
        residual = _lost_digits(*lax.stop_gradient((scaled, rest, lengths, stored(values))))
    return Points(values, points.used & nonzero, residual, precision=points.precision)


def _lost_digits(
    x: Rows, rest: Array | float, lengths: Float[Array, "rows"], rounded: Array
) -> Rows:
    """The unit rows of x + rest less the `rounded` ones, to within about 1e-11.

    Each value is split into a head of few bits, whose products and sums are exact, and a small
    tail, whose rounding is small too.
    """
    short_lengths = lax.reduce_precision(lengths, exponent_bits=8, mantissa_bits=_HALF_THE_BITS)
    heads = jnp.round(rounded * 2**_HALF_THE_BITS) / 2**_HALF_THE_BITS
    tails = stored(
        map_values(x, lambda v, length: (v - heads * length + rest) / length, short_lengths)
    )

    # The short lengths leave each row's square a little off 1.
    excess = row_sums(x, lambda _: heads**2) - 1
    excess += row_sums(x, lambda _: (2 * heads + tails) * tails)
    stretch = jnp.expm1(-jnp.log1p(jnp.maximum(excess, -0.5)) / 2)  # A zero row has -1.
    return map_values(
        x, lambda _, stretch: (heads - rounded) + (tails + stretch * (heads + tails)), stretch
    )
