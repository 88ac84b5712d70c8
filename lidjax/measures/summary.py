"""Every measure that applies to a dataset."""

import dataclasses
import math

import numpy as np
from jaxtyping import Array, Float

from lidjax.data import transforms
from lidjax.data.dataset import Dataset, Features
from lidjax.errors import InputError
from lidjax.kernels.neighbors import knn
from lidjax.kernels.prepared import PreparedGraph, prepare, undirected_adjacency
from lidjax.measures.estimate import Estimate
from lidjax.measures.features import feature_smoothness
from lidjax.measures.labels import adjusted_homophily, label_informativeness, label_smoothness
from lidjax.measures.lid import check_enough_rows, lid_from_distances, neighbors_needed
from lidjax.measures.slid import slid, slid_radii

# How the LID paper's tables treat some graphs by name.
_PUBLISHED_AS_BINARY = ("pubmed",)
_PUBLISHED_AS_DIRECTED = ("photo", "computers")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Measurement:
    """A measure that does not apply, for want of edges, features or labels, is None."""

    dataset: Dataset
    graph: PreparedGraph | None
    k: int
    r: int
    directed: bool
    convention: str
    distances: Float[Array, "nodes neighbors"] | None  # To the nearest rows that are not copies.
    flid: Estimate | None
    slid: Estimate | None
    summary: dict[str, int | float | None]  # Plain numbers, as `lidjax measure --json` prints.


def measure(
    dataset: Dataset,
    *,
    k: int = 4,
    r: int = 3,
    directed: bool = False,
    convention: str = "equation",
    most_neighbors: int = 0,
) -> Measurement:
    """`most_neighbors` keeps that many distances a node, where there are enough, for other k."""
    count = neighbors_needed(k, convention)
    slid_radii(r, 1, convention)  # Refuses a bad r before any long search.
    published = convention == "published"
    directed = directed or (published and dataset.name in _PUBLISHED_AS_DIRECTED)
    x, labels = dataset.features, dataset.labels
    if x is None and dataset.graph is None:
        raise InputError("There is nothing to measure. Give a graph, features, or both.")

    values: dict[str, object] = {"nodes": dataset.num_nodes}
    graph = distances = flid = structure = None
    if x is not None:
        check_enough_rows(x, k, count, None)
        kept = max(count, min(most_neighbors, dataset.num_nodes - 1))
        rows = published_features(dataset.name, x) if published else x
        distances = knn(rows, kept, skip_copies=True).distances
        nearest = np.asarray(distances)[:, :count]
        flid = lid_from_distances(nearest, convention=convention)
        values |= {"flid": flid.value, "flid_valid": np.count_nonzero(flid.valid)}
        if not published:
            values["flid_harmonic"] = lid_from_distances(nearest, aggregate="harmonic").value
    if dataset.graph is not None:
        graph = prepare(dataset.graph)
        structure = slid(graph, r, directed=directed, convention=convention)
        values |= {"slid": structure.value, "slid_valid": np.count_nonzero(structure.valid)}
        values["edges"] = np.count_nonzero(undirected_adjacency(graph).matrix.values) // 2
        if x is not None:
            values["feature_smoothness"] = feature_smoothness(graph, x, convention=convention)
        if labels is not None:
            values["label_smoothness"] = label_smoothness(graph, labels, convention=convention)
            values["adjusted_homophily"] = adjusted_homophily(graph, labels)
            values["label_informativeness"] = label_informativeness(graph, labels)
    return Measurement(
        dataset=dataset,
        graph=graph,
        k=k,
        r=r,
        directed=directed,
        convention=convention,
        distances=distances,
        flid=flid,
        slid=structure,
        summary={name: _plain(values.get(name)) for name in COLUMNS},
    )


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
