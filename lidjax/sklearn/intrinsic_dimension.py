"""`dimension` and `lid` as a scikit-learn estimator."""

import bisect
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from lidjax.errors import InputError, check_choice
from lidjax.measures.dimension import dimension
from lidjax.measures.dimension.result import MIN_ROWS
from lidjax.measures.estimators import ESTIMATORS
from lidjax.measures.lid import estimate_from_neighbors, lid, neighbors_needed
from lidjax.sklearn.base import NeighborsEstimator


class IntrinsicDimension(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsEstimator):
    """`fit` finds the dimension of the data, and `transform` the local dimension at each row.

    Args:
        estimator: "auto" fits with `lidjax.dimension`, and transforms by maximum likelihood. The
            name of an estimator of `lidjax.lid` does both, with the harmonic mean for the fit.
        n_neighbors: The k of `lidjax.lid`. The "auto" fit chooses its own.
        metric: As in `lidjax.knn`.

    Attributes:
        dimension_: The intrinsic dimension of the fitted rows, or NaN if all their distances tie.
        interval_: Its 95% interval, or None if the estimator gives none.
        notes_: What the "auto" fit noticed, such as noise or too few rows.
        n_neighbors_: The k that was used, which is lower than asked if there were too few rows.

    Example:
        >>> import numpy as np
        >>> from lidjax.sklearn import IntrinsicDimension
        >>> plane = np.random.default_rng(0).normal(size=(500, 2)) @ np.eye(2, 5)
        >>> round(IntrinsicDimension().fit(plane).dimension_)
        2
    """

    def __init__(
        self, estimator: str = "auto", *, n_neighbors: int = 20, metric: str = "euclidean"
    ) -> None:
        self.estimator = estimator
        self.n_neighbors = n_neighbors
        self.metric = metric

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimates the dimension of the rows of `X`. `y` is ignored."""
        check_choice("estimator", self.estimator, ("auto", *ESTIMATORS))
        rows = self._fit_rows(X, MIN_ROWS)
        self._n_features_out = 1
        self.n_neighbors_ = self._limited(self.n_neighbors, self._largest_k())
        found: Any
        if self.estimator == "auto":
            found = dimension(rows, metric=self.metric)
            self.notes_ = found.notes
        else:
            options: Any = {"metric": self.metric, "estimator": self.estimator}
            found = lid(rows, self.n_neighbors_, aggregate="harmonic", **options)
            self.notes_ = ()
        self.dimension_ = float(found.value)
        self.interval_ = None if found.interval is None else tuple(map(float, found.interval))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """[rows, 1]: the LID of each row among the fitted rows, or NaN where its distances tie."""
        queries = self._queries(X)
        k, name = self.n_neighbors_, self._local_estimator()
        if ESTIMATORS[name].whole_cloud is not None:
            raise InputError(
                f"{name} has one value for all rows. Read `dimension_`, or use another estimator."
            )
        found = self._neighbors(queries, neighbors_needed(k, "equation", name), skip_copies=True)
        estimate = estimate_from_neighbors(
            self._rows, found, k, queries=queries, metric=self.metric, estimator=name
        )
        return np.array(estimate.per_node, np.float64)[:, None]

    def _local_estimator(self) -> str:
        return "mle" if self.estimator == "auto" else self.estimator

    def _largest_k(self) -> int:
        """The largest k for which every fitted row has all the neighbours that are read."""
        neighbors_read = ESTIMATORS[self._local_estimator()].neighbors
        ks = range(1, self.n_samples_fit_)
        return bisect.bisect_left(ks, self.n_samples_fit_, key=neighbors_read)
