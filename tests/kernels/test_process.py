"""A search leaves the process as it found it, also from several threads or after Ctrl-C."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import lidjax
from lidjax.kernels import threads
from lidjax.kernels.neighbors.host import tree


def blas_threads():
    pools = threadpoolctl.threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def test_searches_in_four_threads_give_blas_its_threads_back(monkeypatch):
    """The searches end in the order in which they began, so the last one found the limit on."""
    began, ended = ([threading.Event() for _ in range(4)] for _ in range(2))
    build, seen = tree.build, []

    def build_in_turn(problem):
        turn = len(problem.rows) - 50
        began[turn].set()
        assert began[-1].wait(60) and (turn == 0 or ended[turn - 1].wait(60))
        seen.append(blas_threads())
        return build(problem)

    def search(turn):
        assert turn == 0 or began[turn - 1].wait(60)
        lidjax.lid(x[: 50 + turn])
        ended[turn].set()

    x = np.random.default_rng(0).normal(size=(60, 3))
    lidjax.lid(x)  # Loads SciPy's BLAS.
    threads._thread_pools.cache_clear()
    if (before := blas_threads()) <= {1}:
        pytest.skip("needs a BLAS with several threads")
    monkeypatch.setattr(tree, "build", build_in_turn)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(search, range(4)))
    assert seen[0] == {1}
    assert blas_threads() == before


def test_no_thread_of_a_search_outlives_ctrl_c(monkeypatch):
    monkeypatch.setattr(threads, "count_cores", lambda: 2)
    x = np.random.default_rng(0).normal(size=(100_000, 6))
    built = lidjax.index(x)
    before, working = set(threading.enumerate()), set()

    def press_ctrl_c(share):
        working.update(set(threading.enumerate()) - before)
        if working and share < 1:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        lidjax.knn(built, 30, progress=press_ctrl_c)
    assert not any(thread.is_alive() for thread in working)
    assert lidjax.knn(built, 1, queries=x[:3]).indices.tolist() == [[0], [1], [2]]
