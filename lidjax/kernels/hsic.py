"""The unbiased HSIC of two linear kernels (Song et al., 2012), without their Gram matrices.

With K = AAᵀ and L = BBᵀ, both without their diagonals, and n rows:

    n (n − 3) HSIC = Σ K_ij L_ij + (Σ K_ij)(Σ L_ij) / ((n − 1)(n − 2)) − 2 (K1)·(L1) / (n − 2)

Over all pairs, the first sum is ‖AᵀB‖² less the diagonal's share. But if a row lies far from the
others, that share is so large that float32 loses the difference. So the farthest few rows are
paired with the others one by one. If the rows are wide, all of them are, since that is cheaper.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

Matrix = Float[Array, "rows _"]
Mask = Bool[Array, "rows"]
# Σ K_ij L_ij for each choice of K and L among the two kernels, and each kernel's sums by row.
Sums = tuple[Float[Array, "2 2"], Float[Array, "summed 2"]]

MIN_ROWS = 4
_MOST_FAR_ROWS = 16
_ROWS_AT_ONCE = 256
_ROUNDING_STEPS = 16


@jax.jit
def normalized_hsic(a: Matrix, b: Matrix, mask: Mask) -> Float[Array, ""]:
    """HSIC(a, b) / √(HSIC(a, a) HSIC(b, b)). It is 0 if a divisor is, and NaN for too few rows."""
    with jax.default_matmul_precision("highest"):
        products, row_sums = _kernel_sums(a, b, mask)
        n = jnp.maximum(mask.sum(), MIN_ROWS).astype(products.dtype)
        totals = row_sums.sum(axis=0)
        hsic = products + jnp.outer(totals, totals) / ((n - 1) * (n - 2))
        hsic -= 2 * row_sums.T @ row_sums / (n - 2)

    rounding = _ROUNDING_STEPS * jnp.finfo(hsic.dtype).eps * products.diagonal()
    is_collapsed = hsic.diagonal() <= abs(rounding)
    norms = jnp.sqrt(jnp.where(is_collapsed, 1, hsic.diagonal()))
    value = jnp.where(is_collapsed.any(), 0, hsic[0, 1] / norms[0] / norms[1])
    return jnp.where(mask.sum() < MIN_ROWS, jnp.nan, value.clip(-1, 1))


def _kernel_sums(a: Matrix, b: Matrix, mask: Mask) -> Sums:
    num_rows, widths = len(mask), (a.shape[1], b.shape[1])
    a, b = jnp.where(mask[:, None], a, 0), jnp.where(mask[:, None], b, 0)
    remoteness = jnp.where(mask, _remoteness(a, mask) + _remoteness(b, mask), -1)
    far = jax.lax.top_k(remoteness, min(_MOST_FAR_ROWS, num_rows // MIN_ROWS))[1]
    is_near = mask.at[far].set(False)
    central = jnp.where(mask, remoteness, jnp.inf).argmin()
    a, b = _centered(a, central, is_near, mask), _centered(b, central, is_near, mask)

    cost_by_columns = widths[0] ** 2 + widths[0] * widths[1] + widths[1] ** 2
    if num_rows * sum(widths) < cost_by_columns:
        return _sums_by_rows(a, b, jnp.arange(num_rows), jnp.zeros_like(mask))
    near_products, row_sums = _sums_by_columns(a, b, is_near)
    far_products, far_row_sums = _sums_by_rows(a, b, far, is_near)
    return near_products + far_products, row_sums.at[far].set(far_row_sums)


def _remoteness(x: Matrix, mask: Mask) -> Float[Array, "rows"]:
    """Each row's squared distance from the mean, where the farthest has 1."""
    x = _scaled_to_one(jax.lax.stop_gradient(x))
    return _scaled_to_one(jnp.where(mask, jnp.square(x - _mean(x, mask)).sum(axis=1), 0))


def _centered(x: Matrix, central: Int[Array, ""], is_near: Mask, mask: Mask) -> Matrix:
    """Any centre gives the same HSIC, and this one keeps the most digits.

    Subtracting one of the rows first removes an offset exactly, and makes equal rows zero.
    """
    differences = _scaled_to_one(jnp.where(mask[:, None], x - x[central], 0))
    return jnp.where(mask[:, None], differences - _mean(differences, is_near), 0)


def _sums_by_columns(a: Matrix, b: Matrix, is_near: Mask) -> Sums:
    """The products over pairs of near rows, and the sums of every row."""
    squares = jnp.stack([jnp.square(x).sum(axis=1) for x in (a, b)], axis=1)
    row_sums = jnp.stack([x @ x.sum(axis=0) for x in (a, b)], axis=1) - squares
    a, b, squares = (jnp.where(is_near[:, None], x, 0) for x in (a, b, squares))
    aa, ab, bb = (jnp.square(x.T @ y).sum() for x, y in ((a, a), (a, b), (b, b)))
    return jnp.array([[aa, ab], [ab, bb]]) - squares.T @ squares, row_sums


def _sums_by_rows(a: Matrix, b: Matrix, listed: Int[Array, "listed"], is_unlisted: Mask) -> Sums:
    """The products over pairs that have a listed row, and the sums of the listed rows."""
    counts = jnp.where(is_unlisted, 2, 1)  # Such a pair is met in only one of its two orders.

    @jax.checkpoint
    def of_row(row: Int[Array, ""]) -> tuple[Array, Array]:
        kernels = jnp.stack([a @ a[row], b @ b[row]], axis=1)
        kernels = jnp.where(jnp.arange(len(a))[:, None] == row, 0, kernels)
        products = counts[:, None, None] * kernels[:, :, None] * kernels[:, None, :]
        return products.sum(axis=0), kernels.sum(axis=0)

    products, row_sums = jax.lax.map(of_row, listed, batch_size=_ROWS_AT_ONCE)
    return products.sum(axis=0), row_sums


def _mean(x: Matrix, mask: Mask) -> Float[Array, "1 columns"]:
    return x.sum(axis=0, where=mask[:, None], keepdims=True) / jnp.maximum(mask.sum(), 1)


def _scaled_to_one(x: Array) -> Array:
    """So that no square overflows or vanishes."""
    largest = jax.lax.stop_gradient(abs(x).max())
    return x / jnp.where(largest == 0, 1, largest)
