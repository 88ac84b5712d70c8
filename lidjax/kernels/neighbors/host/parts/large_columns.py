"""Takes the few large columns, such as dates, out of sparse rows.

Products of such columns cancel, and their rounding would hide all the others. Dense rows are
centred against that, but sparse ones would fill up. So these columns go by their differences.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from lidjax.kernels.neighbors.host.parts.cloud import Cloud
from lidjax.kernels.neighbors.host.parts.projection import evenly_spaced
from lidjax.kernels.neighbors.source import row_lengths

_SAMPLE = 1024  # Rows.
_LEAST_RATIO = 8  # Of a large column's typical magnitude to that of the median column.
_LEAST_SHARE = 0.03  # Of the rows. Only the pairs that share a column suffer from it.
_MOST_COLUMNS = 16  # Each adds to the cost of every pair.


class Parts(NamedTuple):
    """A cloud's large columns, with all their digits, and the cloud without them."""

    large: Float[np.ndarray, "rows large"]
    rest: Cloud


def find(rows: sparse.csr_array) -> Int[np.ndarray, "large"]:
    """The columns whose values are far larger than most columns', from the largest."""
    sample = rows[evenly_spaced(rows.shape[0], _SAMPLE)]
    sample.eliminate_zeros()
    columns, logs = sample.indices, np.log2(abs(sample.data))
    counts = np.bincount(columns)
    used = np.flatnonzero(counts)
    if len(used) == 0:
        return used
    magnitudes = np.exp2(np.bincount(columns, logs)[used] / counts[used])  # Geometric means.
    is_large = magnitudes > _LEAST_RATIO * np.median(magnitudes)
    is_large &= counts[used] > _LEAST_SHARE * sample.shape[0]
    by_size = np.argsort(-magnitudes[is_large])
    return used[is_large][by_size][:_MOST_COLUMNS]


def split(cloud: Cloud, columns: Int[np.ndarray, "large"]) -> Parts:
    if len(columns) == 0:
        return Parts(np.zeros((len(cloud), 0)), cloud)
    stored = cloud.source.read(cloud.ids)[:, columns]
    large = stored.toarray().astype(np.float64) * cloud.scale
    values = cloud.values.copy()
    values.data[np.isin(values.indices, columns)] = 0
    values.eliminate_zeros()
    lengths = row_lengths(values).astype(np.float32)
    return Parts(large, dataclasses.replace(cloud, values=values, lengths=lengths))
