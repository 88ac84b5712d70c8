"""The Dirichlet energy: how much a signal differs between neighbours."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from lidjax.data.limits import check_size
from lidjax.errors import InputError
from lidjax.kernels import rows
from lidjax.kernels.prepared import undirected_adjacency
from lidjax.kernels.sharding import on_any_mesh
from lidjax.kernels.sparse import SparseMatrix


@on_any_mesh
def dirichlet_energy(graph: Any, x: Any, *, mask: Any = None) -> Float[Array, ""]:
    """How much rows differ along the edges, relative to their size. Oversmoothing takes it to 0.

        tr(Xᵀ (I − Â) X) / ‖X‖²  =  Σ_{edges ij} ‖x_i / √(d_i + 1) − x_j / √(d_j + 1)‖² / ‖X‖²

    Â is the matrix of a GCN, as in Cai & Wang (2020). They do not divide by ‖X‖², and so their
    energy also falls when the rows only shrink. This one lies between 0 and 2, in any unit. It
    works under `jit`, `vmap` and `grad`.

    Args:
        graph: Anything `as_graph` takes. Loops, repeats, weights and direction are ignored.
        x: A row for each node. Sparse rows are made dense.
        mask: False for each node to leave out with its edges, such as padding.

    Returns:
        The energy, or NaN if all the rows are zero.

    >>> import lidjax, numpy as np
    >>> edge = ([0], [1])
    >>> [round(float(lidjax.dirichlet_energy(edge, [[1.0], [b]])), 3) for b in (1, 0, -1)]
    [0.0, 0.5, 1.0]
    """
    x = rows.checked_rows(x, mask=mask)
    check_size("values", x.shape[0] * x.shape[1])
    matrix = undirected_adjacency(graph).matrix
    if matrix.shape[0] != x.shape[0]:
        raise InputError(
            f"The graph has {matrix.shape[0]:,} nodes, but x has {x.shape[0]:,} rows. If the last "
            "nodes have no edges, pass as_graph(graph, num_nodes=...)."
        )
    return _energy(matrix, rows.as_rows(x), rows.checked_mask(mask, x.shape[0]))


@jax.jit
def _energy(matrix: SparseMatrix, x: rows.Rows, mask: Bool[Array, "nodes"]) -> Float[Array, ""]:
    h = jnp.where(mask[:, None], rows.as_dense(x), 0)
    h /= jax.lax.stop_gradient(abs(h).max())  # A deep layer's values can be too small to square.
    adjacency = matrix.with_values(matrix.values * (mask[matrix.rows] & mask[matrix.columns]))
    degrees = adjacency.sum_rows(adjacency.values)[:, None]
    scaled = h / jnp.sqrt(degrees + 1)
    # A shift changes no difference. Without it, a small energy would be lost to rounding.
    shifted = scaled - scaled[degrees.argmax()]
    squared_differences = (shifted * (degrees * shifted - adjacency @ shifted)).sum()
    return jnp.maximum(squared_differences, 0) / jnp.square(h).sum()
