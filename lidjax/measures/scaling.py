"""The scaling that lets one learning rate and one weight decay suit any features.

Each column is divided by the typical size of its non-zeros. That removes its unit, but leaves a
column of zeros and ones as it is, so a rare word is not blown up as standardising would. A column
without zeros is first centred. Last, one factor gives the rows a typical length.

Weight decay restrains a model the more, the shorter its inputs are. So the rows are short where
there are few of them for each column, and a model would memorise them, and long where it needs
its freedom.
"""

import math
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from lidjax.kernels.rows import Rows, stored
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.host import library_of, without_gradient

# This collection of a model's variables holds a `ColumnScaling`, if the trainer has put it there.
SCALING = "scaling"

ColumnScaling = dict[str, Float[Array, "columns"]]  # The "shift" to subtract, and then a "factor".

_ROUNDING = 2.0**-22  # Values that differ by this share of their size are the same in float32.


def column_scaling(x: Rows) -> ColumnScaling:
    """The scaling of these features. It is the same in the dense and in the sparse layout."""
    values, num_rows = stored(x), x.shape[0]
    xp = library_of(values)
    values = without_gradient(values)

    def column_sums(terms: Any) -> Any:
        if not isinstance(x, SparseMatrix):
            return terms.sum(axis=0, dtype=float)
        if xp is np:
            return np.bincount(x.columns, terms, x.shape[1])
        return jax.ops.segment_sum(terms.astype(float), x.columns, x.shape[1])

    is_nonzero = values != 0
    nonzeros = column_sums(is_nonzero)

    def column_means(terms: Any) -> Any:
        """Over the places of the non-zeros."""
        return (column_sums(terms * is_nonzero) / xp.maximum(nonzeros, 1)).astype(values.dtype)

    def sizes_about(center: Any) -> Any:
        """Root mean squares, by way of a rough unit in which no square overflows."""
        deviations = (values - _per_value(center, x)) * is_nonzero
        rough = column_means(abs(deviations))
        unit = xp.where(rough > 0, rough, 1)
        return rough * xp.sqrt(column_means(xp.square(deviations / _per_value(unit, x))))

    mean = column_means(values)
    mean += column_means(values - _per_value(mean, x))  # The first sum of many values is inexact.
    spread = sizes_about(mean)
    # A constant column stays, as ones: from those a GCN can read the degrees.
    is_centered = (nonzeros == num_rows) & (spread > _ROUNDING * abs(mean))
    size = xp.where(is_centered, spread, xp.hypot(mean, spread))

    length_so_far = xp.sqrt(xp.maximum(nonzeros.sum(), 1) / num_rows)
    # A column of zeros teaches a model nothing, so a new value in it must change nothing.
    factor = row_length(*x.shape) / (length_so_far * xp.where(size > 0, size, xp.inf))
    return {"shift": xp.where(is_centered, mean, 0), "factor": factor.astype(values.dtype)}


def row_length(num_rows: int, num_columns: int) -> float:
    """The root mean square length of the scaled rows."""
    return min(max(math.sqrt(num_rows / num_columns) / 4, 1 / 3), 4)


def scaled(x: Rows, scaling: ColumnScaling) -> Rows:
    """The features as a model reads them."""
    values = stored(x)
    xp = library_of(x, scaling)
    shift, factor = (_per_value(xp.asarray(scaling[name]), x) for name in ("shift", "factor"))
    result = (values - shift) * factor
    if isinstance(x, SparseMatrix):
        return x.with_values(xp.where(values != 0, result, 0))  # Its padding holds zeros.
    return result


def _per_value(per_column: Any, x: Rows) -> Any:
    """Lines up a number for each column with the stored values."""
    return per_column[x.columns] if isinstance(x, SparseMatrix) else per_column[None]
