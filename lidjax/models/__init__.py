"""Graph neural networks and baselines as flax modules, and structural embeddings."""

from lidjax.models.csgnn import CSGNN
from lidjax.models.embeddings import graphwave, struc2vec, topology_features
from lidjax.models.gat import GAT
from lidjax.models.gcn import GCN
from lidjax.models.gcnii import GCNII
from lidjax.models.graphsage import GraphSAGE
from lidjax.models.label_propagation import LabelPropagation
from lidjax.models.mlp import MLP, LogisticRegression
from lidjax.models.output import Output
from lidjax.models.splinecnn import SplineCNN
from lidjax.models.wrapped import wrap

__all__ = [
    "CSGNN",
    "GAT",
    "GCN",
    "GCNII",
    "MLP",
    "GraphSAGE",
    "LabelPropagation",
    "LogisticRegression",
    "Output",
    "SplineCNN",
    "graphwave",
    "struc2vec",
    "topology_features",
    "wrap",
]
