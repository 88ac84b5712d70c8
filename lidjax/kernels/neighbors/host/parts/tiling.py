"""Cuts rows into tiles of near neighbours, and lays tiles out for kernels of fixed shapes."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lidjax.kernels.rows import padded_size
from lidjax.kernels.threads import for_each, slices

_SAMPLE = 128  # Rows that show a part's principal direction.
_SPLIT_COLUMNS = 64  # The cuts read only so many leading coordinates.
_WIDE_GAP = 30  # In units of a part's usual spread. Across such a gap, products would cancel.
_VALUES_AT_ONCE = 2**21
_ALIGNMENT = 64  # In bytes. On a CPU, JAX then uses an array where it lies.


class Cuts(NamedTuple):
    """A binary tree. A child below zero is the tile with the number ~child."""

    root: int
    directions: Float[np.ndarray, "cuts columns"]
    positions: Float[np.ndarray, "cuts"]
    children: Int[np.ndarray, "cuts 2"]


@dataclasses.dataclass(frozen=True)
class Tiled:
    """A cloud on the device. A row's place there is its tile times the tile's size, plus its slot.

    The device arrays have a few spare tiles, so that one program serves many numbers of rows.

    Attributes:
        members: The cloud's row at each place. A short tile repeats its rows.
        real: False at those repeats.
        values: The cloud's values at each place.
    """

    members: Int[np.ndarray, "places"]
    real: Bool[np.ndarray, "places"]
    values: Float[Array, "padded_places columns"]


def lay_out(values: Float[np.ndarray, "rows columns"], tiles: list[np.ndarray], size: int) -> Tiled:
    """`tiles` lists the rows of each tile."""
    counts = np.array([len(tile) for tile in tiles])[:, None]
    starts = np.cumsum(counts)[:, None] - counts
    members = np.concatenate(tiles)[starts + np.arange(size) % counts].ravel().astype(np.int32)
    padded = empty_places(len(members), size, values.shape[1])
    for_each(
        lambda step: values.take(members[step], axis=0, out=padded[step], mode="clip"),
        slices(len(members), _VALUES_AT_ONCE // values.shape[1]),
    )
    return Tiled(members, (np.arange(size) < counts).ravel(), jax.device_put(padded))


def in_given_order(values: Float[np.ndarray, "rows columns"], size: int) -> Tiled:
    rows = np.arange(len(values))
    return lay_out(values, np.split(rows, rows[size::size]), size)


def empty_places(places: int, size: int, columns: int) -> Float[np.ndarray, "padded columns"]:
    """Zeros for so many places, in whole tiles of this size, and for the spare tiles."""
    count = padded_size(-(-places // size), least=1) * size * columns
    memory = np.zeros(count + _ALIGNMENT // 4, np.float32)
    start = -memory.ctypes.data % _ALIGNMENT // 4
    return memory[start : start + count].reshape(-1, columns)


def cut_into_tiles(
    coordinates: Float[np.ndarray, "rows width"], size: int
) -> tuple[list[np.ndarray], Cuts]:
    """Halves the rows along their principal direction, until each part fits in a tile."""
    tiles: list[np.ndarray] = []
    cuts: list[tuple[np.ndarray, float, tuple[int, int]]] = []

    def split(rows: np.ndarray, part: np.ndarray, depth: int) -> int:
        if len(rows) <= size:
            tiles.append(rows)
            return ~(len(tiles) - 1)
        direction = _principal_direction(part)
        along = part @ direction
        order = np.argsort(along)
        along = along[order]
        cut = _place_to_cut(along, size, depth)
        sides = order[:cut], order[cut:]
        low, high = (split(rows[side], part.take(side, axis=0), depth + 1) for side in sides)
        cuts.append((direction, (along[cut - 1] + along[cut]) / 2, (low, high)))
        return len(cuts) - 1

    leading = np.ascontiguousarray(coordinates[:, :_SPLIT_COLUMNS])
    root = split(np.arange(len(leading)), leading, 0)
    directions, positions, children = (np.array([cut[i] for cut in cuts]) for i in range(3))
    return tiles, Cuts(root, directions, positions, children)


def home_tiles(cuts: Cuts, coordinates: Float[np.ndarray, "queries width"]) -> np.ndarray:
    """The tile that each query falls into."""
    nodes = np.full(len(coordinates), cuts.root)
    while len(inner := np.flatnonzero(nodes >= 0)):
        at = nodes[inner]
        along = np.einsum("qw,qw->q", coordinates[inner, :_SPLIT_COLUMNS], cuts.directions[at])
        nodes[inner] = cuts.children[at, (along > cuts.positions[at]).astype(int)]
    return ~nodes


def robust_centres(tiles: Float[np.ndarray, "tiles size width"]) -> np.ndarray:
    """Each tile's mean without each column's extremes, so that a stray row cannot drag it away."""
    trimmed = _least_part(tiles.shape[1])
    columns = np.ascontiguousarray(tiles.transpose(0, 2, 1))
    columns.sort(axis=2)
    return columns[:, :, trimmed:-trimmed].mean(axis=2)


def _least_part(size: int) -> int:
    return size // 16


def _principal_direction(part: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "width"]:
    """By a few steps of power iteration on a sample."""
    sample = part[:: max(len(part) // _SAMPLE, 1)].astype(np.float64)
    sample -= np.add.reduce(sample) / len(sample)
    covariance = sample.T @ sample
    variances = covariance.diagonal()
    widest = variances.argmax()
    if variances[widest] == 0:
        return np.ones(part.shape[1], np.float32)
    covariance = covariance / variances[widest]
    direction = covariance @ (covariance @ (covariance @ (covariance @ covariance[widest])))
    return (direction / np.sqrt(direction @ direction)).astype(np.float32)


def _place_to_cut(along: Float[np.ndarray, "rows"], size: int, depth: int) -> int:
    """At a wide gap if there is one, and otherwise near the middle, leaving full tiles below."""
    least = _least_part(size)
    inner = along[least - 1 : len(along) - least + 1]
    gaps = inner[1:] - inner[:-1]
    widest = gaps.argmax()
    marks = along[:: len(along) // 16]
    usual_spread = 16 * np.sort(marks[1:] - marks[:-1])[len(marks) // 2]
    # On a lattice every cut could peel off a few rows. The limit on depth ends that.
    if gaps[widest] > _WIDE_GAP * usual_spread and depth < 40:
        return least + int(widest)
    return -(-len(along) // size) // 2 * size
