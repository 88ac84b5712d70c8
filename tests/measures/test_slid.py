import jax
import numpy as np
import pytest
import slow_references as slow

import lidjax

EDGES = slow.messy_edges(0, 80, 90)
GRAPH = lidjax.as_graph(EDGES, num_nodes=80)


def test_a_path_however_its_edges_are_listed():
    a, b = np.arange(4), np.arange(1, 5)
    for edges in [(a, b), (np.r_[a, b], np.r_[b, a]), (np.r_[a, a, 2], np.r_[b, b, 2])]:
        np.testing.assert_allclose(lidjax.slid(edges).per_node, [1, 0.8, 2 / 3, 0.8, 1], rtol=1e-6)


def test_a_complete_graph_gives_one_half():
    assert lidjax.slid(np.triu_indices(5)).value == 0.5


@pytest.mark.parametrize("power", [1, 2, 1000])
def test_the_equation_is_the_reciprocal_of_r_less_the_mean_hop(power):
    hops = np.ceil(slow.hops(*EDGES, 80) / power)
    within = [row[(row > 0) & (row <= 3)] for row in hops]
    expected = np.array([1 / (3 - row.mean()) if len(row) else np.nan for row in within])
    found = lidjax.slid(GRAPH, power=power)
    np.testing.assert_allclose(found.per_node, expected, rtol=1e-5)
    assert not found.valid[-1]
    assert found.value == pytest.approx(np.nanmean(expected), 1e-5)


def test_the_published_form_doubles_its_hops_and_counts_every_node():
    sizes = slow.ball_sizes(*EDGES, 80, [0, 2, 4, 8])
    each = sizes[:, 3] / sizes[:, :3].sum(axis=1)
    expected = each.clip(each.mean() - 3 * each.std(), each.mean() + 3 * each.std()).mean()
    found = jax.jit(lambda graph: lidjax.slid(graph, power=2, convention="published"))(GRAPH)
    assert found.value == pytest.approx(expected, 1e-5)
    assert found.per_node[-1] == pytest.approx(1 / 3)


def test_without_edges_no_node_is_valid():
    found = lidjax.slid(lidjax.as_graph(([], []), num_nodes=3))
    assert not found.valid.any()
    assert np.isnan(found.value)


def test_r_below_two_is_refused():
    with pytest.raises(ValueError, match="r must be at least 2"):
        lidjax.slid(GRAPH, 1)
