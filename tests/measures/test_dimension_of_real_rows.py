"""What real embeddings bring: near copies, ties, collapse, any order, and several scales."""

import jax
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import lidjax
from lidjax.experiments.beyond.images import pictures
from lidjax.experiments.beyond.manifolds import points_on
from lidjax.measures.dimension import dimension, order, sample


def gaussian(rows, columns=20, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def with_copies(x, count, originals=None):
    x = x.copy()
    x[-count:] = x[np.arange(count) % (originals or count)] + 0.05 * gaussian(count, seed=1)
    return x


def note(found, topic):
    return next((one for one in found.notes if one.startswith(topic)), None)


def assert_equal(found, expected):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.fixture(scope="module")
def fashion():
    try:
        return np.float32(pictures.fashion_mnist("t10k")[:2000].reshape(2000, -1) / 255)
    except FileNotFoundError:
        pytest.skip("Fashion-MNIST is not installed")


@pytest.mark.parametrize(
    ("count", "originals"), [(40, None), (1000, None), (1500, 500), (40, 1)], ids=str
)
def test_near_copies_are_counted_and_do_not_move_the_value(count, originals):
    found = dimension(with_copies(gaussian(2000), count, originals))
    assert found.value == pytest.approx(20, rel=0.05)
    assert found.interval[0] <= 20 <= found.interval[1]
    assert found.curve[2] == pytest.approx(float(dimension(gaussian(2000)).curve[2]), rel=0.15)
    # A group too large for the check of the last rows is seen from the first alone.
    assert found.near_copies == pytest.approx(count, rel=0.6 if originals == 1 else 0.01)
    assert f"{int(found.near_copies):,} of the 2,000 rows" in note(found, "Near copies")


@pytest.mark.slow
def test_near_copies_collapse_and_order_are_handled_under_jit():
    x = np.float32(with_copies(gaussian(1800), 40))
    x[100:600] = x[100]
    traced = jax.jit(dimension)
    found, expected = traced(x), dimension(x)
    assert (found.near_copies, found.rows) == (expected.near_copies, expected.rows) == (40, 1301)
    assert found.collapsed == pytest.approx(500 / 1800)
    assert found.value == pytest.approx(float(expected.value), rel=0.01)
    assert_equal(traced(x[::-1]), found)


def test_near_copies_among_many_rows_are_estimated():
    found = dimension(with_copies(gaussian(6000), 300))
    assert found.value == pytest.approx(20, rel=0.05)
    assert found.near_copies == pytest.approx(300, rel=0.3)
    assert "about" in note(found, "Near copies")


@pytest.mark.parametrize("turns", [10, 30])
def test_a_tight_helix_is_no_heap_of_near_copies(turns):
    t = np.random.default_rng(0).random(4000)
    found = dimension(np.c_[np.cos(2 * np.pi * turns * t), np.sin(2 * np.pi * turns * t), 4 * t])
    assert found.value == pytest.approx(1, abs=0.15)
    assert found.near_copies < 20


def test_brighter_and_darker_copies_of_images_do_not_move_the_value(fashion):
    spoilt = fashion.copy()
    spoilt[-40:] = fashion[:40] * np.float32([[0.9], [1.1]] * 20)
    found = dimension(spoilt)
    assert found.value == pytest.approx(float(dimension(fashion).value), rel=0.1)
    assert 30 <= found.near_copies <= 50


@pytest.mark.parametrize("width", [1, 4, 10])
def test_three_more_dimensions_beside_images_add_about_three(fashion, width):
    found = dimension(np.hstack([fashion, width * gaussian(2000, 3)]))
    assert found.value == pytest.approx(float(dimension(fashion).value) + 3, rel=0.15)


def test_a_bag_of_words_gets_no_narrow_interval(benchmark_data):
    """No rank stands out there, and every network settles on one of the last."""
    low, high = dimension(lidjax.load("citeseer").features).interval
    assert high > 1.5 * low


def test_independent_clouds_side_by_side_add_up():
    torus, cube = points_on("torus", 3, 2000, 0), points_on("cube", 8, 2000, 0)
    assert dimension(np.hstack([torus, 2 * cube])).value == pytest.approx(11, rel=0.1)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
@pytest.mark.parametrize("density", [0.03, 0.3])
def test_order_and_storage_change_nothing_even_with_ties(metric, density, monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", 500)
    rng = np.random.default_rng(0)
    words = np.float32(rng.random((700, 200)) < density)
    words[:50] = words[50:100]
    expected = dimension(words, metric=metric)
    shuffled = rng.permutation(words)
    assert_equal(dimension(shuffled, metric=metric), expected)
    assert_equal(dimension(sparse.csc_matrix(shuffled), metric=metric), expected)


def test_the_order_of_a_table_of_distances_changes_nothing():
    x = points_on("grid 4", 6, 300, 0)
    shuffled = np.random.default_rng(0).permutation(x)
    found, expected = (dimension(cdist(one, one), metric="precomputed") for one in (shuffled, x))
    assert_equal(found, expected)


@pytest.mark.parametrize(
    "values",
    [
        [0.0, 1.0, -1.0, 2.0],
        [1e8, 1e8 + 1e-7, 1e8 + 1, 1e300],
        [0.0, 1e-60, 2e-60, -1e-60],
        np.longdouble([0.0, 0.1, 0.1 + 1e-12, -0.1]),
        np.int64([2**60, 2**60 + 1, 2**60 + 2**32, -1]),
        np.int32([2**31 - 1, 2**31 - 2, 0, -(2**31)]),
        np.uint8([0, 1, 128, 255]),
    ],
)
def test_fingerprints_find_the_rows_that_numpy_finds_distinct(values):
    x = np.random.default_rng(0).choice(np.array(values), (3000, 6))
    for rows in (x, sparse.csr_array(x)):
        found = order.distinct_rows(rows, np.ones(len(x), bool), len(x))
        np.testing.assert_array_equal(np.unique(x[found.picked], axis=0), np.unique(x, axis=0))
        assert found.used.sum() == len(np.unique(x, axis=0))


@pytest.mark.parametrize("limit", [1, 40, 500])
def test_the_same_rows_are_picked_under_jit(limit):
    rng = np.random.default_rng(0)
    x, mask = np.float32(rng.integers(3, size=(500, 5))), rng.random(500) < 0.8
    expected = order.distinct_rows(x, mask, limit)
    found = jax.jit(order.distinct_rows, static_argnums=2)(x, mask, limit)
    np.testing.assert_array_equal(found.picked[found.used], expected.picked)
    assert found.collapsed == pytest.approx(expected.collapsed)
    assert expected.collapsed > 0


def test_collapse_is_named_with_its_share():
    x = gaussian(1000)
    x[34:] = 0.0
    x[500:] = -0.0
    found = dimension(x)
    assert "96.6%" in note(found, "Collapse")
    assert note(found, "Too few rows") is None
    assert note(dimension(np.repeat(x[:30], 2, axis=0)), "Collapse") is None


def test_a_value_that_drifts_with_the_rows_says_so():
    """A few rows cannot follow a tight coil, and see the tube that it lies on."""
    t = np.random.default_rng(0).random(8000)
    coil = np.c_[np.cos(200 * t), np.sin(200 * t), 4 * t]
    found = dimension(coil)
    assert found.from_few_rows == pytest.approx(float(dimension(coil[:256]).value), rel=0.15)
    assert "256 of the rows read" in note(found, "Drift")
    assert note(dimension(gaussian(8000)), "Drift") is None


def test_measure_says_when_near_copies_dominate_flid():
    def warnings(x):
        return [one for one in lidjax.measure(features=x).notes if "dominate FLID" in one]

    assert warnings(gaussian(1000)) == []
    (warning,) = warnings(with_copies(gaussian(1000), 50))
    harmonic = lidjax.lid(with_copies(gaussian(1000), 50), aggregate="harmonic").value
    assert f"down to {harmonic:.3g}" in warning


def bent(z, seed=0):
    """Every number has another weight, and the map is far from linear."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(z.shape[1], 200)) / np.arange(1, z.shape[1] + 1)[:, None] ** 0.3
    return np.sin(0.5 * z @ weights + rng.uniform(0, 7, 200))


def test_a_paired_interval_shows_a_change_that_the_two_intervals_hide():
    z = gaussian(1000, 19)
    change = lidjax.dimension_change(bent(z * (np.arange(19) < 16)), bent(z))
    assert change.before.interval[1] > change.after.interval[0]
    assert 0 < change.interval[0] <= 3 <= change.interval[1]


def test_a_paired_interval_holds_zero_if_only_the_map_changes():
    z = gaussian(1000, 16)
    results = [dimension(bent(z, seed)) for seed in range(5)]
    for other in results[1:]:
        there, back = (
            lidjax.dimension_change(*pair) for pair in [(results[0], other), (other, results[0])]
        )
        assert there.interval[0] < 0 < there.interval[1]
        np.testing.assert_allclose(there.interval, -back.interval[::-1], rtol=1e-5)
    traced = jax.jit(lidjax.dimension_change)(results[0], results[-1])
    np.testing.assert_allclose(traced.interval, there.interval, rtol=1e-4)


def test_a_paired_interval_needs_the_same_rows():
    with pytest.raises(lidjax.InputError, match="before has 50 rows, but after has 60"):
        lidjax.dimension_change(gaussian(50), gaussian(60))
