"""Each method of the search, forced and with tiny tiles, against a float64 search of all pairs."""

import contextlib
import dataclasses
import functools

import jax
import numpy as np
import pytest
import slow_references as slow
from awkward_clouds import COLUMNS, SPOILERS, assert_exact, manifold, random_options
from scipy import sparse

import lidjax
from lidjax.kernels import backend
from lidjax.kernels.neighbors import search_cost
from lidjax.kernels.neighbors.host import scan
from lidjax.kernels.neighbors.host import sparse as sparse_pairs
from lidjax.kernels.neighbors.host.parts.problem import Problem
from lidjax.kernels.neighbors.host.parts.projection import Projection, principal_directions

TINY = dataclasses.replace(backend._CPU, tile=32, visitors=8, visited=2**11, met=2**12)


def in_three_coordinates(problem, *_, **__):
    return Projection(problem.origin, principal_directions(problem.rows.values, problem.origin, 3))


def in_all_coordinates(problem, *_, **__):
    return Projection(problem.origin)


@pytest.fixture
def tiny_tiles(monkeypatch):
    monkeypatch.setattr(backend, "_CPU", TINY)


@pytest.fixture(params=["tree", "tiles", "projected tiles", "all_pairs", "projected all_pairs"])
def forced(request, monkeypatch, tiny_tiles):
    """`knn` by one method. So few rows would seldom be projected by choice."""
    projected, _, method = request.param.rpartition(" ")
    projection = in_three_coordinates if projected else in_all_coordinates
    monkeypatch.setattr(Problem, "cheapest_projection", projection)

    def search(x, k, **options):
        found = lidjax.knn(x, k, method=method, **options)
        assert found.method == method
        return found

    return search


@pytest.mark.parametrize("seeds", [range(22), pytest.param(range(22, 400), marks=pytest.mark.slow)])
def test_every_method_matches_float64_on_awkward_clouds(forced, seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        x = SPOILERS[seed % len(SPOILERS)](manifold(rng, rng.integers(330, 450)), rng)
        k, options = int(rng.choice([1, 5, 9, 70])), random_options(rng, x)
        only_a_tree_can = abs(options.get("queries", x)).max() / 1e15 > abs(x).max()
        assert_exact(x, k, search=lidjax.knn if only_a_tree_can else forced, **options)


def test_every_method_gives_all_rows_if_k_is_more_than_there_are(forced):
    x = manifold(np.random.default_rng(0), 380).astype("f")
    assert_exact(x, 400, search=forced, mask=np.arange(380) % 9 > 0)


def test_every_method_keeps_the_digits_of_close_directions(forced):
    x = (manifold(np.random.default_rng(0), 380) + 1e5).astype("f")
    assert_exact(x, 5, search=forced, mask=np.ones(380, bool), metric="cosine")


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
@pytest.mark.parametrize(
    "column_shares",
    [np.full(60, 0.05), np.r_[np.full(6, 0.5), np.full(54, 0.04)], np.full(400, 0.003)],
    ids=["all rare", "some common", "mostly empty"],
)
def test_sparse_rows_match_float64(metric, column_shares, tiny_tiles, monkeypatch):
    monkeypatch.setattr(sparse_pairs, "_MEASURED_AT_ONCE", 500)
    shape = 300, len(column_shares)
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = (rng.random(shape) < column_shares) * rng.integers(1, 4, shape)
        x[200:240], x[240:260] = x[0], 0
        x = x * rng.random(shape[1]).astype("f") if seed % 2 else x
        options = random_options(rng, x) | ({} if metric == "euclidean" else {"metric": metric})
        assert_exact(x, int(rng.choice([1, 5, 40])), sparse.csr_array, **options)


def test_sparse_rows_sorted_by_cluster_have_few_pairs_measured(monkeypatch):
    rng = np.random.default_rng(0)
    x = sparse.block_diag([rng.random((1500, 8)) + 1 for _ in range(6)], format="csr")
    measured, measure = [], sparse_pairs._Search._measured

    def counting(self, pairs):
        measured.append(len(pairs.rows))
        return measure(self, pairs)

    monkeypatch.setattr(sparse_pairs._Search, "_measured", counting)
    found = lidjax.knn(x, 5)
    assert 0 < sum(measured) < 100 * x.shape[0]  # A row's cluster holds 1,500.
    np.testing.assert_allclose(found.distances[:1500], slow.nearest(x[:1500].toarray(), 5), 1e-4)


@pytest.mark.parametrize(
    ("dimension", "columns", "method"),
    [(3, 3, "tree"), (2, 24, "tiles"), (None, 24, "all_pairs")],
)
def test_the_method_follows_the_dimension(dimension, columns, method):
    rng = np.random.default_rng(0)
    x = manifold(rng, 6000, dimension, columns) if dimension else rng.normal(size=(6000, columns))
    found = lidjax.knn(lidjax.index(x), 3)
    assert found.method == method
    expected = slow.nearest(x, 4, queries=x[:40])[:, 1:]
    np.testing.assert_allclose(found.distances[:40], expected, rtol=1e-4)


CLOUD = manifold(np.random.default_rng(0), 300).astype("f")


def test_the_method_follows_the_kind_of_input():
    assert lidjax.knn(sparse.eye_array(50), 3).method == "sparse"
    assert lidjax.knn(CLOUD, 3, metric="jaccard").method == "sparse"
    assert lidjax.knn(1 - np.eye(9), 3, metric="precomputed").method == "table"
    assert jax.jit(lambda x: lidjax.knn(x, 3))(CLOUD).method == "compiled"
    assert lidjax.knn(CLOUD, 3, mask=np.zeros(300, bool)).method is None


@pytest.mark.parametrize("memory_gb", [None, 2e-5])
@pytest.mark.parametrize("method", ["compiled", "all_pairs"])
def test_a_named_method_overrules_an_index_and_serves_pieces(method, memory_gb):
    x = CLOUD if memory_gb else lidjax.index(CLOUD)
    found = lidjax.knn(x, 3, method=method, memory_gb=memory_gb)
    assert found.method == method
    np.testing.assert_allclose(found.distances, slow.nearest(CLOUD, 3), rtol=1e-4)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (CLOUD, {"method": "tile"}, "Did you mean 'tiles'"),
        (CLOUD, {"method": "sparse"}, "cannot search dense rows.*tree"),
        (sparse.eye_array(50), {"method": "tree"}, "Choose from: auto, compiled, sparse"),
        (1 - np.eye(9), {"method": "tiles", "metric": "precomputed"}, "precomputed"),
        (np.array([[0], [2**60], [2**60 + 1]]), {"method": "tree"}, "more digits"),
        (CLOUD, {"method": "tiles", "queries": CLOUD[:1] * 1e30}, "beyond float32"),
        (CLOUD, {"method": "forest"}, "`recall`.*Leave out `method`"),
        (CLOUD, {"method": "scan"}, "a few `queries`"),
    ],
)
def test_a_method_that_cannot_serve_is_refused(x, options, message):
    with pytest.raises(lidjax.InputError, match=message):
        lidjax.knn(x, 1, **options)


