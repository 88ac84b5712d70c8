from types import SimpleNamespace

import jax
import jax.numpy as jnp
import jraph
import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from lidjax.data.graph import as_graph, count_nodes
from lidjax.errors import InputError

SENDERS, RECEIVERS = [2, 0, 1, 1], [0, 1, 1, 3]
EDGES = list(zip(SENDERS, RECEIVERS, strict=True))


def edges_of(graph):
    return list(zip(graph.senders.tolist(), graph.receivers.tolist(), strict=True))


@pytest.mark.parametrize(
    "source",
    [
        (SENDERS, RECEIVERS),
        np.array([SENDERS, RECEIVERS], np.uint8),
        np.array([SENDERS, RECEIVERS], float),
        jnp.array([SENDERS, RECEIVERS]),
        sparse.coo_array((np.ones(4), (SENDERS, RECEIVERS)), shape=(4, 4)),
        SimpleNamespace(edge_index=np.array([SENDERS, RECEIVERS]), num_nodes=4),
    ],
)
def test_order_direction_and_loops_are_kept(source):
    graph = as_graph(source)
    assert edges_of(graph) == EDGES
    assert type(graph.senders) is np.ndarray and graph.senders.dtype == np.int32
    assert graph.nodes.shape == (4, 0)


def test_a_stored_zero_is_no_edge():
    assert edges_of(as_graph(sparse.coo_array(([1, 0], ([0, 1], [1, 0]))))) == [(0, 1)]


def test_a_graph_may_have_no_edges():
    assert count_nodes(as_graph(([], []), num_nodes=3)) == count_nodes(as_graph(nx.empty_graph(3)))


def test_networkx_nodes_keep_their_numbers_or_else_their_order():
    assert sorted(edges_of(as_graph(nx.DiGraph(EDGES)))) == sorted(EDGES)
    named = nx.MultiGraph([("b", "a"), ("a", "a"), ("b", "a")])
    assert edges_of(as_graph(named)) == [(0, 1), (0, 1), (1, 1), (1, 0), (1, 0)]


def test_torch_and_pyg_graphs_are_read():
    torch = pytest.importorskip("torch")
    data = pytest.importorskip("torch_geometric.data")
    edge_index = torch.tensor([SENDERS, RECEIVERS])
    graph = as_graph(data.Data(edge_index=edge_index, num_nodes=6))
    assert (edges_of(graph), count_nodes(graph)) == (EDGES, 6)
    assert edges_of(as_graph(edge_index)) == edges_of(as_graph(tuple(edge_index))) == EDGES
    adjacency = torch.sparse_coo_tensor(edge_index, torch.ones(4), (4, 4), check_invariants=True)
    assert edges_of(as_graph(adjacency)) == sorted(EDGES)


def test_padded_batches_keep_their_features_and_gain_nodes():
    one = as_graph((SENDERS, RECEIVERS))._replace(nodes=np.ones((4, 2)), edges=np.ones(4))
    padded = jraph.pad_with_graphs(jraph.batch([one, one]), 11, 12, 4)
    graph = as_graph(padded)
    assert graph.nodes is padded.nodes and graph.edges is padded.edges
    assert edges_of(graph) == edges_of(padded)
    assert as_graph(padded._replace(nodes=None)).nodes.shape == (11, 0)


@pytest.mark.parametrize("bad", [5, -1, 1.5, np.nan, 2**32 + 1, 10**30])
def test_a_bad_edge_is_named(bad):
    with pytest.raises(InputError, match=r"Edge 1 \(1 -> "):
        as_graph(([0, 1], [1, bad]), num_nodes=5)


@pytest.mark.parametrize(
    ("source", "num_nodes", "message"),
    [
        (([0], [10**12]), None, "Edge 0.*limit"),
        ((["a"], ["b"]), None, "Edge 0"),
        (([0], [1]), 10**12, "limit"),
        (([0, 1], [1]), None, "same length"),
        (np.zeros((5, 2), int), None, "transpose"),
        (sparse.eye_array(2, 3), None, "square"),
        (sparse.eye_array(3), 4, "3 nodes, but 4"),
        (as_graph(([0], [1]))._replace(receivers=np.array([2])), None, "Edge 0"),
        ("cora", None, "Cannot read a graph"),
    ],
)
def test_bad_graphs_are_refused(source, num_nodes, message):
    with pytest.raises(InputError, match=message):
        as_graph(source, num_nodes=num_nodes)


def test_traced_edges_pass_through():
    pair = jnp.array([SENDERS, RECEIVERS])
    assert edges_of(jax.jit(lambda pair: as_graph(pair, num_nodes=4))(pair)) == EDGES
    assert edges_of(jax.jit(as_graph)(as_graph(pair))) == EDGES
    with pytest.raises(InputError, match="num_nodes"):
        jax.jit(as_graph)(pair)


def test_edges_that_would_overflow_an_index_are_refused_unread():
    ends = np.broadcast_to(np.int32(0), 2**30)
    with pytest.raises(InputError, match="1,073,741,824 edges"):
        as_graph((ends, ends))
