import jax
import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from lidjax.trainer.scores import SCORES, cross_entropy


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("seed", range(3))
def test_scores_match_scikit_learn(classes, seed):
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(30, classes)).astype("f")[rng.integers(30, size=200)]  # With ties.
    labels, mask = rng.integers(-1, classes, 200), rng.random(200) < 0.7
    counted = mask & (labels >= 0)
    y, chances = labels[counted], softmax(logits[counted], axis=1)
    expected = {
        "accuracy": metrics.accuracy_score(y, chances.argmax(axis=1)),
        "micro_f1": metrics.f1_score(y, chances.argmax(axis=1), average="micro"),
        "macro_f1": metrics.f1_score(y, chances.argmax(axis=1), average="macro"),
        "roc_auc": metrics.roc_auc_score(np.eye(classes)[y], chances),
    }
    for name, score in SCORES.items():
        assert jax.jit(score)(logits, labels, mask) == pytest.approx(expected[name], 1e-5), name
    assert cross_entropy(logits, labels, mask) == pytest.approx(metrics.log_loss(y, chances), 1e-5)
