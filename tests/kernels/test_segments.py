"""A search within segments equals a search of each, and `knn_graph` is its result as a graph."""

import functools

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from scipy import sparse
from slow_references import mean_log_ratios, nearest

import lidjax
from lidjax import InputError
from lidjax.kernels.neighbors.compiled import windows

K = 4
SIZES = (1, 2, 4, 5, 150, 30, 300, 8)  # Some are too small for k, and some span several tiles.
IDS = np.random.default_rng(0).permutation(np.repeat([7, -2, 0, 2**31 - 1, 3, 90, 5, 11], SIZES))
MASK = np.random.default_rng(1).random(len(IDS)) < 0.9


def awkward_rows(kind):
    rng = np.random.default_rng(2)
    x, rank = rng.normal(size=(len(IDS), 3)), np.unique(IDS, return_inverse=True)[1][:, None]
    kinds = {
        "plain": x,
        "units": x * 10.0 ** (5 * rank - 18),
        "far apart": x + 1e4 * rank,
        "two clusters in each": 1e-2 * x + 1e3 * rng.integers(2, size=(len(x), 1)),
        "copies": x * (rng.random((len(x), 1)) < 0.5),
        "ties": np.rint(2 * x),
    }
    return kinds[kind].astype("f")


def in_a_loop(x, k, ids, mask=None, queries=None, query_ids=None, **options):
    mask = np.ones(len(x), bool) if mask is None else mask
    asked_ids = ids if queries is None else query_ids
    distances = np.full((len(asked_ids), k), np.inf)
    for segment in np.unique(ids[mask]):
        own = mask & (ids == segment)
        asked = own if queries is None else asked_ids == segment
        some_queries = None if queries is None else queries[asked]
        found = nearest(x[own], k, queries=some_queries, **options)
        distances[asked, : found.shape[1]] = found
    return distances


@jax.jit
def traced_search(x, ids, mask):
    return lidjax.knn(x, K, segments=ids, mask=mask, skip_copies=True)


def plain_search(x, ids, mask):
    return lidjax.knn(x, K, segments=ids, mask=mask, skip_copies=True)


@pytest.mark.parametrize("search", [plain_search, traced_search])
@pytest.mark.parametrize(
    "kind", ["plain", "units", "far apart", "two clusters in each", "copies", "ties"]
)
def test_unsorted_segments_give_what_a_loop_gives(kind, search):
    x = awkward_rows(kind)
    found = jax.tree.map(np.asarray, search(x, IDS, MASK))
    expected = in_a_loop(x, K, IDS, MASK, skip_copies=True)
    np.testing.assert_allclose(found.distances, expected, rtol=1e-4)

    rows, ranks = np.nonzero(np.isfinite(expected))
    neighbors = found.indices[rows, ranks]
    assert (IDS[neighbors] == IDS[rows]).all() and MASK[neighbors].all()
    gaps = np.linalg.norm(np.float64(x[rows]) - x[neighbors], axis=1)
    np.testing.assert_allclose(gaps, expected[rows, ranks], rtol=1e-4)
    assert (found.indices[np.isinf(expected)] == len(x)).all()


def test_a_traced_nan_is_nobodys_neighbor_and_an_empty_mask_finds_nothing():
    x, is_bad = awkward_rows("plain"), np.arange(len(IDS)) % 9 == 0
    found = traced_search(np.where(is_bad[:, None], np.nan, x), IDS, MASK)
    np.testing.assert_allclose(found.distances, in_a_loop(x, K, IDS, MASK & ~is_bad), rtol=1e-4)
    for search in (plain_search, traced_search):
        assert np.isinf(search(x, IDS, np.zeros_like(MASK)).distances).all()


@pytest.mark.parametrize("wrapper", [lambda f: f, pytest.param(jax.jit, marks=pytest.mark.slow)])
def test_queries_search_their_own_segment_or_find_nothing(wrapper):
    x, queries = awkward_rows("plain"), np.random.default_rng(3).normal(size=(70, 3)).astype("f")
    query_ids = np.resize([5, 4, 3, 7, 2**31 - 1, -9], 70)
    search = wrapper(functools.partial(lidjax.knn, k=K, metric="cosine"))
    found = search(x, mask=MASK, segments=IDS, queries=queries, query_segments=query_ids)
    expected = in_a_loop(x, K, IDS, MASK, queries, query_ids, metric="cosine")
    np.testing.assert_allclose(found.distances, expected, rtol=1e-4)


def test_a_plain_call_takes_sparse_rows_sets_and_tables():
    x = awkward_rows("plain")
    found = lidjax.knn(sparse.coo_array(x * (x > 1)), K, segments=IDS, metric="jaccard")
    expected = in_a_loop(x * (x > 1), K, IDS, metric="jaccard")
    np.testing.assert_allclose(found.distances, expected, atol=1e-6)
    table = np.linalg.norm(x[:, None] - x[None], axis=2)
    found = lidjax.knn(table, K, segments=IDS, metric="precomputed")
    np.testing.assert_allclose(found.distances, in_a_loop(x, K, IDS), rtol=1e-4)


@pytest.mark.slow
def test_many_small_clouds_share_one_program_and_keep_their_digits():
    x, ids = np.random.default_rng(0).normal(size=(7000, 2)) + 1e8, np.arange(7000) // 3
    lidjax.knn(x[:6900], 2, segments=ids[:6900])
    num_programs = windows.search._cache_size()
    found = lidjax.knn(x, 2, segments=ids)
    assert (found.method, windows.search._cache_size()) == ("compiled", num_programs)
    expected = in_a_loop(x[-100:], 2, ids[-100:])
    np.testing.assert_allclose(found.distances[-100:], expected, rtol=1e-4)


