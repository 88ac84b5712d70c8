"""Finds likely neighbours: rows that share a leaf in some random tree, and score well there.

A key is the bits of half a squared distance, which sort as the distance does. Its lowest bits are
given up for the row's place, so that a plain sort also tells which rows came first.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.kernels import threads
from lidjax.kernels.backend import blocks
from lidjax.kernels.neighbors.host.parts import screen, tiling
from lidjax.kernels.neighbors.host.parts.best import MISSING
from lidjax.kernels.neighbors.host.parts.leaves import Parts, padded_count, random_leaves
from lidjax.kernels.neighbors.host.parts.projection import Projection, principal_directions
from lidjax.kernels.neighbors.rounding import product
from lidjax.kernels.neighbors.shortcuts import bits_for_tags, squared_lengths, tagged, take

POINTS_PER_CALL = 2048
_MOST_LEAVES_PER_CALL = 32
_CUT_COLUMNS = 32  # The trees read only so many principal components.
_LEAST_LENGTH = 12
_LEAST_GROUPS = 32
_LEADS = 8  # Listed rows whose own lists are candidates too.
_WORST_KEY = np.float32(2.0**120).view(np.int32)  # From here on, a key stands for no row.
_NO_ENTRY = np.int64(_WORST_KEY) << 32 | np.uint32(2**32 + MISSING)


@dataclasses.dataclass(frozen=True)
class Forest:
    """Points, and a shortlist of the best rows that each has met.

    Attributes:
        points: The rows, then any other queries, then repeats that fill the last leaves. A row's
            last coordinate is half its squared length. Other points have a huge one.
        shortlists: Ascending entries, with a key in the upper 32 bits and a row in the lower.
    """

    points: Float[np.ndarray, "points width"]
    on_device: Float[Array, "padded_points width"]
    shortlists: Int[np.ndarray, "points length"]

    def grow(self) -> Iterator[Parts]:
        """Adds one tree after another, and yields its leaves once they are in the shortlists."""
        size = leaf_size(self.shortlists.shape[1])
        tree = functools.partial(random_leaves, _for_cutting(self.points[:, :-1]), size)
        at_once, per_call = threads.count_workers(), _leaves_per_call(self.shortlists.shape[1])
        for first_seed in itertools.count(step=at_once):
            for leaves in list(threads.in_parallel(tree, range(first_seed, first_seed + at_once))):
                # No point is in two leaves of a tree, so the tasks write to different places.
                rounds = -(-len(leaves) // (per_call * at_once))
                tasks = np.array_split(leaves, min(rounds * at_once, len(leaves)))
                threads.for_each(self._search_leaves, tasks)
                yield leaves

    def candidates(
        self, points: Int[np.ndarray, "asked"], count: int
    ) -> Int[np.ndarray, "asked count"]:
        """The nearest of the rows that a point lists, and of those that its nearest rows list."""
        leads = self.shortlists.take(points, axis=0)[:, :_LEADS].astype(np.int32)
        owners = np.c_[points, np.where(leads == MISSING, points[:, None], leads)]
        rows = self.shortlists.take(owners, axis=0).astype(np.int32).reshape(len(points), -1)
        rows.sort(axis=1)

        per_step = max(blocks().measured // (rows.shape[1] * self.points.shape[1]), 1)
        lists, steps = (points.astype(np.int32), rows), -(-POINTS_PER_CALL // per_step)
        keys = screen.run(_keys_of_rows, self.on_device, lists, per_step, steps)
        keys.sort(axis=1)
        keys = keys[:, :count]
        places = keys & bits_for_tags(rows.shape[1])
        rows = rows.take(places + np.arange(len(points))[:, None] * rows.shape[1])
        return np.where(keys < _WORST_KEY, rows, MISSING)

    def _search_leaves(self, leaves: Parts) -> None:
        size, points, length = leaves.shape[1], leaves.ravel(), self.shortlists.shape[1]
        groups, per_call = _count_groups(length), _leaves_per_call(length)
        keys = screen.run(_winners, self.on_device, (leaves,), 1, per_call, groups=groups)
        keys.sort(axis=2)
        keys = keys[:, :, :length].reshape(len(leaves), -1)
        rows = points.take((keys & size - 1) + np.arange(0, len(points), size)[:, None])
        entries = np.left_shift(keys & -size, 32, dtype=np.int64) | rows
        np.putmask(entries, rows.reshape(len(points), -1) == points[:, None], _NO_ENTRY)

        # A pair gets the same key in every tree, so a row that is met again sorts beside itself.
        merged = np.hstack([self.shortlists.take(points, axis=0), entries.reshape(len(points), -1)])
        merged.sort(axis=1)
        flat = merged.ravel()
        np.putmask(flat[1:], flat[1:] == flat[:-1], _NO_ENTRY)
        merged.sort(axis=1)
        _as_records(self.shortlists).put(points, _as_records(merged[:, :length].copy()))


def plant(
    rows: Float[np.ndarray, "rows width"],
    queries: Float[np.ndarray, "queries width"] | None,
    k: int,
) -> Forest:
    """A forest without trees. If `queries` is None, the rows are their own queries."""
    parts = [rows] if queries is None else [rows, queries]
    length = list_length(k)
    size, given = leaf_size(length), sum(map(len, parts))
    count = padded_count(given, size)
    repeats = rows[np.linspace(0, len(rows) - 1, count - given, dtype=int)]
    padded = tiling.empty_places(count, size, rows.shape[1] + 1)
    points = padded[:count]
    np.concatenate([*parts, repeats], out=points[:, :-1])
    points[: len(rows), -1] = np.einsum("ij,ij->i", rows, rows) / 2
    points[len(rows) :, -1] = -screen.NEVER
    return Forest(points, jax.device_put(padded), np.full((count, length), _NO_ENTRY))


def list_length(k: int) -> int:
    """A few rows beyond the k nearest lead to many neighbours that no tree has found."""
    return max(k + k // 4 + 2, _LEAST_LENGTH)


def leaf_size(length: int) -> int:
    """For shortlists of this length."""
    return max(2 * blocks().tile, 2 * _count_groups(length))


def _for_cutting(points: Float[np.ndarray, "points width"]) -> Float[np.ndarray, "points fewer"]:
    """A CPU reads rows fastest if they fill whole lines of its cache, so zeros may follow."""
    if points.shape[1] > _CUT_COLUMNS:
        origin = np.zeros(points.shape[1], np.float32)
        points = Projection(origin, principal_directions(points, origin, _CUT_COLUMNS))(points)
    padded = tiling.empty_places(len(points), 1, points.shape[1] + points.shape[1] % 2)
    padded[: len(points), : points.shape[1]] = points
    return padded[: len(points)]


def _count_groups(length: int) -> int:
    """Enough that two of a point's neighbours seldom compete in one group of a leaf."""
    return max(_LEAST_GROUPS, 1 << (2 * length - 1).bit_length())


