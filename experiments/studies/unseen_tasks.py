"""Families of tasks for testing `lidjax.forecast`. Never use them to design it."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from lidjax.data import transforms
from lidjax.data.dataset import Dataset
from lidjax.data.load import load
from lidjax.data.synthetic import manifold_graph
from lidjax.experiments.studies.made_up import nearest_links

_NODES = 1500

Random = np.random.Generator


def checkerboard(rng: Random, noise: float) -> Dataset:
    """Places on a board of three colours, linked to the nearest. Features are noisy positions."""
    places = 3 * rng.random((_NODES, 2))
    labels = places.astype(int).sum(axis=1) % 3
    features = places + noise * rng.normal(size=places.shape)
    return load(nearest_links(places), features=features, labels=labels)


def topics(rng: Random, homophily: float) -> Dataset:
    """Short texts on twelve topics, in a graph with hubs."""
    linked = manifold_graph(_NODES, classes=12, degree=10, homophily=homophily, hubs=True, seed=1)
    common, special = rng.dirichlet(np.full(600, 0.5)), rng.dirichlet(np.full(600, 0.05), 12)
    counts = rng.multinomial(15, (0.85 * common + 0.15 * special)[linked.labels])
    return load(linked.graph, features=sparse.csr_array(counts), labels=linked.labels)


def chain(rng: Random, noise: float) -> Dataset:
    """A text whose words' tags follow a Markov chain. Features are noisy embeddings of the tags."""
    transitions, tags = rng.dirichlet(np.full(8, 0.2), 8), [0]
    while len(tags) < _NODES:
        tags.append(rng.choice(8, p=0.9 * transitions[tags[-1]] + 0.1 / 8))
    features = rng.normal(size=(8, 64))[tags] + noise * rng.normal(size=(_NODES, 64))
    return load((np.arange(_NODES - 1), np.arange(1, _NODES)), features=features, labels=tags)


def contagion(rng: Random, from_neighbors: float) -> Dataset:
    """A tenth of the nodes fall ill, by their own risk and their neighbours'. It is skewed."""
    graph = manifold_graph(_NODES, degree=10, homophily=0, hubs=True, seed=2).graph
    assert graph is not None
    features = rng.lognormal(size=(_NODES, 12))
    risk = np.log(features[:, :4]).sum(axis=1)
    exposure = transforms.simple_adjacency(graph) @ (risk > 1)
    danger = risk + from_neighbors * exposure + rng.normal(size=_NODES)
    return load(graph, features=features, labels=(danger > np.quantile(danger, 0.9)).astype(int))


_FAMILIES: dict[str, Callable[[Random, float], Dataset]] = {
    "checkerboard": checkerboard,
    "topics": topics,
    "chain": chain,
    "contagion": contagion,
}


def unseen_task(_: Dataset, family: str, setting: float) -> Dataset:
    """As a change of `load_source`, which replaces the whole dataset."""
    return _FAMILIES[family](np.random.default_rng(0), setting)
