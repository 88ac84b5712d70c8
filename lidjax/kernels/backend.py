"""Block sizes for each kind of device. They change speed and memory, never a result."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax


@dataclasses.dataclass(frozen=True)
class Blocks:
    scores: int  # Query-row pairs that the neighbour search holds at once.
    queries: int  # The most queries in one block.
    group: int  # Rows that share one maximum in the search.
    doubtful: int  # Queries searched again together.
    page: int  # Groups that such a query visits in one step.
    planned_rows: int  # From so many rows on, a plain call plans its search on the host.
    tile: int  # Rows that share one bound in that search: a power of two, and at least 32.
    visitors: int  # Queries that visit a tile together.
    visited: int  # Pairs in one step of such visits.
    met: int  # Pairs in one step of a search of all pairs.
    measured: int  # Values of the rows that one step measures.
    words: int  # 32-bit words of sources that each node carries in a reachability pass.
    columns: int  # Feature columns made dense at once.
    gathered: int  # Numbers gathered along edges at once.
    runs: int  # The most training runs in one group.
    side_by_side: bool  # Whether a group's runs are vectorised, or take turns.
    search_gb: float  # A host array whose search would need more is streamed.
    sources: int  # Nodes whose heat wavelets are computed together.

    def words_for(self, nodes: int) -> int:
        """Fewer on a large graph, whose table would not fit, but never less than one vector."""
        return min(self.words, max(2**27 // (nodes + 1), 8))


# A CPU wants blocks that stay in its cache; an accelerator wants few, large launches.
_CPU = Blocks(
    scores=2**23,
    queries=128,
    group=32,
    doubtful=4,
    page=8,
    planned_rows=0,
    tile=256,
    visitors=64,
    visited=2**20,
    met=2**18,
    measured=2**16,
    words=8,
    columns=64,
    gathered=2**17,
    runs=10,
    side_by_side=False,
    search_gb=1.5,
    sources=32,
)
_ACCELERATOR = Blocks(
    scores=2**27,
    queries=4096,
    group=128,
    doubtful=256,
    page=8,
    planned_rows=2**19,
    tile=1024,
    visitors=256,
    visited=2**25,
    met=2**26,
    measured=2**25,
    words=128,
    columns=256,
    gathered=2**27,
    runs=256,
    side_by_side=True,
    search_gb=8.0,
    sources=256,
)


def blocks() -> Blocks:
    return _CPU if jax.default_backend() == "cpu" else _ACCELERATOR


def batched_as_suits(compute: Callable[[], Any]) -> Any:
    """`compute()`. Where runs are faster in turn, a `vmap` around this becomes a loop."""
    if blocks().side_by_side:
        return compute()
    # The batch may hide anywhere in the closure. Tracing lists all of it, as constants.
    traced, shapes = jax.make_jaxpr(compute, return_shape=True)()
    in_turn = jax.custom_batching.sequential_vmap(lambda c: jax.core.eval_jaxpr(traced.jaxpr, c))
    return jax.tree.unflatten(jax.tree.structure(shapes), in_turn(traced.consts))


def is_traced(*trees: Any) -> bool:
    """Whether any value is unknown to Python, as under `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))
