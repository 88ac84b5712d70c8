"""How near any row of a tile can come to a query.

Take a query in tile i, and the line from the centre of tile i to that of tile j. Along that line,
no row of tile j is nearer than the gap between the query and the tile's foremost row. This holds
for any tiles, and after any orthogonal projection.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, Int

from lidjax.kernels import threads
from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.host.parts.best import join
from lidjax.kernels.neighbors.host.parts.screen import in_steps, run
from lidjax.kernels.neighbors.host.parts.visits import as_lists, as_visits
from lidjax.kernels.neighbors.rounding import product, product_error
from lidjax.kernels.neighbors.shortcuts import squared_lengths, take

_TILES_AT_ONCE = 64


class Separations(NamedTuple):
    """What the bound needs to know of the tiles.

    Attributes:
        centres: As the queries' coordinates have them.
        moved_centres: The same about their median, where products with them cancel least. They
            end in the coordinate 1, which lets a product carry a constant.
        gaps: At [i, j], from the centre of tile i to the foremost row of tile j.
        inverse_distances: Of the two centres.
    """

    centres: Float[Array, "padded_tiles width"]
    moved_centres: Float[Array, "padded_tiles width"]
    gaps: Float[np.ndarray, "tiles tiles"]
    inverse_distances: Float[np.ndarray, "tiles tiles"]


class InReach(NamedTuple):
    """The pairs of a query and a tile that the bound cannot rule out, sorted by tile."""

    queries: Int[np.ndarray, "pairs"]
    tiles: Int[np.ndarray, "pairs"]
    bounds: Float[np.ndarray, "pairs"]


def separations(tiles: Float[Array, "padded size width"], centres: np.ndarray) -> Separations:
    """From the tiles, each centred on its row of `centres`."""
    count, spare = len(centres), ((0, len(tiles) - len(centres)), (0, 0))
    moved = np.pad(centres - np.median(centres, axis=0), spare)
    moved[:, -1] = 1
    on_device = jax.device_put((np.pad(centres, spare), moved))
    gaps, inverse_distances = np.empty((2, count, count), np.float32)
    per_step = max(4 * blocks().visited // (tiles.shape[1] * len(tiles)), 1)
    steps = max(_TILES_AT_ONCE // per_step, 1)

    def fill_columns(some: slice) -> None:
        numbers = np.arange(some.start, some.stop, dtype=np.int32)
        extents = run(_extents, (tiles, on_device[1]), (numbers,), per_step, steps)[:, :count]
        distances = scipy.spatial.distance.cdist(centres[some], centres).astype(np.float32)
        apart = distances > 0
        inverse = np.divide(1, distances, out=np.zeros_like(distances), where=apart)
        shortened = distances * np.float32(1 - product_error(centres.shape[1]))
        gaps[:, some] = np.where(apart, shortened - extents * inverse, np.float32(-np.inf)).T
        inverse_distances[some] = inverse

    threads.for_each(fill_columns, threads.slices(count, per_step * steps))
    return Separations(on_device[0], on_device[1], gaps, inverse_distances)


def tiles_in_reach(
    apart: Separations,
    queries: Float[Array, "places width"],
    asked: Int[np.ndarray, "asked"],
    homes: Int[np.ndarray, "asked"],
    from_home: Float[np.ndarray, "asked"],
    reach: Float[np.ndarray, "asked"],
) -> InReach:
    """The result names a query by its position in `asked`.

    Args:
        homes: Each query's tile, in ascending order.
        from_home: The most that each query's distance from its tile's centre can be.
    """
    # A first, coarse bound serves a whole visit of queries to their own tile, and leaves few tiles.
    visits = as_visits(homes)
    farthest = visits.spread(from_home + reach).max(axis=1, keepdims=True)
    visit, tiles = np.divmod(np.flatnonzero(apart.gaps[visits.owners] < farthest), len(apart.gaps))

    # Those go to the kernel in lists of one length, each with the queries of its visit.
    length = blocks().tile // 4
    counts = np.bincount(visit)
    lists = as_lists(np.arange(len(counts)), counts, length)
    owner, pairs = lists.owners, (visits.owners[visit], tiles)
    listed_tiles = lists.spread(tiles.astype(np.int32))
    arguments = (
        visits.owners[owner],
        visits.spread(asked)[owner],
        listed_tiles,
        lists.spread(apart.gaps[pairs], np.inf),
        lists.spread(apart.inverse_distances[pairs]),
    )
    positions = visits.spread(np.arange(len(asked), dtype=np.int32))[owner]
    limits = visits.spread(reach, -np.inf)[owner]
    whole = queries, apart.centres, apart.moved_centres
    per_step = max(blocks().visited // 2 // (visits.length * length), 1)

    def of_lists(some: slice) -> InReach:
        bounds = run(_bounds, whole, tuple(part[some] for part in arguments), per_step, steps=4)
        near = np.flatnonzero(bounds < limits[some, None]).astype(np.int32)
        lines = near // visits.length
        visitor = near + (lines // length - lines) * visits.length
        near_tiles = listed_tiles[some].take(lines).astype(np.uint16)
        return InReach(positions[some].take(visitor), near_tiles, bounds.take(near))

    joined = join(map(of_lists, threads.slices(len(owner), 4 * per_step)))
    by_tile = np.argsort(joined.tiles, kind="stable")  # A radix sort, on so short a type.
    return InReach(*(field.take(by_tile) for field in joined))


def _toward_centres(offsets: Array, home: Array) -> tuple[Array, Array]:
    """Vectors whose product with a centre is at least <offset, centre - home>, and a margin.

    Rounding can take away more where the other centre is far out: up to the margin times its
    length, or times its distance from home.
    """
    is_last = jnp.arange(offsets.shape[-1]) == offsets.shape[-1] - 1
    offsets, home = jnp.where(is_last, 0, offsets), jnp.where(is_last, 0, home)
    margin = product_error(offsets.shape[-1]) * jnp.sqrt(squared_lengths(offsets))
    own = product("vqw,vw->vq", offsets, home)
    constant = 4 * margin * jnp.sqrt(squared_lengths(home))[:, None] - own
    return jax.lax.optimization_barrier((jnp.where(is_last, constant[..., None], offsets), margin))


@in_steps
def _extents(whole: tuple[Array, Array], numbers: Array) -> Float[Array, "some tiles"]:
    """The greatest <row - own centre, other centre - own centre> of each tile's rows."""
    tiles, centres = whole
    vectors, margin = _toward_centres(take(tiles, numbers), take(centres, numbers))
    for_each_tile = jnp.broadcast_to(centres, (len(numbers), *centres.shape))
    extents = product("vcw,vtw->vct", for_each_tile, vectors).max(axis=2)
    return extents + margin.max(axis=1, keepdims=True) * jnp.sqrt(squared_lengths(centres[:, :-1]))


@in_steps
def _bounds(
    whole: tuple[Array, ...], homes: Array, asked: Array, tiles: Array, gaps: Array, inverse: Array
) -> Float[Array, "lists tiles queries"]:
    queries, centres, moved_centres = whole
    offsets = take(queries, asked) - take(centres, homes)[:, None]
    vectors, margin = _toward_centres(offsets, take(moved_centres, homes))
    along = product("vcw,vqw->vcq", take(moved_centres, tiles), vectors)
    return gaps[:, :, None] - along * inverse[:, :, None] - margin[:, None]
