import jax
import numpy as np
import pytest
import skdim
from scipy import sparse

import lidjax
from lidjax.experiments.beyond.calibration import balls
from lidjax.experiments.beyond.manifolds import points_on
from lidjax.measures.estimators import ESTIMATORS, danco, geometry_of_rows, neighborhoods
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
    "mind": lambda x: skdim.id.MiND_ML(k=K).fit(x),
    "mada": lambda x: skdim.id.MADA().fit(x, n_neighbors=2 * K),
    "ess": lambda x: skdim.id.ESS().fit(x, n_neighbors=K + 1),
    "correlation": lambda x: skdim.id.CorrInt(k1=K, k2=2 * K).fit(x),
    "fishers": lambda x: skdim.id.FisherS().fit(x),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "estimator",
    # The peer's FisherS takes seconds to compile.
    [pytest.param(name, marks=[pytest.mark.slow] * (name == "fishers")) for name in PEERS],
)
def test_each_agrees_with_scikit_dimension(estimator):
    record = ESTIMATORS[estimator]
    ours, theirs = lidjax.lid(X, K, estimator=estimator), PEERS[estimator](X.astype(float))
    assert ours.value == pytest.approx(theirs.dimension_, abs=1e-3)
    if record.whole_cloud is None:
        assert ours.interval[0] < ours.value < ours.interval[1]
    if hasattr(theirs, "dimension_pw_"):
        np.testing.assert_allclose(ours.per_node, theirs.dimension_pw_, rtol=1e-3)
    if estimator in ("mle_unbiased", "twonn", "gride"):
        spare = estimator != "mle_unbiased"  # These two leave a column unread.
        distances = lidjax.knn(X, record.neighbors(K) + spare).distances
        again = lidjax.lid_from_distances(distances, estimator=estimator)
        assert again.value == pytest.approx(float(ours.value), 1e-5)


def test_local_pca_counts_as_scikit_dimension_does():
    theirs = skdim.id.lPCA().fit_pw(X.astype(float), n_neighbors=K + 1).dimension_pw_
    np.testing.assert_allclose(lidjax.lid(X, K, estimator="lpca").per_node, theirs, rtol=1e-6)


def test_abid_matches_a_case_solved_by_hand():
    # Of the 9 pairs among (1, 0), (0, 2) and (2, 2), three have cos² = 1 and four have 1/2.
    x = np.array([[1.0, 0], [0, 2], [2, 2]])
    found = lidjax.lid(x, 2, queries=np.zeros((1, 2)), estimator="abid")
    assert found.value == pytest.approx(9 / 5)


def test_danco_summarises_a_cloud_as_scikit_dimension_does():
    found = lidjax.knn(X, danco.K + 1)
    geometry = geometry_of_rows(danco.ESTIMATOR, X, np.asarray(found.indices))
    near = neighborhoods(found.distances, geometry)
    estimate, _, concentration = jax.jit(lambda w: danco.summary(near, w))(np.ones(len(X), "f"))
    folded_angle = np.arctan(np.tan(geometry[:, 0])).mean()

    peer = skdim.id.DANCo(ver="DANCoFit").fit(X.astype(float))
    theirs = peer._dancoDimEstNoCalibration(X.astype(float), X.shape[1])
    expected = [theirs["dhat"], theirs["mu_nu"], theirs["mu_tau"]]
    np.testing.assert_allclose([estimate, folded_angle, concentration], expected, rtol=1e-3)


@pytest.mark.parametrize(("name", "d"), [("sphere", 3), ("Gaussian", 8), ("cube", 12)])
def test_danco_is_near_that_of_scikit_dimension(name, d):
    """Each has its own random balls, and the peer folds mean angles of over 90°."""
    x = points_on(name, d, 500, seed=0)
    x = np.pad(x, ((0, 0), (0, 16 - x.shape[1])))
    ours = lidjax.lid(x, estimator="danco")
    theirs = skdim.id.DANCo(ver="DANCoFit").fit(x.astype(float)).dimension_
    assert ours.value == pytest.approx(theirs, rel=0.1)
    assert ours.interval[0] < ours.value < ours.interval[1]


