"""How much of its neighbours' noise an aggregator lets through."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from lidjax.errors import InputError, check_choice
from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.prepared import undirected_adjacency
from lidjax.kernels.rows import refuse_masked_cells


def noise_power(graph: Any, aggregator: Any = "mean") -> Float[Array, "nodes"]:
    """The variance that each node aggregates from noise of variance 1 (CS-GNN, Theorem 1).

        Σ_j a_ij², where a_ij is the aggregator's coefficient for neighbour j of node i

    Args:
        graph: Anything `as_graph` takes. Loops, edge weights and direction are ignored.
        aggregator: "mean"; "sum"; "max", which picks one neighbour; or "gcn", whose coefficients
            are 1 / √((d_i + 1)(d_j + 1)). Or the coefficients themselves: one for each edge of
            `as_graph(graph)`, from its sender to its receiver.

    Returns:
        A value for each node. An isolated node gets 0.

    Example:
        >>> import lidjax
        >>> path = ([0, 1], [1, 2])
        >>> lidjax.noise_power(path, "mean").tolist()
        [1.0, 0.5, 1.0]
    """
    adjacency = undirected_adjacency(graph)
    if not isinstance(aggregator, str):
        refuse_masked_cells(aggregator, "aggregator")
        return _power_of_coefficients(adjacency, jnp.asarray(aggregator))
    check_choice("aggregator", aggregator, ("mean", "sum", "max", "gcn"))
    matrix, degrees = adjacency.matrix, adjacency.degrees()
    if aggregator == "gcn":
        return matrix.sum_rows(matrix.values / (degrees[matrix.columns] + 1)) / (degrees + 1)
    power = {"mean": 1 / degrees, "sum": degrees, "max": jnp.ones_like(degrees)}[aggregator]
    return jnp.where(degrees > 0, power, 0)


def _power_of_coefficients(
    adjacency: Adjacency, coefficients: Float[Array, "edges"]
) -> Float[Array, "nodes"]:
    entries = adjacency.entry_of_edge[0]
    if coefficients.shape not in (entries.shape, (*entries.shape, 1)):
        raise InputError(
            f"The coefficients have shape {coefficients.shape}, but the graph lists "
            f"{len(entries)} edges. Give one for each edge of as_graph(graph)."
        )
    zeros = jnp.zeros(len(adjacency.matrix.values))
    per_entry = zeros.at[entries].add(coefficients.ravel(), mode="drop")
    return adjacency.matrix.sum_rows(per_entry**2)
