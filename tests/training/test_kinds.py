"""Regression and multi-label tasks."""

import jax
import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

import lidjax
from lidjax import models, training
from lidjax.trainer.kinds import KINDS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 4)).astype("f")
SIGNAL = X @ RNG.normal(size=(4, 2))
SPLIT = training.random_split(np.zeros(100, int), 0)
KEY = jax.random.key(0)
LINEAR = models.LogisticRegression(num_classes=2)


def by_column(metric, labels, outputs, counted):
    columns = zip(labels.T, outputs.T, counted.T, strict=True)
    return np.mean([metric(y[known], output[known]) for y, output, known in columns])


@pytest.mark.parametrize("seed", range(3))
def test_regression_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = (rng.normal(size=(80, 3)) * [1, 10, 100] + 1000).astype("f")
    predictions = labels + rng.normal(size=(80, 3)).astype("f") * np.float32([1, 5, 20])
    labels[rng.random((80, 3)) < 0.2], mask = np.nan, rng.random(80) < 0.7
    peers = {
        "r2": metrics.r2_score,
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
    }
    for name, score in KINDS["regression"].scores.items():
        expected = by_column(peers[name], labels, predictions, ~np.isnan(labels) & mask[:, None])
        assert jax.jit(score)(predictions, labels, mask) == pytest.approx(expected, abs=1e-4), name


@pytest.mark.parametrize("seed", range(3))
def test_multilabel_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(80, 3)).round(1).astype("f")  # With ties.
    labels, mask = rng.integers(-1, 2, (80, 3)), rng.random(80) < 0.7
    counted = (labels >= 0) & mask[:, None]
    expected = {
        "micro_f1": metrics.f1_score(labels[counted], logits[counted] > 0),
        "macro_f1": by_column(metrics.f1_score, labels, logits > 0, counted),
        "roc_auc": by_column(metrics.roc_auc_score, labels, logits, counted),
        "average_precision": by_column(metrics.average_precision_score, labels, logits, counted),
    }
    kind = KINDS["multilabel"]
    for name, score in kind.scores.items():
        assert jax.jit(score)(logits, labels, mask) == pytest.approx(expected[name], 1e-5), name
    log_loss = metrics.log_loss(labels[counted], expit(logits[counted]))
    assert jax.jit(kind.loss)(logits, labels, mask) == pytest.approx(log_loss, 1e-5)


def test_regression_works_in_any_unit_and_sees_no_test_label():
    prices = SIGNAL * [1e5, 1e-3] + [-3e6, 5e-3]
    prices[::7, 0] = np.nan
    task = training.make_task(None, X, prices, kind="regression")
    settings = training.Settings(learning_rate=0.05, score="mae")
    result = training.fit(LINEAR, task, SPLIT, KEY, settings)
    assert result.test["r2"] > 0.99
    assert not result.collapsed
    predictions = training.predict(LINEAR, result.variables, task, SPLIT).logits
    errors = np.nanmean(abs(predictions - prices)[SPLIT.test], axis=0)
    assert result.test["mae"] == pytest.approx(errors.mean(), 0.02)
    assert set(result.curves) >= {"train_r2", "val_r2"}

    spoilt = training.make_task(
        None, X, np.where(SPLIT.test[:, None], 7, prices), kind="regression"
    )
    again = training.fit(LINEAR, spoilt, SPLIT, KEY, settings)
    jax.tree.map(np.testing.assert_array_equal, again.variables, result.variables)


@pytest.mark.slow
def test_multiple_labels_are_learned_in_mini_batches():
    task = training.make_task(None, X, SIGNAL > 0, kind="multilabel")
    settings = training.Settings(epochs=40, learning_rate=0.1, batch_size=32)
    result = training.fit(LINEAR, task, SPLIT, KEY, settings)
    assert result.val["micro_f1"] == np.nanmax(result.curves["val_micro_f1"])
    assert result.test["roc_auc"] > 0.95
    assert result.test["micro_f1"] > 0.8


@pytest.mark.parametrize(
    ("labels", "kind", "message"),
    [
        (SIGNAL[:, 0], "classification", 'kind="regression"'),
        (SIGNAL > 0, "classification", 'kind="multilabel"'),
        (np.arange(100), "multilabel", "node 2 has 2"),
        (np.full(100, 1e60), "regression", "node 0"),
        (np.full(100, "tall"), "regression", "must be numbers"),
        (SIGNAL, "regresion", "Did you mean 'regression'"),
    ],
)
def test_labels_of_the_wrong_kind_are_explained(labels, kind, message):
    with pytest.raises(lidjax.InputError, match=message):
        training.make_task(None, X, labels, kind=kind)


@pytest.mark.parametrize(
    ("model", "score", "message"),
    [
        (models.LogisticRegression(num_classes=1), "accuracy", "Set num_classes to 2"),
        (models.CSGNN(num_classes=2), "accuracy", "dropping to False"),
        (models.LabelPropagation(num_classes=2), "accuracy", "spreads classes"),
        (LINEAR, "roc_auc", "r2, mae, rmse"),
    ],
)
def test_what_does_not_suit_regression_is_explained(model, score, message):
    task = training.make_task(([0], [99]), X, SIGNAL, kind="regression")
    with pytest.raises(lidjax.InputError, match=message):
        training.fit(model, task, SPLIT, KEY, training.Settings(score=score))
