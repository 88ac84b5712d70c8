"""Spreads the host's work over the cores, and reports how far it has come.

The threads end with the work, so a call leaves none behind, also after Ctrl-C.
"""

import contextlib
import functools
import importlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import threadpoolctl

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[float], object]  # It is told the share of the work that is done.

_MOST_WORKERS = 8  # More would only wait for Python's global lock.
_LEAST_SHARED_VALUES = 2**20
_blas_lock = threading.Lock()


def count_cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def count_workers() -> int:
    return min(count_cores(), _MOST_WORKERS)


def no_progress(share: float) -> None:
    """The `Progress` of work that nobody watches."""


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    """For a part of the work, which takes the whole from one share to another."""
    return lambda share: progress(start + (stop - start) * share)


def in_parallel(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    progress: Progress = no_progress,
    threads: int | None = None,
) -> Iterator[Result]:
    """`map(work, items)` on several threads. While one plans in NumPy, another runs a kernel."""
    items = list(items)
    pool = ThreadPoolExecutor(threads or count_workers())
    try:
        results = pool.map(work, items) if len(items) > 1 else map(work, items)
        for done, result in enumerate(results, 1):
            progress(done / len(items))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the work that is left.


def for_each(
    work: Callable[[Item], Any], items: Iterable[Item], progress: Progress = no_progress
) -> None:
    """`in_parallel`, for work that writes its own part of an array."""
    for _ in in_parallel(work, items, progress):
        pass


def map_rows(work: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> np.ndarray:
    """`work(matrix)`, for work that takes each row by itself. Threads share a large matrix."""
    if matrix.size < _LEAST_SHARED_VALUES:
        return work(matrix)
    return np.concatenate(list(in_parallel(work, np.array_split(matrix, count_workers()))))


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """After each product, the threads of NumPy's BLAS spin for a while on the workers' cores.

    The limit may hold for the whole process, so only one thread at a time sets it. Another would
    take it for the user's own setting, and put it back after the first had lifted it.
    """
    if not _blas_lock.acquire(blocking=False):
        yield
        return
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _blas_lock.release()


@functools.cache
def _thread_pools() -> threadpoolctl.ThreadpoolController:
    # SciPy has a BLAS of its own, and the controller finds only those that are loaded.
    importlib.import_module("scipy.linalg")
    return threadpoolctl.ThreadpoolController()


def slices(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` items that cover `length`."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
