"""Nearest neighbours of dense and sparse rows."""

from lidjax.kernels.neighbors.nearest import Neighbors, knn

__all__ = ["Neighbors", "knn"]
