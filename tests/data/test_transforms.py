import numpy as np
import pytest
from scipy import sparse, stats

import lidjax
from lidjax.data import transforms
from lidjax.data.disk.cache import cache_folder, cached


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_rows_sum_to_one_and_zero_rows_stay(layout):
    scaled = transforms.rows_summing_to_one(layout(np.array([[1, 3], [0, 0]], "f")))
    np.testing.assert_array_equal(sparse.csr_array(scaled).toarray(), [[0.25, 0.75], [0, 0]])


def test_structural_features_of_a_path_and_an_isolated_node():
    found = transforms.structural_features(lidjax.as_graph(([0, 1, 2], [1, 2, 3]), num_nodes=5))
    least_neighbor, greatest_neighbor = np.log1p([[2, 1, 1, 2, 0], [2, 2, 2, 2, 0]])
    expected = stats.zscore([np.log1p([1, 2, 2, 1, 0]), least_neighbor, greatest_neighbor], axis=1)
    np.testing.assert_allclose(found[:, [0, -2, -1]].T, expected, atol=1e-5)


def test_the_cache_goes_by_content_and_survives_damage():
    assert cached("test", (np.arange(3),), lambda: np.ones(1)) == 1
    assert cached("test", (np.arange(3),), lambda: np.zeros(1)) == 1
    assert cached("test", (np.arange(1, 4),), lambda: np.zeros(1)) == 0
    for path in cache_folder().glob("arrays/test-*"):
        path.write_bytes(path.read_bytes()[:40])
    assert cached("test", (np.arange(3),), lambda: np.full(1, 2)) == 2
