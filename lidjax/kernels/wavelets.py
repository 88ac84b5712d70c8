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
_HEADROOM = 1.05  # Lanczos approaches λmax from below, and the series diverges past its interval.


def heat_coefficients(time: float, tolerance: float) -> Float[np.ndarray, "terms"]:
    """The shortest Chebyshev series within `tolerance` of exp(−time (1 − x)) on [−1, 1].

        c_k = 2 exp(−time) I_k(time), and half of that for k = 0

    The c_k are positive and sum to 1, so the error is the sum of those left out. They fall like
    exp(−k² / 2 time), so the order grows only as √time.
    """
    orders = np.arange(int(10 * np.sqrt(time)) + 20)
    coefficients = np.where(orders > 0, 2, 1) * special.ive(orders, time)
    tails = np.cumsum(coefficients[::-1])[::-1]
    return coefficients[tails > tolerance].astype(np.float32)


def chebyshev(operator: Operator, coefficients: Float[np.ndarray, "terms"], z: Block) -> Block:
    """Σ_k c_k T_k(X) z for an operator X with its spectrum in [−1, 1], by Clenshaw's recurrence."""

    def step(sums: tuple[Block, Block], c: ArrayLike) -> tuple[tuple[Block, Block], None]:
        last, before = sums
        return (c * z + 2 * operator(last) - before, last), None

    nothing = jnp.zeros_like(z)
    # In pairs of steps the two sums return to their own buffers, and nothing is copied.
    (last, before), _ = jax.lax.scan(step, (nothing, nothing), coefficients[:0:-1], unroll=2)
    return coefficients[0] * z + operator(last) - before


def largest_eigenvalues(operator: Operator, start: Block) -> Float[Array, "sources"]:
    """Of each column's symmetric operator, by Lanczos' method. A column of zeros gives 0."""

    def unit(z: Block) -> tuple[Block, Array]:
        length = jnp.linalg.norm(z, axis=0, keepdims=True)
        return z / jnp.where(length > 0, length, 1), length

    def step(state: tuple[Block, Block], _: None) -> tuple[tuple[Block, Block], tuple[Array, ...]]:
        residual, previous = state
        q, beta = unit(residual)
        z = operator(q) - beta * previous
        alpha = (q * z).sum(axis=0, keepdims=True)
        return (z - alpha * q, q), (alpha[0], beta[0])

    def top(alphas: Array, betas: Array) -> Array:
        # By bisection: batched LAPACK calls from several threads can deadlock XLA's pool.
        last = (_LANCZOS_STEPS - 1,) * 2
        return eigh_tridiagonal(
            alphas, betas[1:], eigvals_only=True, select="i", select_range=last
        )[0]

    _, tridiagonals = jax.lax.scan(step, (start, jnp.zeros_like(start)), length=_LANCZOS_STEPS)
    return jax.vmap(top, in_axes=1)(*tridiagonals)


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

    # The top eigenvector sits on the hubs. The noise breaks any symmetry that would hide it.
    noise = jax.random.uniform(jax.random.key(0), (len(mask), 1), mask.dtype, -1, 1)
    start = degrees**2 * (noise + jnp.sign(noise))
    largest = jnp.maximum(largest_eigenvalues(laplacian, start), 1)[None]  # L = 0 without edges.
    shrink = 2 / (_HEADROOM * largest)
    coefficients = heat_coefficients(scale * _HEADROOM / 2, tolerance=1e-4)
    heat = chebyshev(lambda z: z - shrink * laplacian(z), coefficients, impulses)
    # Diffusion conserves heat, so what truncation and rounding lost can be put back.
    lost = (impulses - heat).sum(axis=0, keepdims=True)
    return heat + mask * lost / jnp.maximum(mask.sum(axis=0, keepdims=True), 1)


def characteristic(
    wavelets: Block, sizes: Float[Array, "sources"], spacing: float, points: int
) -> Float[Array, "sources 2*points"]:
    """[Re φ ‖ Im φ] for each column ψ, at s = 0, spacing, 2 spacing, ...

        φ(s) = 1 + Σ_u (exp(i s ψ_u) − 1) / size

    This is the mean of exp(i s ψ_u) over `size` nodes, among which are all with ψ_u ≠ 0. Leaving
    the ones out of the sum keeps the digits of small ψ_u, and makes padding harmless. Each
    point follows from the one before by a rotation, which is cheaper than a sine.
    """
    angles = spacing * wavelets
    a, b = -2 * jnp.sin(angles / 2) ** 2, jnp.sin(angles)  # exp(i angles) = 1 + a + ib

    def rotate(term: tuple[Block, Block], _: None) -> tuple[tuple[Block, Block], tuple[Array, ...]]:
        x, y = term
        return (x + a + x * a - y * b, y + b + x * b + y * a), (x.sum(axis=0), y.sum(axis=0))

    nothing = jnp.zeros_like(angles)
    _, (real, imaginary) = jax.lax.scan(rotate, (nothing, nothing), length=points, unroll=2)
    return jnp.hstack([1 + real.T / sizes[:, None], imaginary.T / sizes[:, None]])
