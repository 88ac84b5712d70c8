"""The studies' datasets, each named by a string that is part of its jobs' ids.

A source is a dataset's name, such as `computers`, optionally followed by a change to it and that
change's arguments, such as `computers|broadcast=4`.
"""

import dataclasses
import functools
import json
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from lidjax import models
from lidjax.data import transforms
from lidjax.data.catalogue import CATALOGUE
from lidjax.data.dataset import Dataset
from lidjax.data.disk.cache import cached
from lidjax.data.graph import as_graph
from lidjax.data.load import load
from lidjax.data.splits import random_split
from lidjax.data.synthetic import manifold_graph
from lidjax.kernels.sparse import from_scipy

TINY = "tiny "  # Put before a name, this replaces the dataset with a small synthetic one.

_TINY_NODES, _TINY_COLUMNS = 60, 16
_PLANTED_EDGES_PER_NODE = 4


@functools.lru_cache(maxsize=2)
def load_source(source: str) -> Dataset:
    """The dataset that `source` names, with its change applied."""
    original, _, change = source.rpartition("|")
    if not original:
        return _tiny_dataset(source) if source.startswith(TINY) else load(source)
    change_name, _, arguments = change.partition("=")
    return _CHANGES[change_name](load_source(original), *json.loads(f"[{arguments}]"))


def layer_work(source: str) -> int:
    """A rough count of the operations in one graph layer, found without loading the dataset."""
    entry = CATALOGUE.get(source.partition("|")[0])
    return entry.edges + 5 * entry.nodes if entry else 10_000


def undirected_edges(dataset: Dataset) -> Any:
    """Senders and receivers with each edge listed once, so that dropping it drops both ways."""
    return sparse.triu(transforms.simple_adjacency(dataset.graph)).nonzero()


def broadcast(dataset: Dataset, rounds: int) -> Dataset:
    """In each round, a node's features become the mean of its own and its neighbours'."""
    with_loops = transforms.simple_adjacency(dataset.graph) + sparse.eye_array(dataset.num_nodes)
    averaging = from_scipy(with_loops / with_loops.sum(axis=1)[:, None])
    features = sparse.csr_array(dataset.features).toarray()
    for _ in range(rounds):
        features = np.asarray(averaging @ features)
    return dataclasses.replace(dataset, features=features)


def _cut_edges_between_classes(dataset: Dataset, share: float) -> Dataset:
    """Drops this share of the edges between classes. It reads all labels, as the paper does."""
    senders, receivers = undirected_edges(dataset)
    labels = np.asarray(dataset.labels)
    spared = np.random.default_rng(0).random(len(senders)) >= share
    kept = spared | (labels[senders] == labels[receivers])
    graph = as_graph((senders[kept], receivers[kept]), num_nodes=dataset.num_nodes)
    return dataclasses.replace(dataset, graph=graph)


def mislabel(dataset: Dataset, share: float, seed: int) -> Dataset:
    """Gives this share of the nodes a wrong class, except the test nodes of this seed's split."""
    labels = np.asarray(dataset.labels)
    num_classes = len(dataset.class_names)
    rng = np.random.default_rng([seed, 1])
    eligible = (labels >= 0) & ~random_split(labels, seed).test
    corrupted = (rng.random(len(labels)) < share) & eligible
    wrong_labels = (labels + rng.integers(1, num_classes, len(labels))) % num_classes
    return dataclasses.replace(dataset, labels=np.where(corrupted, wrong_labels, labels))


def _plant_graph(dataset: Dataset, homophily: float, noise: float, rounds: int) -> Dataset:
    """Replaces the edges with random ones, and adds noise to the features.

    Args:
        dataset: Supplies the labels and the clean features.
        homophily: The share of the edges that join two nodes of one class.
        noise: The standard deviation of the noise on the standardised features.
        rounds: Rounds of `broadcast` on the features. If negative, they are made 0 or 1 instead.
    """
    labels, num_nodes = np.asarray(dataset.labels), dataset.num_nodes
    rng = np.random.default_rng(zlib.crc32(repr((homophily, noise, rounds)).encode()))

    # The number of edges is exact, so that all these graphs share compiled programs.
    num_edges = _PLANTED_EDGES_PER_NODE * num_nodes
    pairs = np.sort(rng.integers(num_nodes, size=(10 * num_edges, 2)))
    pairs = rng.permutation(np.unique(pairs, axis=0))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    same_class = labels[pairs[:, 0]] == labels[pairs[:, 1]]
    num_within = round(num_edges * homophily)
    edges = np.vstack(
        [pairs[same_class][:num_within], pairs[~same_class][: num_edges - num_within]]
    )
    graph = as_graph(tuple(edges.T), num_nodes=num_nodes)

    features: Any = transforms.standardized(dataset.features)
    features = features + noise * rng.normal(size=features.shape)
    if rounds < 0:
        features = features > 0
    planted = dataclasses.replace(dataset, graph=graph, features=features.astype(np.float32))
    return broadcast(planted, rounds)


def _embed_by_graphwave(dataset: Dataset) -> Dataset:
    return _embed(dataset, "graphwave", lambda nodes: models.graphwave(dataset.graph, nodes))


def _embed_by_struc2vec(
    dataset: Dataset, walks: int, length: int, epochs: int, max_hops: int
) -> Dataset:
    options: Any = {"walks": walks, "length": length, "epochs": epochs, "max_hops": max_hops}

    def embed(nodes: np.ndarray) -> np.ndarray:
        return models.struc2vec(dataset.graph, **options)[nodes]

    return _embed(dataset, "struc2vec", embed, options)


def _embed(
    dataset: Dataset, method: str, embed: Callable[[np.ndarray], np.ndarray], options: Any = None
) -> Dataset:
    """A dataset of the labelled nodes, whose features are their embeddings in the whole graph."""
    labels = np.asarray(dataset.labels)
    labelled = np.flatnonzero(labels >= 0)
    cache_key = (*undirected_edges(dataset), dataset.num_nodes, labelled, options)
    embeddings = cached(f"{method}-labelled-v1", cache_key, lambda: embed(labelled))
    return dataclasses.replace(
        dataset,
        node_ids=dataset.node_ids[labelled],
        labels=labels[labelled],
        features=transforms.standardized(embeddings),
        graph=None,
        splits=(),
        notes=(),
    )


def _tiny_dataset(name: str) -> Dataset:
    """Its features depend on the name. Its edges do not, so that all share compiled programs."""
    dataset = manifold_graph(_TINY_NODES, columns=_TINY_COLUMNS)
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    noise = 0.2 * rng.random() * rng.normal(size=(_TINY_NODES, _TINY_COLUMNS))
    features = (np.asarray(dataset.features) + noise).astype(np.float32)
    return dataclasses.replace(dataset, features=features)


# These keys are part of stored jobs' ids, so they must not change.
_CHANGES: dict[str, Callable[..., Dataset]] = {
    "broadcast": broadcast,
    "cut": _cut_edges_between_classes,
    "mislabelled": mislabel,
    "planted": _plant_graph,
    "graphwave": _embed_by_graphwave,
    "struc2vec": _embed_by_struc2vec,
}
