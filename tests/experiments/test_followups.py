"""The arithmetic of the studies that recheck a verdict, and of the detectors."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from lidjax.experiments.beyond import detectors
from lidjax.experiments.lid import tuning
from lidjax.experiments.studies.sources import load_source
from lidjax.models import Output


@pytest.mark.parametrize("direction", ["pull", pytest.param("push", marks=pytest.mark.slow)])
def test_a_one_sided_penalty_holds_the_other_distances_fixed(direction):
    h = np.random.default_rng(0).normal(size=(12, 3))
    neighbors = cdist(h, h).argsort(axis=1)[:, 1:6]

    def distances(points):
        return np.linalg.norm(points[:, None] - points[neighbors], axis=2)

    def expected(points):
        nearer, reference = (points, h) if direction == "pull" else (h, points)
        return 1 / np.log(distances(reference)[:, 4:] / distances(nearer)[:, :4]).mean()

    penalty = jax.value_and_grad(lambda h: tuning.one_sided_penalty(h, direction, 0, None))
    value, gradient = jax.jit(penalty)(h.astype(np.float32))
    step = 1e-6 * np.random.default_rng(1).normal(size=h.shape)
    change = (expected(h + step) - expected(h - step)) / 2
    assert value == pytest.approx(expected(h), rel=1e-4)
    assert np.vdot(gradient, step) == pytest.approx(change, rel=1e-3, abs=0)


def test_the_auc_is_the_share_of_pairs_that_a_target_wins():
    scores = np.array([np.nan, 2.0, 2.0, 1.0, 3.0])
    is_target = np.array([True, True, False, False, False])
    # NaN beats all three others. The 2 ties with one, beats one and loses to one.
    assert detectors.roc_auc(scores, is_target) == pytest.approx((3 + 1.5) / 6)
    assert np.isnan(detectors.roc_auc(scores, np.zeros(5, bool)))


@pytest.mark.parametrize("task", detectors._TASKS)
def test_each_detection_task_is_solved_by_a_model_that_knows_the_truth(task):
    dataset = load_source("synthetic")
    truth, seen = np.asarray(dataset.labels), {}

    def train(labels, split):
        """Sure and right, but unsure and wrong on class 1, which seed 1 hides."""
        seen["labels"] = labels
        logits = 10 * np.eye(len(dataset.class_names))[truth]
        if task != "noisy":
            logits[truth == 1] = 0
        return Output(logits, logits)

    trial = detectors._TASKS[task][-1](dataset, train, 1)
    among = trial.candidates
    assert detectors.roc_auc(trial.usual_score[among], trial.is_target[among]) == 1
    assert (1 in seen["labels"]) == (task != "unseen")
