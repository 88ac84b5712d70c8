import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

import lidjax
from lidjax import models, training
from lidjax.data.synthetic import manifold_graph
from lidjax.models.methods import METHODS
from lidjax.runs.train import recipe
from lidjax.trainer import loop

DATA = manifold_graph(200)
DATA.labels[:10] = -1
TASK = training.make_task(DATA.graph, DATA.features, DATA.labels, scaling="none")
SPLIT = training.random_split(DATA.labels, 0)
KEY = jax.random.key(0)
GCN = models.GCN(num_classes=4, hidden=16, dropout=0.5)
SETTINGS = training.Settings(
    epochs=80, patience=15, rlid_every=4, rlid_queries=64, weight_decay=5e-4, stop_on="score"
)


@pytest.fixture(scope="module")
def result():
    return training.fit(GCN, TASK, SPLIT, KEY, SETTINGS)


def test_the_result_is_that_of_the_best_validation_epoch(result):
    curve = np.asarray(result.curves["val_accuracy"])
    assert result.best_epoch == np.nanargmax(curve) + 1
    assert result.epochs == result.best_epoch + 15 == np.isfinite(curve).sum() < 80
    output = training.predict(GCN, result.variables, TASK, SPLIT)
    correct = np.asarray(output.logits).argmax(axis=1) == DATA.labels
    assert result.val["accuracy"] == pytest.approx(correct[SPLIT.val].mean()) == np.nanmax(curve)
    assert result.test["accuracy"] == pytest.approx(correct[SPLIT.test].mean())
    assert result.test["accuracy"] > 0.75
    rlid = lidjax.lid(output.representation, aggregate="harmonic").value
    assert result.rlid == pytest.approx(float(rlid), 1e-4)
    recorded = np.flatnonzero(np.isfinite(result.curves["rlid"])) + 1
    np.testing.assert_array_equal(recorded, np.arange(4, result.epochs + 1, 4))


def test_a_run_in_a_vmapped_sweep_equals_the_run_alone(result):
    def run(key, dropout, weight, rate):
        settings = dataclasses.replace(SETTINGS, rlid_weight=weight, learning_rate=rate)
        return training.fit(GCN.clone(dropout=dropout), TASK, SPLIT, key, settings)

    keys = jax.vmap(jax.random.key)(jnp.array([0, 0, 1, 0, 0]))
    dropouts = [0.5, 0.5, 0.1, 0.5, 0.5]
    swept = jnp.array([dropouts, [0, 0.1, 0, 0, 0], [0.01, 0.01, 0.01, 1e30, 10.0]])
    found = jax.jit(jax.vmap(run))(keys, *swept)
    assert found.best_epoch[0] == result.best_epoch
    for name, curve in result.curves.items():
        np.testing.assert_allclose(found.curves[name][0], curve, rtol=1e-3)
    assert found.curves["rlid"][1, 15] < found.curves["rlid"][0, 15]
    np.testing.assert_array_equal(found.diverged, [False, False, False, True, False])
    np.testing.assert_array_equal(found.collapsed, [False, False, False, True, True])


def test_the_validation_loss_can_pick_the_epoch():
    model = models.LogisticRegression(num_classes=4)
    settings = training.Settings(learning_rate=0.3, weight_decay=0.0, stop_on="loss")
    result = training.fit(model, TASK, SPLIT, KEY, settings)
    assert result.best_epoch == np.nanargmin(result.curves["val_loss"]) + 1
    assert result.best_epoch != np.nanargmax(result.curves["val_accuracy"]) + 1
    slower = dataclasses.replace(settings, learning_rate=1e-3)
    assert training.fit(model, TASK, SPLIT, KEY, slower).at_cap
    assert not result.at_cap


def test_by_default_the_brier_score_picks_the_epoch():
    model = models.LogisticRegression(num_classes=4)
    settings = training.Settings(learning_rate=1.0, weight_decay=0.0, epochs=40)
    one_epoch = jax.jit(lambda state: training.step(model, state, TASK, SPLIT, settings))
    state, errors = training.init(model, TASK, SPLIT, KEY), []
    for _ in range(settings.epochs):
        state = one_epoch(state)
        head = state.variables["params"]["head"]
        probabilities = softmax(DATA.features @ head["kernel"] + head["bias"], axis=1)
        errors.append(np.square(probabilities - np.eye(4)[DATA.labels])[SPLIT.val].sum())
    assert training.fit(model, TASK, SPLIT, KEY, settings).best_epoch == np.argmin(errors) + 1 < 40


