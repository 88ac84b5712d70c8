"""How hard a graph is to learn, what its edges add, and what a GNN does to it."""

import importlib
from types import ModuleType

from lidjax.data.dataset import Dataset, Split
from lidjax.data.graph import as_graph
from lidjax.data.load import load
from lidjax.errors import InputError
from lidjax.kernels.neighbors import Neighbors, knn
from lidjax.kernels.prepared import PreparedGraph, prepare
from lidjax.kernels.reach.balls import ball_sizes
from lidjax.measures.estimate import Estimate
from lidjax.measures.features import feature_smoothness, information_gain
from lidjax.measures.labels import adjusted_homophily, label_informativeness, label_smoothness
from lidjax.measures.lid import lid, lid_from_distances
from lidjax.measures.noise import noise_power
from lidjax.measures.penalty import rlid_penalty
from lidjax.measures.slid import slid
from lidjax.report.measurement import Measurement, measure

__all__ = [
    "Dataset",
    "Estimate",
    "InputError",
    "Measurement",
    "Neighbors",
    "PreparedGraph",
    "Split",
    "adjusted_homophily",
    "as_graph",
    "ball_sizes",
    "feature_smoothness",
    "information_gain",
    "knn",
    "label_informativeness",
    "label_smoothness",
    "lid",
    "lid_from_distances",
    "load",
    "measure",
    "noise_power",
    "prepare",
    "rlid_penalty",
    "slid",
]


def __getattr__(name: str) -> ModuleType:
    """`lidjax.models` and `lidjax.training` load on first use, since flax and optax are slow to."""
    if name in ("models", "training"):
        return importlib.import_module(f"lidjax.{name}")
    raise AttributeError(f"module 'lidjax' has no attribute {name!r}")
