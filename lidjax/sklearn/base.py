"""What the estimators share: checking their input, and searching the rows that they fit."""

import functools
import warnings
from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.extmath import row_norms
from sklearn.utils.validation import check_is_fitted, validate_data

from lidjax.errors import check_count
from lidjax.kernels.neighbors import Neighbors, knn
from lidjax.kernels.rows import refuse_masked_cells

_ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_MOST_SHARE_OF_GAP = 0.01  # Of the distance from a fitted row to the next one that differs.


class NeighborsEstimator(BaseEstimator):
    """An estimator that searches the rows it was fitted on, dense or sparse, by a `metric`."""

    metric: str

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.sparse = self.metric != "precomputed"
        return tags

    def _fit_rows(self, X: Any, min_rows: int) -> Any:
        refuse_masked_cells(X, "X")
        self._rows = validate_data(self, X, ensure_min_samples=min_rows, **_ACCEPTED)
        self.n_samples_fit_ = self._rows.shape[0]
        return self._rows

    def _queries(self, X: Any) -> Any:
        check_is_fitted(self)
        refuse_masked_cells(X, "X")
        return validate_data(self, X, reset=False, **_ACCEPTED)

    def _neighbors(self, queries: Any, k: int, *, skip_copies: bool = False) -> Neighbors:
        """`knn`, where a query that is a fitted row but for rounding counts as that row.

        An earlier step of a pipeline, such as PCA, computes `transform` in another way than
        `fit_transform`. Its rows then differ by more than the rule for copies allows.
        """
        search = functools.partial(knn, self._rows, metric=self.metric)
        found = search(k, queries=queries, skip_copies=skip_copies)
        indices, distances = np.array(found.indices), np.array(found.distances)
        nearest = distances[:, 0]
        close = np.flatnonzero((nearest > 0) & (nearest < self._rounding_reach(queries)))
        if len(close) == 0:
            return found

        fitted = self._rows[indices[close, 0]]
        gaps = np.asarray(search(1, queries=fitted, skip_copies=True).distances)[:, 0]
        is_same = nearest[close] < _MOST_SHARE_OF_GAP * gaps
        of_fitted = search(k, queries=fitted, skip_copies=skip_copies)
        indices[close[is_same]] = np.asarray(of_fitted.indices)[is_same]
        distances[close[is_same]] = np.asarray(of_fitted.distances)[is_same]
        return Neighbors(*jax.device_put((indices, distances)))

    def _rounding_reach(self, queries: Any) -> float:
        """How far a row moves if it loses half of its digits."""
        if self.metric not in ("euclidean", "cosine"):
            return 0.0
        precision = max(np.finfo(rows.dtype).eps for rows in (self._rows, queries))
        length = np.median(row_norms(self._rows)) if self.metric == "euclidean" else 1
        return float(np.sqrt(precision) * length)

    def _limited(self, n_neighbors: int, limit: int) -> int:
        """Lowers `n_neighbors` on a small table, such as a fold, as LocalOutlierFactor does."""
        check_count("n_neighbors", n_neighbors)
        if n_neighbors > limit:
            warnings.warn(
                f"n_neighbors is {n_neighbors}, but {self.n_samples_fit_} rows allow only "
                f"{limit}. Using {limit}.",
                stacklevel=3,
            )
        return min(n_neighbors, limit)
