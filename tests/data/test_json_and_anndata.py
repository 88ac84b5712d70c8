import json
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from lidjax.data.load import load
from lidjax.errors import InputError


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.json"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return save


def edges_of(data):
    ends = zip(data.node_ids[data.graph.senders], data.node_ids[data.graph.receivers], strict=True)
    return " ".join(map("".join, ends))


@pytest.mark.parametrize("key", ["edges", "links"])
def test_a_node_link_graph_brings_all_that_it_carries(key, saved):
    graph = nx.DiGraph([("a", "b", {"weight": 2}), ("b", "c", {"weight": 3})])
    nx.set_node_attributes(graph, {"a": [1, 2], "b": [3, 4], "c": [5, 6]}, "x")
    nx.set_node_attributes(graph, {"a": "red", "b": "red", "c": "blue"}, "team")
    data = load(saved(nx.node_link_data(graph, edges=key)), label_column="team")
    assert (edges_of(data), data.edge_weights.tolist()) == ("ab bc", [2, 3])
    assert (data.features.tolist(), data.labels.tolist()) == ([[1, 2], [3, 4], [5, 6]], [1, 1, 0])


@pytest.mark.parametrize(
    ("key", "link"),
    [
        ("id", {"source": 0, "target": 2}),
        ("name", {"source": "a", "target": "c"}),
        ("id", {"from": "a", "to": "c"}),
    ],
)
def test_a_link_may_give_positions_or_names(key, link, saved):
    data = load(saved({"nodes": [{key: name} for name in "abc"], "links": [link]}))
    assert (data.num_nodes, edges_of(data)) == (3, "ac ca")


def test_lists_are_features_or_say_which_features_are_one(saved):
    data = load(features=saved({"b": [0, 2, 2], "a": [1], "c": []}))
    assert data.node_ids.tolist() == ["b", "a", "c"]
    assert data.features.toarray().tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 0]]
    new = load(features=saved({"d": [1, 7]}), feature_coding=data.feature_coding)
    assert new.features.toarray().tolist() == [[0, 1, 0]]

    assert load(features=saved([[0.5, 1], [2, 3]])).features.tolist() == [[0.5, 1], [2, 3]]
    either = saved({"a": [0, 2], "b": [1, 2]})
    assert "--one-hot" in load(features=either).notes[0]
    assert load(features=either, one_hot=True).features.toarray().tolist() == [[1, 0, 1], [0, 1, 1]]


def test_labels_go_by_id(saved):
    assert load(([0], [1]), labels=saved({"1": "cat", "0": "dog"})).labels.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("role", "content", "message"),
    [
        ("source", {"a": [1], "b": [0]}, "not a node-link graph"),
        ("source", {"nodes": [{"id": "a"}], "edges": [{"source": "a", "target": "z"}]}, "'z'"),
        ("features", [{"id": "a", "x": 1}], "not a list of numbers"),
        ("features", {"id": [1, 2, 3], "x": [4, 5, 6]}, "not a list of numbers"),
        ("features", {"a": [0.5], "b": [1, 2]}, "differ in length"),
        ("features", '{"a": [1], "a": [2]}', "'a' repeats"),
    ],
)
def test_other_json_is_refused(role, content, message, saved):
    with pytest.raises(InputError, match=message):
        load(**{role: saved(content)})


@pytest.fixture
def cells(tmp_path):
    anndata = pytest.importorskip("anndata")
    # Of objects, since anndata 0.12 cannot write the text type of pandas 3.
    names, genes, kinds = (pd.Index(list(text), dtype=object) for text in ("cab", "gh", "BT"))
    obs = {
        "id": [7, 8, 9],
        "kind": pd.Categorical.from_codes([1, 0, 1], kinds),
        "split": pd.Series(["test", "val", "train"], names, object),
    }
    anndata.AnnData(
        sparse.csr_matrix(np.array([[0, 1], [2, 0], [0, 3]], np.float32)),
        obs=pd.DataFrame(obs, index=names),
        var=pd.DataFrame(index=genes),
        obsm={"X_pca": np.array([[0.5], [1.5], [2.5]])},
        obsp={
            "connectivities": sparse.csr_matrix(np.eye(3, k=1) / 2),
            "distances": sparse.csr_matrix(np.eye(3, k=2)),
        },
    ).write_h5ad(tmp_path / "cells.h5ad")
    return tmp_path / "cells.h5ad"


def test_anndata_gives_the_graph_the_features_the_labels_and_the_split(cells):
    data = load(cells, label_column="kind")
    assert (edges_of(data), data.edge_weights.tolist()) == ("ca ab", [0.5, 0.5])
    assert data.features.toarray().tolist() == [[0, 1], [2, 0], [0, 3]]
    assert (data.feature_names, data.labels.tolist()) == (("g", "h"), [1, 0, 1])
    assert data.splits[0].train.tolist() == [False, False, True]

    other = load(cells, arrays="features=X_pca,edges=distances")
    assert (edges_of(other), other.features.tolist()) == ("cb", [[0.5], [1.5], [2.5]])
    alone = load(features=cells, label_column="kind")
    assert (alone.graph, alone.node_ids.tolist()) == (None, list("cab"))
    assert alone.labels.tolist() == [1, 0, 1]


def test_anndata_names_its_extra(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(InputError, match=r"lidjax\[h5ad\]"):
        load(saved("", "cells.h5ad"))
