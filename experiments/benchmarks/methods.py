"""Each method of the host against the compiled search, on the kind of rows it is chosen for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

import lidjax
from lidjax.errors import check_choice
from lidjax.experiments.benchmarks import row_sets
from lidjax.experiments.benchmarks.timing import Call

_NEIGHBORS = 5


def _few_queries() -> dict[str, Any]:
    rows = row_sets.manifold("100064", "64", "10")
    return {"x": lidjax.index(rows[64:]), "queries": rows[:64]}


def _table() -> dict[str, Any]:
    rows = row_sets.gaussian("4000", "8")
    return {"x": cdist(rows, rows), "metric": "precomputed"}


# For each method, the arguments of `knn`.
INPUTS: dict[str, Callable[[], dict[str, Any]]] = {
    "tree": lambda: {"x": row_sets.gaussian("30000", "3")},
    "tiles": lambda: {"x": row_sets.manifold("30000", "64", "5")},
    "all_pairs": lambda: {"x": row_sets.gaussian("20000", "64")},
    "scan": _few_queries,
    "sparse": lambda: {"x": row_sets.features("pubmed")},
    "table": _table,
    "forest": lambda: {"x": row_sets.manifold("50000", "64", "10"), "recall": 0.95},
}


def on_the_host(method: str) -> Call:
    return _search(method, method)


def compiled(method: str) -> Call:
    return _search(method, "compiled")


def _search(chosen_for: str, method: str) -> Call:
    """The answer is the mean distance, which a recall of 0.95 moves by under a hundredth."""
    check_choice("method", chosen_for, INPUTS)
    arguments = INPUTS[chosen_for]()
    return lambda: np.asarray(lidjax.knn(k=_NEIGHBORS, method=method, **arguments).distances).mean()
