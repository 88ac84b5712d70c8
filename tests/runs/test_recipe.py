import dataclasses

import numpy as np
import pytest

import lidjax
from lidjax.data.synthetic import manifold_graph
from lidjax.models import csgnn
from lidjax.runs.train import recipe

DATA, PLAIN = manifold_graph(60), {"scaling": "none"}


def test_a_graph_without_features_runs_on_its_structure_and_says_so():
    made = recipe.build(dataclasses.replace(DATA, features=None), PLAIN, {"name": "gcn"})
    assert made.task.features.shape == (60, 7)
    assert "structural features" in made.note


def test_features_alone_serve_only_the_models_that_need_no_edges():
    alone = dataclasses.replace(DATA, graph=None)
    assert recipe.build(alone, PLAIN, {"name": "mlp"}).task.graph is None
    with pytest.raises(lidjax.InputError, match="needs edges"):
        recipe.build(alone, PLAIN, {"name": "gat"})


def test_csgnn_gets_the_published_smoothness_and_topology_computed_once(monkeypatch):
    calls = []

    def topology(graph, hops):
        calls.append(graph)
        return np.random.default_rng(0).normal(size=(60, 64))

    monkeypatch.setattr(csgnn, "topology_features", topology)
    made = [recipe.build(DATA, PLAIN, {"name": "csgnn"}) for _ in range(2)][-1]
    assert len(calls) == 1
    np.testing.assert_allclose(np.linalg.norm(made.task.inputs["topology"], axis=1), 1, rtol=1e-5)
    expected = lidjax.feature_smoothness(DATA.graph, DATA.features, convention="published")
    assert made.model.feature_smoothness == expected
