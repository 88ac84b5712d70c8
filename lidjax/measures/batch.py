"""The graphs of a jraph batch: which nodes count, and sums over each graph or over all."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lidjax.errors import InputError
from lidjax.kernels.backend import is_traced
from lidjax.kernels.rows import checked_mask
from lidjax.measures.host import library_of

Nodes = Int[Array, "items"] | None  # The node of each item. None if the items are the nodes.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    """Lets one formula give a value for each graph, or one for all. `sum` runs in NumPy too.

    Attributes:
        kept: False for the nodes that are masked, or are padding.
        graph_of_node: None if one value is wanted for all graphs together.
        shape: That of a measure's value: (graphs,) or ().
    """

    kept: Bool[Array, "nodes"]
    graph_of_node: Int[Array, "nodes"] | None = None
    shape: tuple[int, ...] = dataclasses.field(default=(), metadata={"static": True})

    def sum(self, values: Array, nodes: Nodes = None) -> Array:
        """Over the first axis, within each graph."""
        if self.graph_of_node is None:
            return values.sum(axis=0)
        graphs = self._graphs(nodes)
        if library_of(values, graphs) is np:
            return np.bincount(graphs, values, self.shape[0]).astype(values.dtype)  # type: ignore[return-value]
        return jax.ops.segment_sum(values, graphs, self.shape[0])

    def count(self, is_counted: Bool[Array, "items"], nodes: Nodes = None) -> Int[Array, "*graphs"]:
        return self.sum(is_counted.astype(np.int32), nodes)

    def mean(
        self, values: Float[Array, "items"], where: Bool[Array, "items"], nodes: Nodes = None
    ) -> Float[Array, "*graphs"]:
        """NaN for a graph without such an item."""
        total = self.sum(library_of(values, where).where(where, values, 0), nodes)
        return ratio(total, self.count(where, nodes).astype(total.dtype))

    def max(self, values: Float[Array, "nodes columns"]) -> Float[Array, "*graphs columns"]:
        """Over the kept nodes, and -inf if there are none."""
        values = jnp.where(self.kept[:, None], values, -jnp.inf)
        if self.graph_of_node is None:
            return values.max(axis=0)
        return jax.ops.segment_max(values, self.graph_of_node, self.shape[0])

    def spread(self, per_graph: Array, nodes: Nodes = None) -> Array:
        """Each item's value of its graph. A single value is left to be broadcast."""
        return per_graph[None] if self.graph_of_node is None else per_graph[self._graphs(nodes)]

    def at(self, nodes: Int[Array, "picked"]) -> "Batch":
        """Of some nodes only."""
        xp = jnp if is_traced(self, nodes) else np
        return jax.tree.map(lambda per_node: xp.asarray(per_node)[xp.asarray(nodes)], self)

    def _graphs(self, nodes: Nodes) -> Any:
        assert self.graph_of_node is not None
        return self.graph_of_node if nodes is None else self.graph_of_node[nodes]


def ratio(part: Array, whole: Array) -> Array:
    """NaN where the whole is 0, with a gradient that spoils no other graph's.

    NumPy would divide counts in float64, which JAX does only if the user has turned it on.
    """
    xp = library_of(part, whole)
    if jnp.issubdtype(whole.dtype, jnp.integer):
        dtype = jax.dtypes.canonicalize_dtype(np.float64)
        part, whole = part.astype(dtype), whole.astype(dtype)
    return xp.where(whole > 0, part / xp.where(whole > 0, whole, 1), np.nan)


def is_batch(graph: Any) -> bool:
    """Whether it is a jraph graph, prepared or not, that holds several graphs."""
    listed = getattr(graph, "graph", graph)
    return isinstance(listed, jraph.GraphsTuple) and np.size(listed.n_node) > 1


def batch_of(
    graph: Any, num_nodes: int, mask: Any, per_graph: bool, *, reads_isolated: bool = False
) -> Batch:
    """Checks the mask, and leaves out the padding of `jraph.pad_with_graphs`.

    Args:
        reads_isolated: Whether a node without neighbours can change the measure. Only then does it
            matter if such a last graph is padding.
    """
    if is_traced(per_graph):
        raise InputError("per_graph decides a shape. Under jit, make it a static argument.")
    kept: Any = checked_mask(mask, num_nodes)
    graph_of_node: Any = np.zeros(num_nodes, np.int32) if per_graph else None
    if not is_batch(graph):
        return Batch(kept, graph_of_node, (1,) if per_graph else ())

    graph = getattr(graph, "graph", graph)
    xp: Any = jnp if is_traced(graph, kept) else np
    ends = xp.asarray(graph.n_node).cumsum()
    if xp is np and ends[-1] != num_nodes:
        raise InputError(
            f"The batch has {num_nodes:,} nodes, but its n_node adds up to {ends[-1]:,}. "
            "Correct n_node, or build the batch with jraph.batch."
        )
    graph_of_node = xp.searchsorted(ends[:-1], xp.arange(num_nodes), side="right").astype(np.int32)
    is_padding, is_in_doubt = _padding(graph, graph_of_node, mask is not None, xp)
    kept = xp.asarray(kept) & ~is_padding
    if reads_isolated:
        if xp is np and is_in_doubt:
            raise InputError(
                "The batch's last graph has no edges between nodes and no features in `nodes`, so "
                "it may be real or padding. Pass mask=jraph.get_node_padding_mask(graph) if it is "
                "padding, and a mask that is all True if it is real."
            )
        kept = kept & ~is_in_doubt  # Nothing can be refused under jit, so the value is NaN.
    return Batch(kept, graph_of_node, ends.shape) if per_graph else Batch(kept)


def _padding(
    graph: jraph.GraphsTuple, graph_of_node: Int[Array, "nodes"], has_mask: bool, xp: Any
) -> tuple[Bool[Array, "nodes"], Bool[Array, ""]]:
    """The nodes that are padding, and whether the last graph could be either.

    jraph pads with one graph of zeros, whose edges all loop at its first node, and then with
    graphs that have no nodes. The manual states the rule that follows from this.
    """
    num_nodes, last_graph = len(graph_of_node), graph_of_node[-1]
    is_last = graph_of_node == last_graph
    first_node = is_last.argmax()
    listed = ((), ()) if graph.senders is None else (graph.senders, graph.receivers)
    senders, receivers = map(xp.asarray, listed)
    is_own_edge = (receivers >= first_node) & (receivers < num_nodes)
    is_first_loop = (senders == first_node) & (receivers == first_node)

    may_be_padding = (first_node > 0) & ~(is_own_edge & ~is_first_loop).any()
    is_marked = (last_graph < len(graph.n_node) - 1) | (is_first_loop.sum() > 1)
    features = [xp.asarray(leaf) for leaf in jax.tree.leaves(graph.nodes) if np.size(leaf)]
    if features and not has_mask:
        is_filled = xp.hstack([(leaf != 0).reshape(num_nodes, -1) for leaf in features]).any(axis=1)
        is_marked = is_marked | ~(is_filled & is_last).any()
    is_in_doubt = may_be_padding & ~is_marked & (not features and not has_mask)
    return is_last & may_be_padding & is_marked, is_in_doubt
