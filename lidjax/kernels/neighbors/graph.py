"""`knn_graph`: the result of a search as a jraph graph of a fixed shape."""

from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np

from lidjax.errors import InputError, check_count
from lidjax.kernels.backend import is_traced, on_cpu
from lidjax.kernels.neighbors.indexes import as_index
from lidjax.kernels.neighbors.nearest import knn
from lidjax.kernels.neighbors.segments import Ids, checked_segments
from lidjax.kernels.sharding import on_any_mesh


@on_any_mesh
def knn_graph(
    x: Any,
    k: int,
    *,
    segments: Any = None,
    mask: Any = None,
    radius: Any = None,
    metric: str = "euclidean",
    num_segments: int | None = None,
) -> jraph.GraphsTuple:
    """The graph in which each row receives an edge from each of its k nearest rows.

    It always has rows × k edges: edge i k + j comes from row i's neighbour of rank j. Where a
    neighbour is missing, the edge is a loop of length 0, so `senders != receivers` is the mask of
    real edges. Works under `jit` and `vmap`, and the distances have a gradient.

    Args:
        x: [rows, columns], as in `knn`.
        k: The number of edges into each row.
        segments: [rows], an integer for each row. Edges stay within a segment.
        mask: [rows], False for rows that get no real edge and send none.
        radius: Neighbours farther than this are missing. It may be traced.
        metric: As in `knn`.
        num_segments: Makes the result a batch of so many graphs, for which the ids must ascend
            from 0. By default it is read from such ids, unless they are traced. Otherwise the
            result is one graph, of several components.

    Returns:
        A graph whose `edges` are the distances, and whose `nodes` are `x` if that is dense.

    >>> import lidjax
    >>> graph = lidjax.knn_graph([[0.0], [1.0], [3.0], [7.0]], 1, radius=2.5)
    >>> graph.senders.tolist(), graph.receivers.tolist(), graph.edges.tolist()
    ([1, 0, 1, 3], [0, 1, 2, 3], [1.0, 1.0, 2.0, 0.0])
    """
    x = as_index(x, mask, metric)
    num_rows = x.shape[0]
    radius = np.inf if radius is None else _checked_radius(radius)
    segments = None if segments is None else checked_segments(segments, num_rows)
    n_node = _graph_sizes(segments, num_segments, num_rows)
    found = knn(x, k, segments=segments)

    # JAX would compile these steps for each size.
    xp: Any = np if on_cpu() and not is_traced(found, radius) else jnp
    indices, distances = xp.asarray(found.indices).ravel(), xp.asarray(found.distances).ravel()
    receivers = xp.arange(num_rows * k, dtype=np.int32) // k
    is_edge = (indices < num_rows) & (distances <= xp.asarray(radius))
    is_dense = isinstance(x.matrix, np.ndarray | jax.Array) and x.metric != "precomputed"
    graph = jraph.GraphsTuple(
        nodes=x.matrix if is_dense else np.zeros((num_rows, 0), np.float32),
        edges=xp.where(is_edge, distances, 0),
        senders=xp.where(is_edge, indices, receivers),
        receivers=receivers,
        globals=None,
        n_node=n_node,
        n_edge=n_node * k,
    )
    with jax.core.eval_context():  # What is known stays known inside a caller's jit.
        return jax.tree.map(lambda a: jax.device_put(a) if isinstance(a, np.ndarray) else a, graph)


def _checked_radius(radius: Any) -> Any:
    is_number = isinstance(radius, Real) or getattr(radius, "shape", None) == ()
    if not is_number or not (is_traced(radius) or float(radius) >= 0):
        raise InputError(f"radius must be one number of at least 0, but is {radius!r}.")
    return radius


def _graph_sizes(segments: Ids | None, num_segments: int | None, num_rows: int) -> Any:
    """The `n_node` of the result."""
    one_graph = np.array([num_rows], np.int32)
    if num_segments is not None:
        check_count("num_segments", num_segments)
    if segments is None:
        if num_segments is not None:
            raise InputError("num_segments counts the ids in `segments`. Give those too.")
        return one_graph
    if is_traced(segments):
        if num_segments is None:
            return one_graph
        return jnp.bincount(segments, length=num_segments).astype(np.int32)

    ids = np.asarray(segments)
    is_batch = ids[0] >= 0 and (ids[1:] >= ids[:-1]).all() and ids[-1] < (num_segments or num_rows)
    if is_batch:
        return np.bincount(ids, minlength=num_segments or 0).astype(np.int32)
    if num_segments is not None:
        raise InputError(
            f"In a batch of {num_segments} graphs, `segments` must ascend, within 0 to "
            f"{num_segments - 1}. Sort the rows by segment, or leave out num_segments."
        )
    return one_graph
