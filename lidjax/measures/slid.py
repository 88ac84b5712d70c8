"""Structural LID: how fast a node's neighbourhood grows with the number of hops."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lidjax.data.graph import as_graph, count_nodes
from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.reach.balls import MAX_RADII, balls, checked_nodes
from lidjax.kernels.reach.compiled.sketch import sketched_balls
from lidjax.measures.estimate import CONVENTIONS, Estimate, clipped_mean
from lidjax.measures.host import library_of, on_host, suits_host
from lidjax.measures.sampling import (
    differentiated_average,
    draw_nodes,
    plain_average,
    sampling_interval,
)


def slid(
    graph: Any,
    r: int = 3,
    *,
    nodes: Any = None,
    edge_mask: Any = None,
    directed: bool = False,
    power: int = 1,
    method: str = "exact",
    key: PRNGKeyArray | None = None,
    convention: str = "equation",
    sample: int | None = None,
    registers: int = 1024,
) -> Estimate:
    """The structural LID of each node, and its mean over the graph (Eq. 4 of the LID paper).

        SLID = 1 / (r - mean hop) = B_r / (B_1 + ... + B_{r-1})

    B_h is the number of other nodes within h hops. An isolated node is not valid. Loops, repeated
    edges and edge weights are ignored.

    Args:
        graph: Anything `as_graph` takes; under `jit`, the result of `prepare` or `as_graph`.
        r: The number of hops, at least 2.
        nodes: Measure only these nodes.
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
    edge_options = {"edge_mask": edge_mask, "directed": directed}
    if method == "sketch":
        key = jax.random.key(0) if key is None else key
        picked = (
            slice(None) if nodes is None else checked_nodes(nodes, count_nodes(as_graph(graph)))
        )
        sketched = sketched_balls(graph, radii, registers=registers, key=key, **edge_options)
        return slid_from_balls(sketched[picked], convention)
    if sample is None:
        return slid_from_balls(balls(graph, radii, nodes=nodes, **edge_options), convention)
    num_nodes = count_nodes(as_graph(graph))
    nodes = draw_nodes(key, np.ones(num_nodes, bool), sample)
    sizes = balls(graph, radii, nodes=nodes, **edge_options)
    return slid_from_balls(sizes, convention, nodes, num_nodes)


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
    population: int | None = None,
) -> Estimate:
    """SLID from the balls of all nodes, or of `nodes`, a sample of `population` nodes."""
    if convention == "published":
        return _published_slid(sizes, nodes, population)
    if suits_host(sizes, nodes, population):
        return on_host(_slid, sizes, nodes, population)
    return _compiled_slid(sizes, nodes, population)


def _slid(sizes: Int[Array, "nodes r"], nodes: Any, population: Any) -> Estimate:
    xp = library_of(sizes)
    valid = sizes[:, 0] > 1
    others = (sizes - 1).astype(np.float32)
    per_node = others[:, -1] / others[:, :-1].sum(axis=1)
    average = plain_average(per_node, valid)
    interval = None if nodes is None else sampling_interval(average, len(sizes), population)
    return Estimate(average.value, xp.where(valid, per_node, np.nan), valid, nodes, interval)


_compiled_slid = jax.jit(_slid)


@jax.jit
def _published_slid(sizes: Int[Array, "nodes r"], nodes: Any, population: Any) -> Estimate:
    valid = sizes[:, 0] > 0
    per_node = sizes[:, -1] / (1 + sizes[:, :-1].sum(axis=1, dtype=jnp.float32))

    def of_weights(weights: Float[Array, "nodes"]) -> Float[Array, ""]:
        return jnp.where(valid.any(), clipped_mean(per_node, weights * valid), jnp.nan)

    average = differentiated_average(of_weights, len(sizes))
    interval = None if nodes is None else sampling_interval(average, len(sizes), population)
    return Estimate(average.value, jnp.where(valid, per_node, jnp.nan), valid, nodes, interval)
