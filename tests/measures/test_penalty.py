import functools

import jax
import numpy as np
import pytest
import slow_references as slow

import lidjax
from lidjax.measures.estimators import ESTIMATORS

FORMULAS = {
    "equation": lambda h: (1 / slow.mean_log_ratios(h, 4)).mean(),
    "harmonic": lambda h: 1 / slow.mean_log_ratios(h, 4).mean(),
    "log": lambda h: -np.log(slow.mean_log_ratios(h, 4)).mean(),
    "published": lambda h: 1 / (3 * slow.mean_log_ratios(h, 3)).mean(),
}


@functools.cache
def value_and_grad(form):
    return jax.jit(jax.value_and_grad(lambda h: lidjax.rlid_penalty(h, form=form)))


def layer(seed=0):
    return np.random.default_rng(seed).normal(size=(60, 5)).astype("f")


@pytest.mark.parametrize("form", FORMULAS)
@pytest.mark.parametrize("seed", range(3))
def test_value_and_gradient_match_finite_differences_in_float64(form, seed):
    h, direction, exact = layer(seed).astype(np.float64), layer(seed + 9), FORMULAS[form]
    value, gradient = value_and_grad(form)(layer(seed))
    assert value == pytest.approx(exact(h), 1e-4)
    slope = (exact(h + 1e-7 * direction) - exact(h - 1e-7 * direction)) / 2e-7
    assert np.vdot(gradient, direction) == pytest.approx(slope, rel=2e-3, abs=1e-4)


@pytest.mark.parametrize("form", FORMULAS)
def test_finite_for_any_finite_input(form):
    rng, largest = np.random.default_rng(0), np.finfo("f").max
    layers = [layer() * 10.0**exponent for exponent in range(-44, 38, 3)]
    layers += [layer() * 10 ** rng.uniform(-44, 37, (60, 1)) for _ in range(20)]
    layers += [np.sign(layer()) * largest, layer()[np.arange(60) // 7], layer().round()]
    layers += [layer().round() + 1e-5 * layer(1)]
    for h in layers:
        value, gradient = value_and_grad(form)(h.astype("f"))
        assert np.isfinite(value)
        assert np.isfinite(gradient).all()


@pytest.mark.parametrize("form", FORMULAS)
def test_zero_without_a_valid_node(form):
    for h in (np.zeros((60, 5), "f"), np.eye(5, dtype="f")[np.arange(60) % 5]):
        value, gradient = value_and_grad(form)(h)
        assert value == 0
        assert not gradient.any()


def test_sampled_queries_are_unbiased_and_keep_to_the_mask():
    h, mask = layer(), np.arange(60) < 45

    def sampled(key):
        return lidjax.rlid_penalty(h, mask=mask, form="log", key=key, num_queries=20)

    values = np.array(jax.jit(jax.vmap(sampled))(jax.random.split(jax.random.key(0), 200)), float)
    assert values.std() > 0.01
    assert values.mean() == pytest.approx(FORMULAS["log"](h[mask]), abs=4 * values.std() / 200**0.5)


def test_sampling_needs_a_key():
    with pytest.raises(lidjax.InputError, match="key"):
        lidjax.rlid_penalty(layer(), num_queries=8)


def ldreg(h):
    """The mean log of the method of moments' dimension, on unit rows."""
    distances = slow.nearest(h, 5, metric="cosine")
    return np.log(distances.mean(axis=1) / (distances[:, -1] - distances.mean(axis=1))).mean()


def test_another_metric_and_estimator_match_finite_differences():
    def penalty(h):
        return lidjax.rlid_penalty(h, form="log", metric="cosine", estimator="mom")

    h, direction = layer().astype(np.float64), layer(9)
    value, gradient = jax.jit(jax.value_and_grad(penalty))(layer())
    slope = (ldreg(h + 1e-7 * direction) - ldreg(h - 1e-7 * direction)) / 2e-7
    assert value == pytest.approx(ldreg(h), 1e-4)
    assert np.vdot(gradient, direction) == pytest.approx(slope, rel=2e-3, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, e in ESTIMATORS.items() if e.whole_cloud is None])
def test_every_local_estimator_gives_its_rows_dimension_and_a_finite_gradient(name):
    penalty = jax.jit(jax.value_and_grad(lambda h: lidjax.rlid_penalty(h, 8, estimator=name)))
    per_row = lidjax.lid(layer(), 8, estimator=name).per_node
    assert penalty(layer())[0] == pytest.approx(1 / np.nan_to_num(1 / per_row).mean(), 1e-3)
    for h in (layer(), layer().round(), layer()[np.arange(60) // 7], 0 * layer()):
        assert np.isfinite(penalty(h)[1]).all()


def test_diverged_activations_give_nan():
    h = layer()
    h[3, 0] = np.nan
    assert np.isnan(value_and_grad("harmonic")(h)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "jaccard"}, "metric for a gradient"),
        ({"estimator": "mel"}, "Did you mean"),
        ({"estimator": "mom", "form": "published"}, "own estimator"),
    ],
)
def test_options_without_a_gradient_or_a_meaning_are_refused(options, message):
    with pytest.raises(lidjax.InputError, match=message):
        lidjax.rlid_penalty(layer(), **options)


def test_an_even_gradient_keeps_each_rows_direction_and_the_mean_length():
    h = np.random.default_rng(0).normal(size=(12, 3)).astype(np.float32)
    h[1] = h[0] + 1e-4  # A near tie.
    mask = np.arange(12) < 11

    def value_and_gradient(even):
        return jax.value_and_grad(lidjax.rlid_penalty)(h, mask=mask, even_gradient=even)

    (value, plain), (even_value, even) = jax.jit(
        lambda: (value_and_gradient(False), value_and_gradient(True))
    )()
    lengths = np.linalg.norm(plain[:11], axis=1, keepdims=True)
    assert lengths.max() > 100 * np.median(lengths)
    assert even_value == value
    np.testing.assert_allclose(even[:11], plain[:11] / lengths * lengths.mean(), rtol=1e-3)
    assert not even[11].any()
