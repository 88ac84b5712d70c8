"""Edge features reach the models that can use them, in training and in `predict`."""

import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import lidjax
from lidjax import InputError, models, training
from lidjax.cli import main
from lidjax.models.needs import Needs
from lidjax.runs.train.edge_features import for_model

OWN_MODULE = """
import flax.linen as nn
import jraph
from lidjax.models import Output

class Net(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, graph, x, *, train):
        h = jraph.segment_mean(graph.edges, graph.receivers, len(x))
        return Output(nn.Dense(self.num_classes)(h), h)
"""


def write_pairs(project, name, nodes, columns=("km", "toll")):
    """Each node has one edge, which is listed once. Only its features show the class."""
    values = {"km": np.array([1000, 3000, 1000]), "toll": np.array([0.1, 0.1, 0.3])}
    rows = [
        (f"n{a}", f"n{a + 3}", *(values[c][a % 3] for c in columns)) for a in nodes if a % 6 < 3
    ]
    return project.write(name, ["source", "target", *columns], rows)


@pytest.mark.parametrize("name", ["on_edges:Net", pytest.param("csgnn", marks=pytest.mark.slow)])
def test_a_model_learns_from_edge_features_alone_and_predicts_on_new_edges(
    project, name, monkeypatch, capsys
):
    Path("on_edges.py").write_text(OWN_MODULE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "on_edges", raising=False)
    write_pairs(project, "edges.csv", range(60))
    project.write("features.csv", ["id", "x"], [(node, 1) for node in project.ids[:60]])
    flags = [f"--config=train:logistic,{name}", "--config.data.edge_features=km,toll"]
    if name == "csgnn":  # Its topology features differ from one graph to another.
        flags.append("--config.model.topology=false")
    assert project.run(*flags) == 0
    assert "logistic cannot use edge features" in capsys.readouterr().err

    # With one class less, a scaling that came from the new edges would move the other two.
    write_pairs(project, "new.csv", [73, 67, 66, 60], columns=("toll", "km"))
    nodes = [60, 63, 66, 67, 69, 70, 73, 76]
    project.write("ones.csv", ["id", "x"], [(f"n{node}", 1) for node in nodes])
    assert main(["predict", "runs/a", "new.csv", "--features=ones.csv", "--out=out.csv"]) == 0
    predicted = [row["prediction"] for row in project.read("out.csv")]
    assert predicted == [["ant", "bee"][node % 3] for node in nodes]

    run = training.load_run("runs/a", where={"model": name})
    found = run.predict(lidjax.load("new.csv", features="ones.csv", edge_features="toll,km"))
    np.testing.assert_allclose(found.logits[:2], run.predict().logits[:1].repeat(2, 0), atol=1e-4)
    with pytest.raises(InputError, match=r"'km', 'toll', but .* has no edge features"):
        run.predict(lidjax.load("new.csv", features="ones.csv"))

    write_pairs(project, "plain.csv", range(60), columns=())
    assert main(["predict", "runs/a", "plain.csv", "--out=out.csv"]) == 2
    assert main(["predict", "runs/a", "plain.csv", "--out=out.csv", "--where=model=logistic"]) == 0


def test_an_edge_that_is_dropped_takes_its_features_with_it():
    """In a graph of pairs, a node's output depends on its own edge's features, or on none."""
    pairs = lidjax.as_graph(np.arange(40).reshape(20, 2)[::-1].T)
    model = models.CSGNN(num_classes=2, hidden=8, layers=1, dropout=0.0, drop_edge=0.5)
    x, key = np.ones((40, 1), "f"), jax.random.key(0)

    @jax.jit
    def dependence(values):
        variables = model.init(key, pairs._replace(edges=values), x)

        def output(values):
            graph, options = pairs._replace(edges=values), {"rngs": key, "mutable": "intermediates"}
            out, sown = model.apply(variables, graph, x, train=True, **options)
            return out.logits[:, 0], sown["intermediates"]["coefficients"][0]

        return jax.jacfwd(output, has_aux=True)(values)

    jacobian, coefficients = dependence(np.ones((20, 1), "f"))
    is_kept = np.asarray(coefficients) > 0  # One entry for each node.
    is_own_edge = np.arange(40)[:, None] // 2 == np.arange(20)[::-1]
    assert 0 < is_kept.sum() < 40 and (is_kept[::2] == is_kept[1::2]).all()
    np.testing.assert_array_equal(jacobian[..., 0] != 0, is_own_edge & is_kept[:, None])


def test_merged_edges_and_a_clash_with_weights_are_pointed_out():
    edges = ([0, 1, 1], [1, 0, 2])
    graph = lidjax.as_graph(edges)._replace(edges=np.float32([[1, 0], [2, 0], [3, 0]]))
    data = lidjax.load(graph)
    for directed, num_notes in ((False, 1), (True, 0)):
        _, notes = for_model(data, "m", Needs(edge_features=True, directed=directed))
        assert len(notes) == num_notes
    with pytest.raises(InputError, match="not both"):
        for_model(data, "m", Needs(edge_features=True, weighted=True))


def test_fit_warns_that_a_model_ignores_them():
    graph = lidjax.as_graph(([0, 1], [1, 2]))._replace(edges=np.eye(2))
    task, split = training.make_task(graph, np.eye(3), [0, 1, 0]), lidjax.Split([0], [0], [2])
    with (
        pytest.warns(UserWarning, match="GCN cannot use edge features"),
        pytest.raises(InputError, match="Node 0 is in two parts of the split, train and val"),
    ):
        training.fit(models.GCN(num_classes=2), task, split, jax.random.key(0))
