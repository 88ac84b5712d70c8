"""LID and SLID, by us and by the peers. Each starts from its own best form of the input."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

import lidjax
from lidjax.data.transforms import simple_adjacency
from lidjax.experiments.benchmarks.device import ON_GPU, torch_tensor

Call = Callable[[], Any]

_TORCH_BLOCK = 8192 if ON_GPU else 256


def gaussian_rows(rows: str, columns: str, k: str) -> tuple[np.ndarray, int]:
    return np.random.default_rng(0).standard_normal((int(rows), int(columns)), "f"), int(k)


def dataset_rows(name: str) -> tuple[Any, int]:
    return lidjax.load(name).features, 4


def on_rows(
    rows: Callable[..., tuple[Any, int]], find: Callable[..., Call], *arguments: str
) -> Call:
    return find(*rows(*arguments))


def our_log_ratios(x: Any, k: int) -> Call:
    """The answer of every LID contender is each node's m, the reciprocal of its estimate."""
    x = x if sparse.issparse(x) else jax.device_put(x)
    return lambda: np.nan_to_num(1 / np.asarray(lidjax.lid(x, k).per_node))


def _log_ratios(distances: np.ndarray) -> np.ndarray:
    """From distances whose first column is the row itself."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(distances[:, -1:] / distances[:, 1:-1]).mean(axis=1)


def _scikit_learn(x: Any, k: int) -> Call:
    from sklearn.neighbors import NearestNeighbors

    if sparse.issparse(x) and x.nnz > 0.2 * x.shape[0] * x.shape[1]:
        x = x.toarray()
    search = NearestNeighbors(n_neighbors=k + 2, algorithm="brute", n_jobs=-1)
    return lambda: _log_ratios(search.fit(x).kneighbors(x)[0])


def _faiss(x: Any, k: int) -> Call:
    import faiss

    x = x.toarray() if sparse.issparse(x) else x
    return lambda: _log_ratios(np.sqrt(faiss.knn(x, x, k + 2)[0]))


def _torch(x: Any, k: int, csr: bool = False) -> Call:
    import torch

    rows = torch_tensor(x.toarray() if sparse.issparse(x) else x)
    compressed = rows.to_sparse_csr() if csr else None

    def call() -> np.ndarray:
        squares, found = rows.square().sum(dim=1), []
        for block in rows.split(_TORCH_BLOCK):
            if compressed is None:
                scores = torch.addmm(squares, block, rows.T, alpha=-2)
            else:
                scores = torch.add(squares, (compressed @ block.T.contiguous()).T, alpha=-2)
            found.append(scores.topk(k + 2, largest=False).values)
        distances = (torch.cat(found) + squares[:, None]).clamp(min=0).sqrt()
        return (distances[:, -1:] / distances[:, 1:-1]).log().mean(dim=1).cpu().numpy()

    return call


def _scikit_dimension(x: np.ndarray, k: int) -> Call:
    import skdim

    estimator = skdim.id.MLE(unbiased=False)
    return lambda: 1 / estimator.fit(x, n_neighbors=k + 1, n_jobs=-1).dimension_pw_


SEARCHES: dict[str, Callable[..., Call]] = {
    "faiss": _faiss,
    "scikit-learn": _scikit_learn,
    "torch": _torch,
    "torch (CSR)": partial(_torch, csr=True),
    "scikit-dimension": _scikit_dimension,
}


def our_slid(name: str) -> Call:
    graph = lidjax.prepare(lidjax.load(name).graph)
    return lambda: lidjax.slid(graph).per_node


def _slid(others_within: list[Any]) -> np.ndarray:
    one, two, three = map(np.asarray, others_within)
    with np.errstate(invalid="ignore"):
        return three / (one + two)


def igraph_slid(name: str) -> Call:
    import igraph

    adjacency = simple_adjacency(lidjax.load(name).graph)
    graph = igraph.Graph(adjacency.shape[0], np.transpose(sparse.triu(adjacency).nonzero()))
    return lambda: _slid(
        [graph.degree(), *(graph.neighborhood_size(None, h, mindist=1) for h in (2, 3))]
    )


def scipy_slid(name: str) -> Call:
    adjacency = simple_adjacency(lidjax.load(name).graph)
    looped = sparse.csr_array(adjacency + sparse.eye_array(adjacency.shape[0]), dtype=bool)

    def call() -> np.ndarray:
        two = looped @ looped
        return _slid([np.diff(power.indptr) - 1 for power in (looped, two, two @ looped)])

    return call


def torch_slid(csr: bool, name: str) -> Call:
    """Powers of the whole matrix, which a large card can hold."""
    import torch

    adjacency = simple_adjacency(lidjax.load(name).graph)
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
