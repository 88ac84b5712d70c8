"""How alike two representations of the same items are: linearly, or by their neighbours."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels import hsic, rows
from lidjax.kernels.backend import is_traced
from lidjax.kernels.neighbors import knn
from lidjax.kernels.ranks import neighbor_ranks
from lidjax.kernels.sharding import on_any_mesh
from lidjax.measures.layers import layer_rows, map_layers
from lidjax.measures.lid import check_enough_rows

_MAX_DENSE_VALUES = 2**28


@on_any_mesh
def cka(a: Any, b: Any, *, mask: Any = None, pool: str | None = None) -> Any:
    """Linear centred kernel alignment (Kornblith et al., 2019), without the bias of few rows.

        HSIC(a, b) / √(HSIC(a, a) HSIC(b, b))

    HSIC is the unbiased estimator of Song et al. (2012), as in Nguyen et al. (2021). The value is
    1 if `b` is `a` rotated, scaled and shifted. If they are unrelated it is about 0, however few
    the rows, and may be negative. It is 0 if either has collapsed, so that all its rows, or all
    but one, are equal. The gradient is finite there too.

    The time grows as rows × columns × the smaller of the two, and the memory as the input does.
    Sparse rows are made dense, without their empty columns.

    Args:
        a: Activations, or a pytree of layers, as in `by_layer`.
        b: One array of other activations of the same items, in the same order.
        mask: [batch, tokens] or [batch], as in `by_layer`. At least four rows must remain. If a
            traced mask leaves fewer, the value is NaN.
        pool: As in `by_layer`.

    Returns:
        A scalar, or one for each layer of `a`.

    Example:
        >>> import lidjax
        >>> import numpy as np
        >>> a, unrelated = np.random.default_rng(0).normal(size=(2, 200, 100))
        >>> found = lidjax.cka([3 * a[:, ::-1] + 1, unrelated], a)
        >>> [round(abs(float(value)), 1) for value in found]
        [1.0, 0.0]
    """
    b, row_mask = _checked_rows(b, "b", mask, pool)
    num_rows = len(row_mask) if is_traced(row_mask) else np.count_nonzero(np.asarray(row_mask))
    if num_rows < hsic.MIN_ROWS:
        raise InputError(
            f"CKA needs at least {hsic.MIN_ROWS} rows besides any padding, but has {num_rows}. "
            "Give more items."
        )

    def dense_rows(x: Any, name: str) -> Float[Array, "rows columns"]:
        x = _dense(rows.without_empty_columns(x), name)
        return rows.as_dense(rows.as_rows(*rows.shifted_to_origin(x, mask=row_mask)))

    def alignment_with(layer: Any) -> Float[Array, ""]:
        layer = dense_rows(_rows_matching(layer, b, mask, pool), "a")
        return hsic.normalized_hsic(layer, b, row_mask)

    b = dense_rows(b, "b")
    return map_layers(alignment_with, a)


@on_any_mesh
def neighborhood_overlap(
    a: Any,
    b: Any,
    k: int = 30,
    *,
    mask: Any = None,
    pool: str | None = None,
    metric: str = "euclidean",
) -> Any:
    """The share of a row's k neighbours in `a` that it also has in `b` (Doimo et al., 2020).

        mean_i |neighbours of i in a ∩ neighbours of i in b| / k

    It is 1 if the neighbourhoods are the same, and about k / rows if they are unrelated. Where
    several rows tie for the k-th place, any of them may be taken.

    Args:
        a: Activations, or a pytree of layers, as in `by_layer`.
        b: One array of other activations of the same items, in the same order.
        k: The number of neighbours.
        mask: [batch, tokens] or [batch], as in `by_layer`.
        pool: As in `by_layer`.
        metric: "euclidean", "cosine" or "jaccard", as in `knn`.

    Returns:
        A scalar, or one for each layer of `a`.

    Example:
        >>> import lidjax
        >>> import numpy as np
        >>> a = np.array([[0.0], [1.0], [3.0], [7.0]])
        >>> b = np.array([[0.0], [1.0], [6.0], [7.0]])
        >>> float(lidjax.neighborhood_overlap(a, b, k=1))
        0.75
    """
    check_choice("metric", metric, ("euclidean", "cosine", "jaccard"))
    b, row_mask = _checked_rows(b, "b", mask, pool)
    _check_k(k, b, row_mask)
    in_b = knn(b, k, mask=row_mask, metric=metric).indices

    def overlap_with(layer: Any) -> Float[Array, ""]:
        layer = _rows_matching(layer, b, mask, pool)
        return _overlap(knn(layer, k, mask=row_mask, metric=metric).indices, in_b)

    return map_layers(overlap_with, a)


@on_any_mesh
def information_imbalance(
    a: Any,
    b: Any,
    k: int = 1,
    *,
    mask: Any = None,
    pool: str | None = None,
    metric: str = "euclidean",
) -> Any:
    """How poorly the distances in `a` predict those in `b` (Glielmo et al., 2022).

        Δ(a → b) = (2 / rows) × the mean rank, in b, of each row's k nearest neighbours in a

    It is near 0 if `a` holds all that `b` does, and near 1 if it says nothing about `b`. It is not
    symmetric: swap the two for the other direction. Equal distances in `b` share their mean rank.
    Rounding moves the result by at most 0.001. The time grows as rows² × the columns of `b`.

    Args:
        a: Activations, or a pytree of layers, as in `by_layer`.
        b: One array of other activations of the same items, in the same order.
        k: The number of neighbours in `a`.
        mask: [batch, tokens] or [batch], as in `by_layer`.
        pool: As in `by_layer`.
        metric: "euclidean" or "cosine", as in `knn`.

    Returns:
        A scalar, or one for each layer of `a`.

    Example:
        >>> import lidjax
        >>> import numpy as np
        >>> a = np.array([[0.0], [1.0], [3.0], [7.0]])
        >>> b = np.array([[0.0], [1.0], [6.0], [7.0]])
        >>> float(lidjax.information_imbalance(a, b))
        0.625
    """
    check_choice("metric", metric, ("euclidean", "cosine"))
    b, row_mask = _checked_rows(b, "b", mask, pool)
    _check_k(k, b, row_mask)
    b = _dense(b, "b")
    if metric == "euclidean":
        (b,) = rows.shifted_to_origin(b, mask=row_mask)
    b, used = _points(rows.as_rows(b), row_mask, cosine=metric == "cosine")

    def imbalance_from(layer: Any) -> Float[Array, ""]:
        layer = _rows_matching(layer, b, mask, pool)
        return _imbalance(knn(layer, k, mask=used, metric=metric).indices, b)

    return map_layers(imbalance_from, a)


def _check_k(k: int, x: Any, mask: Any) -> None:
    check_count("k", k)
    check_enough_rows(x, k, k, mask)


def _checked_rows(layer: Any, name: str, mask: Any, pool: str | None) -> tuple[Any, Any]:
    if not hasattr(layer, "shape"):
        raise InputError(
            f"{name} must be one array, not a {type(layer).__name__}. Only a may hold many layers."
        )
    x, row_mask = layer_rows(layer, mask, pool)
    return rows.checked_rows(x, name, row_mask), rows.checked_mask(row_mask, x.shape[0])


def _rows_matching(layer: Any, b: Any, mask: Any, pool: str | None) -> Any:
    x, _ = _checked_rows(layer, "a", mask, pool)
    if x.shape[0] != b.shape[0]:
        raise InputError(
            f"a has {x.shape[0]} rows, but b has {b.shape[0]}. Give the same items in both, "
            "and pass `pool` if only one of them has tokens."
        )
    return x


def _dense(x: Any, name: str) -> Any:
    if not (sparse.issparse(x) or hasattr(x, "todense")):
        return x
    if math.prod(x.shape) > _MAX_DENSE_VALUES:
        raise InputError(
            f"A sparse {name} is made dense, and may have at most {_MAX_DENSE_VALUES:,} cells, but "
            f"would have shape {x.shape}. Use fewer rows, or neighborhood_overlap."
        )
    if not sparse.issparse(x):
        return x.todense()
    return x.astype(np.promote_types(x.dtype, np.float32)).toarray()


@functools.partial(jax.jit, static_argnames="cosine")
def _points(
    x: Float[Array, "rows columns"], mask: Bool[Array, "rows"], cosine: bool
) -> tuple[Float[Array, "rows columns"], Bool[Array, "rows"]]:
    """Rows whose Euclidean distances are the metric's, and which of them have a distance."""
    used = mask & jnp.isfinite(x).all(axis=1)
    if not cosine:
        return x, used
    x /= jnp.abs(x).max(axis=1, keepdims=True)  # So that no square overflows.
    x /= jnp.linalg.norm(x, axis=1, keepdims=True)
    return x, used & jnp.isfinite(x).all(axis=1)


@jax.jit
def _overlap(in_a: Int[Array, "rows k"], in_b: Int[Array, "rows k"]) -> Float[Array, ""]:
    num_rows, k = in_a.shape
    both = jnp.sort(jnp.hstack([in_a, in_b]), axis=1)
    num_shared = (both[:, 1:] == both[:, :-1]).sum(axis=1)
    return num_shared.mean(where=both[:, -1] < num_rows) / k  # A padding row has no neighbours.


@jax.jit
def _imbalance(in_a: Int[Array, "rows k"], b: Float[Array, "rows columns"]) -> Float[Array, ""]:
    used = in_a[:, -1] < len(b)  # The search gave no neighbours to any row that is out of use.
    mean_rank = neighbor_ranks(b, in_a, used).mean(axis=1).mean(where=used)
    return 2 * mean_rank / used.sum()
