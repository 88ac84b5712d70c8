"""The exact methods for balls, and the one place that picks among them.

A method is a module with two functions, `build(request)` and `search(state, request)`.
"""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

from lidjax.kernels.backend import on_cpu
from lidjax.kernels.prepared import PreparedGraph, adjacency_for
from lidjax.kernels.reach.compiled import bits as compiled
from lidjax.kernels.reach.host import bits, breadth_first
from lidjax.kernels.reach.request import Request
from lidjax.kernels.sharding import count_shards

# In the time that a search takes for one pair, a CPU moves this many bits across an edge.
_BITS_PER_PAIR = 3000
_ACCELERATOR_SPEEDUP = 50  # A guess, from memory bandwidth. It only affects the choice of method.
_MIN_BITS_FOR_TRIAL = 2e10  # Below this, bits finish in about a tenth of a second anyway.


class Method(NamedTuple):
    module: ModuleType
    suits: Callable[[Request], bool]  # Whether it should be faster than the methods after it.


def _has_small_balls(request: Request) -> bool:
    """Whether a trial on a few sources shows that a search from each beats the bits."""
    if request.is_traced:
        return False
    if isinstance(request.graph, PreparedGraph):  # Its lists may never be needed.
        num_entries = len(adjacency_for(request.graph, request.directed).matrix.values)
    else:
        num_entries = request.lists.nnz
    speedup = count_shards() * (1 if on_cpu() else _ACCELERATOR_SPEEDUP)
    bits_per_hop = (num_entries + 4 * request.num_nodes) / speedup
    most_hops = int(request.radii[-1])
    if len(request.sources) * bits_per_hop * most_hops < _MIN_BITS_FOR_TRIAL:
        return False
    pairs_per_hop = bits_per_hop / _BITS_PER_PAIR
    tried = breadth_first.trial(request, pairs_per_hop * most_hops)
    return tried is not None and tried.pairs_per_source <= pairs_per_hop * tried.hops


def _is_all_on_one_cpu(request: Request) -> bool:
    return request.nodes is None and on_cpu() and count_shards() == 1 and not request.is_traced


METHODS: dict[str, Method] = {
    "breadth_first": Method(breadth_first, _has_small_balls),
    "bits": Method(bits, _is_all_on_one_cpu),
    "compiled": Method(compiled, lambda request: True),
}


def choose(request: Request) -> str:
    return next(name for name, method in METHODS.items() if method.suits(request))
