"""Neighbour sampling with fixed shapes: a tree of sampled neighbours under each root node."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.products import Transpose
from lidjax.kernels.sparse import SparseMatrix


def count_tree_nodes(roots: int, hops: int, fanout: int) -> int:
    """The nodes of all the trees, and one padding node at the end, as jraph expects."""
    return roots * sum(fanout**hop for hop in range(hops + 1)) + 1


def sample_trees(
    whole: SparseMatrix, roots: Int[Array, "roots"], hops: int, fanout: int, key: PRNGKeyArray
) -> tuple[Int[Array, "tree"], Adjacency]:
    """Samples `hops` levels of neighbours under each root.

    A node takes all its neighbours, or `fanout` different ones. These are evenly spaced from a
    random start, so that each is as likely as any other.

    Args:
        whole: The adjacency matrix of the whole graph.
        roots: The nodes to start from.
        hops: The depth of the trees.
        fanout: The number of child slots of each tree node.
        key: Draws the neighbours.

    Returns:
        The graph's node behind each tree node, with the roots first, and the edges from child to
        parent. An edge has the value 0 where the parent had too few neighbours to fill the slot.
    """
    degrees = jnp.diff(whole.offsets)
    slots = jnp.arange(fanout)
    levels = [roots]
    is_real = [jnp.ones(len(roots), bool)]
    for hop_key in jax.random.split(key, hops):
        parents = levels[-1][:, None]
        degree = jnp.maximum(degrees[parents], 1)
        start = jax.random.randint(hop_key, degree.shape, 0, degree)
        stride = jnp.maximum(degree // fanout, 1)
        entries = whole.offsets[parents] + (start + slots * stride) % degree
        levels.append(whole.columns[entries].ravel())
        is_real.append((is_real[-1][:, None] & (slots < degrees[parents])).ravel())
    nodes = jnp.concatenate([*levels, roots[:1]])  # The padding node can be any node.
    return nodes, _tree_adjacency(jnp.concatenate(is_real[1:]), degrees[nodes], len(roots), fanout)


def _tree_adjacency(
    is_real: Bool[Array, "entries"], degrees: Int[Array, "tree"], num_roots: int, fanout: int
) -> Adjacency:
    """Nodes are numbered level by level, so entry e joins child roots + e to parent e // fanout."""
    num_nodes, num_entries = len(degrees), len(is_real)
    entries = jnp.arange(num_entries, dtype=jnp.int32)
    parents = entries // fanout
    boundaries = jnp.arange(num_nodes + 1, dtype=jnp.int32)
    child_offsets = (boundaries - num_roots).clip(0, num_entries)
    matrix = SparseMatrix(
        values=is_real.astype(jnp.float32),
        rows=parents,
        columns=num_roots + entries,
        offsets=jnp.minimum(boundaries, num_entries // fanout) * fanout,
        shape=(num_nodes, num_nodes),
        widest=fanout,
        transpose=Transpose(order=entries, rows=parents, offsets=child_offsets),
        sampled_from=degrees.astype(jnp.float32),
    )
    return Adjacency(matrix, entry_of_edge=entries[None], has_loop=jnp.zeros(num_nodes, bool))
