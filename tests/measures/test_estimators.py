import jax
import numpy as np
import pytest
import skdim
from scipy import sparse

import lidjax
from lidjax.experiments.beyond.manifolds import points_on
from lidjax.measures.dimension import recommended_dimension
from lidjax.measures.estimators import ESTIMATORS
from lidjax.measures.lid import estimate_lid

X = points_on("nonlinear", 3, 300, seed=0)
K = 6
PEERS = {
    "mle": lambda x: skdim.id.MLE(unbiased=False).fit(x, n_neighbors=K + 1, comb="mean"),
    "mle_unbiased": lambda x: skdim.id.MLE(unbiased=True).fit(x, n_neighbors=K + 1, comb="mean"),
    "mom": lambda x: skdim.id.MOM().fit(x, n_neighbors=K + 1),
    "tle": lambda x: skdim.id.TLE().fit(x, n_neighbors=K + 1),
    "twonn": lambda x: skdim.id.TwoNN().fit(x),
    "gride": lambda x: skdim.id.GRIDE(n1=K).fit(x),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_each_agrees_with_scikit_dimension(estimator):
    ours, theirs = lidjax.lid(X, K, estimator=estimator), PEERS[estimator](X.astype(float))
    assert ours.value == pytest.approx(theirs.dimension_, abs=1e-3)
    assert ours.interval[0] < ours.value < ours.interval[1]
    if hasattr(theirs, "dimension_pw_"):
        np.testing.assert_allclose(ours.per_node, theirs.dimension_pw_, rtol=1e-3)
    if estimator != "tle":
        distances = lidjax.knn(X, 2 * K if estimator == "gride" else K + 1).distances
        again = lidjax.lid_from_distances(distances, estimator=estimator)
        assert again.value == pytest.approx(float(ours.value), 1e-5)


@pytest.mark.parametrize("estimator", ["mom", "twonn", "gride", "tle"])
def test_the_gradient_is_the_slope_and_stays_finite_on_ties(estimator):
    value_and_grad = jax.jit(
        jax.value_and_grad(lambda x: lidjax.lid(x, 3, estimator=estimator).value)
    )
    rng = np.random.default_rng(0)
    x = rng.normal(size=(16, 3)).astype("f")
    grad = np.asarray(value_and_grad(x)[1])
    step = 2e-4 * grad / np.linalg.norm(grad)
    rise = value_and_grad(x + step)[0] - value_and_grad(x - step)[0]
    assert rise == pytest.approx(2 * np.vdot(grad, step), rel=0.05)
    for tied in (rng.integers(3, size=x.shape), np.zeros_like(x)):
        assert np.isfinite(value_and_grad(np.float32(tied))[1]).all()


@pytest.mark.parametrize("estimator", ["mle", "twonn", "gride"])
@pytest.mark.parametrize("sampled", [False, True])
def test_rows_of_infinite_distances_count_for_nothing(estimator, sampled):
    found = lidjax.knn(X, ESTIMATORS[estimator].neighbors(K))

    def estimate(padding):
        widths = ((0, padding), (0, 0))
        distances = np.pad(found.distances, widths, constant_values=np.inf)
        linked = None if sampled else np.pad(found.indices, widths)
        nodes = np.arange(len(distances)) if sampled else None
        return estimate_lid(distances, "mean", "equation", nodes, 1000, estimator, linked)

    plain, padded = estimate(0), estimate(212)
    assert padded.value == pytest.approx(float(plain.value), rel=1e-5)
    np.testing.assert_allclose(padded.interval, plain.interval, rtol=1e-5)


def test_tle_on_sparse_rows_under_the_cosine_is_tle_on_unit_rows():
    rng = np.random.default_rng(0)
    x = rng.random((80, 60)) * (rng.random((80, 60)) < 0.15)
    x[-1] = x[0]  # A copy among other rows' neighbours.
    found = lidjax.lid(sparse.csr_array(x), estimator="tle", metric="cosine")
    expected = lidjax.lid(x / np.linalg.norm(x, axis=1, keepdims=True), estimator="tle")
    assert found.valid.all()
    np.testing.assert_allclose(found.per_node, expected.per_node, rtol=1e-3)


def test_a_range_of_k_costs_one_search(monkeypatch):
    from lidjax.measures import lid

    searches, real = [], lid.knn
    monkeypatch.setattr(lid, "knn", lambda x, k, **o: searches.append(k) or real(x, k, **o))
    together = lidjax.lid(X, [2, K])
    assert searches == [K + 1]
    np.testing.assert_allclose(together.per_node[1], lidjax.lid(X, K).per_node, rtol=1e-6)
    assert together.interval.shape == (2, 2)


def test_the_interval_allows_for_neighbours():
    draws = np.stack([points_on("torus", 2, 300, seed) for seed in range(300)])
    found = jax.lax.map(lambda x: lidjax.lid(x, 10, aggregate="harmonic"), draws)
    covered = (found.interval[:, 0] < found.value.mean()) & (
        found.value.mean() < found.interval[:, 1]
    )
    assert 0.9 < covered.mean() < 0.99


@pytest.mark.parametrize(("name", "d", "k"), [("grid 20", 4, 128), ("sphere", 5, 4)])
def test_the_recommended_k_is_large_only_where_distances_tie(name, d, k):
    found = recommended_dimension(np.pad(points_on(name, d, 5000, 0), ((0, 0), (0, 2 * (d == 4)))))
    assert (found.k, found.level) == (k, True)
    assert found.value == pytest.approx(d, rel=0.15)


def test_copies_do_not_change_the_recommended_dimension():
    x = np.pad(points_on("grid 6", 4, 5000, 0), ((0, 0), (0, 2)))  # Four rows a cell.
    found = recommended_dimension(x)
    assert found.value == pytest.approx(4, rel=0.15)
    assert found.value == pytest.approx(recommended_dimension(np.unique(x, axis=0)).value, rel=0.02)


def test_a_noisy_line_never_levels_off():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 6)) + 1000 * rng.random((5000, 1)) * np.eye(6)[0]
    assert not recommended_dimension(x.astype("f")).level


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lidjax.lid(X, 1, estimator="mle_unbiased"), "at least 2"),
        (lambda: lidjax.lid(X, []), "values of k"),
        (lambda: lidjax.lid(X, estimator="tle", metric="jaccard"), "coordinates"),
        (lambda: lidjax.lid(X, estimator="mom", convention="published"), "its own"),
        (lambda: lidjax.lid(X, 200, estimator="gride"), "401 rows"),
        (lambda: lidjax.lid_from_distances(abs(X), estimator="tle"), "rows themselves"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(lidjax.InputError, match=message):
        call()
