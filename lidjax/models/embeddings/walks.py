"""struc2vec's multilayer graph of similar nodes, and random walks on it."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

_STEP_CHANCE = 0.3  # Of moving within a layer, and not between layers.


def pairs_by_degree(
    degrees: Int[np.ndarray, "nodes"], rng: np.random.Generator
) -> Int[np.ndarray, "pairs 2"]:
    """Each node with the ⌊2 log₂ n⌋ + 1 others nearest in degree. A pair appears once."""
    num_partners = int(2 * np.log2(len(degrees))) + 1
    shuffled = rng.permutation(len(degrees))  # Breaks ties at random, and not by the file's order.
    distinct_degrees, degree_ids = np.unique(degrees, return_inverse=True)
    # One candidate more than needed, since a node may find itself among them.
    nearest = [
        np.argsort(abs(degrees[shuffled] - degree), kind="stable")[: num_partners + 1]
        for degree in distinct_degrees
    ]
    candidates = shuffled[np.stack(nearest)][degree_ids]
    is_other = candidates != np.arange(len(degrees))[:, None]
    nodes, positions = np.nonzero(is_other & (is_other.cumsum(axis=1) <= num_partners))
    pairs = np.stack([nodes, candidates[nodes, positions]], axis=1)
    return np.unique(np.sort(pairs), axis=0)


def transitions(
    pairs: Int[np.ndarray, "pairs 2"], distances: Float[np.ndarray, "pairs"], num_nodes: int
) -> sparse.csr_array:
    """One layer's step probabilities, proportional to exp(−distance) in each row."""
    present = np.isfinite(distances)
    rows, columns = np.concatenate([pairs[present], pairs[present, ::-1]]).T
    distances = np.tile(distances[present], 2)
    # Subtracting each row's smallest distance keeps its weights from all underflowing to 0.
    smallest = np.full(num_nodes, np.inf)
    np.minimum.at(smallest, rows, distances)
    weights = np.exp(smallest[rows] - distances)
    weights /= np.bincount(rows, weights)[rows]
    return sparse.csr_array((weights, (rows, columns)), shape=(num_nodes, num_nodes))


def climbing_chances(layer: sparse.csr_array) -> Float[np.ndarray, "nodes"]:
    """x / (x + 1) with x = ln(Γ + e), where Γ counts a node's weights above the layer's mean.

    A node that resembles many others tends to go up, where more rings tell them apart.
    """
    mean_weight = layer.sum() / max(layer.nnz, 1)
    x = np.log((layer > mean_weight).sum(axis=1) + np.e)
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
    up_chances = np.concatenate([climbing_chances(layer) for layer in layers])
    # The padding stands for the layer above the top and, by negative indices, below the bottom.
    has_steps = np.pad(np.diff(steps.indptr) > 0, (0, num_nodes))
    cumulative = np.append(0, np.cumsum(steps.data))

    def change_layers(states: Int[np.ndarray, "walks"]) -> Int[np.ndarray, "walks"]:
        """Each walker moves up or down until it draws a step within its layer."""
        states = states.copy()
        moving = np.flatnonzero(rng.random(len(states)) >= _STEP_CHANCE)
        while len(moving):
            current = states[moving]
            goes_up = rng.random(len(moving)) < up_chances[current]
            proposed = current + np.where(goes_up, num_nodes, -num_nodes)
            states[moving] = np.where(has_steps[proposed], proposed, current)
            moving = moving[rng.random(len(moving)) >= _STEP_CHANCE]
        return states

    def step(states: Int[np.ndarray, "walks"]) -> Int[np.ndarray, "walks"]:
        first, end = steps.indptr[states], steps.indptr[states + 1]
        draws = cumulative[first] + rng.random(len(states))
        entries = np.searchsorted(cumulative, draws, side="right") - 1
        next_nodes = steps.indices[np.minimum(entries, end - 1)]
        return states // num_nodes * num_nodes + next_nodes

    walks = np.empty((len(starts), length), np.int32)
    states = starts
    for position in range(length):
        walks[:, position] = states % num_nodes
        states = step(change_layers(states))
    return walks
