import itertools
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from scipy import sparse, special
from scipy.spatial.distance import cdist

from lidjax.errors import InputError
from lidjax.models.embeddings import struc2vec, walks
from lidjax.models.embeddings.rings import ring_distances


def warping_distance(a, b):
    """Between two lists of (degree, count), with the whole table kept."""
    table = np.full((len(a) + 1, len(b) + 1), np.inf)
    table[0, 0] = 0
    for (i, (x, m)), (j, (y, n)) in itertools.product(enumerate(a), enumerate(b)):
        cost = ((max(x, y) + 0.5) / (min(x, y) + 0.5) - 1) * max(m, n)
        table[i + 1, j + 1] = cost + min(table[i, j], table[i + 1, j], table[i, j + 1])
    return table[-1, -1] if a and b else np.inf


@pytest.mark.parametrize(("compress", "max_hops"), [(True, None), (False, None), (True, 1)])
def test_distances_match_plain_loops(compress, max_hops):
    graph = nx.disjoint_union(nx.barabasi_albert_graph(14, 2, seed=0), nx.path_graph(6))
    graph.add_node(20)
    pairs = np.array(list(itertools.combinations(graph, 2)))

    def ring(node, hops):
        degrees = sorted(graph.degree[u] for u in nx.descendants_at_distance(graph, node, hops))
        if compress:
            return [(degree, len(list(run))) for degree, run in itertools.groupby(degrees)]
        return [(degree, 1) for degree in degrees]

    hops = range(6 if max_hops is None else max_hops + 1)
    expected = [[warping_distance(ring(u, k), ring(v, k)) for u, v in pairs] for k in hops]
    adjacency = nx.to_scipy_sparse_array(graph)
    found = ring_distances(adjacency, pairs, compress=compress, max_hops=max_hops)
    np.testing.assert_allclose(found, np.cumsum(expected, axis=0))


def test_each_node_is_paired_with_those_nearest_in_degree():
    rng = np.random.default_rng(0)
    degrees = rng.zipf(1.7, 100)
    pairs = walks.pairs_by_degree(degrees, rng)
    assert (pairs[:, 0] < pairs[:, 1]).all()
    assert len(pairs) <= 100 * 14
    for node, partners in nx.Graph(pairs.tolist()).adjacency():
        gaps = abs(degrees - degrees[node])
        np.testing.assert_array_equal(np.sort(gaps[list(partners)])[:14], np.sort(gaps)[1:15])


def test_transitions_survive_distances_whose_weights_underflow():
    pairs, distances = np.array([[0, 1], [0, 2], [2, 3]]), np.array([5000, 5001, np.inf])
    expected = [[0, *special.softmax([0, -1]), 0], [1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
    np.testing.assert_allclose(walks.transitions(pairs, distances, 4).toarray(), expected)


def test_walks_follow_the_markov_chain_of_the_layers():
    lower = np.array([[0, 0.8, 0.2], [0.5, 0, 0.5], [0.1, 0.9, 0]])
    upper = np.array([[0, 0, 1.0], [0, 0, 0], [1, 0, 0]])  # Node 1 has no ring this far out.
    layers, rng = [sparse.csr_array(lower), sparse.csr_array(upper)], np.random.default_rng(0)
    found = walks.random_walks(layers, np.zeros(40_000, int), 4, rng)

    x = np.log(np.e + np.array([1, 0, 1, 0, 0, 0]))  # Γ: the weights above 0.5, then above 1.
    change = np.zeros((6, 6))
    np.add.at(change, (range(6), [3, 1, 5, 3, 4, 5]), x / (x + 1))
    np.add.at(change, (range(6), [0, 1, 2, 0, 1, 2]), 1 / (x + 1))
    chain = 0.3 * np.linalg.solve(np.eye(6) - 0.7 * change, sparse.block_diag(layers).toarray())
    for position, nodes in enumerate(found.T):
        expected = np.linalg.matrix_power(chain, position)[0].reshape(2, 3).sum(axis=0)
        np.testing.assert_allclose(np.bincount(nodes, minlength=3) / 40_000, expected, atol=0.01)


@pytest.mark.parametrize("options", [{}, {"compress": False, "prune": False, "max_hops": None}])
def test_the_nearest_node_has_the_same_role_in_any_component(options):
    graph = nx.disjoint_union(nx.balanced_tree(3, 2), nx.balanced_tree(3, 2))
    found = struc2vec(graph, **options)
    assert (found.shape, found.dtype) == ((26, 128), np.float32)
    roles = np.array([degree for _, degree in graph.degree])
    nearest = cdist(found[:13], found[13:]).argmin(axis=1)
    np.testing.assert_array_equal(roles[13:][nearest], roles[:13])


def test_the_result_depends_on_the_seed_and_the_simple_graph_alone():
    edges = np.array(nx.karate_club_graph().edges)
    untidy = np.concatenate([edges[::-1, ::-1], edges[::3], [[5, 5]]])
    found = struc2vec(tuple(edges.T), walks=2)
    np.testing.assert_array_equal(struc2vec(tuple(untidy.T), walks=2), found)
    assert not np.allclose(struc2vec(tuple(edges.T), walks=2, seed=1), found)


@pytest.mark.parametrize(("nodes", "edges"), [(1, []), (2, []), (5, []), (3, [(0, 1)])])
def test_isolated_nodes_are_finite(nodes, edges):
    graph = nx.empty_graph(nodes)
    graph.add_edges_from(edges)
    found = struc2vec(graph, walks=2)
    assert found.shape == (nodes, 128)
    assert np.isfinite(found).all()


@pytest.mark.parametrize("missing", ["gensim.models", "numba"])
def test_a_missing_library_names_the_extra(monkeypatch, missing):
    monkeypatch.delitem(sys.modules, "lidjax.models.embeddings.rings")
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(InputError, match=r'pip install "lidjax\[struc2vec\]"'):
        struc2vec(nx.path_graph(3))


def test_the_extra_is_not_imported_until_needed():
    code = "import sys, lidjax.models.embeddings; assert not {'gensim', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
