"""The features and the edges, in the forms that the probes multiply with. No label enters them."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float

from lidjax.data import transforms
from lidjax.kernels.backend import is_traced, loop_instead_of_vmap_on_cpu
from lidjax.kernels.rows import Rows
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.host import for_products, library_of
from lidjax.measures.scaling import column_scaling, scaled

Columns = Float[Array, "nodes columns"]

_POWER_ITERATIONS = 2
_MOST_VARIANCE = 2.0  # Of one component, relative to the mean of the leading ones.
_TINY = 1e-30
_LEAST_EIGENVALUE = 1e-6  # Relative to the largest. Below it, float32 holds only rounding.


@dataclasses.dataclass(frozen=True)
class Edges:
    """The ways in which the models pass values along undirected edges."""

    adjacency: Any
    degrees: Float[Array, "nodes 1"]

    @classmethod
    def of(cls, matrix: SparseMatrix) -> Self:
        adjacency = for_products(matrix)
        return cls(adjacency, adjacency @ np.ones((matrix.shape[0], 1), np.float32))

    def mean(self, h: Columns) -> Columns:
        """Over each node's neighbours."""
        return (self.adjacency @ h) / self.degrees.clip(1)

    def mean_transposed(self, h: Columns) -> Columns:
        return self.adjacency @ (h / self.degrees.clip(1))

    def smooth(self, h: Columns) -> Columns:
        """A GCN's step, which is its own transpose."""
        scale = (self.degrees + 1) ** -0.5
        sent = scale * h
        return scale * (self.adjacency @ sent + sent)


@dataclasses.dataclass(frozen=True)
class Features:
    """The features as a model scales them, in two parts.

    Attributes:
        leading: The leading principal components, or all the columns if they are few.
        rest: Multiplies by R Rᵀ, where R is what those leave out. None if there is nothing.
    """

    leading: Columns
    rest: Callable[[Columns], Columns] | None


def split_features(rows: Rows, num_leading: int) -> Features:
    """Finds the leading components by subspace iteration. Sparse rows stay sparse."""
    x = for_products(scaled(rows, column_scaling(rows)))
    num_columns = x.shape[1]
    if num_columns <= num_leading:
        return Features(_damped(x @ np.eye(num_columns, dtype=np.float32)), None)

    def transposed_product(h: Columns) -> Float[Array, "columns width"]:
        if not isinstance(x, SparseMatrix):
            return x.T @ h
        weights = jax.ShapeDtypeStruct((num_columns, h.shape[1]), h.dtype)
        return jax.linear_transpose(lambda w: x @ w, weights)(h)[0]

    basis: Any = np.random.default_rng(2).standard_normal((num_columns, num_leading), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = _orthonormal(transposed_product(centered(x @ basis)))

    def rest(h: Columns) -> Columns:
        weights = transposed_product(h)
        return x @ (weights - basis @ (basis.T @ weights))

    return Features(_damped(x @ basis), rest)


def centered(h: Columns) -> Columns:
    return h - h.mean(axis=0, keepdims=True)


def degree_statistics(graph: jraph.GraphsTuple, matrix: SparseMatrix) -> Columns:
    """What training reads in place of missing features, before it standardises them."""
    if not is_traced(graph.senders, graph.receivers, matrix):
        statistics: Any = transforms.degree_statistics(graph)
        return statistics.astype(np.float32)
    edges, num_nodes = Edges.of(matrix), matrix.shape[0]
    logs = jnp.log1p(edges.degrees)
    listed = [jnp.bincount(ends, length=num_nodes) for ends in (graph.senders, graph.receivers)]
    mean = edges.mean(logs)
    spread = jnp.sqrt((edges.mean(logs**2) - mean**2).clip(0))

    def extreme(reduce: Callable[..., Array], of_padding: float) -> Columns:
        values = jnp.where(matrix.values[:, None] > 0, logs[matrix.columns], of_padding)
        return jnp.where(edges.degrees > 0, reduce(values, matrix.rows, num_nodes), 0)

    least, greatest = extreme(jax.ops.segment_min, np.inf), extreme(jax.ops.segment_max, 0)
    columns = [logs, jnp.log1p(jnp.stack(listed, axis=1)), mean, spread, least, greatest]
    return jnp.hstack(columns).astype(np.float32)


def _damped(h: Columns) -> Columns:
    """Centred, and with its largest components shrunk, since they would slow down the fit."""
    h = centered(h)
    return _rescaled(h, lambda values: 1 + values / (_MOST_VARIANCE * values.mean()).clip(_TINY))


def _orthonormal(vectors: Float[Array, "columns width"]) -> Float[Array, "columns width"]:
    where = library_of(vectors).where
    return _rescaled(vectors, lambda v: where(v > _LEAST_EIGENVALUE * v[-1], v, np.inf))


def _rescaled(h: Array, divisors: Callable[[Any], Array]) -> Array:
    """Divides the eigenvalues of hᵀh. The result does not depend on the signs that `eigh` picks."""
    gram = h.T @ h
    if library_of(h) is np:
        values, rotation = np.linalg.eigh(gram)
    else:
        values, rotation = loop_instead_of_vmap_on_cpu(lambda: tuple(jnp.linalg.eigh(gram)))
    return h @ ((rotation * divisors(values)[None] ** -0.5) @ rotation.T)
