"""Structural LID: how fast a node's neighbourhood grows with the number of hops."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lidjax.data.graph import count_nodes
from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.prepared import prepare
from lidjax.kernels.reach.balls import MOST_RADII, balls, checked_nodes
from lidjax.kernels.reach.sketch import sketched_balls
from lidjax.measures.estimate import CONVENTIONS, Estimate, clipped_mean, masked_mean
from lidjax.measures.sampling import draw_nodes, sampling_interval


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
    """Eq. 4 of the LID paper. With B_h the number of other nodes within h hops,

        SLID = 1 / (r - mean hop) = B_r / (B_1 + ... + B_{r-1})

    An isolated node is not valid. Loops and repeated edges never count. `graph`, `nodes`,
    `edge_mask` and `directed` are as in `ball_sizes`.

    Args:
        power: Measure the graph's power A^p, in which one hop spans p.
        method: "exact"; or "sketch", which estimates every node's balls in time proportional to
            edges × registers. All nodes share one hash, so their errors do not average out.
        key: Draws the sample, or the sketch's hash. By default these are always the same.
        convention: "equation", or "published" for what gives the paper's tables: the node counts
            itself, hop j spans 2^(j-1) hops, `power` multiplies that by 2^(p-1), and the mean
            runs over all nodes, clipped to ± 3σ.
        sample: Measure only so many random nodes, each exactly, and give an `interval`.
        registers: Of the sketch. A ball's relative error has a deviation below 1 / √registers.
    """
    check_choice("method", method, ("exact", "sketch"))
    radii = slid_radii(r, power, convention)
    if sample is not None and (nodes is not None or method != "exact"):
        raise InputError("`sample` draws nodes to measure exactly. Leave out `nodes` and `method`.")
    graph = prepare(graph, directed=directed)
    total, edges = count_nodes(graph.graph), {"edge_mask": edge_mask, "directed": directed}
    if method == "sketch":
        key = jax.random.key(0) if key is None else key
        picked = slice(None) if nodes is None else checked_nodes(nodes, total)
        sizes = sketched_balls(graph, radii, registers=registers, key=key, **edges)
        return slid_from_balls(sizes[picked], convention)
    if sample is None:
        return slid_from_balls(balls(graph, radii, nodes=nodes, **edges), convention)
    nodes = draw_nodes(key, np.ones(total, bool), sample)
    return slid_from_balls(balls(graph, radii, nodes=nodes, **edges), convention, nodes, total)


def slid_radii(r: int, power: int, convention: str) -> list[int]:
    """The true hops that steps 1 to r stand for."""
    check_count("r", r, least=2, most=MOST_RADII)
    check_count("power", power)
    check_choice("convention", convention, CONVENTIONS)
    if convention == "published":
        return [2 ** min(int(power) - 1 + step, 31) for step in range(r)]
    return [int(power) * step for step in range(1, r + 1)]


@functools.partial(jax.jit, static_argnums=1)
def slid_from_balls(
    sizes: Int[Array, "nodes r"],
    convention: str,
    nodes: Int[Array, "nodes"] | None = None,
    population: int | None = None,
) -> Estimate:
    """From the balls of all nodes, or of `nodes`, drawn from so many."""
    if convention == "published":
        valid, mean = sizes[:, 0] > 0, clipped_mean
        per_node = sizes[:, -1] / (1 + sizes[:, :-1].sum(axis=1, dtype=jnp.float32))
    else:
        valid, mean = sizes[:, 0] > 1, masked_mean
        per_node = (sizes[:, -1] - 1) / (sizes[:, :-1] - 1).sum(axis=1, dtype=jnp.float32)

    def average(weights: Array) -> Float[Array, ""]:
        return jnp.where(valid.any(), mean(per_node, weights * valid), jnp.nan)

    interval = None if nodes is None else sampling_interval(average, len(sizes), population)
    shown = jnp.where(valid, per_node, jnp.nan)
    return Estimate(average(jnp.bool(True)), shown, valid, nodes, interval)
