"""Searches that are not one exact pass: small batches against an index, and a given recall."""

import time

import numpy as np

import lidjax
from lidjax.experiments.benchmarks.timing import Call, Timed, timed

BATCHES, BATCH_SIZE = 50, 64
RECALL = 0.95
_NEIGHBORS = 5  # What the LID reads at k = 4.
_CHECKED = 2000  # Rows whose true neighbours are known.
_SEARCH_DEPTHS = (6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64, 96, 128, 256)
_GRAPH_DEGREES = (8, 10, 12, 15, 20, 30, 45)


def our_batches(x: np.ndarray) -> Call:
    batches, rows = _held_out(x)
    built = lidjax.index(rows)
    return lambda: [
        np.asarray(lidjax.knn(built, _NEIGHBORS, queries=batch).distances)[:, -1]
        for batch in batches
    ]


def faiss_batches(x: np.ndarray) -> Call:
    import faiss

    batches, rows = _held_out(x)
    built = faiss.IndexFlatL2(rows.shape[1])
    built.add(rows)
    return lambda: [np.sqrt(built.search(batch, _NEIGHBORS)[0][:, -1]) for batch in batches]


def _held_out(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = BATCHES * BATCH_SIZE
    return x[:count].reshape(BATCHES, BATCH_SIZE, -1), x[count:]


class _Truth:
    """The true neighbours of some rows, by which each contender's recall is judged."""

    def __init__(self, x: np.ndarray) -> None:
        import faiss

        self.asked = np.random.default_rng(1).choice(len(x), _CHECKED, replace=False)
        self.rows = faiss.knn(x[self.asked], x, _NEIGHBORS + 1)[1][:, 1:]

    def recall(self, found: np.ndarray) -> float:
        """`found` has a row for each of the asked rows."""
        return float((self.rows[:, :, None] == found[:, None]).any(axis=2).mean())


def our_approximate(x: np.ndarray) -> Call:
    truth = _Truth(x)

    def call() -> Timed:
        found, seconds = timed(lambda: np.asarray(lidjax.knn(x, _NEIGHBORS, recall=RECALL).indices))
        return Timed(truth.recall(found[truth.asked]), seconds)

    return call


def hnsw(x: np.ndarray) -> Call:
    """M = 16. Finding the least search depth that reaches the recall is not counted."""
    import faiss

    truth = _Truth(x)

    def call() -> Timed:
        graph = faiss.IndexHNSWFlat(x.shape[1], 16)
        building = timed(lambda: graph.add(x)).seconds
        for graph.hnsw.efSearch in _SEARCH_DEPTHS:
            recall = truth.recall(graph.search(x[truth.asked], _NEIGHBORS + 1)[1])
            if recall >= RECALL:
                break
        share = x[:20_000]
        searching = timed(lambda: graph.search(share, _NEIGHBORS + 1)).seconds
        return Timed(recall, building + searching * len(x) / len(share))

    return call


def nn_descent(x: np.ndarray) -> Call:
    """Only the run with the least degree that reaches the recall is counted, and no compiling."""
    from pynndescent import NNDescent

    truth = _Truth(x)
    NNDescent(x[:3000], n_neighbors=10, n_jobs=-1)

    def call() -> Timed:
        for degree in _GRAPH_DEGREES:
            start = time.perf_counter()
            found, _ = NNDescent(x, n_neighbors=degree, n_jobs=-1, random_state=0).neighbor_graph
            seconds = time.perf_counter() - start
            recall = truth.recall(found[truth.asked, : _NEIGHBORS + 1])
            if recall >= RECALL:
                break
        return Timed(recall, seconds)

    return call
