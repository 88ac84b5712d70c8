"""Prints the kernels' results on all devices. Its arguments, if any, join a cluster."""

import json
import sys

import jax
import numpy as np
from scipy import sparse

import lidjax
from lidjax.cli.process import join_cluster
from lidjax.data.synthetic import manifold_graph
from lidjax.kernels.sharding import every_device


def results():
    data = manifold_graph(301)  # No count of devices divides it.
    graph, x = lidjax.prepare(data.graph), data.features.copy()
    x[-20:] = x[:20]  # Copies on another device.
    found = {
        "distances": lidjax.knn(x, 3).distances,
        "indices": lidjax.knn(data.features, 3).indices,
        "sparse": lidjax.lid(sparse.csr_array(x * (x > 0.2))).per_node,
        "balls": lidjax.ball_sizes(graph, 3),
        "sampled": lidjax.slid(graph, sample=70).per_node,
        "sketch": lidjax.slid(graph, method="sketch", registers=100).per_node,
    }
    return {name: np.asarray(value).tolist() for name, value in found.items()}


if __name__ == "__main__":
    join_cluster(*(sys.argv[1:] or (None, None)))
    with every_device():
        print(json.dumps({"devices": jax.device_count(), **results()}))
