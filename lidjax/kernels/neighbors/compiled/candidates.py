"""What every compiled method ends with: measuring a few rows, and asking if they are enough."""

import dataclasses

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from lidjax.kernels.backend import Blocks
from lidjax.kernels.neighbors.compiled.metrics import Candidates, Metric, Points, Queries
from lidjax.kernels.neighbors.rounding import TOLERANCE
from lidjax.kernels.neighbors.shortcuts import bits_for_tags, tagged

_MOST_PICKED_IN_TURN = 32

Found = tuple[Int[Array, "queries k"], Float[Array, "queries k"]]


@dataclasses.dataclass(frozen=True)
class Task:
    """A search for the k rows of `x` that are nearest to rows of `q`.

    If the queries are rows themselves, query i is row `own_row` + i, and not its own neighbour.
    """

    metric: Metric
    x: Points
    q: Points
    k: int
    own_row: Int[Array, ""] | None
    skip_copies: bool
    blocks: Blocks

    def nearest(
        self, queries: Queries, rows: Candidates, found: Found | None = None
    ) -> tuple[Found, Int[Array, "queries"]]:
        """The k nearest of `rows` and of those found before, and a row that equals the query."""
        num_rows = len(self.x.used)
        inside = jnp.minimum(rows, num_rows - 1)
        distances, copies = self.metric.pairs(queries, inside)
        twin = jnp.where(distances == 0, inside, num_rows).min(axis=1)
        allowed = (rows < num_rows) & self.x.used[inside] & self.q.used[queries, None]
        if self.skip_copies:
            allowed &= ~copies
        if self.own_row is not None:
            allowed &= rows != self.own_row + queries[:, None]
        distances = jnp.where(allowed, distances, jnp.inf)
        if found is not None:
            rows, distances = jnp.hstack([found[0], rows]), jnp.hstack([found[1], distances])
        negated, picked = top(-distances, self.k)
        return (jnp.take_along_axis(rows, picked, axis=1, mode="clip"), -negated), twin

    def in_doubt(
        self, queries: Queries, found: Found, floor: Float[Array, "queries"]
    ) -> Bool[Array, "queries"]:
        """Whether an unmeasured row, which is no nearer than `floor`, may be a neighbour."""
        return self.q.used[queries] & (floor < (1 - TOLERANCE) * found[1][:, -1])


def shortlist(
    costs: Float[Array, "items queries"], count: int
) -> tuple[Int[Array, "queries count"], Float[Array, "queries"]]:
    """Each query's cheapest items, in no exact order, and the least cost of all the others.

    No cost may be negative. If there are too few items, numbers past the last fill the list.
    """
    costs = jnp.pad(costs, ((0, max(count - len(costs), 0)), (0, 0)), constant_values=jnp.inf)
    if count > _MOST_PICKED_IN_TURN:
        negated, picked = top(-costs.T, count + 1)
        return picked[:, :count], -negated[:, count]
    rounded, picked = least(costs, count)
    last_key = rounded[-1].view(jnp.int32) | picked[-1]
    return picked.T, jnp.where(_keys(costs) > last_key[None], costs, jnp.inf).min(axis=0)


def least(
    costs: Float[Array, "items queries"], count: int
) -> tuple[Float[Array, "count queries"], Int[Array, "count queries"]]:
    """Each query's least costs, rounded down, and their items. It outruns a short `top_k`."""
    keys = _keys(costs)

    def next_key(last: Array, _: None) -> tuple[Array, Array]:
        key = jnp.where(keys > last[None], keys, jnp.iinfo(jnp.int32).max).min(axis=0)
        return key, key

    least_keys = lax.scan(next_key, jnp.full(keys.shape[1], -1, jnp.int32), length=count)[1]
    tags = bits_for_tags(len(costs))
    return (least_keys & ~tags).view(jnp.float32), least_keys & tags


def _keys(costs: Float[Array, "items queries"]) -> Int[Array, "items queries"]:
    return tagged(abs(jnp.float32(costs)), jnp.arange(len(costs), dtype=jnp.int32)[:, None])


def top(values: Float[Array, "queries items"], k: int) -> tuple[Array, Array]:
    """`top_k`, which here may ask for more items than there are."""
    missing = max(k - values.shape[1], 0)
    padded = jnp.pad(values, ((0, 0), (0, missing)), constant_values=-jnp.inf)
    # Without the barrier XLA merges in later slices, and then sorts whole rows instead. On
    # several devices it crashes if the barrier takes top_k's pair in its own order.
    picked, best = lax.optimization_barrier(tuple(lax.top_k(padded, k))[::-1])
    return best, picked
