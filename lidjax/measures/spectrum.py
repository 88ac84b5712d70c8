"""What the singular values of some rows say about their collapse."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from lidjax.data.limits import check_size
from lidjax.kernels import rows
from lidjax.kernels.backend import loop_instead_of_vmap_on_cpu
from lidjax.kernels.sharding import on_any_mesh
from lidjax.measures.host import library_of

Matrix = Float[Array, "rows columns"]
SingularValues = Float[Array, "values"]

# NumPy's tolerance grows with the rows, and in float32 would reach a tenth at a million of them.
_MOST_ROUNDING_STEPS = 1024
# The places of the eigenvalues to which α-ReQ's code fits the power law.
_FIRST_FITTED, _LAST_FITTED = 4, 100
_FEWEST_FOR_SKIPPING = 10


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Spectrum:
    """Four summaries of the singular values σ_1 ≥ σ_2 ≥ … of some rows.

    Attributes:
        effective_rank: RankMe (Garrido et al., 2023): exp(−Σ p_i log p_i), where p = σ / Σσ. The
            rows are not centred. It is 1 if all lie on one line through 0, and 0 if all are zero.
            RankMe adds 1e-7 to each p_i, only to keep the logarithms finite, and this does not.
        numerical_rank: How many σ_i exceed the rounding, σ_1 × ε × min(max(rows, columns), 1024).
            ε is that of float32, unless JAX computes in float64. The rows are not centred.
        anisotropy: The share of the variance in its largest direction, σ_1² / Σσ² (Razzhigaev et
            al., 2024). The rows are centred. NaN if all are the same.
        alpha: The exponent of the power law σ_i² ∝ i^−α (α-ReQ; Agrawal et al., 2022). As in its
            authors' code, the rows are centred, and a line is fitted to the logarithms for i from
            4 to 100, with weights 1 / i. Only values above the rounding count. If there are fewer
            than ten, the fit starts at i = 1, and if fewer than two, it is NaN.

    >>> import lidjax, numpy as np
    >>> found = lidjax.spectrum(np.outer([1.0, 2.0, 4.0], [1.0, -1.0]))
    >>> int(found.numerical_rank), round(float(found.anisotropy), 3)
    (1, 1.0)
    """

    effective_rank: Float[Array, ""]
    numerical_rank: Int[Array, ""]
    anisotropy: Float[Array, ""]
    alpha: Float[Array, ""]


@on_any_mesh
def spectrum(x: Any, *, mask: Any = None) -> Spectrum:
    """The effective rank of some rows, and three other signs of collapse. See `Spectrum`.

    It works under `jit` and `vmap`, and in `by_layer`. The effective rank has a finite gradient,
    also on rows that have collapsed. Unlike `dimension`, it sees only linear structure.

    Args:
        x: [rows, columns]. Sparse rows are made dense, without their empty columns.
        mask: False for each row to leave out, such as padding.

    >>> import lidjax, numpy as np
    >>> x = np.array([[1.0, 0.0], [0.0, 1.0], [9.0, 9.0]])
    >>> found = lidjax.spectrum(x, mask=np.array([True, True, False]))
    >>> round(float(found.effective_rank), 3)
    2.0
    """
    x = rows.checked_rows(x, mask=mask)
    num_columns = x.shape[1]
    x = rows.without_empty_columns(x)
    check_size("values", x.shape[0] * x.shape[1])
    mask = rows.checked_mask(mask, x.shape[0])
    (shifted,) = rows.shifted_to_origin(x, mask=mask)  # Centring would come too late for float64.
    shifted = None if shifted is x else rows.as_rows(shifted)
    return _spectrum(rows.as_rows(x), shifted, mask, num_columns)


def effective_rank(x: Matrix) -> Float[Array, ""]:
    """`spectrum(x).effective_rank` of dense rows, without the rest."""
    return exponential_of_entropy(_singular_values(x))


def exponential_of_entropy(values: Any) -> Float[Array, ""]:
    """The effective rank, from the singular values. It runs in NumPy too."""
    xp = library_of(values)
    total = values.sum()
    shares = values / xp.where(total == 0, 1, total)
    entropy = -(shares * xp.log(xp.where(shares > 0, shares, 1))).sum()
    return xp.where(total == 0, 0, xp.exp(entropy))


@jax.jit
def _spectrum(
    x: rows.Rows, shifted: Matrix | None, mask: Bool[Array, "rows"], num_columns: int
) -> Spectrum:
    dense = jnp.where(mask[:, None], rows.as_dense(x), 0)
    plain = _singular_values(dense)
    centered = _singular_values(_centered(dense if shifted is None else shifted, mask))
    steps = jnp.clip(mask.sum(), min=num_columns).clip(max=_MOST_ROUNDING_STEPS)
    rounding = steps * jnp.finfo(dense.dtype).eps
    # Where the two are undefined, their NaN must not reach the effective rank's gradient.
    variances = jnp.square(jax.lax.stop_gradient(centered))
    return Spectrum(
        effective_rank=exponential_of_entropy(plain),
        numerical_rank=(plain > rounding * plain[0]).sum(),
        anisotropy=variances[0] / variances.sum(),
        alpha=_power_law_exponent(variances, centered > rounding * centered[0]),
    )


def _centered(x: Matrix, mask: Bool[Array, "rows"]) -> Matrix:
    """Subtracting one of the rows first makes equal rows exactly zero."""
    differences = jnp.where(mask[:, None], x - x[mask.argmax()], 0)
    mean = differences.sum(axis=0) / jnp.maximum(mask.sum(), 1)
    return jnp.where(mask[:, None], differences - mean, 0)


def _singular_values(x: Matrix) -> SingularValues:
    """Descending, and in a unit in which their squares neither vanish nor overflow."""
    largest = jax.lax.stop_gradient(abs(x).max())
    return _decomposed_in_turn(x / jnp.where(largest == 0, 1, largest))


@jax.custom_jvp
def _decomposed_in_turn(x: Matrix) -> SingularValues:
    """On a CPU, two batched calls of LAPACK can wait for each other forever."""
    return loop_instead_of_vmap_on_cpu(lambda: jnp.linalg.svd(x, compute_uv=False))


@_decomposed_in_turn.defjvp
def _with_derivative(primals: tuple[Matrix], tangents: tuple[Matrix]) -> tuple[Array, Array]:
    """dσ_i = u_iᵀ dX v_i. JAX cannot take that loop's derivative by itself."""
    x = jax.lax.stop_gradient(primals[0])
    u, values, vt = loop_instead_of_vmap_on_cpu(lambda: jnp.linalg.svd(x, full_matrices=False))
    return values, jnp.einsum("ri,rc,ic->i", u, tangents[0], vt, precision="highest")


def _power_law_exponent(variances: Array, is_real: Bool[Array, "values"]) -> Float[Array, ""]:
    """Minus the slope of the weighted least-squares line through (log i, log variances_i)."""
    places = jnp.arange(1, len(variances) + 1, dtype=variances.dtype)
    first = jnp.where(is_real.sum() < _FEWEST_FOR_SKIPPING, 1, _FIRST_FITTED)
    is_fitted = is_real & (places >= first) & (places <= _LAST_FITTED)
    weights = jnp.where(is_fitted, 1 / places, 0)
    offsets = jnp.log(places) - jnp.average(jnp.log(places), weights=weights)
    heights = jnp.log(jnp.where(is_fitted, variances / variances[first - 1], 1))
    return -(weights * offsets * heights).sum() / (weights * jnp.square(offsets)).sum()
