"""A study's datasets, as text: NAME, or NAME|CHANGE=NUMBER,... such as computers|broadcast=4."""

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
from lidjax.data.cache import cached
from lidjax.data.catalogue import CATALOGUE
from lidjax.data.dataset import Dataset
from lidjax.data.graph import as_graph
from lidjax.data.load import load
from lidjax.data.splits import random_split
from lidjax.data.synthetic import manifold_graph
from lidjax.kernels.sparse import from_scipy

TINY = "tiny "  # Before a name, it asks for a small synthetic stand-in.


@functools.lru_cache(maxsize=2)
def load_source(source: str) -> Dataset:
    name, _, change = source.rpartition("|")
    if not name:
        return _stand_in(source) if source.startswith(TINY) else load(source)
    change, _, numbers = change.partition("=")
    return _CHANGES[change](load_source(name), *json.loads(f"[{numbers}]"))


def layer_work(source: str) -> int:
    """Roughly the work of a layer."""
    entry = CATALOGUE.get(source.partition("|")[0])
    return entry.edges + 5 * entry.nodes if entry else 10_000


def distinct_edges(dataset: Dataset) -> Any:
    """Each undirected edge once, so that dropping an entry drops both directions."""
    return sparse.triu(transforms.simple_adjacency(dataset.graph)).nonzero()


def broadcast(dataset: Dataset, rounds: int) -> Dataset:
    """In each round, a node's features become the mean of its own and its neighbours'."""
    looped = transforms.simple_adjacency(dataset.graph) + sparse.eye_array(dataset.num_nodes)
    mean = from_scipy(looped / looped.sum(axis=1)[:, None])
    x = sparse.csr_array(dataset.features).toarray()
    for _ in range(rounds):
        x = np.asarray(mean @ x)
    return dataclasses.replace(dataset, features=x)


def _cut(dataset: Dataset, share: float) -> Dataset:
    """Drops this share of the edges between labels. It reads all labels, as the paper does."""
    (senders, receivers), labels = distinct_edges(dataset), np.asarray(dataset.labels)
    spared = np.random.default_rng(0).random(len(senders)) >= share
    kept = spared | (labels[senders] == labels[receivers])
    graph = as_graph((senders[kept], receivers[kept]), num_nodes=dataset.num_nodes)
    return dataclasses.replace(dataset, graph=graph)


def _mislabelled(dataset: Dataset, share: float, seed: int) -> Dataset:
    """Gives this share of the nodes another class, but none of those that this seed tests on."""
    labels, rng = np.asarray(dataset.labels), np.random.default_rng([seed, 1])
    classes = len(dataset.class_names)
    wrong = (rng.random(len(labels)) < share) & ~random_split(labels, seed).test & (labels >= 0)
    others = (labels + rng.integers(1, classes, len(labels))) % classes
    return dataclasses.replace(dataset, labels=np.where(wrong, others, labels))


def _planted(dataset: Dataset, homophily: float, blur: float, rounds: int) -> Dataset:
    """Four edges a node, of which this share keep to a class, and features blurred by noise.

    The features are then broadcast or, with negative `rounds`, made 0 or 1. The number of edges is
    exact, so that all such graphs share compiled programs.
    """
    labels, n = np.asarray(dataset.labels), dataset.num_nodes
    rng = np.random.default_rng(zlib.crc32(repr((homophily, blur, rounds)).encode()))
    pairs = rng.permutation(np.unique(np.sort(rng.integers(n, size=(40 * n, 2))), axis=0))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    alike, inside = labels[pairs[:, 0]] == labels[pairs[:, 1]], round(4 * n * homophily)
    kept = np.vstack([pairs[alike][:inside], pairs[~alike][: 4 * n - inside]])
    x: Any = transforms.standardized(dataset.features)
    x = x + blur * rng.normal(size=x.shape)
    graph, x = as_graph(tuple(kept.T), num_nodes=n), np.float32(x > 0 if rounds < 0 else x)
    return broadcast(dataclasses.replace(dataset, graph=graph, features=x), rounds)


def _graphwave(dataset: Dataset) -> Dataset:
    return _embedded(dataset, "graphwave", lambda nodes: models.graphwave(dataset.graph, nodes))


def _struc2vec(dataset: Dataset, *numbers: int) -> Dataset:
    options: Any = dict(zip(("walks", "length", "epochs", "max_hops"), numbers, strict=True))
    return _embedded(
        dataset,
        "struc2vec",
        lambda nodes: models.struc2vec(dataset.graph, **options)[nodes],
        options,
    )


def _embedded(
    dataset: Dataset, name: str, embed: Callable[[np.ndarray], np.ndarray], options: Any = None
) -> Dataset:
    """The labelled nodes alone, with their embeddings in the whole graph as features."""
    labels = np.asarray(dataset.labels)
    nodes = np.flatnonzero(labels >= 0)
    content = (*distinct_edges(dataset), dataset.num_nodes, nodes, options)
    x = transforms.standardized(cached(f"{name}-labelled-v1", content, lambda: embed(nodes)))
    parts: Any = {"node_ids": dataset.node_ids[nodes], "labels": labels[nodes], "features": x}
    return dataclasses.replace(dataset, graph=None, splits=(), notes=(), **parts)


def _stand_in(name: str) -> Dataset:
    """All have the same edges, so that they share compiled programs."""
    dataset, rng = manifold_graph(60, columns=16), np.random.default_rng(zlib.crc32(name.encode()))
    noise = 0.2 * rng.random() * rng.normal(size=(60, 16))
    return dataclasses.replace(dataset, features=np.float32(np.asarray(dataset.features) + noise))


_CHANGES: dict[str, Callable[..., Dataset]] = {
    "broadcast": broadcast,
    "cut": _cut,
    "mislabelled": _mislabelled,
    "planted": _planted,
    "graphwave": _graphwave,
    "struc2vec": _struc2vec,
}
