"""Each edge keeps its own features, whatever the source."""

from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lidjax
from lidjax import InputError

EDGES = pd.DataFrame({"km": [7, 8, 9], "a": list("zyx"), "b": list("yxw"), "toll": [0.5, 0, 1]})
ONE_WAY = {"zy": [0.5, 7], "yx": [0, 8], "xw": [1, 9]}


def by_edge(data):
    ends = zip(data.node_ids[data.graph.senders], data.node_ids[data.graph.receivers], strict=True)
    return dict(zip(map("".join, ends), data.edge_features.tolist(), strict=True))


def test_named_columns_stay_with_their_edges_when_the_nodes_are_renumbered():
    data = lidjax.load(EDGES, features=dict.fromkeys("xzwy", (1.0,)), edge_features="toll,km")
    assert by_edge(data) == ONE_WAY and data.edge_feature_names == ("toll", "km")
    assert lidjax.load(EDGES, edge_columns="a,b").edge_features is None


def test_an_undirected_edge_has_its_features_both_ways():
    both_ways = ONE_WAY | {edge[::-1]: values for edge, values in ONE_WAY.items()}
    graph = nx.from_pandas_edgelist(EDGES, "a", "b", edge_attr=True)
    for source in (EDGES.assign(Type="Undirected"), graph):
        assert by_edge(lidjax.load(source, edge_features=["toll", "km"])) == both_ways


def test_pyg_and_jraph_bring_theirs():
    values = np.array([[1.0, 2.0], [3.0, 4.0]])
    pyg = SimpleNamespace(edge_index=np.array([[2, 0], [1, 1]]), num_nodes=3, edge_attr=values)
    for source in (pyg, lidjax.as_graph(pyg)):
        assert by_edge(lidjax.load(source, labels=[0, 1, 0])) == {"21": [1, 2], "01": [3, 4]}
    values[1, 1] = np.nan
    data = lidjax.load(pyg)
    assert data.edge_features is None and "edge 1 has a gap" in data.notes[0]


@pytest.mark.parametrize(
    ("source", "names", "message"),
    [
        (EDGES, "km,miles", "miles"),
        (EDGES.rename(columns={"a": "source", "b": "target"}), "source", "an end of the edges"),
        (EDGES.assign(toll=["car", "bus", "car"]), "toll,km", "has 'car'"),
        (nx.Graph([(0, 1, {"km": 1}), (1, 2)]), "km", "edge 1 has a gap"),
        (([0], [1]), "km", "no table of edges"),
    ],
)
def test_faulty_edge_features_are_refused(source, names, message):
    with pytest.raises(InputError, match=message):
        lidjax.load(source, edge_features=names)
