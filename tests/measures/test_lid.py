import jax
import jax.numpy as jnp
import numpy as np
import pytest
import slow_references as slow
from scipy import sparse, stats
from scipy.spatial.distance import cdist

import lidjax
from lidjax import models
from lidjax.data.transforms import rows_summing_to_one


def cloud(seed=0):
    return np.random.default_rng(seed).normal(size=(300, 6)).astype("f")


# Solved by hand: the first is 2 / (log(7 / 1) + log(7 / 3)).
@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([0, 1, 3, 7], [0.7160, 0.6920, 2.0391, 2.8020]),
        ([0, 0, 1, 3, 7], [0.7160, 0.7160, 1.4427, 4.9326, 2.8020]),
    ],
)
def test_points_on_a_line(points, expected):
    x = np.array(points, "f")[:, None]
    for found in (lidjax.lid(x, 2), lidjax.lid(cdist(x, x), 2, metric="precomputed")):
        np.testing.assert_allclose(found.per_node, expected, atol=1e-4)
        assert found.value == pytest.approx(np.mean(expected), abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_each_aggregate_and_convention_matches_float64(seed):
    x = cloud(seed)
    m = slow.mean_log_ratios(x, 4)
    np.testing.assert_allclose(lidjax.lid(x).per_node, 1 / m, rtol=1e-4)
    assert lidjax.lid(x, aggregate="harmonic").value == pytest.approx(1 / m.mean(), 1e-5)
    sums = 4 * m
    clipped = sums.clip(sums.mean() - 3 * sums.std(), sums.mean() + 3 * sums.std())
    published = lidjax.lid(x, 5, convention="published")
    assert published.value == pytest.approx(1 / clipped.mean(), 1e-5)
    np.testing.assert_allclose(published.per_node, 1 / sums, rtol=1e-4)


def test_distances_from_elsewhere_match_a_pareto_fit():
    distances = np.random.default_rng(0).uniform(0.1, 1, (8, 20))
    ratios = [t[-1] / t[:-1] for t in np.sort(distances, axis=1)]
    expected = [stats.pareto.fit(r, floc=0, fscale=1)[0] for r in ratios]
    np.testing.assert_allclose(lidjax.lid_from_distances(distances).per_node, expected, rtol=1e-5)


def test_a_row_off_by_its_last_place_is_a_copy():
    x = cloud()
    x[1] = x[0]
    nudged = x.copy()
    nudged[1] = np.nextafter(x[0], np.inf)
    np.testing.assert_allclose(lidjax.lid(nudged).per_node[:2], lidjax.lid(x).per_node[:2], 1e-4)


def test_more_zero_rows_than_candidates_skip_each_other():
    x = cloud()
    x[:233] = 0
    expected = 1 / slow.mean_log_ratios(x, 4)[0]
    np.testing.assert_allclose(lidjax.lid(x).per_node[:233], expected, rtol=1e-4)


def test_tied_distances_give_no_value():
    for options in ({}, {"aggregate": "harmonic"}, {"k": 5, "convention": "published"}):
        found = lidjax.lid(np.eye(8, dtype="f"), **options)
        assert not found.valid.any()
        assert np.isnan(found.value)
        assert np.isnan(found.per_node).all()


def test_a_float64_offset_changes_nothing():
    x = cloud().astype(np.float64)
    assert lidjax.lid(x + 1e8).value == pytest.approx(float(lidjax.lid(cloud()).value), 1e-4)


def test_masked_padding_changes_nothing_under_jit_and_vmap():
    x, masks = cloud(), np.arange(300) < np.array([[300], [200]])
    found = jax.jit(jax.vmap(lambda mask: lidjax.lid(x, mask=mask)))(masks)
    np.testing.assert_array_equal(found.valid, masks)
    expected = [(1 / slow.mean_log_ratios(x[mask], 4)).mean() for mask in masks]
    np.testing.assert_allclose(found.value, expected, rtol=1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_gradient_matches_finite_differences(metric):
    x, direction = cloud(0)[:50].astype(np.float64), cloud(1)[:50]

    def exact(x):
        distances = slow.nearest(x, 5, metric=metric)
        return 1 / np.log(distances[:, -1:] / distances[:, :-1]).mean()

    gradient = jax.jit(jax.grad(lambda x: lidjax.lid(x, metric=metric, aggregate="harmonic").value))
    expected = (exact(x + 1e-7 * direction) - exact(x - 1e-7 * direction)) / 2e-7
    assert jnp.vdot(gradient(x), direction) == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lidjax.lid(np.eye(5)), "at least 6 rows"),
        (lambda: lidjax.lid(np.eye(9), mask=np.arange(9) < 5), "at least 6 rows"),
        (lambda: lidjax.lid(np.eye(9), 0), "at least 1"),
        (lambda: lidjax.lid(np.ones(9)), "2-D"),
        (lambda: lidjax.lid(np.eye(9), 1, convention="published"), "at least 2"),
        (lambda: lidjax.lid(np.eye(9), convention="published", aggregate="harmonic"), "its own"),
        (lambda: lidjax.lid_from_distances([[0, 1, 2], [0, 2, 3]]), "own column"),
        (lambda: lidjax.lid_from_distances([[1, 2], [-1, 2]]), "Row 1"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_gcn_layer_on_cora_has_the_rlid_of_float64(benchmark_data):
    cora, model = lidjax.load("cora"), models.GCN(num_classes=7, hidden=16)
    order = np.random.default_rng(0).permutation(len(cora.graph.senders))
    edges = cora.graph.senders[order], cora.graph.receivers[order]
    output, variables = jax.jit(lambda key: model.init_with_output(key, edges, cora.features))(
        jax.random.key(0)
    )
    looped = slow.adjacency(*edges, cora.num_nodes) + np.eye(cora.num_nodes)
    scale = looped.sum(axis=1, keepdims=True) ** -0.5
    kernel = np.asarray(variables["params"]["layer_0"]["kernel"], np.float64)
    exact = np.maximum(scale * (looped @ (scale * (cora.features @ kernel))), 0)
    found = lidjax.lid(output.representation, aggregate="harmonic").value
    assert found == pytest.approx(1 / slow.mean_log_ratios(exact, 4).mean(), 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("layout", [sparse.csr_array.toarray, lidjax.kernels.sparse.from_scipy])
def test_photo_with_scaled_rows(benchmark_data, layout):
    found = lidjax.lid(layout(rows_summing_to_one(lidjax.load("photo").features)))
    assert found.valid.sum() == 7599
    assert found.value == pytest.approx(399.5, 1e-3)
