"""struc2vec: skip-gram on walks between nodes with similar degrees around them."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from lidjax.data.graph import as_graph
from lidjax.data.transforms import simple_adjacency
from lidjax.errors import InputError, check_count
from lidjax.kernels.rows import refuse_traced
from lidjax.models.embeddings.walks import pairs_by_degree, random_walks, transitions

_DIMENSION, _WINDOW = 128, 10


def struc2vec(
    graph: Any,
    *,
    seed: int = 0,
    compress: bool = True,
    prune: bool = True,
    max_hops: int | None = 6,
    walks: int = 10,
    length: int = 80,
    epochs: int = 5,
) -> Float[np.ndarray, "nodes 128"]:
    """Embeds nodes by their role, however far apart they lie (Ribeiro et al., 2017).

    f_k(u, v) adds up, over the rings of 0 to k hops, the time-warping distance between the sorted
    degrees around u and around v. Layer k joins u and v with the weight exp(−f_k). Random walks
    through the layers are the sentences of a skip-gram model with a hierarchical softmax.

    The three optimisations are on, as in the CS-GNN paper. Unlike the released code, we warp
    exactly and not by FastDTW, break ties in degree at random and not by node id, and train on
    one thread, so that a seed fixes the result.

    Args:
        graph: Loops, repeats and direction are ignored.
        seed: Decides the ties, the walks and the skip-gram model.
        compress: OPT1. Warps (degree, count) pairs in place of whole sequences.
        prune: OPT2. Compares a node with the ⌊2 log₂ n⌋ + 1 nearest in degree. Without it, time
            and memory grow as n².
        max_hops: OPT3. The last ring compared, or None for all.
        walks: The number of walks from each node.
        length: The number of nodes in a walk.
        epochs: The passes of skip-gram training over the walks.

    >>> from lidjax import models
    >>> models.struc2vec(([0, 1], [1, 2]), walks=2, length=10).shape
    (3, 128)
    """
    refuse_traced("struc2vec", graph)
    check_count("seed", seed, least=0)
    check_count("walks", walks)
    check_count("length", length, least=2)
    check_count("epochs", epochs)
    if max_hops is not None:
        check_count("max_hops", max_hops, least=0)
    try:
        from gensim.models import Word2Vec

        from lidjax.models.embeddings.rings import ring_distances
    except ImportError as error:
        raise InputError(
            f'struc2vec needs gensim and numba ({error}). Run: pip install "lidjax[struc2vec]"'
        ) from error

    adjacency = simple_adjacency(as_graph(graph))
    num_nodes = adjacency.shape[0]
    rng = np.random.default_rng(seed)
    if num_nodes < 2:  # There is nothing to compare with.
        return np.zeros((num_nodes, _DIMENSION), np.float32)
    if prune:
        pairs = pairs_by_degree(np.diff(adjacency.indptr), rng)
    else:
        pairs = np.stack(np.triu_indices(num_nodes, 1), axis=1)
    distances = ring_distances(adjacency, pairs, compress=compress, max_hops=max_hops)
    layers = [transitions(pairs, layer, num_nodes) for layer in distances]
    starts = np.concatenate([rng.permutation(num_nodes) for _ in range(walks)])
    model = Word2Vec(
        _Sentences(random_walks(layers, starts, length, rng)),
        vector_size=_DIMENSION,
        window=_WINDOW,
        epochs=epochs,
        min_count=1,
        sg=1,  # Skip-gram.
        hs=1,  # Hierarchical softmax, in place of negative sampling.
        negative=0,
        workers=1,
        seed=int(rng.integers(2**31)),
    )
    row_of_node = [model.wv.key_to_index[node] for node in range(num_nodes)]
    return model.wv.vectors[row_of_node]


@dataclasses.dataclass(frozen=True)
class _Sentences:
    """Walks as the lists that gensim reads in each epoch, made one at a time to save memory."""

    walks: Int[np.ndarray, "walks length"]

    def __iter__(self) -> Iterator[list[int]]:
        return (walk.tolist() for walk in self.walks)
