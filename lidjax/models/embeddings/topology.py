"""CS-GNN's topology features: heat wavelets on each node's own neighbourhood."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from lidjax.data.graph import as_graph
from lidjax.data.transforms import simple_adjacency
from lidjax.errors import InputError, check_count
from lidjax.kernels.rows import refuse_traced
from lidjax.kernels.sparse import SparseMatrix
from lidjax.kernels.wavelets import characteristic, subgraph_wavelets
from lidjax.models.embeddings.blockwise import in_blocks

_NUM_POINTS, _SPACING = 32, 20.0  # Where the characteristic function is evaluated.
_MARGIN = 1.01  # The released code overstates λmax by this factor.


def topology_features(
    graph: Any, *, hops: int = 2, scale: float = 1000.0
) -> Float[np.ndarray, "nodes 64"]:
    """How heat spreads from each node over the subgraph within `hops` of it (Hou et al., 2020).

    With L = D − A the Laplacian of v's subgraph, and λmax its largest eigenvalue,

        ψ = exp(−scale L / (1.01 λmax)) e_v
        φ(s) = mean over the subgraph's nodes u of exp(i s ψ_u),  s = 0, 20, ..., 620

    and row v is [Re φ ‖ Im φ], not standardised. The constants are those of the released code.
    That code shares one subgraph among a random batch of nodes; here, as in the paper, each node
    has its own.

    Args:
        graph: Loops, repeats and direction are ignored.
        hops: The radius of each subgraph.
        scale: How long the heat spreads. At the released 1000, ψ is all but uniform unless the
            subgraph has a large hub, so that the features mostly encode its number of nodes.
            Around 10 they show its shape as well.

    >>> import numpy as np
    >>> from lidjax import models
    >>> rows = models.topology_features(([0, 1], [1, 2]), hops=1)
    >>> rows.shape, np.allclose(rows[0], rows[2], atol=1e-4), np.allclose(rows[0], rows[1])
    ((3, 64), True, False)
    """
    refuse_traced("topology_features", graph, scale)
    check_count("hops", hops)
    if not 0 < scale < np.inf:
        raise InputError(f"scale must be positive and finite, but is {scale}.")
    adjacency = simple_adjacency(as_graph(graph))

    def embed(sources: Int[np.ndarray, "sources"]) -> Float[Array, "sources 64"]:
        subgraph, in_ball, positions = _union_of_balls(adjacency, sources, hops)
        return _block_features(subgraph, in_ball, positions, scale)

    return in_blocks(embed, _order_by_hub(adjacency))


@functools.partial(jax.jit, static_argnames="scale")
def _block_features(
    adjacency: SparseMatrix,
    in_ball: Bool[Array, "nodes sources"],
    sources: Int[Array, "sources"],
    scale: float,
) -> Float[Array, "sources 64"]:
    impulses = jax.nn.one_hot(sources, len(in_ball), dtype=jnp.float32, axis=0)
    wavelets = subgraph_wavelets(adjacency, in_ball, impulses, scale / _MARGIN)
    return characteristic(wavelets, in_ball.sum(axis=0), _SPACING, _NUM_POINTS)


def _order_by_hub(adjacency: sparse.csr_array) -> Int[np.ndarray, "nodes"]:
    """Groups the nodes by the largest hub next to them, so that a block's balls mostly overlap."""
    degree_rank = np.argsort(np.argsort(np.diff(adjacency.indptr)))
    largest_neighbor = adjacency.multiply(degree_rank).max(axis=1).toarray()
    hub = np.maximum(degree_rank, largest_neighbor)
    return np.argsort(hub, kind="stable")


def _union_of_balls(
    adjacency: sparse.csr_array, sources: Int[np.ndarray, "sources"], hops: int
) -> tuple[SparseMatrix, Bool[np.ndarray, "union sources"], Int[np.ndarray, "sources"]]:
    """The subgraph that the sources' balls cover, a mask of each ball, and the sources' new ids."""
    shape = (len(sources), adjacency.shape[0])
    balls = sparse.csr_array((np.ones(len(sources)), (np.arange(len(sources)), sources)), shape)
    for _ in range(hops):
        balls = (balls + balls @ adjacency).sign()
    union = np.unique(balls.indices)
    matrix = _padded(adjacency[union][:, union], max_nodes=adjacency.shape[0])
    in_ball = np.zeros((matrix.shape[0], len(sources)), bool)
    in_ball[: len(union)] = balls[:, union].T.toarray()
    return matrix, in_ball, np.searchsorted(union, sources)


def _padded(adjacency: sparse.csr_array, max_nodes: int) -> SparseMatrix:
    """The matrix, padded to one of a few shapes, since each shape costs a compilation."""
    coo = adjacency.tocoo()
    next_power_of_two = 1 << (coo.shape[0] - 1).bit_length()
    size = max(256, min(max_nodes, next_power_of_two))
    entries = 64 * size
    while entries < coo.nnz:
        entries *= 4

    def pad(array: np.ndarray, length: int, value: int) -> Any:
        dtype = np.float32 if array.dtype.kind == "f" else np.int32
        return np.pad(array.astype(dtype), (0, length - len(array)), constant_values=value)

    return SparseMatrix(
        values=pad(coo.data, entries, 0),
        rows=pad(coo.row, entries, size - 1),
        columns=pad(coo.col, entries, 0),
        offsets=pad(adjacency.indptr, size + 1, coo.nnz),
        shape=(size, size),
        widest=size,
    )
