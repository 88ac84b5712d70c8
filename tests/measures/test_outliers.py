import jax
import numpy as np
import pytest
import slow_references as slow
from scipy.spatial.distance import cdist
from sklearn.neighbors import LocalOutlierFactor

import lidjax
from lidjax.measures.outliers import METHODS, outlier_scores

K = 4
X, QUERIES = np.random.default_rng(0).normal(size=(2, 60, 5)).astype("f")


def test_the_distance_is_that_of_the_kth_neighbour():
    np.testing.assert_allclose(outlier_scores(X, K), slow.nearest(X, K)[:, -1], rtol=1e-5)
    expected = slow.nearest(X, K, queries=QUERIES)[:, -1]
    np.testing.assert_allclose(outlier_scores(X, K, queries=QUERIES), expected, rtol=1e-5)


def test_lof_matches_scikit_learn():
    peer = LocalOutlierFactor(K, novelty=True).fit(X)
    own, new = (outlier_scores(X, K, queries=q, method="lof") for q in (None, QUERIES))
    np.testing.assert_allclose(own, -peer.negative_outlier_factor_, rtol=1e-5)
    np.testing.assert_allclose(new, -peer.score_samples(QUERIES), rtol=1e-5)


def test_dao_matches_its_formula():
    radii, dimensions = slow.nearest(X, K)[:, -1], 1 / slow.mean_log_ratios(X, K)
    expected = []
    for distances in cdist(QUERIES, X):
        nearest = np.argsort(distances)[:K]
        expected.append(np.mean((distances[nearest[-1]] / radii[nearest]) ** dimensions[nearest]))
    found = outlier_scores(X, K, queries=QUERIES, method="dao")
    np.testing.assert_allclose(found, np.log(expected), atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_copies_and_ties_get_finite_scores(method):
    identity = np.eye(5, dtype="f")[np.arange(60) % 5]
    for x in (X[np.arange(60) // 30], X.round(), 0 * X, identity, X * 1e-30, X * 1e30):
        assert np.isfinite(outlier_scores(x, K, method=method)).all()
        assert np.isfinite(outlier_scores(x, K, queries=QUERIES, method=method)).all()


@pytest.mark.parametrize(("method", "ordinary"), [("distance", 0), ("lof", 1), ("dao", 0)])
def test_a_row_with_many_copies_is_ordinary_and_hides_no_outlier(method, ordinary):
    x = X.copy()
    x[:20], x[-1] = x[0], 30
    scores = outlier_scores(x, K, method=method)
    np.testing.assert_allclose(scores[:20], ordinary, atol=1e-5)
    assert scores[-1] > np.quantile(scores, 0.9)


def test_an_index_brings_its_mask_and_metric():
    found = outlier_scores(lidjax.index(X, mask=np.arange(60) < 50, metric="cosine"), K)
    expected = slow.nearest(X, K, mask=np.arange(60) < 50, metric="cosine")[:, -1]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.slow
def test_a_traced_call_agrees_and_gives_infinity_for_a_nan():
    x = X.copy()
    x[-1, 0] = np.nan
    traced = jax.jit(lambda x: outlier_scores(x, K, method="lof"))(x)
    expected = -LocalOutlierFactor(K).fit(X[:-1]).negative_outlier_factor_
    np.testing.assert_allclose(traced, [*expected, np.inf], rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "LOF"}, "Did you mean 'lof'"),
        ({"k": 60}, "at least 61 rows"),
        ({"k": 0}, "at least 1"),
        ({"queries": X[:, :2]}, "2 columns"),
        ({"x": np.where(np.arange(60)[:, None] == 7, np.nan, X)}, "Row 7"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(lidjax.InputError, match=message):
        outlier_scores(**{"x": X} | options)
