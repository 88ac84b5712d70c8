"""How much of its neighbours' noise an aggregator lets through (the CS-GNN paper's Theorem 1)."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from lidjax.errors import InputError, check_choice
from lidjax.kernels.prepared import undirected_adjacency


def noise_power(graph: Any, aggregator: Any = "mean") -> Float[Array, "nodes"]:
    """sum_j a_ij² for each node i: the variance of its surrounding under noise of variance 1.

    Args:
        graph: Taken as undirected, without loops. An isolated node gets 0.
        aggregator: "mean"; "sum"; "max", which picks one neighbour; "gcn", whose coefficients are
            1 / sqrt((d_i + 1)(d_j + 1)); or the coefficients themselves, one for each entry of
            `as_graph(graph)`, from its sender to its receiver.
    """
    adjacency = undirected_adjacency(graph)
    matrix, degrees = adjacency.matrix, adjacency.degrees()
    if not isinstance(aggregator, str):
        entries, weights = adjacency.entry_of_edge[0], jnp.asarray(aggregator)
        if weights.shape != entries.shape:
            raise InputError(
                f"The graph has {len(entries)} entries, so the coefficients need that shape, "
                f"not {weights.shape}."
            )
        summed = jnp.zeros(len(matrix.values)).at[entries].add(weights, mode="drop")
        return matrix.sum_rows(summed**2)
    check_choice("aggregator", aggregator, ("mean", "sum", "max", "gcn"))
    if aggregator == "gcn":
        return matrix.sum_rows(matrix.values / (degrees[matrix.columns] + 1)) / (degrees + 1)
    power = {"mean": 1 / degrees, "sum": degrees, "max": jnp.ones_like(degrees)}[aggregator]
    return jnp.where(degrees > 0, power, 0)
