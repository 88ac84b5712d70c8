import dataclasses
import functools

import jax
import numpy as np
import optax
import pytest
from scipy import sparse

import lidjax
from lidjax import models, training
from lidjax.data.synthetic import manifold_graph
from lidjax.kernels.prepared import undirected_adjacency
from lidjax.kernels.trees import sample_trees
from lidjax.trainer.batches import batch_around
from lidjax.trainer.forward import run_model

DATA = manifold_graph(150, degree=3)
DEGREES = np.asarray(undirected_adjacency(DATA.graph).degrees(), int)
WORDS = sparse.csr_array(DATA.features * (DATA.features > 0.2))
SPLIT = training.random_split(DATA.labels, 0)
KEY = jax.random.key(0)
SMALL = {"num_classes": 4, "hidden": 8, "dropout": 0.0}


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (models.GCN(**SMALL), WORDS),
        (models.GraphSAGE(**SMALL, residual=True), DATA.features),
        pytest.param(models.GraphSAGE(**SMALL, head=True), WORDS, marks=pytest.mark.slow),
        pytest.param(models.GAT(**SMALL, heads=2), DATA.features, marks=pytest.mark.slow),
        pytest.param(models.CSGNN(**SMALL, dropping=False), DATA.features, marks=pytest.mark.slow),
    ],
    ids=["gcn", "sage", "sparse sage", "gat", "csgnn"],
)
def test_with_room_for_every_neighbour_it_equals_the_whole_graph(model, x):
    inputs = {"topology": DATA.features[:, :3]} if isinstance(model, models.CSGNN) else {}
    task = training.make_task(DATA.graph, x, DATA.labels, **inputs)
    batched = training.Settings(batch_size=100, fanout=int(DEGREES.max()))
    assert SPLIT.train.sum() < 100 < 150  # One padded batch trains, and two predict.

    def one_step(settings):
        state = training.step(model, training.init(model, task, SPLIT, KEY), task, SPLIT, settings)
        logits = training.predict(model, state.variables, task, SPLIT, settings).logits
        return state.loss, state.optimizer.mu, logits

    found, expected = (jax.jit(one_step)(s) for s in (batched, training.Settings()))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-4), found, expected)


def test_without_a_fanout_an_epoch_is_one_whole_step_on_each_batch_of_the_training_nodes():
    model, sgd = models.GCN(**SMALL), optax.sgd(1e-3)
    task = training.make_task(DATA.graph, DATA.features, DATA.labels)
    start = training.init(model, task, SPLIT, KEY, optimizer=sgd)
    assert SPLIT.train.sum() == 90

    def change(settings):
        state = training.step(model, start, task, SPLIT, settings, optimizer=sgd)
        return optax.tree.sub(state.variables, start.variables)

    # The steps are so small that three batches' mean gradients add up to three times the whole's.
    batched = jax.jit(change)(training.Settings(batch_size=30, fanout=0))
    expected = optax.tree.scale(3, jax.jit(change)(training.Settings()))
    assert optax.tree.norm(optax.tree.sub(batched, expected)) < 0.01 * optax.tree.norm(expected)


def test_neighbours_are_drawn_evenly_and_never_twice():
    star = undirected_adjacency(lidjax.prepare((np.zeros(7, int), np.arange(1, 8)))).matrix
    nodes, trees = sample_trees(star, np.array([0] * 700 + [5]), 1, 3, KEY)
    drawn = np.sort(nodes[701:-1].reshape(-1, 3))
    assert (np.diff(drawn[:-1]) > 0).all()
    np.testing.assert_allclose(np.bincount(drawn[:-1].ravel())[1:], 300, rtol=0.15)
    np.testing.assert_array_equal(trees.matrix.values[-4:], [1, 1, 0, 0])  # A leaf has just one.


def test_skipping_the_nodes_that_no_root_reads_changes_no_draw_and_no_output():
    model = models.GraphSAGE(num_classes=4, hidden=8, layers=3, drop_edge=0.2)
    task = training.make_task(DATA.graph, DATA.features, DATA.labels)
    settings = training.Settings(batch_size=5, fanout=2)

    @jax.jit
    def logits(task):
        variables = training.init(model, task, SPLIT, KEY).variables
        around = functools.partial(batch_around, np.arange(5), model, task, SPLIT, settings, KEY)
        batches = around(only_roots=True), around(only_roots=False)
        return [run_model(model, variables, *b, dropout_key=KEY)[0].logits for b in batches]

    skipping, whole = logits(task)
    np.testing.assert_allclose(skipping[:5], whole[:5], atol=1e-5)
    assert not skipping[5:].any()
    assert whole[5:].any()


def test_csgnn_learns_with_the_penalty_in_one_program_and_sees_no_test_label(caplog):
    model = models.CSGNN(**SMALL)
    settings = training.Settings(epochs=25, batch_size=32, fanout=2, rlid_weight=0.01, rlid_every=5)
    task = training.make_task(DATA.graph, DATA.features, DATA.labels)
    wrong = jax.device_put(np.where(SPLIT.test, (DATA.labels + 1) % 4, DATA.labels))
    result = training.fit(model, task, SPLIT, KEY, settings)
    with jax.log_compiles():
        spoilt = training.fit(model, dataclasses.replace(task, labels=wrong), SPLIT, KEY, settings)
        plain = dataclasses.replace(settings, rlid_weight=1e-9)
        unpenalized = training.fit(model, task, SPLIT, KEY, plain)
    assert "Compiling" not in caplog.text
    assert result.test["accuracy"] > 0.6 > spoilt.test["accuracy"]
    jax.tree.map(np.testing.assert_array_equal, result.curves, spoilt.curves)
    assert result.curves["loss"][0] > unpenalized.curves["loss"][0] + 0.01


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (models.SplineCNN(num_classes=4), "whole graph"),
        (models.GCN(num_classes=4, norm="batch"), "padding"),
        (models.GCNII(num_classes=4), "Lower batch_size"),
    ],
)
def test_what_cannot_be_batched_is_refused(model, message):
    task = training.make_task(DATA.graph, DATA.features, DATA.labels)
    with pytest.raises(lidjax.InputError, match=message):
        training.fit(model, task, SPLIT, KEY, training.Settings(batch_size=32))