def test_the_pairs_that_are_scored_follow_the_segments(monkeypatch):
    scored, product = [], windows.rounding.product

    def counting_product(subscripts, queries, rows):
        jax.debug.callback(lambda *_: scored.append(len(queries) * len(rows)), queries, rows)
        return product(subscripts, queries, rows)

    monkeypatch.setattr(windows.rounding, "product", counting_product)
    x = np.random.default_rng(0).normal(size=(4096, 16)).astype("f")
    search = jax.jit(lambda x, ids: lidjax.knn(x, 1, segments=ids).distances)

    def pairs_scored(ids):
        scored.clear()
        search(x, ids).block_until_ready()
        jax.effects_barrier()
        return sum(scored)

    rows = np.arange(4096)
    assert pairs_scored(rows % 128) <= 128 * 4096
    assert 1024**2 <= pairs_scored(np.where(rows % 4, rows % 512, 0)) <= 1024**2 + 128 * 4096


def test_lid_and_the_penalty_pool_the_rows_of_all_segments():
    x, ids = awkward_rows("plain")[:90], np.arange(90) % 3
    inverses = np.empty(90)
    for segment in range(3):
        inverses[ids == segment] = mean_log_ratios(x[ids == segment], K)
    np.testing.assert_allclose(lidjax.lid(x, K, segments=ids).per_node, 1 / inverses, rtol=1e-4)
    sampled = lidjax.lid(x, K, segments=ids, sample=20)
    np.testing.assert_allclose(sampled.per_node, 1 / inverses[sampled.nodes], rtol=1e-4)

    penalty = jax.jit(jax.value_and_grad(lambda x, ids: lidjax.rlid_penalty(x, K, segments=ids)))
    value, gradient = penalty(x, ids)
    neighbors = np.asarray(lidjax.knn(x, K + 1, segments=ids).indices)

    def written_out(x):
        logs = jnp.log(jnp.linalg.norm(x[:, None] - x[neighbors], axis=2))
        return 1 / (logs[:, -1:] - logs[:, :-1]).mean()

    assert value == pytest.approx(1 / inverses.mean(), rel=1e-4)
    np.testing.assert_allclose(gradient, jax.jit(jax.grad(written_out))(x), atol=1e-5)
    assert jax.tree.all(jax.tree.map(lambda a: not a.any(), penalty(x, np.arange(90) // 2)))


def test_the_knn_graph_of_a_batch_unbatches_into_those_of_its_clouds():
    x, sizes = awkward_rows("plain")[:23], [12, 2, 0, 9]
    ids = np.repeat(np.arange(4), sizes)
    batch = lidjax.knn_graph(x, 3, segments=ids, radius=1.5)
    assert batch.n_node.tolist() == sizes
    for segment, graph in enumerate(jraph.unbatch_np(jax.tree.map(np.array, batch))):
        if sizes[segment]:
            alone = lidjax.knn_graph(x[ids == segment], 3, radius=1.5)
            jax.tree.map(np.testing.assert_allclose, graph, alone)

    distances = in_a_loop(x, 3, ids).ravel()
    is_edge = np.asarray(batch.senders != batch.receivers)
    np.testing.assert_array_equal(is_edge, distances <= 1.5)
    np.testing.assert_allclose(batch.edges, np.where(is_edge, distances, 0), rtol=1e-5)

    def length(x, ids, radius):
        graph = lidjax.knn_graph(x, 3, segments=ids, radius=radius, num_segments=4)
        return graph.edges.sum(), graph

    gradient, traced = jax.jit(jax.grad(length, has_aux=True))(x, ids, 1.5)
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-5), traced, batch)
    senders, receivers = np.asarray(batch.senders)[is_edge], np.asarray(batch.receivers)[is_edge]
    directions = (x[receivers] - x[senders]) / distances[is_edge, None]
    expected = np.zeros(x.shape)
    np.add.at(expected, receivers, directions)
    np.add.at(expected, senders, -directions)
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


X, THREES = np.arange(12.0).reshape(6, 2), np.arange(6) // 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lidjax.knn(X, 1, segments=THREES[1:]), "one integer for each of the 6 rows"),
        (lambda: lidjax.knn(X, 1, segments=THREES / 2), "one integer for each"),
        (lambda: lidjax.knn(X, 1, segments=THREES << 40), "beyond 32 bits"),
        (lambda: lidjax.knn(X, 1, segments=THREES, queries=X), "query_segments"),
        (lambda: lidjax.knn(X, 1, query_segments=THREES), "query_segments"),
        (lambda: lidjax.lid(X, 1, segments=THREES, estimator="fishers"), "`segments`"),
        (
            lambda: jax.jit(lambda ids: lidjax.knn(X, 1, segments=ids, metric="jaccard"))(THREES),
            "search outside jit",
        ),
        (lambda: lidjax.knn_graph(X, 1, radius=-1), "radius must be"),
        (lambda: lidjax.knn_graph(X, 1, num_segments=2), "Give those too"),
        (lambda: lidjax.knn_graph(X, 1, segments=1 - THREES, num_segments=2), "Sort the rows"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(call, message):
    with pytest.raises(InputError, match=message):
        call()
