"""Every measure that applies to a dataset."""

import dataclasses
import math

import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.data import transforms
from lidjax.data.dataset import Dataset, Features
from lidjax.errors import InputError
from lidjax.kernels.neighbors import knn
from lidjax.kernels.prepared import PreparedGraph, prepare, undirected_adjacency
from lidjax.kernels.reach.balls import balls
from lidjax.kernels.rows import rows_at
from lidjax.measures.dimension import Dimension, recommended_dimension
from lidjax.measures.estimate import Estimate
from lidjax.measures.features import feature_smoothness
from lidjax.measures.labels import adjusted_homophily, label_informativeness, label_smoothness
from lidjax.measures.lid import check_enough_rows, estimate_lid, neighbors_needed
from lidjax.measures.sampling import draw_nodes
from lidjax.measures.slid import slid_from_balls, slid_radii

MOST_EXACT = 100_000  # Nodes. The exact measures are quadratic, so a larger graph is sampled.
SAMPLE = 4096

# How the LID paper's tables treat some graphs by name.
_PUBLISHED_AS_BINARY = ("pubmed",)
PUBLISHED_AS_DIRECTED = ("photo", "computers")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Measurement:
    """A measure that does not apply, for want of edges, features or labels, is None."""

    dataset: Dataset
    graph: PreparedGraph | None
    k: int
    r: int
    directed: bool
    convention: str
    nodes: Int[np.ndarray, "measured"]  # Those that FLID and SLID describe: all, or a sample.
    distances: Float[Array, "measured neighbors"] | None  # To the nearest rows, but for copies.
    flid: Estimate | None
    slid: Estimate | None
    dimension: Dimension | None  # Not in the published convention, which has no dimensions.
    summary: dict[str, int | float | None]  # Plain numbers, as `lidjax measure --json` prints.


def measure(
    dataset: Dataset,
    *,
    k: int = 4,
    r: int = 3,
    directed: bool = False,
    convention: str = "equation",
    most_neighbors: int = 0,
    sample: int | None = None,
) -> Measurement:
    """FLID and SLID are those of `sample` nodes: by default all, unless the graph is large.

    `most_neighbors` keeps that many distances a node, where there are enough, for other k.
    """
    count, total = neighbors_needed(k, convention), dataset.num_nodes
    radii = slid_radii(r, 1, convention)  # Refuses a bad r before any long search.
    published = convention == "published"
    directed = directed or (published and dataset.name in PUBLISHED_AS_DIRECTED)
    x, labels = dataset.features, dataset.labels
    if x is None and dataset.graph is None:
        raise InputError("There is nothing to measure. Give a graph, features, or both.")
    if sample is None:
        sample = total if total <= MOST_EXACT else SAMPLE
    nodes = draw_nodes(None, np.ones(total, bool), sample) if sample < total else None

    values: dict[str, object] = {"nodes": total}
    estimates: dict[str, Estimate] = {}
    graph = distances = dimension = None
    if x is not None:
        check_enough_rows(x, k, count, None)
        rows = published_features(dataset.name, x) if published else x
        queries = None if nodes is None else rows_at(rows, nodes)
        kept = max(count, min(most_neighbors, total - 1))
        distances = knn(rows, kept, queries=queries, skip_copies=True).distances
        nearest = np.asarray(distances)[:, :count]
        estimates["flid"] = estimate_lid(nearest, "mean", convention, nodes, total)
        if not published:
            estimates["flid_harmonic"] = estimate_lid(nearest, "harmonic", convention, nodes, total)
            dimension = recommended_dimension(x)
    if dataset.graph is not None:
        graph = prepare(dataset.graph)
        sizes = balls(graph, radii, nodes=nodes, edge_mask=None, directed=directed)
        estimates["slid"] = slid_from_balls(sizes, convention, nodes, total)
        values["edges"] = np.count_nonzero(undirected_adjacency(graph).matrix.values) // 2
        if x is not None:
            values["feature_smoothness"] = feature_smoothness(graph, x, convention=convention)
        if labels is not None:
            values["label_smoothness"] = label_smoothness(graph, labels, convention=convention)
            values["adjusted_homophily"] = adjusted_homophily(graph, labels)
            values["label_informativeness"] = label_informativeness(graph, labels)
    for name, estimate in estimates.items():
        valid = round(total * np.count_nonzero(estimate.valid) / len(estimate.valid))
        values |= {name: estimate.value, f"{name}_valid": valid}
    summary = {name: _plain(values.get(name)) for name in COLUMNS} | _dimension_columns(dimension)
    return Measurement(
        dataset=dataset,
        graph=graph,
        k=k,
        r=r,
        directed=directed,
        convention=convention,
        nodes=np.arange(total) if nodes is None else np.asarray(nodes),
        distances=distances,
        flid=estimates.get("flid"),
        slid=estimates.get("slid"),
        dimension=dimension,
        summary=summary if nodes is None else {**summary, "sample": sample, **_bounds(estimates)},
    )


def _dimension_columns(found: Dimension | None) -> dict[str, float | None]:
    names = [f"dimension{end}" for end in ("", "_low", "_high", "_k", "_level")]
    if found is None:
        return dict.fromkeys(names)
    return dict(zip(names, (found.value, *found.interval, found.k, found.level), strict=True))


def _bounds(estimates: dict[str, Estimate]) -> dict[str, float | None]:
    return {
        f"{name}_{end}": _plain(bound)
        for name, estimate in estimates.items()
        for end, bound in zip(("low", "high"), np.asarray(estimate.interval), strict=True)
    }


COLUMNS = (
    "nodes",
    "edges",
    "flid",
    "flid_valid",
    "flid_harmonic",
    "slid",
    "slid_valid",
    "feature_smoothness",
    "label_smoothness",
    "adjusted_homophily",
    "label_informativeness",
)


def published_features(name: str, x: Features) -> Features:
    """The rows on which the LID paper measured FLID."""
    return transforms.rows_summing_to_one(
        transforms.binarized(x) if name in _PUBLISHED_AS_BINARY else x
    )


def _plain(value: object) -> int | float | None:
    number = np.asarray(value).item()
    return None if isinstance(number, float) and not math.isfinite(number) else number
