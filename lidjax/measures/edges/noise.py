"""How much of its neighbours' noise an aggregator lets through."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from lidjax.errors import InputError, check_choice
from lidjax.kernels.adjacency import Adjacency
from lidjax.kernels.prepared import undirected_adjacency
from lidjax.kernels.rows import refuse_masked_cells
from lidjax.kernels.sharding import on_any_mesh
from lidjax.measures.batch import batch_of


@on_any_mesh
def noise_power(
    graph: Any, aggregator: Any = "mean", *, mask: Any = None, per_graph: bool = False
) -> Float[Array, "nodes_or_graphs"]:
    """The variance that each node aggregates from noise of variance 1 (CS-GNN, Theorem 1).

        Σ_j a_ij², where a_ij is the aggregator's coefficient for neighbour j of node i

    Args:
        graph: Anything `as_graph` takes. Loops, edge weights and direction are ignored.
        aggregator: "mean"; "sum"; "max", which picks one neighbour; or "gcn", whose coefficients
            are 1 / √((d_i + 1)(d_j + 1)). Or the coefficients themselves: one for each edge of
            `as_graph(graph)`, from its sender to its receiver.
        mask: [nodes], False for nodes to leave out, with their edges.
        per_graph: Give the mean over the nodes of each graph of a jraph batch, without its padding.

    Returns:
        A value for each node. An isolated or a masked node gets 0.

    Example:
        >>> import lidjax
        >>> path = ([0, 1], [1, 2])
        >>> lidjax.noise_power(path, "mean").tolist()
        [1.0, 0.5, 1.0]
    """
    adjacency = undirected_adjacency(graph)
    batch = batch_of(graph, adjacency.matrix.shape[0], mask, per_graph, reads_isolated=per_graph)
    if mask is not None:  # Padding has only loops, which are ignored anyway.
        adjacency = adjacency.among(jnp.asarray(batch.kept))
    if isinstance(aggregator, str):
        power = _power_of_aggregator(adjacency, aggregator)
    else:
        refuse_masked_cells(aggregator, "aggregator")
        power = _power_of_coefficients(adjacency, jnp.asarray(aggregator))
    return batch.mean(power, batch.kept) if per_graph else power


def _power_of_aggregator(adjacency: Adjacency, aggregator: str) -> Float[Array, "nodes"]:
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
    return adjacency.matrix.sum_rows(jnp.where(adjacency.matrix.values > 0, per_entry, 0) ** 2)
