"""Embeds every node of a graph, a block of nodes at a time."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.kernels.backend import blocks

_MOST_THREADS = 8  # Each holds a block in memory.


def in_blocks(
    embed: Callable[[Int[np.ndarray, "sources"]], Float[Array, "sources dimension"]],
    order: Int[np.ndarray, "nodes"],
) -> Float[np.ndarray, "nodes dimension"]:
    """Calls `embed` on equal slices of `order`, a permutation, and gives the rows by node."""
    width = blocks().sources
    slices = np.pad(order, (0, -len(order) % width), mode="edge").reshape(-1, width)
    # One block is too small to keep several cores busy.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        rows = list(pool.map(lambda sources: np.asarray(embed(sources), np.float32), slices))
    return np.concatenate(rows)[np.argsort(order)]
