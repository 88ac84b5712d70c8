"""The search for sparse rows: every pair is scored once, at a cost that follows the entries."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from lidjax.kernels import threads
from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.host.parts import large_columns, sparse_products
from lidjax.kernels.neighbors.host.parts.best import (
    MISSING,
    Best,
    Pairs,
    in_batches,
    merged,
    nothing_found,
    of_interest,
)
from lidjax.kernels.neighbors.host.parts.cloud import Cloud
from lidjax.kernels.neighbors.host.parts.exact import exact_distances
from lidjax.kernels.neighbors.host.parts.problem import Problem
from lidjax.kernels.neighbors.host.parts.sparse_products import Block
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.neighbors.rounding import TOLERANCE, product_error

_MEASURED_AT_ONCE = 2**18

PerRow = Float[np.ndarray, "rows"]


class Side(NamedTuple):
    """Of the queries or the rows. A squared distance is off by at most its two ends' `errors`."""

    squares: PerRow  # Squared lengths, which for sets are their sizes.
    errors: PerRow
    entries: PerRow

    def take(self, rows: Int[np.ndarray, "picked"]) -> "Side":
        return Side(*(part.take(rows) for part in self))


def build(problem: Problem) -> bool:
    """Whether the rows are sets, which hold only ones. Their layout depends on the queries."""
    return problem.metric == "jaccard"


def search(sets: bool, request: Request, progress: threads.Progress) -> Answer:
    """The rows are shuffled, so that those met first give a fair radius even if sorted."""
    order = np.random.default_rng(0).permutation(len(request.rows)).astype(np.int32)
    rows = request.rows.take(order)
    queries = rows if request.among_themselves else request.queries
    best = _Search(dataclasses.replace(request, rows=rows, queries=queries), sets).run(progress)
    found = np.where(best.rows == MISSING, MISSING, order.take(best.rows))
    unshuffled = order.argsort() if request.among_themselves else slice(None)
    return Answer(found[unshuffled], best.distances[unshuffled])


class _Search:
    """One request, with what all its rounds share."""

    def __init__(self, request: Request, sets: bool) -> None:
        self.request, self.sets = request, sets
        columns = large_columns.find(request.rows.values)
        rows = large_columns.split(request.rows, columns)
        mutual = request.among_themselves
        queries = rows if mutual else large_columns.split(request.queries, columns)
        self.large = (queries.large, rows.large) if len(columns) else None
        self.sides = self._side(queries.rest), self._side(rows.rest)
        self.matrices = sparse_products.split(queries.rest.values, rows.rest.values)

    def run(self, progress: threads.Progress) -> Best:
        """Tiles of rows meet all queries, in rounds that start from ever shorter radii."""
        request = self.request
        best = nothing_found(len(request.queries), request.k)
        with threads.one_blas_thread():
            for tiles in _rounds(len(request.rows), request.k):
                meet = functools.partial(self._meet, best)
                found = itertools.chain.from_iterable(threads.in_parallel(meet, tiles))
                best = merged(best, found, threads.count_workers())
                left = 1 - tiles[-1].stop / len(request.rows)
                progress(1 - (left**2 if request.among_themselves else left))
        return best

    def _side(self, cloud: Cloud) -> Side:
        entries = np.diff(cloud.values.indptr)
        if self.sets:
            return Side(entries.astype(np.float32), np.zeros(len(cloud), np.float32), entries)
        squares = np.square(cloud.lengths)
        return Side(squares, (product_error(entries) * squares).astype(np.float32), entries)

    def _meet(self, best: Best, tile: slice) -> list[Pairs]:
        """Among themselves, a tile meets only the rows from its own on, on behalf of both."""
        mutual, found = self.request.among_themselves, []
        for pairs in in_batches(self._candidates(best, tile), _MEASURED_AT_ONCE):
            if mutual:
                pairs = pairs.where(pairs.queries > pairs.rows)
            pairs = self._measured(pairs)
            found.append(of_interest(best, pairs.both_ways() if mutual else pairs))
        return found

    def _candidates(self, best: Best, tile: slice) -> Iterator[Pairs]:
        """The pairs that may be within a radius, each with its least squared distance."""
        request, mutual = self.request, self.request.among_themselves
        first_query = tile.start if mutual else 0
        queries, rows = self.sides
        tile_limits = np.square(best.radius[tile]) if mutual else None
        for asked, products in sparse_products.in_blocks(*self.matrices, first_query, tile):
            least = self._least_squares(products, asked, tile)
            errors = queries.errors[asked], rows.errors[tile]
            limits = _filled(np.square(best.radius[asked]), least, errors, request, asked)
            near = least <= limits[:, None]
            if tile_limits is not None:
                tile_limits = _filled(tile_limits, least.T, errors[::-1], request, tile)
                near |= least <= tile_limits
            places = np.flatnonzero(near)
            query, row = np.divmod(places, least.shape[1])
            yield Pairs(query + asked.start, row + tile.start, least.ravel()[places])

    def _least_squares(self, products: Block, asked: slice, tile: slice) -> Block:
        """The least that each squared distance can be. It may overwrite `products`."""
        queries, rows = self.sides
        if self.sets:
            sizes = queries.squares[asked, None] + rows.squares[tile]
            return np.square((sizes - 2 * products) / np.maximum(sizes - products, 1))
        products *= -2
        products += (queries.squares[asked] - queries.errors[asked])[:, None]
        products += rows.squares[tile] - rows.errors[tile]
        if self.large:
            large = self.large[0][asked], self.large[1][tile]
            products += scipy.spatial.distance.cdist(*large, "sqeuclidean").astype(np.float32)
        return products

    def _measured(self, pairs: Pairs) -> Pairs:
        """A pair's product gives its distance, unless too many of its digits cancelled."""
        request, (queries, rows, least) = self.request, pairs
        asked, found = self.sides[0].take(queries), self.sides[1].take(rows)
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


def _rounds(num_rows: int, k: int) -> Iterator[list[slice]]:
    """The tiles of each round. The first are small, as most of their pairs are measured."""
    least, most = max(blocks().tile // 2, 2 * k), 16 * blocks().tile
    start, count = 0, threads.count_workers()
    while start < num_rows:
        length = min(max(start, least * count), num_rows - start)
        num_tiles = count * -(-length // (most * count))  # As many for each worker.
        tiles = threads.slices(length, max(-(-length // num_tiles), least))
        yield [slice(start + tile.start, start + tile.stop) for tile in tiles]
        start += length


def _filled(
    limits: PerRow, least: Block, errors: tuple[PerRow, PerRow], request: Request, asked: slice
) -> PerRow:
    """A query with no radius yet takes one from this block's rows, leaving out possible copies."""
    if least.shape[1] < request.k or not np.isinf(limits).any():
        return limits
    greatest = least + 2 * (errors[0][:, None] + errors[1])
    greatest[least <= np.square(request.queries.copy_reach[asked, None])] = np.inf
    return np.minimum(limits, np.partition(greatest, request.k - 1, axis=1)[:, request.k - 1])
