"""The search for sparse rows: every pair is scored once, at a cost that follows the entries."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from scipy import sparse

from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors import workers
from lidjax.kernels.neighbors.best import Best, Pairs, join, merged, nothing_found, of_interest
from lidjax.kernels.neighbors.cloud import Cloud
from lidjax.kernels.neighbors.duplicates import Found
from lidjax.kernels.neighbors.exact import Request, exact_distances
from lidjax.kernels.neighbors.rounding import TOLERANCE, product_error
from lidjax.kernels.rows import padded_size
from lidjax.kernels.sparse import SparseMatrix

MOST_DENSE_COLUMNS = 2**15  # With more, a dense tile would dwarf its stored values.
_TILES_PER_PIECE = 16
_MOST_PRODUCTS_IN_SCIPY = 2**28  # SciPy is done with these before JAX has compiled.

Block = Float[np.ndarray, "queries rows"]
PerRow = Float[np.ndarray, "rows"]

_sparse_product = jax.jit(operator.matmul)


class Side(NamedTuple):
    """Of the queries or the rows. A squared distance is off by at most its two ends' `errors`."""

    squares: PerRow  # Squared lengths, which for sets are their sizes.
    errors: PerRow
    entries: PerRow


@dataclasses.dataclass(frozen=True)
class SparsePairs:
    """`sets` asks for the Jaccard distance. The rows then hold only ones."""

    sets: bool

    def search(self, request: Request) -> Found:
        """Tiles of rows meet all queries, in rounds that start from ever shorter radii."""
        size = blocks().tile // 2
        tiles = workers.slices(len(request.rows), size)
        pieces = _pieces(request, size * _TILES_PER_PIECE)
        sides = self._side(request.queries), self._side(request.rows)
        best, start = nothing_found(len(request.queries), request.k), 0
        while start < len(tiles):
            stop = start + max(start // 4 * 2, 2)
            meet = functools.partial(self._meet, request, sides, pieces, size, best)
            found = workers.in_parallel(meet, tiles[start:stop])
            best, start = merged(best, found, workers.count_workers()), stop
            left = max(1 - stop / len(tiles), 0)
            workers.report_progress(1 - (left**2 if request.among_themselves else left))
        return best.rows, best.distances

    def _side(self, cloud: Cloud) -> Side:
        entries = np.diff(cloud.values.indptr)
        if self.sets:
            return Side(entries.astype(np.float32), np.zeros(len(cloud), np.float32), entries)
        squares = np.square(cloud.lengths)
        return Side(squares, (product_error(entries) * squares).astype(np.float32), entries)

    def _meet(
        self,
        request: Request,
        sides: tuple[Side, Side],
        pieces: list[tuple[slice, Any]],
        size: int,
        best: Best,
        tile: slice,
    ) -> Pairs:
        """Among themselves, a tile meets only the rows from its own on, on behalf of both."""
        mutual = request.among_themselves
        multiply = _multiplier(request, tile, size)
        queries, rows = sides
        tile_limits = np.square(best.radius[tile]) if mutual else None
        found = []
        for span, piece in pieces:
            asked = slice(max(span.start, tile.start) if mutual else span.start, span.stop)
            if asked.start >= asked.stop:
                continue
            products = multiply(piece)[asked.start - span.start : span.stop - span.start]
            least = self._least_squares(products, queries, asked, rows, tile)
            errors = queries.errors[asked], rows.errors[tile]
            limits = _filled(np.square(best.radius[asked]), least, errors, request, asked)
            near = least <= limits[:, None]
            if tile_limits is not None:
                tile_limits = _filled(tile_limits, least.T, errors[::-1], request, tile)
                near |= least <= tile_limits
            places = np.flatnonzero(near)
            query, row = np.divmod(places, least.shape[1])
            found.append(Pairs(query + asked.start, row + tile.start, least.ravel()[places]))
        pairs = join(found)
        if mutual:
            pairs = pairs.where(pairs.queries > pairs.rows)
        pairs = self._measured(request, sides, pairs)
        return of_interest(best, pairs.both_ways() if mutual else pairs)

    def _least_squares(
        self, products: Block, queries: Side, asked: slice, rows: Side, tile: slice
    ) -> Block:
        """The least that each squared distance can be."""
        total = (queries.squares - queries.errors)[asked, None] + (rows.squares - rows.errors)[tile]
        if self.sets:
            return np.square((total - 2 * products) / np.maximum(total - products, 1))
        total -= products
        total -= products
        return total

    def _measured(self, request: Request, sides: tuple[Side, Side], pairs: Pairs) -> Pairs:
        """A pair's product gives its distance, unless too many of its digits cancelled."""
        queries, rows, least = pairs
        asked, found = (
            Side(*(part[at] for part in side)) for side, at in zip(sides, pairs[:2], strict=True)
        )
        distances = np.sqrt(np.maximum(least + asked.errors + found.errors, 0))
        if self.sets:
            distances[(distances == 0) & request.skip_copies] = np.inf
        else:
            terms = np.minimum(asked.entries, found.entries)
            errors = product_error(terms) * (asked.squares + found.squares)
            inexact = errors > 2 * TOLERANCE * np.square(distances)
            close = np.flatnonzero(inexact | (distances <= request.queries.copy_reach[queries]))
            distances[close] = exact_distances(request, queries[close], rows[close])
        return Pairs(queries, rows, distances)


def _filled(
    limits: PerRow, least: Block, errors: tuple[PerRow, PerRow], request: Request, asked: slice
) -> PerRow:
    """A query with no radius yet takes one from this block's rows, leaving out possible copies."""
    if least.shape[1] < request.k or not np.isinf(limits).any():
        return limits
    greatest = least + 2 * (errors[0][:, None] + errors[1])
    greatest[least <= np.square(request.queries.copy_reach[asked, None])] = np.inf
    return np.minimum(limits, np.partition(greatest, request.k - 1, axis=1)[:, request.k - 1])


def _is_small(request: Request) -> bool:
    return request.queries.values.nnz * len(request.rows) <= _MOST_PRODUCTS_IN_SCIPY


def _pieces(request: Request, length: int) -> list[tuple[slice, Any]]:
    """The queries in pieces of so many rows, in the form that `_multiplier` takes."""
    matrix = request.queries.values
    spans = workers.slices(matrix.shape[0], length)
    if matrix.shape[1] > MOST_DENSE_COLUMNS or _is_small(request):
        return [(span, matrix[span]) for span in spans]
    return [(span, _padded(matrix[span], length)) for span in spans]


def _padded(piece: sparse.csr_array, length: int) -> SparseMatrix:
    """With so many rows, and one of a few numbers of entries and of columns."""
    spare = (0, padded_size(piece.nnz, least=2**12) - piece.nnz)
    offsets = np.pad(piece.indptr, (0, length - piece.shape[0]), mode="edge")
    rows = np.repeat(np.arange(length), np.diff(offsets))
    columns = padded_size(piece.shape[1])
    return SparseMatrix(
        values=jax.device_put(np.pad(piece.data, spare)),
        rows=jax.device_put(np.pad(rows, spare, constant_values=length - 1).astype(np.int32)),
        columns=jax.device_put(np.pad(piece.indices, spare).astype(np.int32)),
        offsets=jax.device_put(offsets.astype(np.int32)),
        shape=(length, columns),
        widest=columns,
    )


def _multiplier(request: Request, rows: slice, size: int) -> Callable[[Any], Block]:
    """From a piece of queries to their products with a tile of the rows."""
    tile = request.rows.values[rows]
    if tile.shape[1] > MOST_DENSE_COLUMNS:
        transposed = sparse.csr_array(tile.T)
        return lambda piece: (piece @ transposed).toarray()
    if _is_small(request):
        columns = tile.T.toarray(order="C")
        return lambda piece: piece @ columns
    dense = np.zeros((padded_size(tile.shape[1]), size), np.float32)
    dense[tile.indices, np.repeat(np.arange(tile.shape[0]), np.diff(tile.indptr))] = tile.data
    on_device = jax.device_put(dense)
    return lambda piece: np.asarray(_sparse_product(piece, on_device))[:, : tile.shape[0]]
