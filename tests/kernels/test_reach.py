import re
import tracemalloc

import jax
import numpy as np
import pytest
import slow_references as slow
from scipy import sparse

import lidjax
from lidjax.kernels.reach.balls import balls
from lidjax.kernels.reach.choose import METHODS, choose
from lidjax.kernels.reach.host import bits as host_bits
from lidjax.kernels.reach.host import breadth_first
from lidjax.kernels.reach.request import Request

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


def test_the_balls_of_a_sample_take_less_than_a_byte_for_each_node_and_source():
    ring = np.arange(20_000)
    graph, sources = lidjax.prepare((ring, np.roll(ring, 1))), np.arange(1024)
    program = jax.jit(lambda graph, nodes: lidjax.ball_sizes(graph, 3, nodes=nodes))
    compiled = program.lower(graph, sources).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < len(ring) * len(sources)
    assert (np.asarray(compiled(graph, sources)) == [3, 5, 7]).all()


def test_a_hub_with_many_leaves_and_many_other_neighbours_takes_little_memory():
    ring, leaves = np.arange(1, 2001), np.arange(2001, 4001)
    wheel_with_leaves = np.r_[0 * ring, 0 * leaves, ring], np.r_[ring, leaves, np.roll(ring, 1)]
    tracemalloc.start()
    found = lidjax.ball_sizes(wheel_with_leaves, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(ring) * len(leaves)
    np.testing.assert_array_equal(found, [[4001, 4001]] + [[4, 4001]] * 2000 + [[2, 4001]] * 2000)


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


@pytest.mark.parametrize("nodes", [None, [5, 5, 0, NODES - 1]])
@pytest.mark.parametrize("directed", [pytest.param(False, marks=pytest.mark.slow), True])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_the_balls_of_a_graph_that_is_not_prepared(method, directed, nodes):
    senders, receivers, graph = messy()
    expected = slow.ball_sizes(senders, receivers, NODES, [2, 3, 9], directed)
    found = balls(graph, [2, 3, 9], nodes=nodes, edge_mask=None, directed=directed, method=method)
    np.testing.assert_array_equal(found, expected if nodes is None else expected[nodes])


def test_several_blocks_of_sources_add_up():
    ring = lidjax.prepare((np.arange(2500), np.roll(np.arange(2500), 1)))
    sizes = jax.jit(lidjax.ball_sizes, static_argnums=1)(ring, 3)
    assert (np.asarray(sizes) == [[3, 5, 7]]).all()


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_the_host_matches_scipy_with_any_blocks_batches_and_leaves(directed, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(host_bits, "_SMALL_TABLE_WORDS", rng.choice([0, 2**17]))
    monkeypatch.setattr(host_bits, "_WORDS_PER_NODE", rng.integers(1, 3))
    monkeypatch.setattr(host_bits, "_WORDS_PER_BATCH", rng.choice([1, 50, 2**18]))
    monkeypatch.setattr(host_bits, "_LEAST_SHARE_OF_LEAVES", 1 if seed % 3 == 0 else 1e-9)
    num_nodes = rng.integers(30, 300)
    senders, receivers = rng.integers(num_nodes, size=(2, int(num_nodes * rng.uniform(0.3, 2))))
    senders = senders**3 // num_nodes**2  # Hubs, with many leaves.
    radii = np.sort(rng.choice([1, 2, 3, 4, 7, 1000], rng.integers(1, 5))).tolist()
    graph = lidjax.as_graph((senders, receivers), num_nodes=num_nodes)
    found = balls(graph, radii, nodes=None, edge_mask=None, directed=directed)
    expected = slow.ball_sizes(senders, receivers, num_nodes, radii, directed)
    np.testing.assert_array_equal(found, expected)


PATH = [1, 0, 2, 1], [0, 1, 3, 4]  # The columns and the offsets of 0 - 1 - 2.
MATRICES = {
    "clean": ([1, 1, 1, 1], *PATH),
    "stored zeros": ([1, 1, 0, 0], *PATH),
    "one way": ([1, 1], [1, 2], [0, 1, 2, 2]),
    "a cycle one way": ([1, 1, 1], [1, 2, 0], [0, 1, 2, 3]),
    "a loop": ([1] * 5, [0, 1, 0, 2, 1], [0, 2, 4, 5]),
    "repeats": ([1] * 6, [1, 1, 0, 0, 2, 1], [0, 2, 5, 6]),
    "unsorted": ([1, 1, 1, 1], [1, 2, 0, 1], PATH[1]),
    "empty": ([], [], [0, 0, 0, 0]),
}


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("name", MATRICES)
def test_a_scipy_matrix_gives_the_balls_of_its_edges(name, kind, directed):
    matrix = kind(MATRICES[name], shape=(3, 3))
    found = lidjax.ball_sizes(matrix, 2, directed=directed)
    assert matrix.indices.tolist() == MATRICES[name][1]  # The user's matrix stays as it was.
    np.testing.assert_array_equal(found, slow.ball_sizes(*matrix.nonzero(), 3, [1, 2], directed))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_a_scipy_matrix_gives_the_balls_of_some_nodes_also_under_jit(kind):
    matrix = kind(MATRICES["one way"], shape=(3, 3))

    def around(nodes):
        return lidjax.ball_sizes(matrix, 2, nodes=nodes, directed=True)

    for count in (around, jax.jit(around)):
        assert count(np.array([2, 0])).tolist() == [[1, 1], [2, 3]]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_search_matches_scipy_in_batches_of_any_size(directed, seed, monkeypatch):
    monkeypatch.setattr(breadth_first, "_MAX_PAIRS_PER_BATCH", 300 * 10**seed)
    edges, radii = slow.messy_edges(seed, 100, 120 * 2**seed), np.array([1, 2, 5, 100, 100])
    lists = sparse.csr_array(slow.adjacency(*edges, 100, directed), dtype=bool)
    found = breadth_first.search(26, Request(lists, 100, radii, None, None, directed))
    np.testing.assert_array_equal(found, slow.ball_sizes(*edges, 100, radii, directed))


def test_the_search_numbers_pairs_beyond_32_bits():
    last, sources = 2**24 - 1, np.arange(2**24 - 200, 2**24)
    star = sparse.csr_array((np.ones(199, bool), (sources[:-1], [last] * 199)), (2**24, 2**24))
    found = breadth_first.search(256, Request(star, 2**24, np.array([2]), sources, None, True))
    np.testing.assert_array_equal(found[:, 0], [2] * 199 + [1])


@pytest.mark.parametrize("layout", [lambda graph, directed: graph, lidjax.prepare])
@pytest.mark.parametrize("directed", [False, True])
def test_a_large_graph_with_small_balls_is_searched(layout, directed, monkeypatch):
    monkeypatch.delattr(host_bits, "search")
    nodes = np.arange(60_000)
    path = layout((nodes[:-1], nodes[1:]), directed=directed)
    for length, edge_mask in [(60_000, None), (10, nodes[1:] % 10 > 0)]:
        ahead, behind = length - 1 - nodes[:, None] % length, nodes[:, None] % length
        expected = 1 + np.minimum(ahead, [1, 2, 3]) + np.minimum(behind, [1, 2, 3]) * (not directed)
        found = lidjax.ball_sizes(path, 3, edge_mask=edge_mask, directed=directed)
        np.testing.assert_array_equal(found, expected)


def test_a_large_graph_with_large_balls_is_not_searched():
    leaves = np.arange(1, 60_000)
    star = lidjax.as_graph((0 * leaves, leaves))
    assert choose(Request(star, 60_000, np.array([3]), None, None, False)) == "bits"


def test_an_accelerator_waits_for_the_host_at_no_hop_and_gets_the_same_balls(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    edges = slow.messy_edges(0, 77, 90)  # No other test has compiled for this size.
    graph = lidjax.prepare(lidjax.as_graph(edges, num_nodes=77))
    used = set(re.findall(r"\b(scan|while|cond)\[", str(jax.make_jaxpr(lidjax.slid)(graph))))
    assert used == {"scan"}  # A scan's length is known in advance.
    np.testing.assert_array_equal(
        lidjax.ball_sizes(graph, 6), slow.ball_sizes(*edges, 77, range(1, 7))
    )


@pytest.mark.parametrize(
    "measure",
    [
        lidjax.ball_sizes,
        lidjax.slid,
        lambda graph, r: lidjax.slid(graph, r, method="sketch"),
        lambda graph, r: lidjax.ball_sizes(sparse.csr_array((10**6, 10**6), dtype=bool), r),
    ],
)
def test_a_result_of_40_gb_is_refused(measure):
    graph = lidjax.as_graph(([0], [1]), num_nodes=10**6)
    with pytest.raises(lidjax.InputError, match="would take 40 GB"):
        measure(graph, 10_000)


def test_a_few_nodes_of_a_large_graph_may_have_any_radius():
    graph = lidjax.as_graph(([0], [1]), num_nodes=10**6)
    assert lidjax.ball_sizes(graph, 10_000, nodes=[0, 2])[:, -1].tolist() == [2, 1]
