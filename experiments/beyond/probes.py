"""Ridge regressions on one-hot labels, which a trained network should not lose to.

Each reads what one model reads: the features, the features after a GCN's two steps, or the
features beside their means over one and two hops, as GraphSAGE does.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from lidjax.data import transforms
from lidjax.data.dataset import Dataset, Features

Columns = Float[np.ndarray, "nodes columns"]

_FEW_COLUMNS = 32  # Up to so many are a table to standardise. More are a bag of words.
_COMPONENTS = 256
_MOST_LINEAR_COLUMNS = 100  # Up to so many get random ReLU features beside them.
_RANDOM_FEATURES = 256
_PENALTIES = np.logspace(-3, 2, 11)  # Relative to the mean squared singular value.


def probe_inputs(dataset: Dataset) -> dict[str, Columns]:
    """What the probe of each method reads. No label enters it."""
    assert dataset.features is not None
    rng = np.random.default_rng(0)
    adjacency = transforms.simple_adjacency(dataset.graph)
    degrees = adjacency.sum(axis=1)[:, None]

    def neighbor_mean(h: Columns) -> Columns:
        return adjacency @ h / np.maximum(degrees, 1)

    def gcn_step(h: Columns) -> Columns:
        sent = h / np.sqrt(degrees + 1)
        return (adjacency @ sent + sent) / np.sqrt(degrees + 1)

    own = _compressed(dataset.features, rng)
    one_hop = neighbor_mean(own)
    blocks = {
        "mlp": [own],
        "gcn": [gcn_step(gcn_step(own))],
        "sage_mean": [own, one_hop, neighbor_mean(one_hop)],
    }
    return {
        method: _with_random_features(np.hstack(list(map(_normalized, parts))), rng)
        for method, parts in blocks.items()
    }


def ridge_scores(
    h: Columns, labels: Int[np.ndarray, "nodes"], train: Bool[np.ndarray | Array, "nodes"]
) -> Float[Array, "nodes classes"]:
    """Each node's score for each class, at the penalty with the least leave-one-out error."""
    one_hot = np.eye(labels.max() + 1)[labels[train]]
    class_shares, centered = one_hot.mean(axis=0), h - h[train].mean(axis=0)
    targets = one_hot - class_shares
    left, singular_values, right = np.linalg.svd(np.float64(centered[train]), full_matrices=False)
    energies, projected = singular_values**2, left.T @ targets

    def leave_one_out_error(penalty: float) -> float:
        kept = energies / (energies + penalty)
        leverages = left**2 @ kept + 1 / len(left)
        residuals = targets - left @ (kept[:, None] * projected)
        return np.square(residuals / (1 - leverages[:, None])).mean()

    penalty = min(_PENALTIES * energies.mean(), key=leave_one_out_error)
    weights = right.T @ ((singular_values / (energies + penalty))[:, None] * projected)
    return jnp.asarray(centered @ weights + class_shares)


def _compressed(x: Features, rng: np.random.Generator) -> Columns:
    """Standardised columns if they are few, and otherwise the leading components of unit rows."""
    if x.shape[1] <= _FEW_COLUMNS:
        return transforms.standardized(x)
    rows: Any = sparse.csr_array(x)
    lengths = np.sqrt((rows * rows).sum(axis=1))
    rows = sparse.csr_array(rows / np.where(lengths > 0, lengths, 1)[:, None])
    directions = rng.standard_normal((x.shape[1], min(_COMPONENTS, *x.shape)))
    for _ in range(2):  # Subspace iteration.
        directions = np.linalg.qr(rows.T @ (rows @ directions))[0]
    return rows @ directions


def _normalized(h: Columns) -> Columns:
    """Centred, and with a mean squared row length of 1."""
    centered = h - h.mean(axis=0)
    return centered * np.sqrt(len(h)) / (np.linalg.norm(centered) or 1)


def _with_random_features(h: Columns, rng: np.random.Generator) -> Columns:
    if h.shape[1] > _MOST_LINEAR_COLUMNS:
        return h
    typical_length = np.linalg.norm(h) / np.sqrt(len(h))
    weights = rng.standard_normal((h.shape[1], _RANDOM_FEATURES))
    biases = typical_length * rng.standard_normal(_RANDOM_FEATURES)
    return np.hstack([h, _normalized(np.maximum(h @ weights + biases, 0))])
