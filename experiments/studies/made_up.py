"""Changes and made-up tasks that span the range from useless to decisive edges and features."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import sparse, spatial

from lidjax.data import transforms
from lidjax.data.dataset import Dataset
from lidjax.data.graph import as_graph
from lidjax.data.load import load

_LINKS_PER_ROW = 5
_TEACHER_WIDTH, _TEACHER_NOISE = 8, 0.3
_TEACHER_OUTPUTS = {"classification": 4, "regression": 1, "multilabel": 5}


def rewired(dataset: Dataset, share: float) -> Dataset:
    """This share of the edges swap ends in pairs, so that every node keeps its degree."""
    rng = np.random.default_rng(0)
    listed = np.transpose(sparse.triu(transforms.simple_adjacency(dataset.graph)).nonzero())
    shuffled = rng.permuted(rng.permutation(listed), axis=1).tolist()
    edges = set(map(frozenset, shuffled))
    chosen = shuffled[: round(share * len(shuffled))]
    for (a, b), (c, d) in zip(chosen[::2], chosen[1::2], strict=False):
        swapped = {frozenset((a, d)), frozenset((c, b))}
        if len({a, b, c, d}) == 4 and edges.isdisjoint(swapped):
            edges -= {frozenset((a, b)), frozenset((c, d))}
            edges |= swapped
    senders, receivers = np.transpose(sorted(map(sorted, edges)))
    graph = as_graph((senders, receivers), num_nodes=dataset.num_nodes)
    return dataclasses.replace(dataset, graph=graph)


def noisy(dataset: Dataset, share: float) -> Dataset:
    """This share of the nodes exchange their features at random."""
    assert dataset.features is not None
    rng = np.random.default_rng(0)
    rows = np.arange(dataset.num_nodes)
    chosen = rng.permutation(rows)[: round(share * len(rows))]
    rows[chosen] = rng.permutation(chosen)
    return dataclasses.replace(dataset, features=dataset.features[rows])


def gaussian(dataset: Dataset, columns: int, separation: float) -> Dataset:
    """Features of unit noise, about a centre for each class that lies so far from the origin."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(len(dataset.class_names), columns))
    centres *= separation / np.linalg.norm(centres, axis=1, keepdims=True)
    features = centres[dataset.labels] + rng.normal(size=(dataset.num_nodes, columns))
    return dataclasses.replace(dataset, features=features.astype(np.float32))


def taught(dataset: Dataset, task: str, from_edges: float) -> Dataset:
    """Labels from two random networks, one on a node's features and one on its neighbours' mean.

    `from_edges` is the second one's share of the variance.
    """
    rng = np.random.default_rng(0)
    adjacency = transforms.simple_adjacency(dataset.graph)
    num_outputs = _TEACHER_OUTPUTS[task]

    def teacher(x: Any) -> Float[np.ndarray, "nodes outputs"]:
        hidden = transforms.standardized(x @ rng.normal(size=(x.shape[1], _TEACHER_WIDTH)))
        weights = rng.normal(size=(_TEACHER_WIDTH, num_outputs))
        return np.asarray(transforms.standardized(np.maximum(hidden, 0) @ weights))

    averaging = adjacency / np.maximum(adjacency.sum(axis=1), 1)[:, None]
    outputs = np.sqrt(1 - from_edges) * teacher(dataset.features)
    outputs += np.sqrt(from_edges) * teacher(averaging @ dataset.features)
    outputs += _TEACHER_NOISE * rng.normal(size=outputs.shape)
    labels = {
        "classification": outputs.argmax(axis=1),
        "regression": outputs,
        "multilabel": (outputs > 0.7).astype(np.int32),
    }
    names = tuple(map(str, range(num_outputs)))
    return dataclasses.replace(dataset, labels=labels[task], class_names=names)


def linked_table(_: Dataset, name: str, task: str) -> Dataset:
    """A table that scikit-learn ships. Every third column is a feature, and the rest link rows."""
    from sklearn import datasets

    x, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    is_feature = np.arange(x.shape[1]) % 3 == 0
    edges = nearest_links(np.asarray(transforms.standardized(x[:, ~is_feature])))
    return load(edges, features=x[:, is_feature].astype(np.float32), labels=labels, task=task)


def nearest_links(points: Float[np.ndarray, "nodes columns"]) -> tuple[np.ndarray, np.ndarray]:
    _, nearest = spatial.KDTree(points).query(points, _LINKS_PER_ROW + 1)
    return np.arange(len(points)).repeat(_LINKS_PER_ROW), nearest[:, 1:].ravel()
