"""Which edge features a model gets, in training and on new data, and what is said about them."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float

from lidjax.data.dataset import Dataset
from lidjax.data.part import listed
from lidjax.errors import InputError
from lidjax.models.needs import Needs


def for_model(dataset: Dataset, method: str, needs: Needs) -> tuple[Dataset, list[str]]:
    """The dataset with edge features only if the model reads them, and notes."""
    if dataset.edge_features is None:
        return dataset, []
    if not needs.edge_features:
        note = (
            f"{method} cannot use edge features, and ignores them. csgnn and your own models can."
        )
        return _with_edge_features(dataset, None), [note]
    if needs.weighted:
        raise InputError(
            f"{method} takes the edges' weights or their features, not both. Leave out "
            "model.weighted, and name the column of weights in data.edge_features too."
        )
    if not _has_differing_repeats(dataset, needs.directed):
        return dataset, []
    how = "again" if needs.directed else "again or in reverse"
    return dataset, [f"Some edges are listed {how} with other features, and get the mean of those."]


def column_names(dataset: Dataset) -> tuple[str, ...]:
    """The name of each edge feature, which is empty if it has none."""
    if dataset.edge_features is None:
        return ()
    return dataset.edge_feature_names or ("",) * dataset.edge_features.shape[1]


def matched(dataset: Dataset, wanted: tuple[str, ...]) -> tuple[Dataset, list[str]]:
    """The dataset with the edge features of training, in their order, and notes on that."""
    values, given = dataset.edge_features, column_names(dataset)
    if not wanted:
        note = "The run was trained without edge features, and ignores them."
        return _with_edge_features(dataset, None), [note] if given else []
    if values is not None and all(wanted) and set(wanted) <= set(given):
        return _with_edge_features(dataset, values[:, [given.index(n) for n in wanted]]), []
    if len(given) == len(wanted) and not (all(given) and all(wanted)):
        return dataset, ["The edge features cannot be matched by name, so their order counts."]
    raise InputError(
        f"The run was trained on {_described(wanted)}, but {dataset.name} has "
        f"{_described(given)}. Give the same ones."
    )


def _described(names: tuple[str, ...]) -> str:
    if names and all(names):
        return f"the edge features {listed([repr(name) for name in names])}"
    return f"{len(names) or 'no'} edge features"


def _with_edge_features(
    dataset: Dataset, values: Float[np.ndarray, "edges columns"] | None
) -> Dataset:
    graph = None if dataset.graph is None else dataset.graph._replace(edges=values)
    return dataclasses.replace(dataset, graph=graph)


def _has_differing_repeats(dataset: Dataset, directed: bool) -> bool:
    """Whether two listed edges become one for the model, although their features differ."""
    graph: Any = dataset.graph
    ends = np.array([graph.senders, graph.receivers], np.int64)
    first, second = ends if directed else np.sort(ends, axis=0)
    pairs = first * dataset.num_nodes + second
    _, first_listed, pair_of_edge = np.unique(pairs, return_index=True, return_inverse=True)
    differs = (graph.edges != graph.edges[first_listed[pair_of_edge]]).any(axis=1)
    return bool((differs & (first != second)).any())