def test_a_method_of_the_host_is_refused_under_jit():
    with pytest.raises(lidjax.InputError, match=r"traced.*compiled"):
        jax.jit(functools.partial(lidjax.knn, k=1, method="tree"))(CLOUD)


def test_the_expected_cost_grows_with_the_dimension():
    rng = np.random.default_rng(0)
    flat, full = manifold(rng, 200_000, 2, 24), rng.normal(size=(200_000, 24))
    assert search_cost(full) > 4 * search_cost(flat)


def test_an_index_brings_its_mask_and_metric_also_under_jit(forced):
    rng = np.random.default_rng(0)
    x, queries, mask = manifold(rng, 380), manifold(rng, 60), rng.random(380) < 0.9
    built = lidjax.index(x, mask=mask, metric="cosine")
    expected = slow.nearest(x, 5, queries=queries, mask=mask, metric="cosine")
    np.testing.assert_allclose(forced(built, 5, queries=queries).distances, expected, 1e-4)
    np.testing.assert_allclose(find_traced(built, queries), expected, rtol=1e-4)
    assert lidjax.lid(built).value == lidjax.lid(x, mask=mask, metric="cosine").value
    with pytest.raises(lidjax.InputError, match="built for the cosine metric"):
        lidjax.knn(built, 5, metric="jaccard")


@pytest.fixture
def small_layers(monkeypatch):
    monkeypatch.setattr(backend, "_CPU", dataclasses.replace(TINY, group=4))
    monkeypatch.setattr(scan, "_BANDS", 24)
    monkeypatch.setattr(Problem, "cheapest_projection", in_three_coordinates)


def test_a_few_queries_scan_the_rows(small_layers):
    scanned, scan_rows = 0, functools.partial(lidjax.knn, method="scan")
    for seed in range(3 * len(SPOILERS)):
        rng = np.random.default_rng(seed)
        x = SPOILERS[seed % len(SPOILERS)](manifold(rng, rng.integers(860, 950)), rng)
        queries = np.vstack([x[5:15], x[rng.choice(len(x), rng.integers(1, 12))] * 21 // 20])
        options = {"skip_copies": bool(rng.integers(2)), "mask": rng.random(len(x)) < 0.9}
        k = int(rng.choice([1, 3, 9]))
        with contextlib.suppress(lidjax.InputError):
            assert_exact(x, k, search=scan_rows, queries=queries, **options)
            scanned += 1
    assert len(SPOILERS) < scanned < 3 * len(SPOILERS)  # It leaves far clusters to others.


def test_a_scan_breaks_ties_by_the_order_of_the_rows(small_layers):
    lattice = np.indices((10, 10, 9)).reshape(3, -1).T
    x = np.pad(np.random.default_rng(0).permutation(lattice), ((0, 0), (0, COLUMNS - 3)))
    found = lidjax.knn(x, 4, queries=x[:20], method="scan")
    squares = np.square(x[:20, None] - x).sum(axis=2)
    np.testing.assert_array_equal(found.indices, np.argsort(squares, kind="stable")[:, :4])


def test_a_scan_with_the_devices_own_settings_is_exact_in_fewer_coordinates():
    rng = np.random.default_rng(0)
    x = manifold(rng, 10_100, dimension=5, columns=40).astype("f")
    built = lidjax.index(x[100:])
    with jax.numpy_rank_promotion("raise"):
        found = lidjax.knn(built, 5, queries=x[:100])
    assert found.method == "scan"
    assert built._searcher.built["scan"].projection.width < 20
    np.testing.assert_allclose(found.distances, slow.nearest(x[100:], 5, queries=x[:100]), 1e-4)


@jax.jit
def find_traced(built, queries):
    return lidjax.knn(built, 5, queries=queries).distances


def test_progress_rises_to_one(forced):
    shares = []
    forced(manifold(np.random.default_rng(0), 760), 5, memory_gb=1e-4, progress=shares.append)
    assert shares == sorted(shares)
    assert len(shares) >= 4
    assert shares[-1] == pytest.approx(1)
