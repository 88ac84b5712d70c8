"""How near any row of a tile can come to a query.

Take a query in tile i, and the line from the centre of tile i to that of tile j. Along that line,
no row of tile j is nearer than the gap between the query and the tile's foremost row. This holds
for any tiles, and after any orthogonal projection.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.spatial.distance import cdist

from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.rounding import product_error
from lidjax.kernels.neighbors.screen import in_steps, product, run, squared_lengths, take


class Separations(NamedTuple):
    """What the bound needs to know of the tiles.

    Attributes:
        homes: The centres as the queries' coordinates have them.
        centres: The same about their median, where products with them cancel least. They end in
            the coordinate 1, which lets a product carry a constant.
        gaps: At [i, j], from the centre of tile i to the foremost row of tile j.
        inverse_distances: Of the two centres.
    """

    homes: Float[Array, "tiles width"]
    centres: Float[Array, "tiles width"]
    gaps: Float[Array, "tiles tiles"]
    inverse_distances: Float[Array, "tiles tiles"]


def separations(tiles: Float[Array, "padded size width"], centres: np.ndarray) -> Separations:
    """From the tiles, each centred on its row of `centres`."""
    count, padded = len(centres), len(tiles)
    homes = np.pad(centres, ((0, padded - count), (0, 0)))
    extended = np.pad(centres - np.median(centres, axis=0), ((0, padded - count), (0, 0)))
    extended[:, -1] = 1
    on_device = jax.device_put(extended)
    per_step = max(blocks().visited // (tiles.shape[1] * padded), 1)
    numbers = np.arange(count, dtype=np.int32)
    extents = run(_extents, (tiles, on_device), (numbers,), per_step, steps=32)[:, :count]

    distances = cdist(centres, centres).astype(np.float32)
    apart = distances > 0
    inverse = np.divide(1, distances, out=np.zeros_like(distances), where=apart)
    shortened = distances * np.float32(1 - product_error(centres.shape[1]))
    gaps = np.where(apart, shortened - extents.T * inverse, np.float32(-np.inf))
    padding = (0, padded - count)
    matrices = np.pad(gaps, padding, constant_values=np.inf), np.pad(inverse, padding)
    return Separations(jax.device_put(homes), on_device, *jax.device_put(matrices))


def tiles_in_reach(
    apart: Separations,
    queries: Float[Array, "places width"],
    asked: Int[np.ndarray, "asked"],
    homes: Int[np.ndarray, "asked"],
    reach: Float[np.ndarray, "asked"],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of a query and a tile that the bound cannot rule out.

    Returns:
        The query's position in `asked`, the tile, and the bound of each pair, sorted by tile.
    """
    num_tiles = len(apart.centres)
    per_step = min(max(blocks().visited // 8 // num_tiles, 16), 256)
    steps = 1 if len(asked) <= per_step else 8
    found = []
    for start in range(0, len(asked), per_step * steps):
        piece = slice(start, start + per_step * steps)
        bounds = run(_bounds, (apart, queries), (asked[piece], homes[piece]), per_step, steps)
        pairs = np.flatnonzero(bounds < reach[piece, None]).astype(np.int32)
        positions = pairs // num_tiles
        tiles = (pairs - positions * num_tiles).astype(np.uint16)
        found.append((positions + start, tiles, bounds.ravel()[pairs]))
    positions, tiles, bounds = map(np.concatenate, zip(*found, strict=True))
    by_tile = np.argsort(tiles, kind="stable")  # A radix sort, on so short a type.
    return positions[by_tile], tiles[by_tile], bounds[by_tile]


def _toward_centres(offsets: Array, home: Array) -> tuple[Array, Array]:
    """Vectors whose product with a centre is at least <offset, centre - home>, and a margin.

    Rounding can take away more where the other centre is far out: up to the margin times its
    length, or times its distance from home.
    """
    is_last = jnp.arange(offsets.shape[-1]) == offsets.shape[-1] - 1
    offsets, home = jnp.where(is_last, 0, offsets), jnp.where(is_last, 0, home)
    margin = product_error(offsets.shape[-1]) * jnp.sqrt(squared_lengths(offsets))
    own = product("...w,w->...", offsets * home, jnp.ones(offsets.shape[-1], jnp.float32))
    constant = 4 * margin * jnp.sqrt(squared_lengths(home)) - own
    return jnp.where(is_last, constant[..., None], offsets), margin


@in_steps
def _extents(whole: tuple[Array, Array], numbers: Array) -> Float[Array, "some tiles"]:
    """The greatest <row - own centre, other centre - own centre> of each tile's rows."""
    tiles, centres = whole
    homes = take(centres, numbers)
    vectors, margin = _toward_centres(take(tiles, numbers), homes[:, None])
    extents = product("cw,vtw->vct", centres, jax.lax.optimization_barrier(vectors)).max(axis=2)
    lengths = jnp.sqrt(squared_lengths(centres[:, :-1]))
    return extents + margin.max(axis=1, keepdims=True) * lengths


@in_steps
def _bounds(whole: tuple[Separations, Array], asked: Array, homes: Array) -> Array:
    (home_centres, centres, gaps, inverse_distances), queries = whole
    offsets = take(queries, asked) - take(home_centres, homes)
    vectors, margin = _toward_centres(offsets, take(centres, homes))
    along = product("qw,cw->qc", vectors, centres)
    return take(gaps, homes) - along * take(inverse_distances, homes) - margin[:, None]
