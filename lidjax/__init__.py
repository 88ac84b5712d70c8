"""How hard a graph is to learn, what its edges add, and what a GNN does to it."""

import importlib
from types import ModuleType

from lidjax.data.dataset import Dataset, Split
from lidjax.data.graph import as_graph
from lidjax.data.load import load
from lidjax.errors import InputError
from lidjax.kernels.neighbors import Index, Neighbors, index, knn, knn_graph
from lidjax.kernels.prepared import PreparedGraph, prepare
from lidjax.kernels.reach.balls import ball_sizes
from lidjax.measures.comparison import cka, information_imbalance, neighborhood_overlap
from lidjax.measures.dimension import Dimension, dimension
from lidjax.measures.edges.energy import dirichlet_energy
from lidjax.measures.edges.features import feature_smoothness, information_gain
from lidjax.measures.edges.labels import adjusted_homophily, label_informativeness, label_smoothness
from lidjax.measures.edges.node_homophily import node_homophily
from lidjax.measures.edges.noise import noise_power
from lidjax.measures.estimate import Estimate
from lidjax.measures.forecast import Forecast, forecast
from lidjax.measures.layers import by_layer
from lidjax.measures.lid import lid
from lidjax.measures.lid_distances import lid_from_distances
from lidjax.measures.outliers import outlier_scores
from lidjax.measures.penalty import rlid_penalty
from lidjax.measures.slid import slid
from lidjax.measures.spectrum import Spectrum, spectrum
from lidjax.measures.torch_loss import torch_penalty
from lidjax.report.measurement import Measurement, measure

__all__ = [
    "Dataset",
    "Dimension",
    "Estimate",
    "Forecast",
    "Index",
    "InputError",
    "Measurement",
    "Neighbors",
    "PreparedGraph",
    "Spectrum",
    "Split",
    "adjusted_homophily",
    "as_graph",
    "ball_sizes",
    "by_layer",
    "cka",
    "dimension",
    "dirichlet_energy",
    "feature_smoothness",
    "forecast",
    "index",
    "information_gain",
    "information_imbalance",
    "knn",
    "knn_graph",
    "label_informativeness",
    "label_smoothness",
    "lid",
    "lid_from_distances",
    "load",
    "measure",
    "neighborhood_overlap",
    "node_homophily",
    "noise_power",
    "outlier_scores",
    "prepare",
    "rlid_penalty",
    "slid",
    "spectrum",
    "torch_penalty",
]


def __getattr__(name: str) -> ModuleType:
    """These load on first use, since flax, optax and scikit-learn are slow to import."""
    if name in ("models", "sklearn", "training"):
        return importlib.import_module(f"lidjax.{name}")
    raise AttributeError(f"module 'lidjax' has no attribute {name!r}")
