"""The two wavelet embeddings."""

import networkx as nx
import numpy as np
import pytest
from scipy import linalg

import lidjax
from lidjax.errors import InputError
from lidjax.models.embeddings import graphwave, topology_features

NODES = 70  # One size for most graphs here, so that they share a compilation.
both = pytest.mark.parametrize("embed", [topology_features, graphwave])


def mixed_graph():
    """Hubs, a lone edge, a clique, a cycle, and an isolated node last."""
    parts = [nx.powerlaw_cluster_graph(54, 2, 0.5, seed=0), nx.path_graph(2), nx.complete_graph(5)]
    return nx.disjoint_union_all([*parts, nx.cycle_graph(8), nx.empty_graph(1)])


def from_edges(edges):
    return lidjax.as_graph(tuple(np.asarray(edges, int).reshape(-1, 2).T), num_nodes=NODES)


def characteristic(psi, points):
    phi = np.exp(1j * np.outer(points, psi)).mean(axis=1)
    return np.concatenate([phi.real, phi.imag])


def explicit_topology(graph, node, hops, scale):
    ball = nx.ego_graph(graph, node, hops)
    laplacian = nx.laplacian_matrix(ball).toarray()
    largest = linalg.eigvalsh(laplacian)[-1] or 1
    psi = linalg.expm(-scale * laplacian / (1.01 * largest))[list(ball).index(node)]
    return characteristic(psi, np.arange(0, 640, 20))


@pytest.mark.parametrize(("hops", "scale"), [(1, 1000), (2, 1000), (3, 1000), (2, 10)])
def test_topology_features_match_explicit_subgraphs(hops, scale):
    graph = mixed_graph()
    found = topology_features(graph, hops=hops, scale=scale)
    assert found.dtype == np.float32
    expected = [explicit_topology(graph, node, hops, scale) for node in graph]
    np.testing.assert_allclose(found, expected, atol=5e-3)


def test_topology_features_match_where_a_hub_slows_the_heat_and_blocks_differ_in_size():
    graph = nx.disjoint_union(nx.barabasi_albert_graph(200, 2, seed=0), nx.path_graph(100))
    graph.add_edges_from((0, node) for node in range(1, 200))
    nodes = [0, 1, 50, 199, 200, 250]
    expected = [explicit_topology(graph, node, 2, 1000) for node in nodes]
    np.testing.assert_allclose(topology_features(graph)[nodes], expected, atol=1e-3)


def test_graphwave_matches_the_dense_heat_kernel():
    graph = mixed_graph()
    adjacency = nx.to_numpy_array(graph)
    root = np.sqrt(np.maximum(adjacency.sum(axis=1), 1))
    laplacian = np.eye(NODES) - adjacency / np.outer(root, root)
    expected = []
    for eta in (0.95, 0.8):
        kernel = linalg.expm(np.log(eta) * np.sqrt(NODES / 2) * laplacian)
        kernel[kernel <= 1e-4 / NODES] = 0
        expected.append([characteristic(psi, np.linspace(0, 100, 25)) for psi in kernel])
    found = graphwave(graph)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, np.hstack(expected), atol=1e-5)


@both
def test_relabelling_the_nodes_permutes_the_rows(embed):
    edges, names = np.array(mixed_graph().edges), np.random.default_rng(0).permutation(NODES)
    renamed = embed(from_edges(names[edges]))
    np.testing.assert_allclose(renamed[names], embed(from_edges(edges)), atol=1e-3)


@both
def test_nodes_in_the_same_role_agree_and_others_differ(embed):
    found = embed(mixed_graph())
    clique, cycle = found[56:61], found[61:69]
    assert max(np.ptp(clique, axis=0).max(), np.ptp(cycle, axis=0).max()) < 1e-3
    assert abs(cycle[0] - found[0]).max() > 1e-2


@both
def test_loops_repeats_direction_and_preparation_change_nothing(embed):
    edges = np.array(mixed_graph().edges)
    untidy = from_edges(np.concatenate([edges[:, ::-1], edges[::3], [[0, 0], [69, 69]]]))
    for graph in (untidy, lidjax.prepare(untidy), lidjax.prepare(untidy, directed=True)):
        np.testing.assert_array_equal(embed(graph), embed(from_edges(edges)))


@both
def test_without_edges_every_node_is_alike(embed):
    found = embed(from_edges([]))
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found, found[::-1], atol=1e-6)


@pytest.mark.parametrize("setting", [{"hops": 0}, {"scale": 0}, {"scale": np.nan}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        topology_features(mixed_graph(), **setting)
