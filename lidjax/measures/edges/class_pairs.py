"""Adjusted homophily and label informativeness, from the weight of each pair of classes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.measures.batch import Batch, Nodes, ratio
from lidjax.measures.host import library_of

Classes = Int[Array, "entries"]


class PairTotals(NamedTuple):
    """The total weight of each pair of classes, each receiving class and each sending class.

    `pair_nodes` has a node of each pair's graph. The classes of a batch are numbered as its nodes.
    """

    pairs: Array
    receivers: Array
    senders: Array
    pair_nodes: Nodes = None


def homophily_and_informativeness(
    totals: PairTotals, within: Array, total: Array, batch: Batch
) -> tuple[Float[Array, "*graphs"], Float[Array, "*graphs"]]:
    """`within` is the weight of the edges that stay in a class, and `total` that of all."""
    xp = library_of(totals.pairs)
    pairs, receivers, senders, pair_nodes = totals
    divisor = xp.where(total > 0, total, 1)

    def shares(weights: Array, nodes: Nodes = None) -> Array:
        return ratio(weights, batch.spread(divisor, nodes))

    def entropy(weights: Array, nodes: Nodes = None) -> Float[Array, "*graphs"]:
        p = shares(weights, nodes)
        return -batch.sum(p * xp.log(xp.where(p > 0, p, 1)), nodes)

    by_chance = batch.sum(shares(receivers) * shares(senders))
    homophily = ratio(ratio(within, divisor) - by_chance, 1 - by_chance)
    mutual_information = entropy(receivers) + entropy(senders) - entropy(pairs, pair_nodes)
    informativeness = ratio(mutual_information, entropy(receivers))
    return (
        xp.where(batch.count(receivers + senders > 0) > 1, homophily, np.nan),
        xp.where(batch.count(receivers > 0) > 1, informativeness, np.nan),
    )


def totals_in_table(receiving: Classes, sending: Classes, weights: Array, size: int) -> PairTotals:
    pairs = group_totals(receiving * size + sending, weights, size**2)
    table = pairs.reshape(size, size)
    return PairTotals(pairs, table.sum(axis=1), table.sum(axis=0))


def totals_by_sorting(
    receiving: Classes, sending: Classes, weights: Array, num_nodes: int
) -> PairTotals:
    """For classes that are numbered as by `classes_as_nodes`."""
    receiving, sending, weights = jax.lax.sort((receiving, sending, weights), num_keys=2)
    is_new_pair = (receiving[1:] != receiving[:-1]) | (sending[1:] != sending[:-1])
    pair_of_entry = jnp.append(False, is_new_pair).cumsum()
    return PairTotals(
        pairs=group_totals(pair_of_entry, weights, len(weights)),
        receivers=group_totals(receiving, weights, num_nodes),
        senders=group_totals(sending, weights, num_nodes),
        pair_nodes=jnp.zeros_like(receiving).at[pair_of_entry].max(receiving),
    )


def classes_as_nodes(labels: Int[Array, "nodes"], batch: Batch) -> Int[Array, "nodes"]:
    """Numbers each class by one of its nodes, so that no two graphs of a batch share a class."""
    nodes = jnp.arange(len(labels), dtype=jnp.int32)
    graphs = jnp.zeros_like(nodes) if batch.graph_of_node is None else batch.graph_of_node
    graphs, in_order, order = jax.lax.sort((graphs, labels, nodes), num_keys=2)
    is_first = jnp.append(True, (graphs[1:] != graphs[:-1]) | (in_order[1:] != in_order[:-1]))
    first_of_class = order[jax.lax.cummax(jnp.where(is_first, nodes, 0))]
    return jnp.where(labels < 0, -1, nodes.at[order].set(first_of_class))


def group_totals(groups: Int[Array, "entries"], weights: Array, num_groups: int) -> Array:
    """The sum of the weights in each group."""
    if isinstance(weights, np.ndarray):  # On the host, every weight is 0 or 1.
        return np.bincount(groups[weights > 0], minlength=num_groups)
    totals = jnp.bincount(groups, weights, length=num_groups)
    if jnp.issubdtype(weights.dtype, jnp.integer):
        return totals
    # A running float32 sum drifts over millions of edges, so a second pass corrects the means.
    is_counted = weights > 0
    counts = jnp.bincount(groups, is_counted.astype(jnp.int32), length=num_groups)
    means = totals / jnp.maximum(counts, 1)
    deviations = jnp.where(is_counted, weights - means[groups], 0)
    means += jnp.bincount(groups, deviations, length=num_groups) / jnp.maximum(counts, 1)
    return counts * means
