"""A column of dates or timestamps costs neither digits nor a search in float64."""

import numpy as np
import pytest
import slow_references as slow
from scipy import sparse

import lidjax
from lidjax.kernels.neighbors.host import sparse as sparse_pairs
from lidjax.kernels.neighbors.host.parts import exact

ROWS = 1200
RNG = np.random.default_rng(0)
ONE_HOT = np.hstack([np.eye(20)[RNG.integers(20, size=ROWS)] for _ in range(4)])
GAUSSIAN = RNG.normal(size=(ROWS, 40))
DATES = 20240101 + 100 * RNG.integers(12, size=ROWS) + RNG.integers(28, size=ROWS)
SECONDS = 1.7e9 + RNG.integers(3e7, size=ROWS)
COLUMNS = {
    "dates": DATES,
    "years": 2020 + DATES % 3,
    "dates with gaps": DATES * (RNG.random(ROWS) < 0.4),
    "seconds": SECONDS,
    "nanoseconds": SECONDS * 1e9,
    "two dates": np.c_[DATES, DATES + RNG.integers(3, size=ROWS)],
}


@pytest.fixture
def slow_pairs(monkeypatch):
    """Lists how many pairs each step measured in float64."""
    counts, measure = [], exact.exact_distances

    def counting(request, queries, rows):
        counts.append(len(rows))
        return measure(request, queries, rows)

    monkeypatch.setattr(exact, "exact_distances", counting)
    monkeypatch.setattr(sparse_pairs, "exact_distances", counting)
    return counts


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("column", COLUMNS)
def test_sparse_rows_beside_a_large_column(column, metric, slow_pairs):
    x = np.c_[ONE_HOT, COLUMNS[column]]
    found = lidjax.knn(sparse.csr_array(x), 5, metric=metric)
    np.testing.assert_allclose(found.distances, slow.nearest(x, 5, metric=metric), rtol=1e-4)
    assert sum(slow_pairs) < 3 * ROWS


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_queries_beside_dates_skip_their_copies(metric, dtype, slow_pairs):
    x = np.c_[ONE_HOT * np.random.default_rng(0).random(80), DATES].astype(dtype)
    x[:50, :-1], x[:50, -1] = np.nextafter(x[50:100, :-1], 0), x[50:100, -1]
    rows, queries = x[50:1000], np.vstack([x[:100], x[1000:]])
    options = {"metric": metric, "skip_copies": True, "mask": np.arange(950) % 7 > 0}
    found = lidjax.knn(sparse.csr_array(rows), 5, queries=sparse.csr_array(queries), **options)
    # The reference gets exact copies in place of the twins.
    queries[:50] = queries[50:100]
    expected = slow.nearest(rows, 5, queries=queries, **options)
    np.testing.assert_allclose(found.distances, expected, rtol=1e-4, atol=1e-13)
    assert sum(slow_pairs) < 10 * len(queries)


@pytest.mark.parametrize(
    ("column", "dtype"),
    [("seconds", "f4"), ("seconds", "f8"), ("nanoseconds", "f8"), ("dates with gaps", "f8")],
)
def test_cosine_with_a_large_column(column, dtype, slow_pairs):
    x = np.c_[GAUSSIAN, COLUMNS[column]].astype(dtype)
    found = lidjax.knn(x, 5, metric="cosine", skip_copies=True)
    np.testing.assert_allclose(found.distances, slow.nearest(x, 5, metric="cosine"), rtol=1e-4)
    assert sum(slow_pairs) < 3 * ROWS
