"""The LID of every row, by us and by exact peers, with all preparation counted.

Each contender's answer is every row's m, the reciprocal of its estimate. A slow peer answers only
a share of the queries, with NaN for the others, and that part of its time is scaled up.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

import lidjax
from lidjax.experiments.benchmarks.device import ON_GPU, torch_tensor
from lidjax.experiments.benchmarks.timing import Call, Timed, timed

_TORCH_BLOCK = 8192 if ON_GPU else 256
_SECONDS_FOR_A_SHARE = 1.0
_FULL_BLOCK = 4096  # Queries. A search by matrix products is slower for each if it has fewer.
_RUN = 64  # A share is made of runs of so many consecutive queries, spread over all rows.

# From the rows and a count to the order in which to ask, and a function from some of the rows, by
# number, to their distances to so many rows.
Peer = Callable[[Any, int], tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]]


def ours(x: Any, k: int) -> Call:
    x = jax.device_put(x) if ON_GPU and not sparse.issparse(x) else x
    return lambda: np.nan_to_num(1 / np.asarray(lidjax.lid(x, k).per_node))


def on_a_share(peer: Peer, least: int, x: Any, k: int) -> Call:
    """The first call asks `least` queries, and later ones as many as fit in about a second."""
    num_rows = x.shape[0]
    count = num_rows if ON_GPU else least

    def call() -> Timed:
        nonlocal count
        (order, search), preparing = timed(lambda: peer(x, k + 2))
        runs = np.array_split(order, max(num_rows // _RUN, 1))
        picked = np.unique(np.linspace(0, len(runs) - 1, max(count // _RUN, 1)).astype(int))
        asked = order if count >= num_rows else np.concatenate([runs[i] for i in picked])
        ratios, searching = timed(lambda: _log_ratios(search(asked)))
        count = max(count, int(len(asked) * _SECONDS_FOR_A_SHARE / searching))
        answer = np.full(num_rows, np.nan)
        answer[asked] = ratios
        return Timed(answer, preparing + searching * num_rows / len(asked))

    return call


def _log_ratios(distances: np.ndarray) -> np.ndarray:
    """From distances whose first column is the row itself."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(distances[:, -1:] / distances[:, 1:-1]).mean(axis=1)


def _dense(x: Any) -> np.ndarray:
    return x.toarray() if sparse.issparse(x) else x


def _faiss(x: np.ndarray, count: int) -> tuple[np.ndarray, Callable]:
    import faiss

    return np.arange(len(x)), lambda asked: np.sqrt(faiss.knn(x[asked], x, count)[0])


def _scikit_learn(x: Any, count: int) -> tuple[np.ndarray, Callable]:
    from sklearn.neighbors import NearestNeighbors

    fitted = NearestNeighbors(n_neighbors=count, n_jobs=-1).fit(x)
    return np.arange(x.shape[0]), lambda asked: fitted.kneighbors(x[asked])[0]


def _tree(x: np.ndarray, count: int) -> tuple[np.ndarray, Callable]:
    """It is fastest when it gets its queries in its own order."""
    tree = cKDTree(x)
    return tree.indices, lambda asked: tree.query(tree.data[asked], count, workers=-1)[0]


def _torch(x: np.ndarray, count: int, csr: bool = False) -> tuple[np.ndarray, Callable]:
    import torch

    rows = torch_tensor(x)
    compressed, squares = rows.to_sparse_csr() if csr else None, rows.square().sum(dim=1)

    def search(asked: np.ndarray) -> np.ndarray:
        numbers, found = torch_tensor(asked), []
        for block in rows[numbers].split(_TORCH_BLOCK):
            if compressed is None:
                scores = torch.addmm(squares, block, rows.T, alpha=-2)
            else:
                scores = torch.add(squares, (compressed @ block.T.contiguous()).T, alpha=-2)
            found.append(scores.topk(count, largest=False).values)
        return (torch.cat(found) + squares[numbers, None]).clamp(min=0).sqrt().cpu().numpy()

    return np.arange(len(x)), search


def _made_dense(peer: Peer, least: int, x: Any, k: int) -> Call:
    """The peer gets dense rows for free."""
    return on_a_share(peer, least, _dense(x), k)


def _scikit_learn_in_its_best_layout(x: Any, k: int) -> Call:
    mostly_zeros = sparse.issparse(x) and x.nnz <= 0.05 * x.shape[0] * x.shape[1]
    return on_a_share(_scikit_learn, _FULL_BLOCK // 2, x if mostly_zeros else _dense(x), k)


def _scikit_dimension(x: np.ndarray, k: int) -> Call:
    import skdim

    estimator = skdim.id.MLE(unbiased=False)
    return lambda: 1 / estimator.fit(x, n_neighbors=k + 1, n_jobs=-1).dimension_pw_


SEARCHES: dict[str, Peer] = {"faiss": _faiss, "torch": _torch}
PEERS: dict[str, Callable[[Any, int], Call]] = {
    "faiss": partial(_made_dense, _faiss, _FULL_BLOCK),
    "scikit-learn": _scikit_learn_in_its_best_layout,
    "torch": partial(_made_dense, _torch, _FULL_BLOCK // 4),
    "torch (CSR)": partial(_made_dense, partial(_torch, csr=True), _FULL_BLOCK // 4),
    "cKDTree": partial(on_a_share, _tree, 2 * _RUN),
    "scikit-dimension": _scikit_dimension,
}
