"""The approximate search, with tiny leaves, against a float64 search of all pairs."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import lidjax
from lidjax.kernels import backend
from lidjax.kernels.neighbors.host.parts import trial
from lidjax.kernels.neighbors.host.parts.leaves import padded_count, random_leaves

ROWS, K = 3500, 5


@pytest.fixture(autouse=True)
def tiny_leaves(monkeypatch):
    monkeypatch.setattr(backend, "_CPU", dataclasses.replace(backend._CPU, tile=64))


def manifold(rows, dimension=7, columns=20):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(dimension, columns)) * 2 / dimension**0.5
    return np.sin(rng.random((rows, dimension)) @ weights + rng.uniform(0, 7, columns)).astype("f")


def true_recall(found, table):
    """Also checks that each listed row is another one, and is as far away as it is said to be."""
    rows, distances = np.asarray(found.indices), np.asarray(found.distances)
    assert (np.diff(np.sort(rows, axis=1)) > 0).all()
    assert (np.diff(distances) >= 0).all()
    np.testing.assert_allclose(distances, np.take_along_axis(table, rows, axis=1), rtol=1e-4)
    k = rows.shape[1]
    radii = np.partition(table, k - 1, axis=1)[:, k - 1, None]
    return (distances <= radii * (1 + 1e-5)).mean()


def among_themselves(x):
    table = cdist(x, x)
    np.fill_diagonal(table, np.inf)
    return table


@pytest.mark.parametrize(("recall", "most"), [(0.6, 0.85), (0.9, 0.97)])
def test_the_recall_is_reached_and_reported(recall, most):
    x, shares = manifold(ROWS), []
    found = lidjax.knn(x, K, recall=recall, progress=shares.append)
    assert found.method == "forest"
    reached = true_recall(found, among_themselves(x))
    assert recall <= reached < most
    assert found.recall == pytest.approx(reached, abs=0.03)
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert lidjax.lid(x, recall=recall).recall == found.recall


def test_trees_find_the_spread_behind_blank_leading_columns(monkeypatch):
    monkeypatch.setattr(trial, "_WIDTHS", ())
    x = np.pad(manifold(ROWS), ((0, 0), (40, 0)))
    assert 0.9 <= true_recall(lidjax.knn(x, K, recall=0.9), among_themselves(x)) < 0.97


def test_other_queries_find_only_rows():
    x, queries = np.split(manifold(2 * ROWS), 2)
    found = lidjax.knn(x, K, queries=queries, recall=0.8, method="forest")
    assert 0.8 <= true_recall(found, cdist(queries, x)) < 0.97


def test_a_query_whose_candidates_are_all_copies_is_answered_exactly():
    x = manifold(ROWS)
    directions = np.random.default_rng(0).choice(np.float32([-9, 9]), (60, x.shape[1]))
    x[:60] = np.nextafter(x[0], directions)
    table = among_themselves(x)
    table[:60, :60] = np.inf
    found = lidjax.knn(x, K, skip_copies=True, recall=0.8)
    assert 0.8 <= true_recall(found, table) < 1
    np.testing.assert_allclose(found.distances[:60], np.sort(table[:60])[:, :K], rtol=1e-4)


def test_a_row_with_very_many_copies_is_answered_exactly():
    distinct = manifold(ROWS)
    x = np.vstack([distinct, distinct[:10].repeat(ROWS // 10, axis=0)])
    found = lidjax.knn(x, K, skip_copies=True, recall=0.5)
    table = cdist(x[:10], x)
    table[table == 0] = np.inf
    assert found.recall < 0.9
    np.testing.assert_allclose(found.distances[:10], np.sort(table)[:, :K], rtol=1e-4)


def test_k_may_exceed_the_sample_of_the_trial(monkeypatch):
    monkeypatch.setattr(trial, "_MOST_ROWS", trial.QUERIES + 7)
    x = manifold(ROWS)
    assert true_recall(lidjax.knn(x, 8, recall=0.8), among_themselves(x)) >= 0.8


def test_a_recall_that_would_take_too_many_trees_gets_the_exact_search():
    x = np.random.default_rng(0).standard_normal((ROWS, 20), np.float32)
    found = lidjax.knn(x, K, recall=0.999)
    assert found.method != "forest"
    assert found.recall == 1 == true_recall(found, among_themselves(x))


def test_a_recall_is_a_share_and_is_reported_only_if_asked_for():
    x = manifold(100)
    assert lidjax.knn(x, K).recall is None
    with pytest.raises(lidjax.InputError, match="at most 1"):
        lidjax.knn(x, K, recall=95)


@pytest.mark.parametrize("count", [8, 9, 100, 777, 3001])
def test_the_leaves_of_points_on_a_line_are_its_segments(count):
    positions = np.random.default_rng(count).permutation(padded_count(count, 8))
    assert count <= len(positions) < 1.04 * count + 8
    leaves = random_leaves(np.float32(positions[:, None] * [1, 2]), 8, seed=0)
    segments = np.sort(positions[leaves], axis=1)
    np.testing.assert_array_equal(segments[segments[:, 0].argsort()].ravel(), np.sort(positions))
