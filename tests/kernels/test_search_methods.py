"""Each method of the search, forced and with tiny tiles, against a float64 search of all pairs."""

import dataclasses

import jax
import numpy as np
import pytest
import slow_references as slow
from scipy import sparse

import lidjax
from lidjax.kernels import backend
from lidjax.kernels.neighbors import (
    all_pairs,
    group_costs,
    plan,
    pruned,
    reporting_progress,
    scan,
    search_cost,
    sparse_pairs,
    tree,
)
from lidjax.kernels.neighbors.projection import Projection, principal_directions, typical_row

COLUMNS = 10
TINY = dataclasses.replace(backend._CPU, tile=32, visitors=8, visited=2**11, met=2**12)


def projected(cloud, width):
    origin = typical_row(cloud.values)
    basis = principal_directions(cloud.values, origin, width) if width else None
    return Projection(origin, basis)


METHODS = {
    "tree": tree.build,
    "tiles": lambda cloud: pruned.build(cloud, projected(cloud, None)),
    "projected tiles": lambda cloud: pruned.build(cloud, projected(cloud, 3)),
    "all pairs": lambda cloud: all_pairs.build(cloud, projected(cloud, None)),
    "projected pairs": lambda cloud: all_pairs.build(cloud, projected(cloud, 3)),
}


@pytest.fixture
def tiny_tiles(monkeypatch):
    monkeypatch.setattr(backend, "_CPU", TINY)


@pytest.fixture(params=METHODS)
def forced(request, monkeypatch, tiny_tiles):
    monkeypatch.setattr(plan, "choose", lambda cloud, work: METHODS[request.param](cloud))


def manifold(rng, rows, dimension=2, columns=COLUMNS):
    weights = rng.normal(size=(dimension, columns)) * 2 / dimension**0.5
    return np.sin(rng.random((rows, dimension)) @ weights + rng.uniform(0, 7, columns))


