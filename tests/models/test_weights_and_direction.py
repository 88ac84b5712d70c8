"""Weighted and directed graphs, against the models' equations on a dense matrix."""

import jax
import numpy as np
import pytest
from models import dense_models as dense
from models.test_models import CASES, INPUTS, NODES, X, assert_output, inputs_of, random_variables

import lidjax
from lidjax import models, training
from lidjax.models.methods import find_method

RNG = np.random.default_rng(0)
SENDERS, RECEIVERS = RNG.integers(NODES - 2, size=(2, 300))  # With loops, repeats and reverses.
WEIGHTS = RNG.integers(1, 5, 300) / 4
GRAPH = lidjax.as_graph((SENDERS, RECEIVERS), num_nodes=NODES)._replace(edges=WEIGHTS)


def dense_adjacency(directed, weighted):
    a = np.zeros((NODES, NODES))
    np.add.at(a, (RECEIVERS, SENDERS), WEIGHTS * (SENDERS != RECEIVERS))
    if not directed:
        a = (a + a.T) / np.maximum(np.sign(a) + np.sign(a.T), 1)
    return a if weighted else np.sign(a)


@pytest.mark.parametrize(
    ("name", "directed", "weighted"),
    [
        ("gcn", False, True),
        pytest.param("gcn", True, False, marks=pytest.mark.slow),
        ("gcn", True, True),
        ("gat", True, True),
        pytest.param("gcnii", True, True, marks=pytest.mark.slow),
        ("sage mean", True, True),
        pytest.param("sage gcn", True, True, marks=pytest.mark.slow),
        pytest.param("sage pool", True, False, marks=pytest.mark.slow),
        pytest.param("splinecnn", True, True, marks=pytest.mark.slow),
        ("label propagation", True, True),
    ],
)
def test_a_model_follows_its_equations(name, directed, weighted):
    model, equations = CASES[name]
    model = model.clone(directed=directed, weighted=weighted)
    variables, inputs = random_variables(model, GRAPH), inputs_of(model)
    a = dense_adjacency(directed, weighted)
    found = jax.jit(model.apply)(variables, lidjax.prepare(GRAPH, directed=directed), X, **inputs)
    assert_output(found, equations(model, variables.get("params"), a, X, **inputs))


def test_csgnn_gets_weight_and_direction_as_side_information():
    model = CASES["csgnn"][0].clone(directed=True, weighted=True)
    variables, incoming = random_variables(model, GRAPH), dense_adjacency(True, False)
    side = np.stack([np.log1p(dense_adjacency(False, True)), incoming, incoming.T], axis=-1)
    a = dense_adjacency(False, False)
    expected = dense.csgnn(model, variables["params"], a, X, attributes=side, **INPUTS)
    assert_output(jax.jit(model.apply)(variables, lidjax.prepare(GRAPH), X, **INPUTS), expected)


def test_csgnn_can_keep_its_label_smoothness_for_a_graph_without_labels():
    model, graph = CASES["csgnn"][0], GRAPH._replace(edges=None)
    variables = random_variables(model)
    kept = find_method("csgnn").derived({}).from_labels["label_changes"](graph, INPUTS["labels"])
    inputs = {**INPUTS, "labels": np.full(NODES, -1), "label_changes": kept}
    expected = dense.csgnn(model, variables["params"], dense_adjacency(False, False), X, **INPUTS)
    assert_output(jax.jit(model.apply)(variables, lidjax.prepare(graph), X, **inputs), expected)


def test_dropedge_takes_each_direction_of_a_directed_graph_alone():
    both_ways = np.nonzero(1 - np.eye(100))
    adjacency = models.GCN(num_classes=2, directed=True).apply(
        {}, both_ways, 100, 0.5, True, rngs={"dropout": jax.random.key(0)}, method="edges"
    )
    kept = np.asarray(adjacency @ np.eye(100, dtype="f"))
    assert (kept * kept.T).sum() / 9900 == pytest.approx(0.25, abs=0.03)


def test_mini_batches_follow_the_direction():
    model = models.GCN(num_classes=3, hidden=8, directed=True)
    task = training.make_task(GRAPH._replace(edges=None), X, INPUTS["labels"])
    variables, split = random_variables(model), training.random_split(INPUTS["labels"], 0)
    settings = training.Settings(batch_size=NODES, fanout=15)
    found = jax.jit(lambda: training.predict(model, variables, task, split, settings))()
    expected = CASES["gcn"][1](model, variables["params"], dense_adjacency(True, False), X)
    assert_output(found, expected)


@pytest.mark.parametrize(
    ("name", "weights", "message"),
    [
        ("gcn", None, "one weight for each"),
        ("gcn", np.ones((300, 2)), "one weight for each"),
        ("gcn", np.r_[1, -2, WEIGHTS[2:]], "edge 1 has -2"),
        ("gcn", np.r_[np.nan, WEIGHTS[1:]], "edge 0 has nan"),
        ("sage pool", WEIGHTS, "cannot use edge weights"),
    ],
)
def test_weights_that_cannot_be_used_are_refused(name, weights, message):
    task = training.make_task(GRAPH._replace(edges=weights), X, INPUTS["labels"])
    split = training.random_split(INPUTS["labels"], 0)
    with pytest.raises(lidjax.InputError, match=message):
        training.fit(CASES[name][0].clone(weighted=True), task, split, jax.random.key(0))
