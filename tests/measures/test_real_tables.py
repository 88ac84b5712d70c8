"""Columns of dates and codes, long integers, fill values and wide sparse rows."""

import io
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import lidjax
from lidjax.kernels import backend


def brute_force(x, k=5):
    """In float64, where only the distance 0 marks a copy."""
    distances = cdist(x, x)
    return np.sort(np.where(distances > 0, distances, np.inf), axis=1)[:, :k]


def harmonic_lid(distances):
    return 1 / np.log(distances[:, -1:] / distances[:, :-1]).mean()


def gaussian(columns=8):
    return np.random.default_rng(0).normal(size=(600, columns))


STEPS = np.arange(600)[:, None]
TABLES = {
    "dates": np.hstack([gaussian(7), 1.7e9 + STEPS % 3 * 31_536_000]),
    "millions": np.hstack([gaussian(7) % 1, STEPS % 4 * 1e6]).astype("f"),
    "far clusters": gaussian() + STEPS % 5 * 1e6,
    "millions and a stray row": np.vstack(
        [np.hstack([gaussian(7) % 1, STEPS % 4 * 1e6])[1:], np.full(8, 1e9)]
    ).astype("f"),
    "counts that differ by one": np.hstack([np.zeros((600, 7)), STEPS**2 % 3001 + STEPS % 2 * 4e6]),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_large_column_makes_no_copies_of_distinct_rows(name):
    x = TABLES[name]
    expected = brute_force(x)
    found = lidjax.lid(x, aggregate="harmonic")
    assert found.value == pytest.approx(harmonic_lid(expected), 1e-4)
    traced_mask = jax.jit(lambda mask: lidjax.knn(x, 5, mask=mask, skip_copies=True).distances)
    if name in ("dates", "millions and a stray row"):
        np.testing.assert_allclose(traced_mask(np.ones(600, bool)), expected, rtol=1e-4)


def test_timestamps_in_nanoseconds_keep_every_digit():
    offsets = np.random.default_rng(0).choice(10**6, (600, 1), replace=False)
    for apart in (0, 10**17):  # One burst, or two that float64 could not tell apart within.
        x = 1_700_000_000 * 10**9 + offsets + STEPS % 2 * apart
        expected = brute_force(offsets + STEPS % 2 * min(apart, 10**9))
        np.testing.assert_allclose(lidjax.knn(x, 5, skip_copies=True).distances, expected, 1e-6)


def test_jax_integers_near_a_billion_keep_every_digit():
    offsets = np.random.default_rng(0).integers(1000, size=(600, 3))
    x = jnp.asarray(2**30 + offsets, jnp.int32)

    def search(x):
        return lidjax.knn(x, 5, skip_copies=True).distances

    for found in (search(x), jax.jit(search)(x)):
        np.testing.assert_allclose(found, brute_force(offsets), rtol=1e-5)


def harmonic(x):
    return float(lidjax.lid(x, aggregate="harmonic").value)


GRID = np.random.default_rng(0).permutation(np.indices((12, 12, 12)).reshape(3, -1).T)[:600]


@pytest.mark.parametrize(
    ("steps", "offset"),
    [(1, 9e6), (1, -5e6), (4, 2.0**25), ([1, 0.25, 0.25], [9e6, 0, 0]), (0.00001, 122.0)],
    ids=["9 million", "negative", "beyond 2^24", "beside quarters", "degrees"],
)
def test_neighbours_on_a_grid_are_no_copies_though_float32_barely_parts_them(steps, offset):
    x = np.round(GRID * np.array(steps) + np.array(offset), 5)
    expected = brute_force(GRID * np.array(steps))
    traced_mask = jax.jit(lambda mask: lidjax.knn(x, 5, mask=mask, skip_copies=True).distances)
    for found in (lidjax.knn(x, 5, skip_copies=True).distances, traced_mask(np.ones(600, bool))):
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_whole_numbers_from_a_csv_have_the_lid_of_integers(tmp_path):
    pd.DataFrame(GRID + 9_000_000, columns=list("xyz")).to_csv(tmp_path / "a.csv", index_label="id")
    features = lidjax.load(features=tmp_path / "a.csv").features
    assert harmonic(features) == pytest.approx(harmonic_lid(brute_force(GRID)), 1e-5)


@pytest.mark.parametrize("digits", [None, "%.8g", "%.9g", "%.8e", "%.8f", "%.15g"])
@pytest.mark.parametrize("offset", [0, 100])
def test_float32_twins_stay_copies_when_saved_as_text(digits, offset):
    x = (gaussian() + offset).astype("f")
    x[:100] = np.nextafter(x[100:200], np.inf)
    text = pd.DataFrame(x).to_csv(index=False, float_format=digits)
    read_back = pd.read_csv(io.StringIO(text)).to_numpy()
    assert (read_back != x).any()
    x[:100] = x[100:200]
    assert harmonic(read_back) == pytest.approx(harmonic_lid(brute_force(x)), 1e-3)


def test_measurements_with_nine_digits_are_not_taken_for_float32():
    x = np.round(gaussian(), 8)
    x[:100] = np.round(x[100:200] + 1e-8, 8)
    np.testing.assert_allclose(lidjax.knn(x, 5, skip_copies=True).distances, brute_force(x), 1e-4)


def test_a_fill_value_is_named():
    x = gaussian().astype("f")
    x[17] = 9.97e36
    with pytest.raises(lidjax.InputError, match=r"Row 17 of x .* missing value"):
        lidjax.lid(x)
    others = lidjax.knn(x, 5, mask=np.arange(600) != 17).distances
    np.testing.assert_allclose(np.delete(others, 17, 0), brute_force(np.delete(x, 17, 0)), 1e-4)


@pytest.mark.parametrize("full_row", [False, True])
def test_memory_follows_the_entries_of_wide_sparse_rows(full_row):
    rng = np.random.default_rng(0)
    narrow = sparse.random_array((200, 50_000), density=0.001, rng=rng, dtype="f").tolil()
    if full_row:
        narrow[0] = rng.random(50_000)
    narrow = narrow.tocsr()
    wide = sparse.csr_array((narrow.data, narrow.indices * 335, narrow.indptr), (200, 2**24))
    lidjax.knn(wide, 5)  # Compiles.
    tracemalloc.start()
    found = lidjax.knn(wide, 5, skip_copies=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24
    products = (narrow.astype(float) @ narrow.T).toarray()
    squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
    np.testing.assert_allclose(found.distances, np.sqrt(np.sort(squares)[:, 1:6]), rtol=1e-4)


def test_a_traced_search_of_wide_sparse_rows_makes_no_column_dense():
    wide = sparse.random_array((200, 2**24), density=1e-6, rng=0, dtype="f")
    rows = lidjax.kernels.sparse.from_scipy(wide)
    program = jax.jit(lambda rows: lidjax.knn(rows, 5).distances).lower(rows).compile()
    assert program.memory_analysis().temp_size_in_bytes < 2**24
    np.testing.assert_allclose(program(rows), lidjax.knn(wide, 5).distances, rtol=1e-5)


def test_other_numbers_of_rows_compile_nothing_new(caplog):
    x = np.random.default_rng(0).normal(size=(2048, 24)).astype("f")
    lidjax.lid(x, [4, 6])
    with jax.log_compiles():
        for size in (1100, 1555, 2047):
            assert lidjax.lid(x[:size], [4, 6]).per_node.shape == (2, size)
    assert "Compiling" not in caplog.text


def test_long_rows_of_equal_values_do_not_find_themselves():
    x = np.random.default_rng(0).random((60, 4000)) < 0.08
    unit = x / np.sqrt(x.sum(axis=1, keepdims=True))
    found = lidjax.knn(sparse.csr_array(x), 5, metric="cosine")
    np.testing.assert_allclose(found.distances, brute_force(unit), rtol=1e-4)


def test_a_round_query_does_not_lower_the_precision_of_the_rows():
    query = np.full((1, 8), 1e8)
    found = lidjax.knn(gaussian() + 1e8, 3, queries=query, skip_copies=True)
    expected = np.sort(np.linalg.norm(gaussian(), axis=1))[:3]
    np.testing.assert_allclose(found.distances[0], expected, rtol=1e-4)


def test_flat_images_that_differ_in_one_pixel():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.uniform(-1, 1, (20, 1)), 12, axis=0) * np.ones(1024, "f")
    x[:, -1] += 0.01 * rng.normal(size=240)
    x = x.astype("f")

    def search(x):
        return lidjax.knn(x, 5).distances

    for found in (search(x), jax.jit(search)(x)):
        np.testing.assert_allclose(found, brute_force(x), rtol=1e-4)


def test_float64_rows_below_the_range_of_float32(float64):
    found = lidjax.knn(gaussian() * 1e-50, 5)
    np.testing.assert_allclose(found.distances, brute_force(gaussian()) * 1e-50, rtol=1e-9)


def test_padding_raises_no_alarm_about_nan():
    with jax.debug_nans():
        assert lidjax.lid(gaussian()).valid.all()


def test_an_accelerator_leaves_to_the_host_what_float32_would_spoil(monkeypatch):
    monkeypatch.setattr(backend, "_CPU", backend._ACCELERATOR)
    rng = np.random.default_rng(0)
    dated = np.c_[np.eye(100)[rng.integers(100, size=600)], 20240101 + rng.integers(30, size=600)]
    found = lidjax.knn(sparse.csr_array(dated), 5, skip_copies=True)
    np.testing.assert_allclose(found.distances, brute_force(dated), 1e-4)
    test_timestamps_in_nanoseconds_keep_every_digit()
    test_a_fill_value_is_named()
    assert lidjax.knn(sparse.csr_array(dated[:, :-1]), 5).method == "compiled"