def test_steps_are_adam_with_l2_on_the_training_nodes():
    model = models.LogisticRegression(num_classes=4)
    settings = training.Settings(learning_rate=0.05, weight_decay=0.1)
    state = training.init(model, TASK, SPLIT, KEY)
    head = state.variables["params"]["head"]
    weights, first, second = np.vstack([head["kernel"], head["bias"]]).astype(float), 0, 0
    x, y = np.c_[DATA.features, np.ones(200)][SPLIT.train], np.eye(4)[DATA.labels[SPLIT.train]]
    for t in range(1, 4):
        state = jax.jit(training.step, static_argnums=0)(model, state, TASK, SPLIT, settings)
        grad = x.T @ (softmax(x @ weights, axis=1) - y) / len(x) + 0.1 * weights
        first, second = 0.9 * first + 0.1 * grad, 0.999 * second + 0.001 * grad**2
        weights -= 0.05 * first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-8)
    np.testing.assert_allclose(state.variables["params"]["head"]["kernel"], weights[:-1], atol=1e-4)


def test_attention_learns_at_its_own_rate():
    model = models.CSGNN(num_classes=4, hidden=8, layers=1, attention_rate=0.1)

    @jax.jit
    def largest_steps(key):
        state = training.init(model, TASK, SPLIT, key)
        after = training.step(model, state, TASK, SPLIT).variables
        return jax.tree.map(lambda a, b: abs(a - b).max(), state.variables, after)["params"]

    steps = largest_steps(KEY)  # Adam's first step is as long as its learning rate.
    assert steps["q_0"]["kernel"] == pytest.approx(0.001, 1e-2)
    assert steps["input"]["kernel"] == pytest.approx(0.01, 1e-2)


GIVEN_LABELS = ("csgnn", "label_propagation")


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(method, marks=() if method in ("gcn", *GIVEN_LABELS) else pytest.mark.slow)
        for method in METHODS
        if method not in ("graphwave", "struc2vec")
    ],
)
def test_test_labels_never_reach_training(method):
    fields = {"name": method, **({"topology": False} if method == "csgnn" else {})}
    made, settings = recipe.build(DATA, {"scaling": "none"}, fields), training.Settings(epochs=3)
    noise = np.where(SPLIT.test, np.random.default_rng(0).integers(4, size=200), DATA.labels)

    @jax.jit
    def train(labels):
        task = dataclasses.replace(made.task, labels=labels)
        progress = loop.start(made.model, task, SPLIT, KEY, settings)
        progress = loop.advance(made.model, task, SPLIT, progress, settings, 3)
        return progress.curves, training.predict(made.model, progress.best_variables, task, SPLIT)

    clean = train(DATA.labels)
    assert np.isfinite(clean[0]["loss"]).all()
    jax.tree.map(np.testing.assert_array_equal, clean, train(noise.astype(np.int32)))


class OwnModel(nn.Module):
    widths: list

    @nn.compact
    def __call__(self, graph, x, *, train):
        convolve = jraph.GraphConvolution(nn.Dense(self.widths[0]), add_self_edges=True)
        h = nn.BatchNorm(not train, momentum=0.5)(convolve(graph._replace(nodes=x)).nodes)
        h = nn.relu(h)
        return models.Output(nn.Dense(4)(nn.Dropout(0.1, deterministic=not train)(h)), h)


def test_a_users_own_module_trains_on_sparse_features_with_a_class_of_one():
    labels = np.where(np.arange(200) == 20, 3, DATA.labels.clip(max=2))
    x = sparse.csr_array(np.pad(DATA.features, ((0, 0), (0, 200))))
    result = training.fit(OwnModel([16]), training.make_task(DATA.graph, x, labels), SPLIT, KEY)
    assert result.test["accuracy"] > 0.7
    assert result.variables["batch_stats"]["BatchNorm_0"]["mean"].any()


@pytest.mark.parametrize(
    ("model", "split", "settings", "message"),
    [
        (GCN, dataclasses.replace(SPLIT, test=SPLIT.train), {}, "two parts"),
        (GCN, dataclasses.replace(SPLIT, val=DATA.labels < 0), {}, "labelled node"),
        (models.GCN(num_classes=2), SPLIT, {}, "2 classes"),
        (GCN.clone(dropout=1.0), SPLIT, {}, "rate"),
        (GCN, SPLIT, {"epochs": 0}, "epochs"),
        (GCN, SPLIT, {"score": "auc"}, "roc_auc"),
    ],
)
def test_bad_input_is_explained(model, split, settings, message):
    with pytest.raises(lidjax.InputError, match=message):
        training.fit(model, TASK, split, KEY, training.Settings(**settings))