def with_twins(x, rng):
    """A third of the rows repeat one of ten others, half of those only up to the last place."""
    x = x.astype(np.float32)
    x[::3] = x[rng.choice(30, len(x[::3])) // 3 * 3 + 1]
    x[::6] = np.nextafter(x[::6], np.where(rng.random(x[::6].shape) < 0.5, -9, 9).astype("f"))
    return x


SPOILERS = [
    lambda x, rng: x.astype("f"),
    lambda x, rng: x,
    with_twins,
    lambda x, rng: np.round(2 * x).astype(np.int64),
    lambda x, rng: x + 1e6 * rng.integers(5, size=(len(x), 1)),
    lambda x, rng: (x + 1e3 * rng.integers(2, size=(len(x), 1))).astype("f"),
    lambda x, rng: np.where(rng.random(x.shape) < np.r_[0.05, [0] * 9], -99999, x).astype("f"),
    lambda x, rng: (x * np.exp(3 * rng.normal(size=(len(x), 1)))).astype("f"),
    lambda x, rng: (x * np.r_[1e20, np.ones(len(x) - 1)][:, None]).astype("f"),
    lambda x, rng: (x * 1e-25).astype("f"),
    lambda x, rng: rng.normal(size=x.shape).astype("f"),
]


def random_options(rng, x):
    options = {"skip_copies": bool(rng.integers(2)), "mask": rng.random(len(x)) < 0.9}
    if rng.random() < 0.4:
        options["queries"] = np.vstack([x[5:20], x[rng.choice(len(x), 45)] * 3 // 2])
    return options


def assert_exact(x, k, layout=np.asarray, search=lidjax.knn, **options):
    """The distances are the true ones, and they are those of the rows that are named."""
    given = options | {"queries": layout(options["queries"])} if "queries" in options else options
    found = search(layout(x), k, **given)
    indices, distances = np.asarray(found.indices), np.asarray(found.distances)
    np.testing.assert_allclose(distances, slow.nearest(x, k, **options), rtol=1e-4, atol=1e-37)
    assert ((indices == len(x)) == np.isinf(distances)).all()
    for query, row in enumerate(indices):
        named = row[row < len(x)]
        assert len(set(named)) == len(named)
        assert "queries" in options or query not in named
        assert options["mask"][named].all()
    if "metric" not in options:
        asked = np.float64(options.get("queries", x))
        gaps = asked[:, None] - x[np.minimum(indices, len(x) - 1)]
        named_distances = np.where(indices < len(x), np.linalg.norm(gaps, axis=2), np.inf)
        np.testing.assert_allclose(distances, named_distances, rtol=1e-4, atol=1e-37)


@pytest.mark.parametrize("seeds", [range(22), pytest.param(range(22, 400), marks=pytest.mark.slow)])
def test_every_method_matches_float64_on_awkward_clouds(forced, seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        x = SPOILERS[seed % len(SPOILERS)](manifold(rng, rng.integers(330, 450)), rng)
        assert_exact(x, int(rng.choice([1, 5, 9, 70])), **random_options(rng, x))


def test_every_method_gives_all_rows_if_k_is_more_than_there_are(forced):
    x = manifold(np.random.default_rng(0), 380).astype("f")
    assert_exact(x, 400, mask=np.arange(380) % 9 > 0)


def test_every_method_keeps_the_digits_of_close_directions(forced):
    x = (manifold(np.random.default_rng(0), 380) + 1e5).astype("f")
    assert_exact(x, 5, mask=np.ones(380, bool), metric="cosine")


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
    [(3, 3, tree.Tree), (2, 24, pruned.TileIndex), (None, 24, all_pairs.AllPairs)],
)
def test_the_method_follows_the_dimension(dimension, columns, method):
    rng = np.random.default_rng(0)
    x = manifold(rng, 6000, dimension, columns) if dimension else rng.normal(size=(6000, columns))
    built = lidjax.index(x)
    assert isinstance(built.searcher.method, method)
    expected = slow.nearest(x, 4, queries=x[:40])[:, 1:]
    np.testing.assert_allclose(lidjax.knn(built, 3).distances[:40], expected, rtol=1e-4)


def test_the_expected_cost_grows_with_the_dimension():
    rng = np.random.default_rng(0)
    flat, full = manifold(rng, 200_000, 2, 24), rng.normal(size=(200_000, 24))
    assert search_cost(full) > 4 * search_cost(flat)


def test_an_index_brings_its_mask_and_metric_also_under_jit(forced):
    rng = np.random.default_rng(0)
    x, queries, mask = manifold(rng, 380), manifold(rng, 60), rng.random(380) < 0.9
    built = lidjax.index(x, mask=mask, metric="cosine")
    expected = slow.nearest(x, 5, queries=queries, mask=mask, metric="cosine")
    np.testing.assert_allclose(lidjax.knn(built, 5, queries=queries).distances, expected, 1e-4)
    np.testing.assert_allclose(find_traced(built, queries), expected, rtol=1e-4)
    assert lidjax.lid(built).value == lidjax.lid(x, mask=mask, metric="cosine").value
    with pytest.raises(lidjax.InputError, match="built for the cosine metric"):
        lidjax.knn(built, 5, metric="jaccard")


@pytest.fixture(params=[0, 8], ids=["products", "unrolled"])
def scans(request, monkeypatch):
    """Gives an index several small layers, and lists whether each scan gave an answer."""
    monkeypatch.setattr(backend, "_CPU", dataclasses.replace(TINY, group=4, lanes=request.param))
    monkeypatch.setattr(group_costs, "_ROWS_IN_A_LAYER", 96)
    monkeypatch.setattr(group_costs, "_LEAST_BANDS", 1)
    monkeypatch.setattr(plan, "choose", lambda cloud, work: METHODS["projected pairs"](cloud))
    monkeypatch.setattr(plan, "projection_for_scan", lambda cloud, k: projected(cloud, 3))
    answered, search = [], scan.Scan.search

    def listing(self, request):
        found = search(self, request)
        answered.append(found is not None)
        return found

    monkeypatch.setattr(scan.Scan, "search", listing)
    return answered


def test_a_few_queries_scan_an_index(scans):
    for seed in range(3 * len(SPOILERS)):
        rng = np.random.default_rng(seed)
        x = SPOILERS[seed % len(SPOILERS)](manifold(rng, rng.integers(860, 950)), rng)
        queries = np.vstack([x[5:15], x[rng.choice(len(x), rng.integers(1, 12))] * 21 // 20])
        options = {"skip_copies": bool(rng.integers(2)), "mask": rng.random(len(x)) < 0.9}
        k = int(rng.choice([1, 3, 9]))
        assert_exact(x, k, search=knn_of_index, queries=queries, **options)
    assert len(scans) / 2 < sum(scans) < len(scans)  # Far clusters are left to the other method.


def test_a_scan_breaks_ties_by_the_order_of_the_rows(scans):
    lattice = np.indices((10, 10, 9)).reshape(3, -1).T
    x = np.pad(np.random.default_rng(0).permutation(lattice), ((0, 0), (0, COLUMNS - 3)))
    found = lidjax.knn(lidjax.index(x), 4, queries=x[:20])
    squares = np.square(x[:20, None] - x).sum(axis=2)
    assert scans == [True]
    np.testing.assert_array_equal(found.indices, np.argsort(squares, kind="stable")[:, :4])


def test_a_scan_with_the_devices_own_settings_is_exact_in_fewer_coordinates():
    rng = np.random.default_rng(0)
    x = manifold(rng, 10_100, dimension=5, columns=40).astype("f")
    built, shares = lidjax.index(x[100:]), []
    with reporting_progress(shares.append), jax.numpy_rank_promotion("raise"):
        found = lidjax.knn(built, 5, queries=x[:100])
    assert not shares  # Only a scan reports no progress.
    assert built.searcher.for_few_queries.projection.width < 20
    np.testing.assert_allclose(found.distances, slow.nearest(x[100:], 5, queries=x[:100]), 1e-4)


def knn_of_index(x, k, mask, **options):
    return lidjax.knn(lidjax.index(x, mask=mask), k, **options)


@jax.jit
def find_traced(built, queries):
    return lidjax.knn(built, 5, queries=queries).distances


def test_progress_rises_to_one(forced):
    shares = []
    with reporting_progress(shares.append):
        lidjax.knn(manifold(np.random.default_rng(0), 760), 5, memory_gb=1e-4)
    assert shares == sorted(shares)
    assert len(shares) >= 4
    assert shares[-1] == pytest.approx(1)
