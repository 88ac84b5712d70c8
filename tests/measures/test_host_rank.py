"""The effective rank that `lidjax.measure` reports."""

import dataclasses

import numpy as np
import pytest
from scipy import sparse, stats

import lidjax
from lidjax.measures import host_rank
from lidjax.report.measurement_page import measurement_page

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(40, 6)) / np.arange(1, 7) + 0.5)
RING = np.arange(40), (np.arange(40) + 1) % 40


def expected(x):
    x = x.toarray() if sparse.issparse(x) else x
    return np.exp(stats.entropy(np.linalg.svd(np.float64(x))[1]))


def rank_section(result):
    sections = measurement_page(result, (), None, None).sections
    return " ".join(part.blocks[0] for part in sections if part.title == "Effective rank")


@pytest.mark.parametrize(
    "x",
    [
        X,
        X.T,
        X[:, :2] @ X[:2],
        np.float32(1e30) * X,
        np.int8(40 * X.clip(-3, 3)),
        sparse.random_array((200, 30), density=0.02, format="csr", rng=0),
        sparse.random_array((30, 200), density=0.3, format="csr", rng=0),
    ],
    ids=["tall", "wide", "rank 2", "huge", "bytes", "sparse", "nearly dense"],
)
def test_it_follows_the_formula_a_block_at_a_time(x, monkeypatch):
    monkeypatch.setattr(host_rank, "_VALUES_AT_ONCE", 100)
    assert host_rank.effective_rank_on_host(x) == pytest.approx((expected(x), x.shape[0]), 1e-5)


def test_empty_columns_cost_nothing():
    entries = sparse.coo_array(X)
    spread = sparse.csr_array((entries.data, (entries.row, entries.col << 21)), (40, 2**24))
    assert host_rank.effective_rank_on_host(spread) == pytest.approx((expected(X), 40))
    assert lidjax.spectrum(spread).effective_rank == pytest.approx(expected(X), 1e-5)
    assert host_rank.effective_rank_on_host(sparse.csr_array((40, 2**24))) == (0, 40)


def test_the_summary_the_table_and_the_page_have_the_value_of_spectrum():
    result, rank = lidjax.measure(features=X), float(lidjax.spectrum(X).effective_rank)
    assert result.summary["effective_rank"] == pytest.approx(rank, 1e-5)
    (line,) = (line for line in str(result).splitlines() if line.startswith("Effective rank"))
    assert f"{rank:.2f}" in line and rank_section(result).endswith(f"Here it is {rank:.2f}.")
    assert "effective_rank_sample" not in result.summary


def test_a_sample_is_called_one(monkeypatch):
    monkeypatch.setattr(host_rank, "_LONGEST_DENSE_SIDE", 10)
    result = lidjax.measure(features=np.linalg.qr(RNG.normal(size=(40, 40)))[0])
    assert result.summary["effective_rank"] == pytest.approx(10)  # Of any ten orthonormal rows.
    assert result.summary["effective_rank_sample"] == 10
    for text in (" ".join(str(result).split()), rank_section(result)):
        assert "sample of 10 rows" in text


def test_a_benchmark_has_it_only_with_features_of_your_own_or_if_exact():
    benchmark = dataclasses.replace(lidjax.load(RING, features=X), name="cora")
    result = lidjax.measure(benchmark)
    assert result.summary["effective_rank"] is None and "Effective rank" not in str(result)
    for options in ({"exact": True}, {"features": X}):
        summary = lidjax.measure(benchmark, **options).summary
        assert summary["effective_rank"] == pytest.approx(expected(X))
