"""Neighbour sampling with fixed shapes: a tree of sampled neighbours under each root node."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.products import Transpose
from lidjax.kernels.sparse import SparseMatrix

_MAX_UNROLLED_FANOUT = 16


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Trees(SparseMatrix):
    """The adjacency matrix of sampled trees. Each parent has `widest` child slots.

    Nodes are numbered level by level, so entry e joins child `num_roots + e` to parent
    `e // widest`.

    Attributes:
        num_roots: The number of trees.
        only_roots: Whether only the roots' outputs are read. Each layer of a model can then leave
            out one more level.
    """

    num_roots: int = dataclasses.field(default=0, metadata={"static": True})
    only_roots: bool = dataclasses.field(default=False, metadata={"static": True})

    @property
    def num_parents(self) -> int:
        """The nodes above the leaves, which come first."""
        return len(self.values) // self.widest

    def without_leaves(self) -> "Trees":
        """The same trees, one level less deep."""
        assert self.sampled_from is not None
        values = self.values[: self.num_parents - self.num_roots]
        degrees = self.sampled_from[: self.num_parents]
        return _trees(values, degrees, self.num_roots, self.widest, self.only_roots)

    def mean_of_children(self, h: Float[Array, "tree width"]) -> Float[Array, "parents width"]:
        """For each parent, the mean of its children's rows, and 0 if it has none."""
        is_child = self.values.reshape(self.num_parents, self.widest, 1)
        weights = is_child / jnp.maximum(_sum_over_slots(is_child), 1)[:, None]
        children = h[self.num_roots : self.num_roots + len(self.values)]
        return _sum_over_slots(weights * children.reshape(self.num_parents, self.widest, -1))


def _sum_over_slots(terms: Float[Array, "parents slots width"]) -> Float[Array, "parents width"]:
    if terms.shape[1] > _MAX_UNROLLED_FANOUT:
        return terms.sum(axis=1)
    # XLA fuses these additions with what computes the terms, so that those are never stored.
    return functools.reduce(jnp.add, jnp.unstack(terms, axis=1))


def count_tree_nodes(roots: int, hops: int, fanout: int) -> int:
    """The nodes of all the trees, and one padding node at the end, as jraph expects."""
    return roots * sum(fanout**hop for hop in range(hops + 1)) + 1


def sample_trees(
    whole: SparseMatrix,
    roots: Int[Array, "roots"],
    hops: int,
    fanout: int,
    key: PRNGKeyArray,
    *,
    only_roots: bool = False,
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
        only_roots: As in `Trees`.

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
    values = jnp.concatenate(is_real[1:]).astype(jnp.float32)
    trees = _trees(values, degrees[nodes].astype(jnp.float32), len(roots), fanout, only_roots)
    entries = jnp.arange(len(values), dtype=jnp.int32)
    has_loop = jnp.zeros(len(nodes), bool)
    return nodes, Adjacency(trees, entry_of_edge=entries[None], has_loop=has_loop)


def _trees(
    values: Float[Array, "entries"],
    degrees: Float[Array, "tree"],
    num_roots: int,
    fanout: int,
    only_roots: bool,
) -> Trees:
    num_nodes, num_entries = len(degrees), len(values)
    entries = jnp.arange(num_entries, dtype=jnp.int32)
    parents = entries // fanout
    boundaries = jnp.arange(num_nodes + 1, dtype=jnp.int32)
    child_offsets = (boundaries - num_roots).clip(0, num_entries)
    return Trees(
        values=values,
        rows=parents,
        columns=num_roots + entries,
        offsets=jnp.minimum(boundaries, num_entries // fanout) * fanout,
        shape=(num_nodes, num_nodes),
        widest=fanout,
        transpose=Transpose(order=entries, rows=parents, offsets=child_offsets),
        sampled_from=degrees,
        num_roots=num_roots,
        only_roots=only_roots,
    )
