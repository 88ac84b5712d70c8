import dataclasses
import functools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import slow_references as slow
from jax.experimental.sparse import BCOO, BCSR
from scipy import sparse
from scipy.spatial.distance import cdist

import lidjax
from lidjax.kernels import backend, rows
from lidjax.kernels.sparse import SparseMatrix

ROWS, COLUMNS, K = 700, 12, 5


@pytest.fixture(params=["auto", "compiled"])
def either_search(request, monkeypatch):
    """A plain call searches on the host. An accelerator runs the search that `jit` does."""
    monkeypatch.setattr(lidjax, "knn", functools.partial(lidjax.knn, method=request.param))


def cloud(seed=0):
    return np.random.default_rng(seed).normal(size=(ROWS, COLUMNS))


def words(seed=0):
    """Counts with ties, copies and zero rows, and the same number of entries for any seed."""
    pattern = np.random.default_rng(0).random((300, 40)) < 0.08
    pattern[200:250], pattern[250:] = pattern[0], False
    return (pattern * np.random.default_rng(seed).integers(1, 3, pattern.shape)).astype("f")


def assert_distances(found, expected):
    np.testing.assert_allclose(found.distances, expected, rtol=1e-4)


HARD_CLOUDS = {
    "plain": lambda x: x,
    "tiny": lambda x: x * 1e-10,
    "huge": lambda x: x * 1e10,
    "near the largest float": lambda x: x * 1e37,
    "offset": lambda x: x + 1e4,
    "one wide column": lambda x: x * np.r_[1e4, np.ones(COLUMNS - 1)],
    "far clusters": lambda x: x * 1e-2 + 1e3 * (np.arange(ROWS) % 2)[:, None],
    "an outlier": lambda x: x * np.r_[1e20, np.ones(ROWS - 1)][:, None],
    "many scales": lambda x: x * np.logspace(-6, 6, ROWS)[:, None],
    "a grid": np.round,
    "sorted on a line": lambda x: np.sort(x[:, :1], axis=0) * np.ones(COLUMNS),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", HARD_CLOUDS)
def test_distances_match_a_float64_search(name, dtype, either_search):
    for seed in range(3):
        x = HARD_CLOUDS[name](cloud(seed)).astype(dtype)
        found = lidjax.knn(x, K)
        assert_distances(found, slow.nearest(x, K))
        wide = x.astype(np.float64)
        assert_distances(found, np.linalg.norm(wide[:, None] - wide[found.indices], axis=2))
        assert all(
            len({row, *others}) == K + 1 for row, others in enumerate(found.indices.tolist())
        )


def test_a_float64_offset_changes_nothing(either_search):
    assert_distances(lidjax.knn(cloud() + 1e8, K), slow.nearest(cloud(), K))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_each_metric_with_masks_and_copies(metric, layout, either_search):
    for seed in range(3):
        x, mask = words(seed), np.random.default_rng(seed).random(300) < 0.9
        options = {"mask": mask, "metric": metric, "skip_copies": True}
        assert_distances(lidjax.knn(layout(x), K, **options), slow.nearest(x, K, **options))


@pytest.mark.parametrize(
    "layouts", [(np.asarray, sparse.csr_array), (sparse.coo_matrix, np.asarray)]
)
def test_separate_queries_find_their_own_copies(layouts, either_search):
    x, queries, mask = words(0), words(1)[190:260], np.arange(300) % 7 > 0
    found = lidjax.knn(layouts[0](x), K, queries=layouts[1](queries), mask=mask)
    assert_distances(found, slow.nearest(x, K, queries=queries, mask=mask))


def test_sparse_rows_that_share_a_huge_column(either_search):
    x = words()
    x[:, 0] = 1e5
    assert_distances(lidjax.knn(sparse.csr_array(x), K), slow.nearest(x, K))


def test_jax_sparse_matrices_plain_and_traced():
    x, expected = words(), slow.nearest(words(), K, skip_copies=True)
    assert_distances(lidjax.knn(BCSR.fromdense(x), K, skip_copies=True), expected)
    padded = BCOO.fromdense(x, nse=np.count_nonzero(x) + 9)
    assert_distances(jax.jit(lambda x: lidjax.knn(x, K, skip_copies=True))(padded), expected)


def test_precomputed_distances():
    x, queries, mask = cloud()[:90], cloud(1)[:20], np.arange(90) > 3
    table = cdist(x, x)
    table[0], table[:, 0] = np.nan, np.nan
    found = lidjax.knn(table, K, metric="precomputed", mask=mask)
    assert_distances(found, slow.nearest(x, K, mask=mask))
    found = lidjax.knn(cdist(x, x), K, queries=cdist(queries, x), metric="precomputed")
    assert_distances(found, slow.nearest(x, K, queries=queries))
    traced = jax.jit(lambda table: lidjax.knn(table, K, metric="precomputed"))(table)
    assert_distances(traced, slow.nearest(x, K, mask=np.arange(90) > 0))


def test_a_table_whose_zeros_join_unlike_rows(either_search):
    table = np.random.default_rng(0).uniform(1, 2, (90, 90))
    table[:, :40] = 0
    np.fill_diagonal(table, 0)
    expected = np.sort(np.where(table > 0, table, np.inf), axis=1)[:, :K]
    assert_distances(lidjax.knn(table, K, metric="precomputed", skip_copies=True), expected)


def test_a_missing_neighbor_has_index_n_and_infinite_distance(either_search):
    found = lidjax.knn(np.array([[0], [1], [3]]), 40)
    np.testing.assert_array_equal(found.indices[:, :3], [[1, 2, 3], [0, 2, 3], [1, 0, 3]])
    np.testing.assert_array_equal(found.distances[0], [1, 3] + [np.inf] * 38)


def test_block_sizes_row_order_and_matmul_precision_change_nothing(monkeypatch):
    x = HARD_CLOUDS["far clusters"](cloud()).astype("f")
    order = np.random.default_rng(0).permutation(ROWS)
    odd = dataclasses.replace(backend.blocks(), queries=37, group=5, doubtful=3, page=7)
    for blocks in (odd, backend._ACCELERATOR):
        monkeypatch.setattr(backend, "blocks", lambda blocks=blocks: blocks)
        with jax.default_matmul_precision("bfloat16"):
            found = lidjax.knn(x[order], K, method="compiled")
        assert_distances(found, slow.nearest(x, K)[order])


@pytest.mark.parametrize("dtype", [bool, np.int8, jnp.bfloat16])
def test_narrow_types_in_more_dimensions_than_points(dtype):
    x = np.random.default_rng(0).integers(0, 2, (64, 100)).astype(dtype)
    assert_distances(lidjax.knn(x, K), slow.nearest(x.astype("f"), K))


def test_a_plain_call_keeps_float64_if_jax_does(float64):
    found = lidjax.knn(cloud(), K)
    np.testing.assert_allclose(found.distances, slow.nearest(cloud(), K), rtol=1e-12)


def test_concrete_rows_are_searched_inside_a_trace_too():
    x = np.random.default_rng(0).normal(size=(2048, 24)).astype("f")
    scaled = jax.jit(lambda factor: factor * lidjax.knn(x, K).distances)(2.0)
    np.testing.assert_allclose(scaled, 2 * slow.nearest(x, K), rtol=1e-4)


def test_a_traced_bad_row_is_left_out_under_vmap():
    clouds = np.stack([cloud(), HARD_CLOUDS["far clusters"](cloud())]).astype("f")
    clouds[0, 3, 1], clouds[1, 8, 0] = np.nan, np.inf
    found = jax.jit(jax.vmap(lambda x: lidjax.knn(x, K).distances))(clouds)
    for x, distances in zip(clouds, found, strict=True):
        mask = np.isfinite(x).all(axis=1)
        expected = slow.nearest(np.where(mask[:, None], x, 0), K, mask=mask)
        np.testing.assert_allclose(distances, expected, rtol=1e-4)


def test_memory_stays_far_below_a_full_matrix():
    x = jax.ShapeDtypeStruct((100_000, 16), jnp.float32)
    compiled = jax.jit(lambda x: lidjax.knn(x, K)).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * 100_000**2 / 30


def test_very_wide_sparse_rows_take_little_memory_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(backend, "_CPU", backend._ACCELERATOR)
    entries = jax.ShapeDtypeStruct((10**6,), "float32"), jax.ShapeDtypeStruct((10**6, 2), "int32")
    program = jax.jit(lambda entries: lidjax.knn(BCOO(entries, shape=(20_000, 2**22)), K))
    shapes = re.findall(r"tensor<((?:\d+x)+)\w+>", program.lower(entries).as_text())
    largest = max(math.prod(map(int, shape.split("x")[:-1])) for shape in set(shapes))
    assert 10**6 <= largest < 2**30


@pytest.mark.parametrize(("blocks", "is_sparse"), [(backend._CPU, 1), (backend._ACCELERATOR, 0)])
def test_the_device_decides_whether_tenth_full_rows_stay_sparse(blocks, is_sparse, monkeypatch):
    monkeypatch.setattr(backend, "_CPU", blocks)
    x = sparse.random_array((100, 50), density=0.1, dtype="f")
    assert isinstance(rows.as_rows(x), SparseMatrix) == is_sparse
    program = jax.make_jaxpr(lambda x: lidjax.knn(x, K))(BCOO.from_scipy_sparse(x))
    multiplies_dense_rows = re.search(r"f32\[128,100\] = dot_general", str(program))
    assert (not multiplies_dense_rows) == is_sparse


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_rows_on_an_accelerator_are_checked_there(bad, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    x = jnp.asarray(cloud(), jnp.float32)
    spoilt = x.at[5, 2].set(bad)
    assert rows.checked_rows(x) is x
    with pytest.raises(lidjax.InputError, match="Row 5 of x"):
        jax.jit(lambda: rows.checked_rows(spoilt))()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.zeros(9), {}, "2-D"),
        (np.zeros((9, 2, 2)), {}, "2-D"),
        (np.array([[0.0], [1.0], [np.nan]]), {}, "Row 2 of x"),
        (sparse.csr_array([[0.0], [np.inf]]), {}, "Row 1 of x"),
        (np.array([["a"]]), {}, "real numbers"),
        (np.eye(3), {"k": 0}, "k must be at least 1"),
        (np.eye(3), {"k": 1.5}, "whole number"),
        (np.eye(3), {"metric": "cosin"}, "Did you mean 'cosine'"),
        (np.eye(3), {"queries": np.eye(2)}, "2 columns"),
        (np.eye(3), {"mask": np.arange(3)}, "boolean"),
        (np.eye(3), {"mask": np.ones(2, bool)}, r"shape \(3,\)"),
        (np.ones((3, 2)), {"metric": "precomputed"}, "square"),
        (-np.eye(3), {"metric": "precomputed"}, "negative"),
        (sparse.eye_array(3), {"metric": "precomputed"}, "dense"),
    ],
)
def test_bad_input_is_explained(x, options, message):
    with pytest.raises(lidjax.InputError, match=message):
        lidjax.knn(x, **{"k": 1, **options})


def test_a_column_named_nse_does_not_make_a_table_one_of_jaxs_sparse_matrices():
    table = pytest.importorskip("pandas").DataFrame({"nse": [0.0, 1.0, 3.0]})
    assert lidjax.knn(table, 1).distances.tolist() == [[1.0], [1.0], [2.0]]
