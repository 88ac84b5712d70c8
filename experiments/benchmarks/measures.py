"""LID and SLID, by us and by the peers. Each starts from its own best form of the input."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

import lidjax
from lidjax.data.transforms import simple_adjacency

Call = Callable[[], Any]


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


def _torch(x: np.ndarray, k: int) -> Call:
    import torch

    def call() -> np.ndarray:
        rows = torch.from_numpy(x)
        squares, found = rows.square().sum(dim=1), []
        for block in rows.split(256):
            scores = torch.addmm(squares, block, rows.T, alpha=-2)
            found.append(scores.topk(k + 2, largest=False).values)
        return _log_ratios((torch.cat(found) + squares[:, None]).clamp(min=0).sqrt().numpy())

    return call


def _scikit_dimension(x: np.ndarray, k: int) -> Call:
    import skdim

    estimator = skdim.id.MLE(unbiased=False)
    return lambda: 1 / estimator.fit(x, n_neighbors=k + 1, n_jobs=-1).dimension_pw_


SEARCHES = {
    "faiss": _faiss,
    "scikit-learn": _scikit_learn,
    "torch": _torch,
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


def our_product(size: str) -> Call:
    square, product = jnp.ones((int(size),) * 2), jax.jit(lambda a: a @ a)
    return lambda: np.asarray(product(square))[0, 0]


def numpy_product(size: str) -> Call:
    a, b = np.ones((2, int(size), int(size)), "f")
    return lambda: (a @ b)[0, 0]
