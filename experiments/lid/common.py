"""The LID paper's graphs, and helpers that get several LIDs or SLIDs from one search."""

from collections.abc import Sequence
from typing import Any, NamedTuple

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
GRAPHS = tuple(graph for graphs in CATEGORIES.values() for graph in graphs)
CITATION_GRAPHS = CATEGORIES["Citation"]
# For the studies that recheck a verdict. A smaller budget takes only the first few.
FOLLOWUP_GRAPHS = (*CITATION_GRAPHS, "photo")
SCALING_LABELS = {"none": "unscaled features", "rows": "rows summing to 1"}

CONVENTIONS = ("published", "equation")
# In the equation convention, only the harmonic mean can be read as a dimension.
AGGREGATES = {"published": "mean", "equation": "harmonic"}
# How captions name each convention.
LID_LABELS = {"published": "published convention", "equation": "equation, harmonic mean"}
SLID_LABELS = {"published": "published convention", "equation": "equation"}
# The key of a training run's RLID curve in each convention.
RLID_KEYS = {"published": "rlid_published", "equation": "rlid"}


class SlidSetting(NamedTuple):
    """The arguments `r`, `power` and `convention` of `lidjax.slid`."""

    r: int
    power: int
    convention: str


def neighbor_distances(x: Any, max_k: int) -> np.ndarray:
    """Each row's distances to enough neighbours for LID at any k up to `max_k`."""
    return np.asarray(knn(x, max_k + 1, skip_copies=True).distances)


def lid_from_distances(
    distances: np.ndarray, k: int, convention: str, aggregate: str | None = None
) -> Estimate:
    """LID at `k`, from `neighbor_distances`. The aggregate defaults to that of `AGGREGATES`."""
    nearest = distances[:, : neighbors_needed(k, convention)]
    return estimate_lid(nearest, aggregate or AGGREGATES[convention], convention)


def slid_values(
    graph: Any, settings: Sequence[SlidSetting], edge_mask: Any = None, directed: bool = False
) -> list[float]:
    """The graph's SLID for each setting."""
    radii_by_setting = [slid_radii(*setting) for setting in settings]
    all_radii = sorted(set().union(*radii_by_setting))
    ball_sizes = np.asarray(
        balls(graph, all_radii, nodes=None, edge_mask=edge_mask, directed=directed)
    )

    values = []
    for setting, radii in zip(settings, radii_by_setting, strict=True):
        columns = np.searchsorted(all_radii, radii)
        values.append(float(slid_from_balls(ball_sizes[:, columns], setting.convention).value))
    return values
