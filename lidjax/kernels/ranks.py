"""Where given rows come in each row's order of neighbours, without a rows × rows matrix."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from lidjax.kernels.neighbors.rounding import unrelated_errors

_DISTANCES_PER_BATCH = 2**21
_MAX_DOUBTFUL_SHARE = 1e-3  # Of all rows. Counting them as ties moves a rank by half this share.

Counts = Int[Array, "targets"]


@jax.jit
def neighbor_ranks(
    x: Float[Array, "rows columns"], targets: Int[Array, "rows targets"], used: Bool[Array, "rows"]
) -> Float[Array, "rows targets"]:
    """The rank of each target among the other rows in use, by distance. The nearest has rank 1.

    Rows at equal distances share the mean of their ranks. Squared distances come from a matrix
    product, and those within its rounding error of a target's count as ties. A row with too many
    of them is ranked again by exact differences. So a rank is off by at most rows / 2,000.
    """
    num_rows, num_columns = x.shape
    x = jnp.where(used[:, None], x, 0)
    x = jnp.ldexp(x, -jnp.frexp(jnp.abs(x).max())[1])  # Rescales exactly, so no square overflows.
    centered = x - x.sum(axis=0) / jnp.maximum(used.sum(), 1)
    squared_norms = jnp.square(centered).sum(axis=1)
    relative_error = unrelated_errors(num_columns) * jnp.finfo(x.dtype).eps

    def count(row: Array, squares: Array, errors: Array) -> tuple[Counts, Counts]:
        """For each target: how many rows are surely nearer, and how many others may tie."""
        is_other = (used & (jnp.arange(num_rows) != row))[None]
        lows, highs = squares - errors, squares + errors
        nearer = (is_other & (highs[None] < lows[targets[row], None])).sum(axis=1)
        not_farther = (is_other & (lows[None] <= highs[targets[row], None])).sum(axis=1)
        return nearer, not_farther - nearer - 1

    def count_by_products(row: Array) -> tuple[Counts, Counts]:
        norms = squared_norms + squared_norms[row]
        products = jnp.matmul(centered, centered[row], precision="highest")
        return count(row, norms - 2 * products, relative_error * norms)

    batch_size = max(_DISTANCES_PER_BATCH // (num_rows * targets.shape[1]), 16)
    nearer, tied = jax.lax.map(count_by_products, jnp.arange(num_rows), batch_size=batch_size)
    is_doubtful = used & (tied.max(axis=1) > _MAX_DOUBTFUL_SHARE * used.sum())
    doubtful_rows = jnp.flatnonzero(is_doubtful, size=num_rows)

    def rank_by_differences(index: Array, ranks: Array) -> Array:
        row = doubtful_rows[index]
        squares = jnp.square(x - x[row]).sum(axis=1)
        nearer, tied = count(row, squares, jnp.zeros_like(squares))
        return ranks.at[row].set(1 + nearer + tied / 2)

    return jax.lax.fori_loop(0, is_doubtful.sum(), rank_by_differences, 1 + nearer + tied / 2)
