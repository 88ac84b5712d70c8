"""Heat wavelets and their characteristic functions, for a block of source nodes at once.

A block is a dense array with a column for each source. Each column may have its own operator.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import eigh_tridiagonal
from jaxtyping import Array, ArrayLike, Bool, Float
from scipy import special

from lidjax.kernels.sparse import SparseMatrix

Block = Float[Array, "nodes sources"]
Operator = Callable[[Block], Block]

_LANCZOS_STEPS = 20
# Lanczos' method underestimates λmax, and the series diverges outside its interval.
_EIGENVALUE_MARGIN = 1.05


def heat_coefficients(time: float, tolerance: float) -> Float[np.ndarray, "terms"]:
    """The shortest Chebyshev series within `tolerance` of exp(−time (1 − x)) on [−1, 1].

        c_k = 2 exp(−time) I_k(time), and half of that for k = 0

    The c_k are positive and sum to 1, so the error is the sum of those left out. They fall like
    exp(−k² / 2 time), so the order grows only as √time.
    """
    orders = np.arange(int(10 * np.sqrt(time)) + 20)
    coefficients = np.where(orders > 0, 2, 1) * special.ive(orders, time)
    error_if_cut = np.cumsum(coefficients[::-1])[::-1]
    return coefficients[error_if_cut > tolerance].astype(np.float32)


def chebyshev(operator: Operator, coefficients: Float[np.ndarray, "terms"], z: Block) -> Block:
    """Σ_k c_k T_k(X) z for an operator X with its spectrum in [−1, 1], by Clenshaw's recurrence."""

    def step(sums: tuple[Block, Block], c: ArrayLike) -> tuple[tuple[Block, Block], None]:
        current, previous = sums
        return (c * z + 2 * operator(current) - previous, current), None

    zeros = jnp.zeros_like(z)
    # After two steps both sums are back in their own buffers, so unrolling saves a copy.
    (current, previous), _ = jax.lax.scan(step, (zeros, zeros), coefficients[:0:-1], unroll=2)
    return coefficients[0] * z + operator(current) - previous


def largest_eigenvalues(operator: Operator, start: Block) -> Float[Array, "sources"]:
    """The largest eigenvalue of each column's symmetric operator, by Lanczos' method.

    A column of `start` that is all zeros gives 0.
    """

    def normalized(z: Block) -> tuple[Block, Array]:
        length = jnp.linalg.norm(z, axis=0, keepdims=True)
        return z / jnp.where(length > 0, length, 1), length

    def step(state: tuple[Block, Block], _: None) -> tuple[tuple[Block, Block], tuple[Array, ...]]:
        residual, previous = state
        q, beta = normalized(residual)
        z = operator(q) - beta * previous
        alpha = (q * z).sum(axis=0, keepdims=True)
        return (z - alpha * q, q), (alpha[0], beta[0])

    def largest_of_tridiagonal(alphas: Array, betas: Array) -> Array:
        # This uses bisection. Batched LAPACK calls from several threads can deadlock XLA's pool.
        last = (_LANCZOS_STEPS - 1,) * 2
        return eigh_tridiagonal(
            alphas, betas[1:], eigvals_only=True, select="i", select_range=last
        )[0]

    _, tridiagonals = jax.lax.scan(step, (start, jnp.zeros_like(start)), length=_LANCZOS_STEPS)
    return jax.vmap(largest_of_tridiagonal, in_axes=1)(*tridiagonals)


def subgraph_wavelets(
    adjacency: SparseMatrix, inside: Bool[Array, "nodes sources"], impulses: Block, scale: float
) -> Block:
    """exp(−scale L / λmax) z for each column z of `impulses`, on that column's own subgraph.

    L = D − A is the Laplacian of the subgraph induced by the column m of `inside`. No subgraph is
    built, since for a z that is zero outside it

        L z = m ⊙ (A m) ⊙ z − m ⊙ (A z)
    """
    mask = inside.astype(impulses.dtype)
    degrees = mask * (adjacency @ mask)

    def laplacian(z: Block) -> Block:
        return degrees * z - jnp.where(inside, adjacency @ z, 0)

    # The top eigenvector is concentrated on the hubs. Noise breaks any symmetry that would hide it.
    noise = jax.random.uniform(jax.random.key(0), (len(mask), 1), mask.dtype, -1, 1)
    start = degrees**2 * (noise + jnp.sign(noise))
    largest = jnp.maximum(largest_eigenvalues(laplacian, start), 1)[None]  # L = 0 without edges.
    to_unit_interval = 2 / (_EIGENVALUE_MARGIN * largest)
    coefficients = heat_coefficients(scale * _EIGENVALUE_MARGIN / 2, tolerance=1e-4)
    heat = chebyshev(lambda z: z - to_unit_interval * laplacian(z), coefficients, impulses)
    # Diffusion conserves heat, so what truncation and rounding lost can be put back.
    lost = (impulses - heat).sum(axis=0, keepdims=True)
    return heat + mask * lost / jnp.maximum(mask.sum(axis=0, keepdims=True), 1)


def characteristic(
    wavelets: Block, sizes: Float[Array, "sources"], spacing: float, points: int
) -> Float[Array, "sources 2*points"]:
    """[Re φ ‖ Im φ] for each column ψ, at s = 0, spacing, 2 spacing, ...

        φ(s) = 1 + Σ_u (exp(i s ψ_u) − 1) / size

    This is the mean of exp(i s ψ_u) over `size` nodes, which must include all those with ψ_u ≠ 0.
    Subtracting 1 inside the sum keeps the digits of small ψ_u, and makes padding harmless. Each
    point follows from the one before by a rotation, which is cheaper than a sine.
    """
    angles = spacing * wavelets
    # exp(i angles) = 1 + a + ib, and exp(i s ψ) = 1 + x + iy.
    a = -2 * jnp.sin(angles / 2) ** 2
    b = jnp.sin(angles)

    def rotate(term: tuple[Block, Block], _: None) -> tuple[tuple[Block, Block], tuple[Array, ...]]:
        x, y = term
        rotated = (x + a + x * a - y * b, y + b + x * b + y * a)
        return rotated, (x.sum(axis=0), y.sum(axis=0))

    zeros = jnp.zeros_like(angles)
    _, (real, imaginary) = jax.lax.scan(rotate, (zeros, zeros), length=points, unroll=2)
    return jnp.hstack([1 + real.T / sizes[:, None], imaginary.T / sizes[:, None]])
