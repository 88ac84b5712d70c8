"""GraphWave: heat wavelets on the whole graph."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.kernels.prepared import undirected_adjacency
from lidjax.kernels.reach.balls import checked_nodes
from lidjax.kernels.rows import refuse_traced
from lidjax.kernels.sparse import SparseMatrix
from lidjax.kernels.wavelets import characteristic, chebyshev, heat_coefficients
from lidjax.models.embeddings.blockwise import in_blocks

_ETAS = (0.95, 0.80)  # Each gives one scale.
_NUM_POINTS, _SPACING = 25, 100 / 24  # Where the characteristic function is evaluated.
_THRESHOLD = 1e-4  # Heat below this many times the uniform share, 1 / n, counts as 0.


def graphwave(graph: Any, nodes: Any = None) -> Float[np.ndarray, "nodes 100"]:
    """The distribution of the heat that each node sends to all others (Donnat et al., 2018).

    With L = I − D^-½ A D^-½ on n nodes, and τ = −ln η √(n / 2) for η = 0.95 and 0.80,

        ψ = exp(−τ L) e_v, with entries up to 1e-4 / n set to 0
        φ(s) = mean over all nodes u of exp(i s ψ_u), at 25 evenly spaced s from 0 to 100

    and row v is [Re φ ‖ Im φ] at the first scale, then at the second. The constants are those of
    the released code. Its Chebyshev order is always 30; ours follows τ, for an error under 1e-7.
    Wavelets are reduced block by block, so memory is linear in the graph's size, and time is
    proportional to n (n + edges).

    Args:
        graph: Loops, repeats and direction are ignored.
        nodes: Embed only these, which takes their share of the time.

    >>> import numpy as np
    >>> from lidjax import models
    >>> rows = models.graphwave(([0, 1], [1, 2]))  # The two ends of a path have the same role.
    >>> rows.shape, np.allclose(rows[0], rows[2], atol=1e-4)
    ((3, 100), True)
    """
    refuse_traced("graphwave", graph, nodes)
    adjacency = undirected_adjacency(graph)
    matrix, num_nodes = adjacency.matrix, adjacency.matrix.shape[0]
    scale = jax.lax.rsqrt(jnp.maximum(adjacency.degrees(), 1))
    values = matrix.values * scale[matrix.rows] * scale[matrix.columns]
    normalized = jax.device_put(matrix.with_values(values))
    nodes = np.arange(num_nodes) if nodes is None else checked_nodes(nodes, num_nodes)

    def embed(positions: Int[np.ndarray, "sources"]) -> Float[Array, "sources 100"]:
        return _block_embeddings(normalized, nodes[positions])

    return in_blocks(embed, np.arange(len(nodes)))


@jax.jit
def _block_embeddings(
    normalized: SparseMatrix, sources: Int[Array, "sources"]
) -> Float[Array, "sources 100"]:
    num_nodes = normalized.shape[0]
    impulses = jax.nn.one_hot(sources, num_nodes, dtype=jnp.float32, axis=0)

    def at_scale(eta: float) -> Float[Array, "sources 50"]:
        tau = -np.log(eta) * np.sqrt(num_nodes / 2)
        coefficients = heat_coefficients(tau, tolerance=1e-7)
        wavelets = chebyshev(lambda z: normalized @ z, coefficients, impulses)
        wavelets = jnp.where(wavelets > _THRESHOLD / num_nodes, wavelets, 0)
        return characteristic(wavelets, jnp.full(len(sources), num_nodes), _SPACING, _NUM_POINTS)

    return jnp.hstack([at_scale(eta) for eta in _ETAS])