def _leaves_per_call(length: int) -> int:
    """A leaf's keys grow as the square of a shortlist's length."""
    keys_per_leaf = leaf_size(length) * _count_groups(length)
    return min(max(blocks().scores // keys_per_leaf, 1), _MOST_LEAVES_PER_CALL)


def _as_records(table: np.ndarray) -> np.ndarray:
    """A view with one item for each row, which NumPy writes three times as fast."""
    return table.ravel().view(np.dtype((np.void, table[0].nbytes)))


def _as_queries(points: Float[Array, "*lead width"]) -> tuple[Array, Float[Array, "*lead"]]:
    """Vectors and constants. A row's product with one, plus its constant, is distance² / 2."""
    is_last = jnp.arange(points.shape[-1]) == points.shape[-1] - 1
    halves = squared_lengths(jnp.where(is_last, 0, points)) / 2
    return jnp.where(is_last, 1, -points), halves


def _keys(costs: Float[Array, "*lead places"]) -> Int[Array, "*lead places"]:
    return tagged(costs, jnp.arange(costs.shape[-1], dtype=jnp.int32))


@screen.in_steps
def _winners(
    points: Array, leaves: Int[Array, "leaves size"], *, groups: int = 1
) -> Int[Array, "leaves size groups"]:
    """Each point's least key in each group of the points of its leaf."""
    members = take(points, leaves)
    queries, halves = _as_queries(members)
    keys = _keys(product("vqw,vtw->vqt", queries, members) + halves[:, :, None])
    return functools.reduce(jnp.minimum, jnp.split(keys, leaves.shape[1] // groups, axis=2))


@screen.in_steps
def _keys_of_rows(points: Array, asked: Array, rows: Array) -> Int[Array, "asked rows"]:
    """Each point's rows are sorted. A repeat, a missing row and the point itself count as none."""
    queries, halves = _as_queries(take(points, asked))
    candidates = take(points, jnp.maximum(rows, 0))
    costs = product("qrw,qw->qr", candidates, queries) + halves[:, None]
    previous = jnp.pad(rows[:, :-1], ((0, 0), (1, 0)), constant_values=MISSING)
    return _keys(jnp.where((rows == previous) | (rows == asked[:, None]), jnp.inf, costs))
