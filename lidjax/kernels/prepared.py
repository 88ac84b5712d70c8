"""`prepare`: a graph together with the layouts that the kernels run fastest on."""

import dataclasses
from typing import Any

import jax
import jraph
import numpy as np
from jaxtyping import Array, Int

from lidjax.data.graph import as_graph
from lidjax.kernels.adjacency import Adjacency, adjacency_of
from lidjax.kernels.backend import is_traced
from lidjax.kernels.reach.compiled.fanin import FanIn, fan_in


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PreparedGraph:
    """A graph with its fast layouts. `prepare` makes it, and it goes wherever a graph does.

    It is a pytree, so it can be an argument of a jitted function.

    Attributes:
        graph: The graph as `as_graph` gives it.
        directed: Whether the layouts keep the edges' direction.
        senders: The sender of each edge of `graph`.
        receivers: The receiver of each edge of `graph`.

    Example:
        >>> import lidjax
        >>> graph = lidjax.prepare(([0, 1], [1, 2]))
        >>> graph.senders.tolist(), graph.directed
        ([0, 1], False)
    """

    graph: jraph.GraphsTuple
    _adjacency: Adjacency
    _from_senders: FanIn | None  # None if the edges were traced.
    _from_receivers: FanIn | None  # Also None if undirected, where it would be the same.
    directed: bool = dataclasses.field(metadata={"static": True})

    @property
    def senders(self) -> Int[Array, "edges"]:
        return self.graph.senders

    @property
    def receivers(self) -> Int[Array, "edges"]:
        return self.graph.receivers


def prepare(graph: Any, *, directed: bool = False) -> PreparedGraph:
    """Builds the fast layouts once, for a graph that goes into `jit` or is used many times.

    Call it outside `jit`. Inside, it gives the same results by a slower path.

    Args:
        graph: Anything `as_graph` takes.
        directed: The `directed` that the measures will get. A measure that gets the other value
            builds its own layouts.

    Example:
        >>> import jax, lidjax
        >>> triangle = lidjax.prepare(([0, 1, 2], [1, 2, 0]))
        >>> float(jax.jit(lidjax.slid)(triangle).value)
        0.5
    """
    if isinstance(graph, PreparedGraph) and graph.directed == directed:
        return graph
    graph = as_graph(graph)
    adjacency = adjacency_of(graph, directed)
    if is_traced(adjacency):
        return PreparedGraph(graph, adjacency, None, None, directed)
    matrix: Any = adjacency.matrix
    from_senders = fan_in(matrix.offsets, matrix.columns, np.arange(len(matrix.columns)))
    from_receivers = None
    if directed:
        by_sender = matrix.transpose
        from_receivers = fan_in(by_sender.offsets, by_sender.rows, by_sender.order)
    with jax.ensure_compile_time_eval():
        adjacency, from_senders, from_receivers = jax.device_put(
            (adjacency, from_senders, from_receivers)
        )
    return PreparedGraph(graph, adjacency, from_senders, from_receivers, directed)


def adjacency_for(graph: Any, directed: bool) -> Adjacency:
    """The adjacency of any graph. One that was prepared with the same `directed` has it ready."""
    if isinstance(graph, PreparedGraph) and graph.directed == directed:
        return graph._adjacency
    return adjacency_of(as_graph(graph), directed)


def undirected_adjacency(graph: Any) -> Adjacency:
    return adjacency_for(graph, directed=False)


def layouts(graph: PreparedGraph, *, along_edges: bool) -> tuple[Adjacency, FanIn | None]:
    """The adjacency, and the lists that carry values along the edges or against them."""
    forward = along_edges or not graph.directed
    return graph._adjacency, graph._from_senders if forward else graph._from_receivers
