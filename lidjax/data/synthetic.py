"""Seeded graphs that need no download."""

import numpy as np

from lidjax.data.dataset import Dataset
from lidjax.data.graph import as_graph

MANIFOLD_DIMENSION = 6


def manifold_graph(
    num_nodes: int = 1000,
    *,
    dimension: int = MANIFOLD_DIMENSION,
    columns: int = 32,
    classes: int = 4,
    degree: int = 6,
    homophily: float = 0.7,
    hubs: bool = False,
    seed: int = 0,
) -> Dataset:
    """A graph whose features lie on a sphere of known dimension, rotated into a wider space.

    A node's class is the nearest of a few directions, after noise, so the features alone tell
    only part of it. `homophily` is the chance that an edge is drawn within a class, not at random.
    With `hubs`, the degrees follow a power law of exponent 3.
    """
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(num_nodes, dimension + 1))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    rotation = np.linalg.qr(rng.normal(size=(columns, dimension + 1)))[0].T
    scores = points @ rng.normal(size=(dimension + 1, classes))
    labels = (scores + 0.7 * rng.normal(size=scores.shape)).argmax(axis=1)

    senders, any_class = rng.integers(num_nodes, size=(2, num_nodes * degree // 2))
    if hubs:
        senders, any_class = senders**2 // num_nodes, any_class**2 // num_nodes
    # With the nodes sorted by class, draw a position within each sender's class.
    class_sizes = np.bincount(labels)
    class_starts = np.cumsum(class_sizes) - class_sizes
    positions = class_starts[labels[senders]] + rng.integers(class_sizes[labels[senders]])
    same_class = np.argsort(labels, kind="stable")[positions]
    receivers = np.where(rng.random(len(senders)) < homophily, same_class, any_class)
    return Dataset(
        name="synthetic",
        node_ids=np.arange(num_nodes).astype(str),
        graph=as_graph((senders, receivers), num_nodes=num_nodes),
        features=(points @ rotation).astype(np.float32),
        labels=labels.astype(np.int32),
        class_names=tuple(map(str, range(classes))),
    )
