"""What the estimators share: checking their input, and keeping the rows that they fit."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from lidjax.errors import check_count
from lidjax.kernels.rows import refuse_masked_cells

_ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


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
