"""RLID as a term of a loss (Eq. 5 of the LID paper)."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels import rows
from lidjax.kernels.neighbors import knn
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.estimate import masked_mean
from lidjax.measures.estimators import mean_log_ratio, reciprocal
from lidjax.measures.lid import check_enough_rows, neighbors_needed

FORMS = ("harmonic", "equation", "published", "log")

_NEAREST = 1e-20  # The gradient grows as 1 / distance, and below this could overflow float32.


def rlid_penalty(
    h: Any,
    k: int = 4,
    *,
    mask: Any = None,
    form: str = "harmonic",
    key: PRNGKeyArray | None = None,
    num_queries: int | None = None,
) -> Float[Array, ""]:
    """A differentiable RLID of the rows of `h`, to add to a loss.

    The value and the gradient are finite for any finite `h`, and both are 0 if no row is valid.

    Args:
        h: [rows, columns], usually a model's last hidden layer.
        k: As in `lid`.
        mask: [rows], False for rows to leave out, such as padding.
        form: With m as in `lid`: "harmonic" is 1 / mean(m); "equation" is mean(1 / m), the
            paper's formula, whose gradient is huge near ties; "published" is 1 / mean(S), without
            the clipping; "log" is -mean(log m).
        key: Draws the queries.
        num_queries: Use only this many rows, drawn without replacement. Their neighbours still
            come from all rows.
    """
    check_choice("form", form, FORMS)
    count = neighbors_needed(k, form)
    check_enough_rows(h, k, count, None)
    h = rows.checked_rows(h, "h", mask)
    mask = rows.checked_mask(mask, h.shape[0])
    if num_queries is not None:
        check_count("num_queries", num_queries)
        if key is None:
            raise InputError("num_queries draws rows at random, so it needs a `key`. Pass one.")
    if num_queries is None or num_queries >= h.shape[0]:
        return _penalty(knn(h, count, mask=mask, skip_copies=True).distances, mask, form)
    h = rows.as_rows(*rows.shifted_to_origin(h, mask=mask))
    if isinstance(h, SparseMatrix):
        raise InputError("num_queries needs a dense h. Make it dense, or leave num_queries out.")
    return _sampled_penalty(h, mask, key, count, form, num_queries)


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def _sampled_penalty(
    h: Array, mask: Array, key: PRNGKeyArray, count: int, form: str, num_queries: int
) -> Float[Array, ""]:
    priority = jnp.where(mask, jax.random.uniform(key, mask.shape, jnp.float32), -1)
    drawn = jax.lax.top_k(priority, num_queries)[1]
    neighbors = knn(h, count, queries=h[drawn], mask=mask, skip_copies=True)
    return _penalty(neighbors.distances, mask[drawn], form)


@functools.partial(jax.jit, static_argnums=2)
def _penalty(
    distances: Float[Array, "queries neighbors"], used: Bool[Array, "queries"], form: str
) -> Float[Array, ""]:
    m, complete = mean_log_ratio(jnp.where(used[:, None] & (distances > _NEAREST), distances, 0))
    valid = m > 0
    if form == "equation":
        return masked_mean(reciprocal(m, 0), valid)
    if form == "log":
        return masked_mean(-jnp.log(jnp.where(valid, m, 1)), valid)
    terms = distances.shape[1] - 1 if form == "published" else 1
    return reciprocal(terms * masked_mean(m, complete), 0)
