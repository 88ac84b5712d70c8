"""Structural LID: how fast a node's neighbourhood grows with the number of hops."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lidjax.data.graph import as_graph, count_nodes
from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.backend import is_traced
from lidjax.kernels.reach.balls import MAX_RADII, balls, checked_nodes
from lidjax.kernels.reach.compiled.sketch import sketched_balls
from lidjax.kernels.rows import checked_mask
from lidjax.kernels.sharding import on_any_mesh
from lidjax.measures.batch import Batch, batch_of, is_batch
from lidjax.measures.estimate import CONVENTIONS, Estimate, clipped_mean
from lidjax.measures.host import library_of, on_host, suits_host
from lidjax.measures.sampling import (
    differentiated_average,
    draw_nodes,
    plain_average,
    sampling_interval,
)


@on_any_mesh
def slid(
    graph: Any,
    r: int = 3,
    *,
    nodes: Any = None,
    mask: Any = None,
    edge_mask: Any = None,
    directed: bool = False,
    power: int = 1,
    method: str = "exact",
    key: PRNGKeyArray | None = None,
    convention: str = "equation",
    sample: int | None = None,
    registers: int = 1024,
    per_graph: bool = False,
) -> Estimate:
    """The structural LID of each node, and its mean over the graph (Eq. 4 of the LID paper).

        SLID = 1 / (r - mean hop) = B_r / (B_1 + ... + B_{r-1})

    B_h is the number of other nodes within h hops. An isolated node is not valid. Loops, repeated
    edges and edge weights are ignored.

    Args:
        graph: Anything `as_graph` takes; under `jit`, the result of `prepare` or `as_graph`.
        r: The number of hops, at least 2.
        nodes: Measure only these nodes.
        mask: [nodes], False for nodes to leave out, with their edges. They are not valid.
        edge_mask: [edges], False for edges to leave out, as in `ball_sizes`.
        directed: Follow edges from sender to receiver only.
        power: Measure the graph's power A^p, in which one hop spans p hops.
        method: "exact"; or "sketch", which estimates every node's balls in time proportional to
            edges × registers. All nodes share one hash, so their errors do not average out.
        key: Draws the sample, or the sketch's hash. By default they are always the same.
        convention: "equation", or "published" for what gives the paper's tables: the node counts
            itself, hop j spans 2^(j-1) hops, `power` multiplies that by 2^(p-1), and the mean
            runs over all nodes, clipped to ± 3σ.
        sample: Measure only this many random nodes, each exactly, and give an `interval`.
        registers: The size of the sketch. A ball's relative error has a standard deviation below
            1 / √registers.
        per_graph: Give a `value` for each graph of a jraph batch. Its padding never counts.

    Example:
        >>> import lidjax
        >>> path = ([0, 1, 2, 3], [1, 2, 3, 4])
        >>> [round(value, 2) for value in lidjax.slid(path).per_node.tolist()]
        [1.0, 0.8, 0.67, 0.8, 1.0]
    """
    check_choice("method", method, ("exact", "sketch"))
    radii = slid_radii(r, power, convention)
    if sample is not None and (nodes is not None or method != "exact"):
        raise InputError("`sample` draws nodes to measure exactly. Leave out `nodes` and `method`.")

    batch = drawn = population = None
    if mask is not None or per_graph is not False or sample is not None or is_batch(graph):
        edges = as_graph(graph)
        is_published = convention == "published"
        batch = batch_of(edges, count_nodes(edges), mask, per_graph, reads_isolated=is_published)
        if mask is not None:  # Padding has only loops, which are ignored anyway.
            edge_mask = _edges_among(edges, batch.kept, edge_mask)
        if sample is not None:
            if per_graph:
                raise InputError("`sample` draws from all graphs at once. Leave out `per_graph`.")
            nodes = drawn = draw_nodes(key, batch.kept, sample)
            population = batch.kept.sum()
        if nodes is not None:
            batch = batch.at(checked_nodes(nodes, count_nodes(edges)))

    edge_options = {"edge_mask": edge_mask, "directed": directed}
    if method == "sketch":
        key = jax.random.key(0) if key is None else key
        picked = (
            slice(None) if nodes is None else checked_nodes(nodes, count_nodes(as_graph(graph)))
        )
        sizes: Any = sketched_balls(graph, radii, registers=registers, key=key, **edge_options)
        sizes = sizes[picked]
    else:
        sizes = balls(graph, radii, nodes=nodes, **edge_options)
    return slid_from_balls(sizes, convention, drawn, population, batch)


def _edges_among(graph: Any, kept: Bool[Array, "nodes"], edge_mask: Any) -> Bool[Array, "edges"]:
    edge_mask = checked_mask(edge_mask, len(graph.senders), "edge_mask")
    xp: Any = jnp if is_traced(graph, kept, edge_mask) else np
    kept = xp.asarray(kept)
    return xp.asarray(edge_mask) & kept[graph.senders] & kept[graph.receivers]


def slid_radii(r: int, power: int, convention: str) -> list[int]:
    """The number of hops in the graph that each of the steps 1 to r stands for."""
    check_count("r", r, least=2, most=MAX_RADII)
    check_count("power", power)
    check_choice("convention", convention, CONVENTIONS)
    if convention == "published":
        return [2 ** min(int(power) - 1 + step, 31) for step in range(r)]
    return [int(power) * step for step in range(1, r + 1)]


def slid_from_balls(
    sizes: Int[Array | np.ndarray, "nodes r"],
    convention: str,
    nodes: Int[Array, "nodes"] | None = None,
    population: Any = None,
    batch: Batch | None = None,
) -> Estimate:
    """SLID from the balls of all nodes, or of `nodes`, a sample of `population` nodes.

    `batch` describes the nodes that were measured.
    """
    batch = batch or Batch(checked_mask(None, len(sizes)))
    if convention == "published":
        return _published_slid(sizes, batch, nodes, population)
    if suits_host(sizes, batch, nodes, population):
        return on_host(_slid, sizes, batch, nodes, population)
    return _compiled_slid(sizes, batch, nodes, population)


def _slid(sizes: Int[Array, "nodes r"], batch: Batch, nodes: Any, population: Any) -> Estimate:
    valid = batch.kept & (sizes[:, 0] > 1)
    others = (sizes - 1).astype(np.float32)
    per_node = library_of(sizes).where(valid, others[:, -1] / others[:, :-1].sum(axis=1), np.nan)
    if nodes is None:
        return Estimate(batch.mean(per_node, valid), per_node, valid)
    average = plain_average(per_node, valid)
    interval = sampling_interval(average, batch.kept.sum(), population)
    return Estimate(average.value, per_node, valid, nodes, interval)


_compiled_slid = jax.jit(_slid)


@jax.jit
def _published_slid(
    sizes: Int[Array, "nodes r"], batch: Batch, nodes: Any, population: Any
) -> Estimate:
    valid = batch.kept & (sizes[:, 0] > 0)
    per_node = sizes[:, -1] / (1 + sizes[:, :-1].sum(axis=1, dtype=jnp.float32))
    shown = jnp.where(valid, per_node, jnp.nan)
    if batch.graph_of_node is not None:
        of_own_graph = clipped_mean(per_node, valid, lambda *a: batch.spread(batch.mean(*a)))
        return Estimate(batch.mean(of_own_graph, valid), shown, valid)

    def of_weights(weights: Float[Array, "nodes"]) -> Float[Array, ""]:
        return jnp.where(valid.any(), clipped_mean(per_node, weights * valid), jnp.nan)

    average = differentiated_average(of_weights, len(sizes))
    interval = None if nodes is None else sampling_interval(average, batch.kept.sum(), population)
    return Estimate(average.value, shown, valid, nodes, interval)
