"""SLID and the plain matrix product, by us and by the peers."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

import lidjax
from lidjax.data.synthetic import manifold_graph
from lidjax.data.transforms import simple_adjacency
from lidjax.experiments.benchmarks.device import torch_tensor
from lidjax.experiments.benchmarks.timing import Call


def _adjacency(name: str) -> sparse.csr_array:
    """Of a dataset. A number stands for the built-in graph with so many nodes, of mean degree 6."""
    dataset = manifold_graph(int(name), columns=8) if name.isdigit() else lidjax.load(name)
    return simple_adjacency(dataset.graph)


def our_slid(name: str) -> Call:
    """Every contender starts from a SciPy matrix, so building its own layout counts."""
    adjacency = _adjacency(name)
    return lambda: lidjax.slid(adjacency).per_node


def _slid(others_within: list[Any]) -> np.ndarray:
    one, two, three = map(np.asarray, others_within)
    with np.errstate(invalid="ignore"):
        return three / (one + two)


def igraph_slid(name: str) -> Call:
    import igraph

    adjacency = _adjacency(name)

    def call() -> np.ndarray:
        graph = igraph.Graph(adjacency.shape[0], np.transpose(sparse.triu(adjacency).nonzero()))
        farther = (graph.neighborhood_size(None, hops, mindist=1) for hops in (2, 3))
        return _slid([graph.degree(), *farther])

    return call


def scipy_slid(name: str) -> Call:
    adjacency = _adjacency(name)
    looped = sparse.csr_array(adjacency + sparse.eye_array(adjacency.shape[0]), dtype=bool)

    def call() -> np.ndarray:
        two = looped @ looped
        return _slid([np.diff(power.indptr) - 1 for power in (looped, two, two @ looped)])

    return call


def torch_slid(csr: bool, name: str) -> Call:
    """Powers of the whole matrix, which a large card can hold."""
    import torch

    adjacency = _adjacency(name)
    ends = torch_tensor(np.array(adjacency.nonzero())).long()
    one = torch.eye(adjacency.shape[0], dtype=torch.half, device=ends.device)
    one[ends[0], ends[1]] = 1
    step = one.to_sparse_csr() if csr else one

    def call() -> np.ndarray:
        two = (step @ one).clamp_(max=1)
        powers = (one, two, (step @ two).clamp_(max=1))
        return _slid([power.sum(dim=1, dtype=torch.float).cpu().numpy() - 1 for power in powers])

    return call


def _small_integers(size: str) -> np.ndarray:
    """Their products are exact at any precision, and unlike zeros they are no faster than data."""
    return np.random.default_rng(0).integers(-8, 9, (int(size),) * 2).astype("f")


def our_product(size: str) -> Call:
    square, product = jnp.asarray(_small_integers(size)), jax.jit(lambda a: a @ a)
    return lambda: product(square)[0, 0]


def numpy_product(size: str) -> Call:
    square = _small_integers(size)
    return lambda: (square @ square)[0, 0]


def torch_product(size: str) -> Call:
    square = torch_tensor(_small_integers(size))
    return lambda: (square @ square)[0, 0].item()
