import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lidjax import models
from lidjax.models.csgnn import ceil_of_share, drop_smallest

drop = jax.jit(drop_smallest, static_argnames="rescale")


@pytest.mark.parametrize(
    ("rank", "kept"), [(0, "11111"), (1, "11111"), (2, "01111"), (4, "01111"), (5, "00001")]
)
def test_ties_with_the_threshold_stay(rank, kept):
    weights = jnp.array([0.1, 0.25, 0.25, 0.25, 1.0])
    found = drop(weights, jnp.ones(5, bool), rank, rescale=False)
    np.testing.assert_array_equal(found, weights * np.array(list(map(int, kept))))


@pytest.mark.parametrize("seed", range(5))
def test_the_threshold_is_the_one_that_a_sort_finds(seed):
    rng = np.random.default_rng(seed)
    live = rng.random(500) < 0.8
    weights = (rng.choice(rng.random(100) ** 8, 500) * live).astype("f")
    rank = rng.integers(1, live.sum() + 1)
    expected = weights * (weights >= np.sort(weights[live])[rank - 1])
    np.testing.assert_array_equal(drop(weights, live, rank, rescale=False), expected)


def test_the_rank_is_exact_where_float32_is_not():
    rng = np.random.default_rng(0)
    total = rng.integers(1, 10**8, 1000)
    whole = np.r_[total[:500], rng.integers(1, total[500:] + 1)]
    part = rng.integers(0, whole + 1)
    found = ceil_of_share(*(jnp.int32(v) for v in (total, part, whole)))
    np.testing.assert_array_equal(found, -(-total * part // whole))


def test_each_run_drops_by_its_own_training_labels():
    ring = np.arange(12), (np.arange(12) + 1) % 12
    x = np.random.default_rng(0).normal(size=(12, 5)).astype("f") / 3
    model = models.CSGNN(num_classes=2, hidden=8, layers=1)
    variables = jax.jit(lambda key: model.init(key, ring, x))(jax.random.key(0))
    labelings = np.full((3, 12), -1)
    labelings[0, ::2] = [0, 1, 0, 1, 0, 1]  # No edge joins two of these.
    labelings[1, :3] = [0, 0, 1]  # λ_l = 1/2 of 24 entries: 11 lie below the 12th.
    labelings[2, :5] = [0, 0, 0, 0, 1]  # λ_l = 1/4.

    def dropped(labels):
        _, state = model.apply(variables, ring, x, labels=labels, mutable="intermediates")
        return (state["intermediates"]["coefficients"][0] == 0).sum()

    np.testing.assert_array_equal(jax.jit(jax.vmap(dropped))(labelings), [0, 11, 5])
