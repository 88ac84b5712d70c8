import jax
import numpy as np
import pytest
import slow_references as slow
from scipy import sparse

import lidjax
from lidjax.kernels.adjacency import adjacency_of


def dense(matrix, values):
    return sparse.coo_array((values, (matrix.rows, matrix.columns)), matrix.shape).toarray()


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("traced", [False, True])
def test_entries_and_weights_match_a_dense_matrix(directed, traced):
    senders, receivers = slow.messy_edges(0)
    weights = np.random.default_rng(0).random(len(senders))

    def build(graph):
        adjacency = adjacency_of(graph, directed)
        return adjacency, adjacency.entry_weights(weights)

    graph = lidjax.as_graph((senders, receivers), num_nodes=40)
    adjacency, entry_weights = jax.device_get((jax.jit(build) if traced else build)(graph))
    matrix = adjacency.matrix
    links = slow.adjacency(receivers, senders, 40, directed)
    np.testing.assert_array_equal(dense(matrix, matrix.values), links)
    np.testing.assert_array_equal(np.diff(matrix.offsets), links.sum(axis=1))
    np.testing.assert_array_equal(np.diff(matrix.transpose.offsets), links.sum(axis=0))
    # A GPU relies on both orders, padding included.
    assert (np.diff(matrix.rows) >= 0).all()
    assert (np.diff(matrix.columns[matrix.transpose.order]) >= 0).all()
    assert set(np.flatnonzero(adjacency.has_loop)) == set(senders[senders == receivers])

    expected = sparse.coo_array((weights, (receivers, senders)), (40, 40)).toarray() * links
    if not directed:
        num_directions = np.sign(expected) + np.sign(expected.T)
        expected = (expected + expected.T) / num_directions.clip(1)
    np.testing.assert_allclose(dense(matrix, entry_weights), expected, rtol=1e-6)


@pytest.mark.parametrize("edges", [([], []), ([1], [1])])
def test_a_graph_without_edges_has_only_padding(edges):
    adjacency = adjacency_of(lidjax.as_graph(edges, num_nodes=3), directed=False)
    assert not adjacency.matrix.values.any()
    assert not adjacency.matrix.offsets.any()
    assert (adjacency.entry_of_edge == 1).all()


def test_a_graph_without_nodes_is_refused():
    with pytest.raises(lidjax.InputError, match="no nodes"):
        lidjax.prepare(([], []))
