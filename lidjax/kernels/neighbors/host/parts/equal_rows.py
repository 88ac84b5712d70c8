"""Equal rows are searched once. A blank record or a dead layer can have very many."""

import dataclasses

import numpy as np
from jaxtyping import Int
from scipy import sparse

from lidjax.kernels.neighbors.host.parts.best import MISSING, Found
from lidjax.kernels.neighbors.host.parts.cloud import Cloud
from lidjax.kernels.neighbors.source import Matrix, difference, row_lengths
from lidjax.kernels.threads import map_rows


@dataclasses.dataclass(frozen=True)
class EqualRows:
    """The groups of equal rows of a cloud.

    Attributes:
        distinct: One row of each group.
        of_row: The group of each row of the cloud.
        members: The rows' places in the source, group after group.
        sizes: The number of rows in each group.
    """

    distinct: Cloud
    of_row: Int[np.ndarray, "rows"]
    members: Int[np.ndarray, "rows"]
    sizes: Int[np.ndarray, "groups"]


def group_equal_rows(cloud: Cloud) -> EqualRows:
    """Rows with the same hash are compared, so a collision only leaves equal rows apart."""
    rows, hashes = np.arange(len(cloud)), _hashes(cloud.values)
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return EqualRows(cloud, rows, cloud.ids, np.ones(len(cloud), int))

    order = np.argsort(hashes)
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    first = np.empty_like(rows)
    first[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(rows)))
    later = np.flatnonzero(first != rows)
    for step in cloud.source.steps(len(later)):
        some = later[step]
        gaps = difference(*(cloud.source.read(cloud.ids[side]) for side in (some, first[some])))
        first[some] = np.where(row_lengths(gaps) == 0, first[some], some)
    is_first = first == rows
    of_row = (np.cumsum(is_first) - 1)[first]
    members = np.sort(of_row << 32 | cloud.ids).astype(np.int32)
    return EqualRows(cloud.take(np.flatnonzero(is_first)), of_row, members, np.bincount(of_row))


def spread_over_members(groups: EqualRows, found: Found) -> Found:
    """From each query's nearest groups to as many nearest rows, by their places in the source."""
    nearest, distances = found
    missing = np.isinf(distances)
    rows = np.where(missing, MISSING, groups.distinct.ids.take(nearest))
    if len(groups.sizes) == len(groups.members):
        return rows, distances
    has_copies = np.zeros(len(rows), bool)
    has_copies[np.flatnonzero((groups.sizes > 1).take(nearest) & ~missing) // rows.shape[1]] = True
    some, distances = np.flatnonzero(has_copies), distances.copy()
    rows[some], distances[some] = _spread(
        groups, np.where(missing[some], MISSING, nearest[some]), distances[some]
    )
    return rows, distances


def _spread(groups: EqualRows, nearest: np.ndarray, distances: np.ndarray) -> Found:
    k = nearest.shape[1]
    # A last, endless group of missing rows fills whatever places the others leave.
    nearest = np.pad(nearest, ((0, 0), (0, 1)), constant_values=MISSING)
    distances = np.pad(distances, ((0, 0), (0, 1)), constant_values=np.inf)
    ends = np.minimum(np.append(groups.sizes, k)[nearest].cumsum(axis=1), k)
    taken = np.diff(ends, axis=1, prepend=0)
    starts = np.append(0, np.cumsum(groups.sizes))[nearest]
    places = np.repeat(starts - (ends - taken), taken.ravel()).reshape(-1, k) + np.arange(k)
    members = np.append(groups.members, np.full(k, MISSING))
    return members[places], np.repeat(distances, taken.ravel()).reshape(-1, k)


def with_own_group(groups: EqualRows, found: Found, ids: Int[np.ndarray, "rows"]) -> Found:
    """For each row of the cloud: the others of its own group first, then what its group found."""
    nearest, distances = found
    own = np.arange(len(nearest))[:, None]
    found = np.hstack([own, nearest]), np.pad(distances, ((0, 0), (1, 0)))
    rows, distances = (part.take(groups.of_row, 0) for part in spread_over_members(groups, found))
    # The first of these is the group's first member, which takes the place of the row itself.
    return np.where(rows[:, 1:] == ids[:, None], rows[:, :1], rows[:, 1:]), distances[:, 1:]


def _hashes(values: Matrix) -> np.ndarray:
    generator = np.random.default_rng(0)
    if sparse.issparse(values):
        return values @ generator.random(values.shape[1])
    factors = generator.integers(2**63, size=values.shape[1], dtype=np.uint64)
    return map_rows(lambda some: np.einsum("ij,j->i", some.view(np.uint32), factors), values)
