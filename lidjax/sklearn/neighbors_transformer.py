"""The neighbour search as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.neighbors import knn
from lidjax.sklearn.base import NeighborsEstimator

_MODES = ("distance", "connectivity")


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
        n_jobs: Is accepted as in scikit-learn, and ignored: the search uses the process's cores.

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
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric
        self.recall = recall
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keeps the rows of `X` to search. `y` is ignored."""
        check_count("n_neighbors", self.n_neighbors)
        check_choice("mode", self.mode, _MODES)
        self._fit_rows(X, min_rows=1)
        self._n_features_out = self.n_samples_fit_
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and the indices of each row's nearest fitted rows, nearest first.

        Args:
            X: By default the fitted rows, none of which is then its own neighbour.
            n_neighbors: By default the estimator's own.
            return_distance: False gives the indices alone.
        """
        check_is_fitted(self)
        queries = None if X is None else self._queries(X)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_count("n_neighbors", k)
        rows_needed = k + 1 if X is None else k
        if rows_needed > self.n_samples_fit_:
            raise InputError(
                f"{k} neighbours need {rows_needed} rows, but only {self.n_samples_fit_} rows were "
                "fitted. Lower n_neighbors."
            )
        found = knn(self._rows, k, queries=queries, metric=self.metric, recall=self.recall)
        dtype = self._rows.dtype if queries is None else queries.dtype
        distances, indices = np.array(found.distances, dtype), np.array(found.indices)
        lacks_neighbors = indices[:, -1] == self.n_samples_fit_
        if lacks_neighbors.any():
            raise InputError(
                f"Row {lacks_neighbors.argmax()} has fewer than {k} neighbours. A row of zeros has "
                "no cosine distance to any other: remove such rows, or use another metric."
            )
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> sparse.csr_matrix:
        """`kneighbors` as a matrix of [rows of X, fitted rows], of ones or of each "distance"."""
        check_choice("mode", mode, _MODES)
        distances, indices = self.kneighbors(X, n_neighbors)
        values = distances if mode == "distance" else np.ones_like(distances)
        num_rows, k = indices.shape
        parts = (values.ravel(), indices.ravel(), k * np.arange(num_rows + 1))
        return sparse.csr_matrix(parts, shape=(num_rows, self.n_samples_fit_))

    def transform(self, X: Any) -> sparse.csr_matrix:
        """A matrix of [rows of X, fitted rows], with each row's entries sorted by distance."""
        k = self.n_neighbors + 1 if self.mode == "distance" else self.n_neighbors
        return self.kneighbors_graph(X, k, self.mode)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
