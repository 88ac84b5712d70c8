"""Structural embeddings: a vector for each node, from the shape of the graph around it alone."""

from lidjax.models.embeddings.diffusion import graphwave
from lidjax.models.embeddings.skipgram import struc2vec
from lidjax.models.embeddings.topology import topology_features

__all__ = ["graphwave", "struc2vec", "topology_features"]
