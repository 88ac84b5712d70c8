"""Cuts rows into tiles of near rows, and bounds how near a query can be to each tile."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from lidjax.kernels.neighbors.rounding import product, product_error
from lidjax.kernels.neighbors.shortcuts import squared_lengths, take

_SAMPLED = 8  # Rows of each tile that choose the direction of a cut.
_POWER_STEPS = 3
_TINY = 1e-30  # A divisor in place of 0, where the dividend is 0 too.


class Tiles(NamedTuple):
    """Rows in tiles of one size. A place that is not `real` holds its tile's centre."""

    members: Int[Array, "*tiles size"]
    real: Bool[Array, "*tiles size"]
    rows: Float[Array, "*tiles size columns"]
    centres: Float[Array, "*tiles columns"]


class Advances(NamedTuple):
    """How far the rows of one tile stand out from its centre, towards each of some other centres.

    A row is no nearer to another tile than the centres are apart, less its own advance and the
    greatest advance of that tile. The fields stay apart so that no step writes out a new table.

    Attributes:
        products: Each advance times `apart`.
        apart: The distances between the centres.
        error: The most that rounding took from an advance.
    """

    products: Float[Array, "others size"]
    apart: Float[Array, "others"]
    error: Float[Array, "others"]

    def greatest(self, radii: Float[Array, "size"] | None = None) -> Float[Array, "others"]:
        """Of the rows, or of balls of these radii around them."""
        apart = jnp.maximum(self.apart, _TINY)
        products = self.products if radii is None else self.products + apart[:, None] * radii[None]
        return products.max(axis=1) / apart + self.error


def cut(rows: Float[Array, "rows columns"], used: Bool[Array, "rows"], levels: int) -> Tiles:
    """Halves the rows along their principal direction, and each half again, so many times."""
    count = 2**levels
    size = -(-len(rows) // (8 * count)) * 8
    padding = count * size - len(rows)
    rows, used = jnp.pad(rows, ((0, padding), (0, 0))), jnp.pad(used, (0, padding))

    def halve(level: Array, members: Array) -> Array:
        parts = jnp.arange(count, dtype=jnp.int32) >> (levels - level)
        places = _along_principal_directions(rows, used, members, parts)
        order = _order_within_parts(places, used[members], parts, len(rows) >> level)
        return members.ravel()[order]

    members = jnp.arange(len(rows), dtype=jnp.int32).reshape(count, size)
    members = lax.fori_loop(jnp.int32(0), jnp.int32(levels), halve, members)
    real, tiled = used[members], rows[members]
    centres = tiled.sum(axis=1) / jnp.maximum(real.sum(axis=1, keepdims=True), 1)
    return Tiles(members, real, jnp.where(real[:, :, None], tiled, centres[:, None]), centres)


def advances(tile: Tiles, others: Float[Array, "others columns"]) -> Advances:
    """Everything is taken about the tile's centre, where products cancel least."""
    lines, offsets = (jnp.float32(a - tile.centres[None]) for a in (others, tile.rows))
    apart = jnp.sqrt(squared_lengths(lines))
    radius = jnp.sqrt(squared_lengths(offsets).max())
    error = 2 * product_error(lines.shape[1]) * (radius + apart)
    return Advances(product("oc,rc->or", lines, offsets), apart, error)


def _along_principal_directions(
    rows: Float[Array, "rows columns"],
    used: Bool[Array, "rows"],
    members: Int[Array, "tiles size"],
    parts: Int[Array, "tiles"],
) -> Float[Array, "tiles size"]:
    """Where each row lies in its part, from -1 to 1. Rows that are not in use hold zeros."""

    def summed_over_part(of_tiles: Array) -> Array:
        return jax.ops.segment_sum(of_tiles, parts, len(parts), indices_are_sorted=True)[parts]

    def normalised(directions: Array) -> Array:
        return directions / jnp.maximum(abs(directions).max(axis=1, keepdims=True), _TINY)

    def power_step(_: Array, directions: Array) -> Array:
        weights = jnp.einsum("trc,tc->tr", sample, directions)
        return normalised(summed_over_part(jnp.einsum("trc,tr->tc", sample, weights / len(rows))))

    stride = max(members.shape[1] // _SAMPLED, 1)
    sampled = members[:, ::stride]
    counts = jnp.maximum(summed_over_part(jnp.float32(used[sampled]).sum(axis=1)), 1)[:, None]
    centres = summed_over_part(rows[sampled].sum(axis=1)) / counts
    sample = jnp.where(used[sampled][:, :, None], jnp.float32(rows[sampled] - centres[:, None]), 0)
    directions = normalised(summed_over_part(sample[:, 0]))
    directions = lax.fori_loop(0, _POWER_STEPS, power_step, directions)

    places = product("trc,tc->tr", jnp.float32(take(rows, members) - centres[:, None]), directions)
    spreads = summed_over_part(abs(places[:, ::stride] * used[sampled]).sum(axis=1))
    return places / (abs(places) + spreads[:, None] / counts + _TINY)


def _order_within_parts(
    places: Float[Array, "tiles size"],
    used: Bool[Array, "tiles size"],
    parts: Int[Array, "tiles"],
    part_size: Int[Array, ""],
) -> Int[Array, "tiles size"]:
    """Sorts each part by its places, roughly, with the rows that are not in use at its end.

    One integer holds a row's part, place and position, as a CPU sorts those five times as fast.
    """
    steps = (2**31 - 1) // places.size
    ranks = jnp.int32((places + 1) / 2 * (steps - 1))
    ranks = jnp.where(used, jnp.clip(ranks, 0, steps - 2), steps - 1)
    positions = jnp.arange(places.size, dtype=jnp.int32).reshape(places.shape) % part_size
    keys = (parts[:, None] * steps + ranks) * part_size + positions
    in_part = lax.sort(keys.ravel(), is_stable=False).reshape(places.shape) % part_size
    return parts[:, None] * part_size + in_part
