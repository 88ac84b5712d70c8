"""The LID paper's graphs, and its measures in both conventions, each from one search."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lidjax.kernels.neighbors import knn
from lidjax.kernels.reach.balls import balls
from lidjax.measures.estimate import Estimate
from lidjax.measures.lid import estimate_lid, neighbors_needed
from lidjax.measures.slid import slid_from_balls, slid_radii

CATEGORIES = {
    "Citation": ("cora", "citeseer", "pubmed"),
    "Wikipedia": ("chameleon", "squirrel"),
    "WebKB": ("cornell_2020", "wisconsin", "texas"),
    "Co-author": ("cs", "physics"),
    "Co-purchase": ("photo", "computers"),
}
GRAPHS = sum(CATEGORIES.values(), ())
CITATIONS = CATEGORIES["Citation"]
CONVENTIONS = ("published", "equation")
# In the equation convention, the harmonic average is the one that reads as a dimension.
AGGREGATES = {"published": "mean", "equation": "harmonic"}
LID_NAMES = {"published": "published convention", "equation": "equation, harmonic"}
SLID_NAMES = {"published": "published convention", "equation": "equation"}


def nearest(x: Any, most_k: int) -> np.ndarray:
    return np.asarray(knn(x, most_k + 1, skip_copies=True).distances)


def lid_at(distances: np.ndarray, k: int, convention: str, aggregate: str = "") -> Estimate:
    used = distances[:, : neighbors_needed(k, convention)]
    return estimate_lid(used, aggregate or AGGREGATES[convention], convention)


def slids(
    graph: Any, cases: Sequence[tuple[int, int, str]], edge_mask: Any = None, directed: bool = False
) -> list[float]:
    """The graph's SLID for each (r, power, convention)."""
    wanted = [slid_radii(*case) for case in cases]
    radii = sorted(set().union(*wanted))
    sizes = np.asarray(balls(graph, radii, nodes=None, edge_mask=edge_mask, directed=directed))
    return [
        float(slid_from_balls(sizes[:, np.searchsorted(radii, steps)], convention).value)
        for steps, (*_, convention) in zip(wanted, cases, strict=True)
    ]
