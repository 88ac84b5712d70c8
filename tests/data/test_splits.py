import numpy as np
import pytest

from lidjax import InputError
from lidjax.data.splits import per_class_split, random_split

LABELS = np.array([0] * 50 + [1] * 49 + [2] + [-1] * 20)


@pytest.mark.parametrize("seed", range(5))
def test_a_random_split_shares_out_the_labelled_nodes(seed):
    split = random_split(LABELS, seed, train=0.7, val=0.1, test=0.2)
    parts = np.array([split.train, split.val, split.test])
    np.testing.assert_array_equal(parts.sum(axis=1), [70, 10, 20])
    np.testing.assert_array_equal(parts.sum(axis=0), LABELS >= 0)
    assert (split.train != random_split(LABELS, seed + 1, train=0.7, val=0.1).train).any()


def test_a_split_per_class_serves_training_first():
    split = per_class_split(LABELS, 0, train=20, val=10)
    counts = [
        np.bincount(LABELS[part], minlength=3) for part in (split.train, split.val, split.test)
    ]
    np.testing.assert_array_equal(counts, [[20, 20, 1], [10, 10, 0], [20, 19, 0]])


def test_impossible_splits_are_refused():
    with pytest.raises(InputError, match="at most 1"):
        random_split(LABELS, 0, train=0.7)
    with pytest.raises(InputError, match="each needs one"):
        random_split(np.array([0, 1]), 0)


@pytest.mark.parametrize("seed", range(3))
def test_labels_drawn_from_the_splits_own_seed_are_still_spread_evenly(seed):
    labels = np.zeros(5000, int)
    labels[np.random.default_rng(seed).permutation(5000)[:1000]] = 1
    split = random_split(labels, seed)
    shares = [labels[part].mean() for part in (split.train, split.val, split.test)]
    assert shares == pytest.approx([0.2] * 3, abs=0.04)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-1.0, -2.5, 0.3, 4.0, 1.0, np.nan]),
        np.array([[-1.0], [2], [0], [4], [1], [np.nan]]),
        np.array([[0, 1], [1, -1], [0, 0], [1, 1], [0, 1], [-1, -1]]),
    ],
)
def test_negative_targets_and_partly_known_rows_are_split_too(labels):
    split = random_split(labels, 0)
    assert (split.train | split.val | split.test).tolist() == [True] * 5 + [False]
    with pytest.raises(InputError, match="random split"):
        per_class_split(labels, 0)
