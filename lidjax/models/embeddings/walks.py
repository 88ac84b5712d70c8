"""struc2vec's multilayer graph of similar nodes, and random walks on it."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

_STEP_CHANCE = 0.3  # Of moving within a layer, and not between layers.


def pairs_by_degree(
    degrees: Int[np.ndarray, "nodes"], rng: np.random.Generator
) -> Int[np.ndarray, "pairs 2"]:
    """Each node with the ⌊2 log₂ n⌋ + 1 others nearest in degree. A pair appears once."""
    wanted = int(2 * np.log2(len(degrees))) + 1
    shuffled = rng.permutation(len(degrees))  # Settles ties, so that the file's order cannot.
    values, kinds = np.unique(degrees, return_inverse=True)
    nearest = [np.argsort(abs(degrees[shuffled] - d), kind="stable")[: wanted + 1] for d in values]
    candidates = shuffled[np.stack(nearest)][kinds]
    others = candidates != np.arange(len(degrees))[:, None]
    nodes, places = np.nonzero(others & (others.cumsum(axis=1) <= wanted))
    return np.unique(np.sort(np.stack([nodes, candidates[nodes, places]], axis=1)), axis=0)


def transitions(
    pairs: Int[np.ndarray, "pairs 2"], distances: Float[np.ndarray, "pairs"], num_nodes: int
) -> sparse.csr_array:
    """One layer's step probabilities, proportional to exp(−distance) in each row."""
    present = np.isfinite(distances)
    rows, columns = np.concatenate([pairs[present], pairs[present, ::-1]]).T
    distances = np.tile(distances[present], 2)
    # Measured from each row's nearest, lest all its weights underflow.
    least = np.full(num_nodes, np.inf)
    np.minimum.at(least, rows, distances)
    weights = np.exp(least[rows] - distances)
    weights /= np.bincount(rows, weights)[rows]
    return sparse.csr_array((weights, (rows, columns)), shape=(num_nodes, num_nodes))


def climbing_chances(layer: sparse.csr_array) -> Float[np.ndarray, "nodes"]:
    """x / (x + 1) with x = ln(Γ + e), where Γ counts a node's weights above the layer's mean.

    A node that resembles many others tends to go up, where more rings tell them apart.
    """
    x = np.log((layer > layer.sum() / max(layer.nnz, 1)).sum(axis=1) + np.e)
    return x / (x + 1)


def random_walks(
    layers: list[sparse.csr_array],
    starts: Int[np.ndarray, "walks"],
    length: int,
    rng: np.random.Generator,
) -> Int[np.ndarray, "walks length"]:
    """Walks from layer 0, all advanced together. A change of layer adds no node to a walk."""
    num_nodes = layers[0].shape[0]
    steps = sparse.vstack(layers, format="csr")  # A walker's state is layer × num_nodes + node.
    climb = np.concatenate([climbing_chances(layer) for layer in layers])
    exists = np.pad(np.diff(steps.indptr) > 0, (0, num_nodes))  # Also False at −num_nodes to −1.
    totals = np.append(0, np.cumsum(steps.data))

    def change_layers(states: Int[np.ndarray, "walks"]) -> Int[np.ndarray, "walks"]:
        states, moving = states.copy(), np.arange(len(states))
        while len(moving := moving[rng.random(len(moving)) >= _STEP_CHANCE]):
            here = states[moving]
            there = here + np.where(rng.random(len(here)) < climb[here], num_nodes, -num_nodes)
            states[moving] = np.where(exists[there], there, here)
        return states

    def step(states: Int[np.ndarray, "walks"]) -> Int[np.ndarray, "walks"]:
        first, end = steps.indptr[states], steps.indptr[states + 1]
        entries = np.searchsorted(totals, totals[first] + rng.random(len(states)), side="right") - 1
        return states - states % num_nodes + steps.indices[np.minimum(entries, end - 1)]

    walks, states = np.empty((len(starts), length), np.int32), starts
    for position in range(length):
        walks[:, position] = states % num_nodes
        states = step(change_layers(states))
    return walks
