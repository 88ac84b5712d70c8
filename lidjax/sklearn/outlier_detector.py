"""`outlier_scores` as a scikit-learn outlier detector."""

from typing import Any, Self

import jax
import numpy as np
from sklearn.base import OutlierMixin

from lidjax.errors import InputError, check_choice
from lidjax.kernels.neighbors import as_index, knn
from lidjax.measures.outliers import METHODS, Reference, reference_for, scores_from_neighbors
from lidjax.sklearn.base import NeighborsEstimator


class OutlierDetector(OutlierMixin, NeighborsEstimator):
    """Labels as outliers the rows with the highest `lidjax.outlier_scores`.

    It scores both the fitted rows and new ones. A row that equals a fitted row up to rounding is
    taken to be that row, and is not its own neighbour, so `predict(X)` agrees with `fit_predict`.

    Args:
        n_neighbors: The k of `outlier_scores`.
        method: "distance", "lof" or "dao".
        contamination: The share of the fitted rows to label as outliers, above 0 and up to 0.5.
        metric: As in `lidjax.knn`.

    Attributes:
        scores_: The `outlier_scores` of the fitted rows. Higher is more unusual.
        offset_: The value of `score_samples` below which a row is an outlier.
        n_neighbors_: The k that was used, which is lower than asked if there were too few rows.

    Example:
        >>> from lidjax.sklearn import OutlierDetector
        >>> detector = OutlierDetector(n_neighbors=2, contamination=0.25)
        >>> detector.fit_predict([[0.0], [1.0], [3.0], [20.0]]).tolist()
        [1, 1, 1, -1]
    """

    scores_: np.ndarray
    offset_: float
    n_neighbors_: int
    _reference: Reference | None

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        method: str = "distance",
        contamination: float = 0.1,
        metric: str = "euclidean",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.method = method
        self.contamination = contamination
        self.metric = metric

    def fit(self, X: Any, y: Any = None) -> Self:
        """Scores the rows of `X` against each other, and sets the threshold. `y` is ignored."""
        check_choice("method", self.method, METHODS)
        if not (
            isinstance(self.contamination, int | float | np.floating)
            and 0 < self.contamination <= 0.5
        ):
            raise InputError(
                f"contamination must be above 0 and at most 0.5, but is {self.contamination!r}."
            )
        rows = as_index(self._fit_rows(X, min_rows=2), metric=self.metric)
        self.n_neighbors_ = self._limited(self.n_neighbors, self.n_samples_fit_ - 1)
        own = knn(rows, self.n_neighbors_)
        self._reference = jax.device_get(reference_for(rows, own, self.method))
        self.scores_ = self._scores(own.indices, own.distances)
        self.offset_ = -float(np.quantile(self.scores_, 1 - self.contamination))
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fits, and gives -1 for each outlier of `X` and 1 for each other row."""
        self.fit(X)
        return np.where(-self.scores_ < self.offset_, -1, 1)

    def score_samples(self, X: Any) -> np.ndarray:
        """The negated outlier scores: as everywhere in scikit-learn, lower is more unusual."""
        found = self._neighbors(self._queries(X), self.n_neighbors_ + 1)
        indices, distances = np.asarray(found.indices), np.asarray(found.distances)
        is_fitted_row = distances[:, :1] == 0
        return -self._scores(
            np.where(is_fitted_row, indices[:, 1:], indices[:, :-1]),
            np.where(is_fitted_row, distances[:, 1:], distances[:, :-1]),
        )

    def decision_function(self, X: Any) -> np.ndarray:
        """`score_samples`, shifted so that it is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for each outlier, and 1 for each other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _scores(self, indices: Any, distances: Any) -> np.ndarray:
        scores = np.asarray(scores_from_neighbors(indices, distances, self._reference, self.method))
        # scikit-learn's metrics refuse the infinite score of a row without neighbours.
        return np.minimum(scores, np.finfo(np.float32).max).astype(np.float64)
