"""Nearest neighbours of dense and sparse rows. docs/search.md explains the methods."""

from lidjax.kernels.neighbors.cost import search_cost
from lidjax.kernels.neighbors.graph import knn_graph
from lidjax.kernels.neighbors.indexes import Index, as_index, checked_queries, index
from lidjax.kernels.neighbors.nearest import Neighbors, knn

__all__ = [
    "Index",
    "Neighbors",
    "as_index",
    "checked_queries",
    "index",
    "knn",
    "knn_graph",
    "search_cost",
]
