"""Neighbour sampling in fixed shapes: a tree of drawn neighbours under each of some nodes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.sparse import SparseMatrix, Transpose


def count_tree_nodes(roots: int, hops: int, fanout: int) -> int:
    """With one more at the end, where jraph wants the node that padding points to."""
    return roots * sum(fanout**hop for hop in range(hops + 1)) + 1


def sample_trees(
    whole: SparseMatrix, roots: Int[Array, "roots"], hops: int, fanout: int, key: PRNGKeyArray
) -> tuple[Int[Array, "tree"], Adjacency]:
    """The graph's node behind each tree node, roots first, and the edges from child to parent.

    A node takes all its neighbours, or `fanout` different ones, evenly spaced from a random start,
    so that each is as likely as any other. A slot that it cannot fill has an edge of value 0.
    """
    degrees, slots = jnp.diff(whole.offsets), jnp.arange(fanout)
    levels, live = [roots], [jnp.ones(len(roots), bool)]
    for hop_key in jax.random.split(key, hops):
        parents = levels[-1][:, None]
        degree = jnp.maximum(degrees[parents], 1)
        start = jax.random.randint(hop_key, degree.shape, 0, degree)
        places = (start + slots * jnp.maximum(degree // fanout, 1)) % degree
        levels.append(whole.columns[whole.offsets[parents] + places].ravel())
        live.append((live[-1][:, None] & (slots < degrees[parents])).ravel())
    nodes = jnp.concatenate([*levels, roots[:1]])
    return nodes, _as_adjacency(jnp.concatenate(live[1:]), degrees[nodes], len(roots), fanout)


def _as_adjacency(
    live: Bool[Array, "entries"], degrees: Int[Array, "tree"], num_roots: int, fanout: int
) -> Adjacency:
    """Nodes are numbered level by level, so entry e joins child roots + e to parent e // fanout."""
    size = len(degrees)
    entries, ends = jnp.arange(len(live), dtype=jnp.int32), jnp.arange(size + 1, dtype=jnp.int32)
    parents = entries // fanout
    matrix = SparseMatrix(
        values=live.astype(jnp.float32),
        rows=parents,
        columns=num_roots + entries,
        offsets=jnp.minimum(ends, len(live) // fanout) * fanout,
        shape=(size, size),
        widest=fanout,
        transpose=Transpose(entries, parents, (ends - num_roots).clip(0, len(live))),
        sampled_from=degrees.astype(jnp.float32),
    )
    return Adjacency(matrix, entries[None], jnp.zeros(size, bool))
