import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from lidjax.measures.dimension.components import Centre, centre_of
from lidjax.measures.dimension.tangents import tangents


def matrices_of_rank_one(rng, rows):
    """5 × 6 of them have 10 dimensions, and 30 principal components of one width."""
    return (rng.normal(size=(rows, 5, 1)) * rng.normal(size=(rows, 1, 6))).reshape(rows, -1)


def thin_beside_bends(rng, rows):
    """The last of 7 dimensions is thinner than all 21 bends."""
    z = rng.normal(size=(rows, 6))
    first, second = np.triu_indices(6)
    return np.hstack([z, z[:, first] * z[:, second] / 2, rng.normal(0, 0.25, (rows, 1))])


@pytest.mark.parametrize(("cloud", "d"), [(matrices_of_rank_one, 10), (thin_beside_bends, 7)])
def test_the_odds_fall_most_after_the_last_dimension(cloud, d):
    x = np.float32(cloud(np.random.default_rng(0), 2000))
    log_odds = tangents(centre_of(x, np.ones(len(x), bool))).log_odds
    assert (-np.diff(log_odds[: x.shape[1]])).argmax() + 1 == d


def test_the_odds_are_those_of_a_gaussian_process_on_finite_differences():
    x = np.random.default_rng(0).normal(size=(40, 5)) * [1, 1, 0.3, 0.1, 0.03]
    width = 3.5 * np.sqrt(x.var(axis=0).sum())

    def kernel(a, b):
        return 1 / (1 + cdist(a, b, "sqeuclidean") / width**2)

    expected = []
    for row in x[:12]:
        ends = row + 1e-3 * np.vstack([np.eye(5), -np.eye(5)])
        differences = np.hstack([np.eye(5), -np.eye(5)])
        prior = differences @ kernel(ends, ends) @ differences.T
        with_rows = differences @ kernel(ends, x)
        explained = with_rows @ np.linalg.solve(kernel(x, x) + 1e-4 * np.eye(40), with_rows.T)
        known = np.linalg.eigvalsh(explained / prior[0, 0])[::-1]
        expected.append(np.log((known + 1e-3) / (1 - known + 1e-4)))

    padded = np.float32(np.vstack([x, np.full((9, 5), 7)]))
    centre = Centre(np.ones(64, "f"), padded, np.arange(49) < 40)
    for found in (tangents(centre), jax.jit(tangents)(centre)):
        np.testing.assert_allclose(found.log_odds[:5], np.mean(expected, axis=0), atol=0.02)
