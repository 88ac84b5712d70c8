import jax
import numpy as np
import pytest

import lidjax
from lidjax import models, training
from lidjax.trainer.checks import as_masks
from lidjax.trainer.collapse import likely_cause
from lidjax.trainer.kinds import KINDS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4)).astype("f")
PART = np.arange(600) % 3
SPLIT = lidjax.Split(PART == 0, PART == 1, PART == 2)
MLP = models.MLP(num_classes=2, hidden=16)


def fit(labels, split=SPLIT, **changes):
    settings = training.Settings(**{"epochs": 100, "patience": 0} | changes)
    task = training.make_task(None, X, np.int32(labels))
    return training.fit(MLP, task, split, jax.random.key(0), settings), settings


@pytest.mark.parametrize(
    ("labels", "changes", "cause"),
    [
        (RNG.random(600) < 0.3, {}, "no_signal"),
        (X[:, 0] * X[:, 1] > 0.3, {"weight_decay": 1e3}, "weight_decay"),
        (X[:, 0] * X[:, 1] > 0.3, {"learning_rate": 1e-7}, "too_short"),
    ],
)
def test_a_collapse_has_its_likely_cause(labels, changes, cause):
    result, settings = fit(labels, **changes)
    assert result.collapsed
    assert likely_cause(result, KINDS["classification"], settings, {}, "auto") == cause


def test_a_model_that_ranks_a_rare_class_well_is_kept_and_has_not_collapsed():
    labels = X[:, 0] + 1.2 * RNG.normal(size=600) > 1.5
    result, _ = fit(labels)
    rare_share = labels[SPLIT.val].mean()
    assert 1 - result.val["accuracy"] > 0.9 * rare_share
    assert result.val["roc_auc"] > 0.7
    assert not result.collapsed


def test_an_empty_part_has_no_score():
    result, _ = fit(X[:, 0] > 0, lidjax.Split(PART < 2, PART == 2, PART > 9))
    assert np.isnan(list(result.test.values())).all()
    assert result.val["accuracy"] > 0.9


def test_a_part_may_list_its_nodes_also_under_jit():
    listed = lidjax.Split(*(np.flatnonzero(part == PART)[::-1] for part in range(3)))
    expected, found = fit(X[:, 0] > 0)[0], fit(X[:, 0] > 0, listed)[0]
    jax.tree.map(np.testing.assert_array_equal, found, expected)
    traced = jax.jit(as_masks, static_argnums=1)(listed, len(PART))
    jax.tree.map(np.testing.assert_array_equal, traced, SPLIT)


def test_masks_may_be_torch_tensors():
    torch = pytest.importorskip("torch")
    result, _ = fit(X[:, 0] > 0, jax.tree.map(torch.tensor, SPLIT))
    assert result.test["accuracy"] == fit(X[:, 0] > 0)[0].test["accuracy"]
