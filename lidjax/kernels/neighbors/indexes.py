"""Rows that are checked once and, if they will be searched again and again, laid out once."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from scipy import sparse

from lidjax.data.arrays import is_jax_sparse
from lidjax.errors import InputError, check_choice
from lidjax.kernels import frames, rows
from lidjax.kernels.backend import blocks, is_traced
from lidjax.kernels.neighbors import choose, searcher, streaming

METRICS = ("euclidean", "cosine", "jaccard", "precomputed")
_USUAL_K = 5  # What `lid` asks for by default.


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, eq=False)
class Index(rows.CheckedRows):
    """What `index` returns. It goes wherever its rows do, and brings its mask and its metric.

    Under `jit` it stands for its rows alone: a traced search has no use for the layout.

    Attributes:
        matrix: The rows, as a NumPy, JAX or SciPy matrix.
        mask: False for the rows that are left out.
        shape: That of the rows.
        metric: The metric of every search.
        column_names: Those of a data frame, or None.

    >>> import lidjax
    >>> lidjax.index([[0.0], [1.0], [3.0]]).shape
    (3, 1)
    """

    column_names: frames.Names | None = dataclasses.field(default=None, repr=False)
    _searcher: searcher.Searcher | None = dataclasses.field(default=None, repr=False)

    def tree_flatten(self) -> tuple[tuple[Any, Any], tuple[str, Any]]:
        matrix = rows.as_rows(self.matrix) if sparse.issparse(self.matrix) else self.matrix
        return (matrix, self.mask), (self.metric, self.column_names)

    @classmethod
    def tree_unflatten(cls, static: tuple[str, Any], leaves: tuple[Any, Any]) -> "Index":
        return cls(*leaves, *static)


def index(x: Any, *, mask: Any = None, metric: str = "euclidean") -> Index:
    """Prepares rows for many searches. Pass the result in place of `x`, to `knn`, `lid` and others.

    A search spends much of its time on checking, converting and tiling the rows. An index does
    that once, which matters most for small batches of queries. It takes up to four times the
    memory of `x`, and refers to `x`, which must not change. On an accelerator, it checks the
    rows and keeps them there.

    Args:
        x: [rows, columns], dense or sparse.
        mask: [rows], False for rows to leave out.
        metric: As in `knn`.

    >>> import lidjax
    >>> points = lidjax.index([[0.0], [1.0], [3.0]])
    >>> lidjax.knn(points, 2, queries=[[2.5]]).indices.tolist()
    [[2, 1]]
    """
    checked = as_index(x, mask, metric)
    matrix, metric = checked.matrix, checked.metric
    dense = isinstance(matrix, np.ndarray | jax.Array) and metric in ("euclidean", "cosine")
    if checked._searcher or not dense:
        return checked
    if choose.stays_on_device([matrix, checked.mask]):
        return _on_device(checked)
    [source] = searcher.as_sources([matrix], checked.mask, metric)
    if len(source.used) == 0:
        return checked
    with jax.core.eval_context():
        converted = searcher.convert(source, source.used, metric)
        built = searcher.with_methods(converted, math.inf, _USUAL_K, "auto")
    return dataclasses.replace(checked, _searcher=built)


def _on_device(x: Index) -> Index:
    """Copies host rows to the device once, unless they would lose digits or need pieces."""
    if not isinstance(x.matrix, np.ndarray) or is_traced(x.mask):
        return x
    if rows.outgrows_float32(x.matrix) or streaming.outgrows(x.matrix, blocks().search_gb):
        return x
    with jax.core.eval_context():
        return dataclasses.replace(x, matrix=jax.device_put(x.matrix), mask=jax.device_put(x.mask))


def as_index(x: Any, mask: Any = None, metric: str = "euclidean") -> Index:
    """Checks the rows, unless they are an index already, and builds nothing.

    Start with this wherever `x` may be an index, and read the mask and the metric from the result.
    """
    check_choice("metric", metric, METRICS)
    if not isinstance(x, Index):
        if metric == "precomputed":
            matrix = _checked_table(x, "x", mask, mask)
        else:
            matrix = rows.checked_rows(x, "x", mask)
        mask = rows.checked_mask(mask, matrix.shape[0])
        return Index(matrix, mask, metric, frames.column_names(x))
    if metric not in ("euclidean", x.metric):
        raise InputError(
            f"The index was built for the {x.metric} metric, not for {metric}. Build another, or "
            "leave out `metric`."
        )
    if mask is None or mask is x.mask:
        return x
    return Index(x.matrix, rows.checked_mask(mask, x.shape[0]) & x.mask, x.metric, x.column_names)


def checked_queries(queries: Any, x: Index) -> Any:
    """The queries as a matrix. If they and `x` are both frames, in the order of `x`'s columns."""
    order = frames.matching_order(x.column_names, frames.column_names(queries))
    if order is not None:
        queries = rows.checked_rows(queries, "queries")[:, order]
    if x.metric == "precomputed":
        queries = _checked_table(queries, "queries", None, x.mask)
    else:
        queries = rows.checked_rows(queries, "queries")
    if queries.shape[1] != x.shape[1]:
        raise InputError(
            f"queries has {queries.shape[1]} columns, but x has {x.shape[1]}. They must match."
        )
    return queries


def _checked_table(table: Any, name: str, row_mask: Any, column_mask: Any) -> Any:
    """Checks a matrix of precomputed distances."""
    if sparse.issparse(table) or is_jax_sparse(table):
        raise InputError(
            f"Precomputed {name} must be dense, as an absent entry would read as distance 0. "
            "For the distances to a few neighbours, use lid_from_distances."
        )
    shape = np.shape(table)
    if name == "x" and len(shape) == 2 and shape[0] != shape[1]:
        raise InputError(f"Precomputed x must be square, but has shape {shape}.")
    if is_traced(table, column_mask):
        return rows.checked_rows(jax.numpy.asarray(table), name, row_mask)
    if not isinstance(table, jax.Array):
        table = frames.as_host_matrix(table, name)
    if column_mask is not None and shape[1:] == np.shape(column_mask):
        table = np.where(rows.checked_mask(column_mask, shape[1]), table, 0)
    table = rows.checked_rows(table, name, row_mask)
    negative = (np.asarray(table) < 0).any(axis=1) & rows.checked_mask(row_mask, shape[0])
    if negative.any():
        raise InputError(
            f"Row {negative.argmax()} of {name} holds a negative distance. Correct it."
        )
    return table
