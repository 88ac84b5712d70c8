import numpy as np
import pytest
import slow_references
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE, trustworthiness
from sklearn.neighbors import KNeighborsTransformer, LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import lidjax
from lidjax.sklearn import IntrinsicDimension, NeighborsTransformer, OutlierDetector

X, NEW = np.random.default_rng(0).normal(size=(2, 60, 5))


def slow(estimator):
    return pytest.param(estimator, marks=pytest.mark.slow)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        NeighborsTransformer(),
        slow(IntrinsicDimension()),
        slow(IntrinsicDimension("mle")),
        slow(OutlierDetector()),
        slow(OutlierDetector(method="lof")),
        slow(OutlierDetector(method="dao")),
    ],
    ids=repr,
)
def test_scikit_learn_s_own_checks_pass(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_graph_is_scikit_learn_s(mode):
    ours, theirs = (
        NeighborsTransformer(4, mode=mode),
        KNeighborsTransformer(n_neighbors=4, mode=mode),
    )
    for rows in (X, NEW):
        found, expected = ours.fit(X).transform(rows), theirs.fit(X).transform(rows)
        np.testing.assert_array_equal(found.indices, expected.indices)
        np.testing.assert_allclose(found.data, expected.data, atol=1e-5)


@pytest.mark.parametrize("rows", [None, NEW], ids=["fitted", "new"])
def test_kneighbors_and_its_graph_are_scikit_learn_s(rows):
    ours = NeighborsTransformer(4, n_jobs=-1).fit(X)
    theirs = KNeighborsTransformer(n_neighbors=4).fit(X)
    np.testing.assert_allclose(ours.kneighbors(rows), theirs.kneighbors(rows), rtol=1e-5)
    np.testing.assert_array_equal(
        ours.kneighbors(rows, 2, return_distance=False), theirs.kneighbors(rows, 2)[1]
    )
    for options in ({}, {"mode": "distance", "n_neighbors": 2}):
        found, expected = (each.kneighbors_graph(rows, **options) for each in (ours, theirs))
        np.testing.assert_allclose(found.toarray(), expected.toarray(), rtol=1e-5)
    with pytest.raises(lidjax.InputError, match="need 61 rows"):
        ours.kneighbors(n_neighbors=60)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_after_a_pca_a_fitted_row_is_still_itself(dtype, metric):
    x = np.random.default_rng(0).normal(50, size=(300, 10)).astype(dtype)
    pipeline = make_pipeline(PCA(5, svd_solver="full"), IntrinsicDimension("mle", metric=metric))
    expected = pipeline.fit_transform(x)
    np.testing.assert_allclose(pipeline.transform(x), expected, rtol=1e-3)

    pipeline = make_pipeline(PCA(5, svd_solver="full"), OutlierDetector(metric=metric)).fit(x)
    np.testing.assert_allclose(-pipeline.score_samples(x), pipeline[-1].scores_, rtol=1e-5)


def test_a_new_row_far_from_the_origin_is_not_taken_for_a_fitted_one():
    x, new = (X + 1e4).astype("f"), (NEW + 1e4).astype("f")
    expected = slow_references.nearest(x, 4, queries=new)[:, -1]
    np.testing.assert_allclose(-OutlierDetector(4).fit(x).score_samples(new), expected, rtol=1e-5)


@pytest.mark.slow
def test_t_sne_embeds_from_the_graph():
    t_sne = TSNE(metric="precomputed", init="random", perplexity=5, max_iter=300, random_state=0)
    embedding = make_pipeline(NeighborsTransformer(16), t_sne).fit_transform(X[:, :2])
    assert trustworthiness(X[:, :2], embedding) > 0.85


def test_the_detector_labels_like_local_outlier_factor():
    ours = OutlierDetector(4, method="lof")
    labels = LocalOutlierFactor(4, contamination=0.1).fit_predict(X)
    np.testing.assert_array_equal(ours.fit_predict(X), labels)
    np.testing.assert_array_equal(ours.predict(X), labels)
    theirs = LocalOutlierFactor(4, contamination=0.1, novelty=True).fit(X)
    np.testing.assert_allclose(
        ours.decision_function(NEW), theirs.decision_function(NEW), atol=1e-5
    )


def test_the_dimension_of_a_named_estimator_matches_its_formula():
    fitted = IntrinsicDimension("mle", n_neighbors=4).fit(X)
    inverses = slow_references.mean_log_ratios(X, 4)
    assert fitted.dimension_ == pytest.approx(1 / inverses.mean(), 1e-4)
    assert fitted.interval_[0] < fitted.dimension_ < fitted.interval_[1]
    np.testing.assert_allclose(fitted.transform(X)[:, 0], 1 / inverses, rtol=1e-3)


def test_a_small_table_lowers_k_with_a_warning():
    with pytest.warns(UserWarning, match="allow only 9"):
        assert OutlierDetector().fit(X[:10]).n_neighbors_ == 9


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (NeighborsTransformer(60), "only 60 rows"),
        (NeighborsTransformer(mode="distances"), "Did you mean"),
        (NeighborsTransformer(metric="cosine"), "Row 0 has fewer"),
        (IntrinsicDimension("correlation", n_neighbors=5), "one value for all rows"),
        (OutlierDetector(contamination="auto"), "contamination must be"),
    ],
)
def test_bad_input_is_explained(estimator, message):
    first_is_zero = X * (np.arange(60) > 0)[:, None]
    with pytest.raises(lidjax.InputError, match=message):
        estimator.fit(first_is_zero).transform(first_is_zero)
