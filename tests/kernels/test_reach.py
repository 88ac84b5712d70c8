import jax
import numpy as np
import pytest
import slow_references as slow

import lidjax
from lidjax.kernels import backend

NODES, RADIUS = 600, 4
RADII = range(1, RADIUS + 1)


def messy(seed=0):
    senders, receivers = slow.messy_edges(seed, NODES, 900)
    return senders, receivers, lidjax.as_graph((senders, receivers), num_nodes=NODES)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("nodes", [None, np.r_[5, 5, 0, NODES - 1, 100:400]])
@pytest.mark.parametrize("layout", ["prepared", "traced"])
def test_balls_match_a_search_for_any_edge_mask(directed, nodes, layout):
    senders, receivers, graph = messy()
    if layout == "prepared":
        graph = lidjax.prepare(graph, directed=directed)
    masks = np.random.default_rng(0).random((3, len(senders))) < np.array([[1], [0.6], [0]])

    def sizes(graph, mask):
        return lidjax.ball_sizes(graph, RADIUS, nodes=nodes, edge_mask=mask, directed=directed)

    for found, mask in zip(jax.jit(jax.vmap(sizes, (None, 0)))(graph, masks), masks, strict=True):
        expected = slow.ball_sizes(senders[mask], receivers[mask], NODES, RADII, directed)
        np.testing.assert_array_equal(found, expected if nodes is None else expected[nodes])


@pytest.mark.parametrize("seed", range(3))
def test_plain_calls_on_sparse_and_dense_graphs(seed):
    edges = slow.messy_edges(seed, 100, 100 * 5**seed)
    found = lidjax.ball_sizes(lidjax.as_graph(edges, num_nodes=100), RADIUS)
    np.testing.assert_array_equal(found, slow.ball_sizes(*edges, 100, RADII))


def test_a_graph_prepared_the_other_way_gives_the_same_result():
    senders, receivers, graph = messy()
    found = lidjax.ball_sizes(lidjax.prepare(graph), RADIUS, directed=True)
    np.testing.assert_array_equal(found, slow.ball_sizes(senders, receivers, NODES, RADII, True))


def test_a_hub_takes_memory_in_proportion_to_its_edges():
    leaves = np.arange(1, 100_001)
    star = lidjax.prepare((np.zeros_like(leaves), leaves))
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(star)) < 200 * len(leaves)
    found = lidjax.ball_sizes(star, 2, nodes=[0, 7])
    np.testing.assert_array_equal(found, [[100_001, 100_001], [2, 100_001]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": 0}, "at least 1"),
        ({"nodes": [3]}, "holds 3"),
        ({"nodes": [-1]}, "holds -1"),
        ({"nodes": [True, False, True]}, "flatnonzero"),
        ({"edge_mask": [True]}, r"shape \(2,\)"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(lidjax.InputError, match=message):
        lidjax.ball_sizes(([0, 1], [1, 2]), **{"radius": 2, **options})


def test_an_accelerator_carries_fewer_sources_on_a_large_graph():
    words = [backend._ACCELERATOR.words_for(nodes) for nodes in (10**4, 2**22 - 1, 10**8)]
    assert words == [128, 32, 8]