def test_the_table_of_danco_is_what_its_command_makes():
    stored = np.loadtxt(danco.TABLE.read_text("utf-8").splitlines(), delimiter=",")
    [entry] = stored[(stored[:, 0] == 5) & (stored[:, 1] == 128)]
    np.testing.assert_allclose(entry[2:], balls.ball_summary(5, 128), rtol=1e-3)


def test_fishers_matches_a_case_solved_by_hand():
    # On a regular 100-gon, neighbours pass the margin 0.98, so the margin is 0.88. That is the
    # cosine of 28.4°, and the 7 corners to either side lie within it.
    angles = np.arange(100) * 2 * np.pi / 100
    d = float(lidjax.lid(np.c_[np.cos(angles), np.sin(angles)], estimator="fishers").value)
    share = (1 - 0.88**2) ** ((d - 1) / 2) / (0.88 * np.sqrt(2 * np.pi * d))
    assert share == pytest.approx(14 / 99, rel=1e-5)


def test_persistent_homology_is_near_that_of_scikit_dimension():
    """Each draws its own subsets. The tree of a segment has the same length at any size."""
    peer = skdim.id.PH(n_range_min=0.25, nsteps=10, random_state=0).fit(X)
    assert lidjax.lid(X, estimator="ph").value == pytest.approx(peer.dimension_, rel=0.07)
    segment = np.random.default_rng(0).random((300, 1))
    assert lidjax.lid(segment, estimator="ph").value == pytest.approx(1, abs=0.03)


def test_a_global_estimator_takes_masks_copies_sparse_rows_and_vmap():
    def correlation(x, mask=None):
        return lidjax.lid(x, K, mask=mask, estimator="correlation")

    mask = np.arange(len(X)) < 200
    expected = correlation(X[:200]).value
    masked = correlation(X, mask)
    np.testing.assert_allclose(masked.per_node, np.where(mask, expected, np.nan), rtol=1e-6)
    assert correlation(sparse.csr_array(np.vstack([X[:200]] * 2))).value == expected
    batch = jax.jit(jax.vmap(correlation))(np.stack([X, 0 * X]), np.stack([mask, mask]))
    np.testing.assert_allclose(batch.value, [expected, np.nan], rtol=1e-6)


@pytest.mark.parametrize(
    "estimator",
    [
        *("mom", "twonn", "gride", "tle"),
        *(
            pytest.param(n, marks=pytest.mark.slow)
            for n in ("mind", "mada", "abid", "ess", "danco")
        ),
    ],
)
def test_the_gradient_is_the_slope_and_stays_finite_on_ties(estimator):
    @jax.jit
    @jax.value_and_grad
    def value_and_grad(x):  # DANCo stops at the number of columns, and is flat there.
        return lidjax.lid(jax.numpy.pad(x, ((0, 0), (0, 9))), 3, estimator=estimator).value

    rng = np.random.default_rng(0)
    x = rng.normal(size=(16, 3)).astype("f")
    grad = np.asarray(value_and_grad(x)[1])
    step = 2e-4 * grad / np.linalg.norm(grad)
    rise = value_and_grad(x + step)[0] - value_and_grad(x - step)[0]
    assert rise == pytest.approx(2 * np.vdot(grad, step), rel=0.05)
    for tied in (rng.integers(3, size=x.shape), np.zeros_like(x)):
        assert np.isfinite(value_and_grad(np.float32(tied))[1]).all()


@pytest.mark.parametrize(
    ("estimator", "sampled"), [("mle", True), ("twonn", False), ("mind", False)]
)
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
    assert 0.92 < covered.mean() < 0.975


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lidjax.lid(X, 1, estimator="mle_unbiased"), "at least 2"),
        (lambda: lidjax.lid(X, []), "values of k"),
        (lambda: lidjax.lid(X, estimator="tle", metric="jaccard"), "coordinates"),
        (lambda: lidjax.lid(X, estimator="mom", convention="published"), "its own"),
        (lambda: lidjax.lid(X, 200, estimator="gride"), "401 rows"),
        (lambda: lidjax.lid_from_distances(abs(X), estimator="tle"), "rows themselves"),
        (lambda: lidjax.lid(X, estimator="ph", sample=9), "one value for all rows"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(lidjax.InputError, match=message):
        call()
