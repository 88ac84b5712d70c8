"""The neighbour search as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.neighbors import knn
from lidjax.sklearn.base import NeighborsEstimator


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsEstimator):
    """Turns rows into a sparse graph of their nearest neighbours among the fitted rows.

    It stands in for scikit-learn's `KNeighborsTransformer`, before an estimator that takes
    `metric="precomputed"`, such as t-SNE, Isomap or DBSCAN. For UMAP, use `kneighbors`.

    Args:
        n_neighbors: The neighbours of each row. A fitted row is its own nearest neighbour, so
            the "distance" mode gives one more than this, as scikit-learn does.
        mode: "distance" stores the distances, and "connectivity" stores ones.
        metric: As in `lidjax.knn`. "cosine" is the distance d between unit rows, and scikit-learn's
            cosine distance is d² / 2.
        recall: As in `lidjax.knn`: accept this share of the true neighbours, for speed.

    Attributes:
        n_samples_fit_: The number of fitted rows, which is the number of columns of the graph.

    Example:
        >>> from lidjax.sklearn import NeighborsTransformer
        >>> graph = NeighborsTransformer(n_neighbors=1).fit_transform([[0.0], [1.0], [3.0]])
        >>> graph.toarray().tolist()
        [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 2.0, 0.0]]
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        mode: str = "distance",
        metric: str = "euclidean",
        recall: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric
        self.recall = recall

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keeps the rows of `X` to search. `y` is ignored."""
        check_count("n_neighbors", self.n_neighbors)
        check_choice("mode", self.mode, ("distance", "connectivity"))
        self._fit_rows(X, min_rows=1)
        self._n_features_out = self.n_samples_fit_
        return self

    def kneighbors(self, X: Any, n_neighbors: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The distances and the indices of each row's nearest fitted rows, nearest first."""
        queries = self._queries(X)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_count("n_neighbors", k)
        if k > self.n_samples_fit_:
            raise InputError(
                f"{k} neighbours are needed, but only {self.n_samples_fit_} rows were fitted. "
                "Lower n_neighbors."
            )
        found = knn(self._rows, k, queries=queries, metric=self.metric, recall=self.recall)
        distances, indices = np.array(found.distances, queries.dtype), np.array(found.indices)
        lacks_neighbors = indices[:, -1] == self.n_samples_fit_
        if lacks_neighbors.any():
            raise InputError(
                f"Row {lacks_neighbors.argmax()} has fewer than {k} neighbours. A row of zeros has "
                "no cosine distance to any other: remove such rows, or use another metric."
            )
        return distances, indices

    def transform(self, X: Any) -> sparse.csr_matrix:
        """A matrix of [rows of X, fitted rows], with each row's entries sorted by distance."""
        stores_distances = self.mode == "distance"
        distances, indices = self.kneighbors(X, self.n_neighbors + stores_distances)
        values = distances if stores_distances else np.ones_like(distances)
        num_rows, k = indices.shape
        parts = (values.ravel(), indices.ravel(), k * np.arange(num_rows + 1))
        return sparse.csr_matrix(parts, shape=(num_rows, self.n_samples_fit_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
