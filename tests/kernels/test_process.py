"""A search leaves the process as it found it, also from several threads or after Ctrl-C."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import lidjax
from lidjax.kernels.neighbors import plan, workers


def blas_threads():
    pools = threadpoolctl.threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def test_searches_in_four_threads_give_blas_its_threads_back(monkeypatch):
    """The searches end in the order in which they began, so the last one found the limit on."""
    began, ended = ([threading.Event() for _ in range(4)] for _ in range(2))
    choose, seen = plan.choose, []

    def choose_in_turn(cloud, work):
        turn = len(cloud) - 50
        began[turn].set()
        assert began[-1].wait(60) and (turn == 0 or ended[turn - 1].wait(60))
        seen.append(blas_threads())
        return choose(cloud, work)

    def search(turn):
        assert turn == 0 or began[turn - 1].wait(60)
        lidjax.lid(x[: 50 + turn])
        ended[turn].set()

    x = np.random.default_rng(0).normal(size=(60, 3))
    lidjax.lid(x)  # Loads SciPy's BLAS.
    workers._thread_pools.cache_clear()
    if (before := blas_threads()) <= {1}:
        pytest.skip("needs a BLAS with several threads")
    monkeypatch.setattr(plan, "choose", choose_in_turn)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(search, range(4)))
    assert seen[0] == {1}
    assert blas_threads() == before


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_no_thread_of_a_search_outlives_ctrl_c(monkeypatch):
    monkeypatch.setattr(workers, "count_cores", lambda: 2)
    x = np.random.default_rng(0).normal(size=(100_000, 6))
    tree = lidjax.index(x)
    before = threading.active_count()

    def interrupt_once_threads_run():
        deadline = time.monotonic() + 60
        while threading.active_count() < before + 3 and time.monotonic() < deadline:
            time.sleep(0.001)
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    user = threading.Thread(target=interrupt_once_threads_run)
    user.start()
    with pytest.raises(KeyboardInterrupt):
        lidjax.knn(tree, 30)
    user.join()
    assert threading.active_count() == before
    assert lidjax.knn(tree, 1, queries=x[:3]).indices.tolist() == [[0], [1], [2]]
