"""Embeds every node of a graph, a block of nodes at a time."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.kernels.backend import blocks
from lidjax.kernels.threads import in_parallel


def in_blocks(
    embed: Callable[[Int[np.ndarray, "sources"]], Float[Array, "sources dimension"]],
    order: Int[np.ndarray, "nodes"],
) -> Float[np.ndarray, "nodes dimension"]:
    """Calls `embed` on blocks of nodes, taken in this order, and returns the rows in node order."""
    size = blocks().sources
    # The last block is padded, so that one compiled shape serves all.
    node_blocks = np.pad(order, (0, -len(order) % size), mode="edge").reshape(-1, size)

    def embed_to_host(sources: Int[np.ndarray, "sources"]) -> np.ndarray:
        return np.asarray(embed(sources), np.float32)

    # One block is too small to keep several cores busy.
    rows = list(in_parallel(embed_to_host, node_blocks))
    return np.concatenate(rows)[np.argsort(order)]
