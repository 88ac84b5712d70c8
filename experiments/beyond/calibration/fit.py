"""Fits the networks of `lidjax.dimension` to clouds of known dimension."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from lidjax.measures.dimension import calibration
from lidjax.measures.dimension.calibration import Parameters
from lidjax.measures.dimension.features import Features

NETWORKS = 5
STEPS = 16_000
_WIDTH = 64
_BATCH = 128
_LEARNING_RATE = 5e-3
_WEIGHT_DECAY = 0.07
_JITTER = 0.35  # Added to the inputs, so that the networks cannot learn single clouds by heart.
_QUANTILES = np.array([0.5, 0.025, 0.975], np.float32)
_COVERAGE = 0.95


def fit(
    features: Features,
    dimensions: Float[np.ndarray, "clouds"],
    networks: int = NETWORKS,
    steps: int = STEPS,
) -> Parameters:
    """Minimises the quantile loss of the log dimension."""
    raw = calibration.network_inputs(features)
    least, greatest = np.quantile(raw, [0.0005, 0.9995], axis=0)
    scaling = {"least": least, "greatest": greatest, "mean": raw.mean(axis=0)}
    scaling["deviation"] = np.maximum(raw.std(axis=0), 0.05)
    inputs = calibration.standardised(scaling, features)
    data = jax.tree.map(jnp.float32, (inputs, features.estimates, np.log(dimensions)))
    schedule = optax.cosine_onecycle_schedule(steps, _LEARNING_RATE, pct_start=0.1)
    optimizer = optax.adamw(schedule, weight_decay=_WEIGHT_DECAY)

    @jax.jit
    def fit_one(key: PRNGKeyArray, data: tuple[Array, ...]) -> Parameters:
        def step(state: tuple, key: PRNGKeyArray) -> tuple[tuple, None]:
            weights, optimizer_state = state
            batch_key, jitter_key = jax.random.split(key)
            batch = jax.random.randint(batch_key, (_BATCH,), 0, len(dimensions))
            inputs, estimates, truths = (array[batch] for array in data)
            inputs += jax.random.uniform(jitter_key, inputs.shape, minval=-_JITTER, maxval=_JITTER)
            gradient = jax.grad(_loss)(weights, inputs, estimates, truths)
            updates, optimizer_state = optimizer.update(gradient, optimizer_state, weights)
            return (optax.apply_updates(weights, updates), optimizer_state), None

        first_key, steps_key = jax.random.split(key)
        weights = _initial(first_key, inputs.shape[1], features.estimates.shape[1])
        start = (weights, optimizer.init(weights))
        (weights, _), _ = jax.lax.scan(step, start, jax.random.split(steps_key, steps))
        return weights

    fitted = [fit_one(jax.random.key(seed), data) for seed in range(networks)]
    weights = jax.tree.map(lambda *arrays: np.concatenate(arrays), *fitted)
    parameters = {**scaling, **weights, "widening": np.ones(())}
    halved = {name: np.asarray(array, np.float16) for name, array in parameters.items()}
    return {name: array.astype(np.float32) for name, array in halved.items()}


def with_coverage(
    parameters: Parameters, features: Features, dimensions: Float[np.ndarray, "clouds"]
) -> Parameters:
    """Widens the intervals until they cover 95% of these clouds, which `fit` must not have seen."""
    value, low, high = predictions(parameters, features).T
    errors = np.log(dimensions) - value
    needed = np.maximum(errors / (high - value), errors / (low - value))
    return {**parameters, "widening": parameters["widening"] * np.quantile(needed, _COVERAGE)}


def predictions(parameters: Parameters, features: Features) -> Float[np.ndarray, "clouds 3"]:
    clouds = map(Features, *features)
    return np.array([calibration.log_dimension(parameters, cloud) for cloud in clouds])


def _initial(key: PRNGKeyArray, inputs: int, estimates: int) -> Parameters:
    """One network, with the leading axis that several have."""
    shapes = {
        "first": (inputs, _WIDTH),
        "second": (_WIDTH, _WIDTH),
        "trust": (_WIDTH, estimates),
        "last": (_WIDTH, 3),
    }
    parameters = {}
    for own_key, (name, shape) in zip(jax.random.split(key, 4), shapes.items(), strict=True):
        parameters[f"{name}_weights"] = (
            jax.random.normal(own_key, (1, *shape)) / 2 / shape[0] ** 0.5
        )
        parameters[f"{name}_bias"] = jnp.zeros((1, 1, shape[1]))
    return parameters


def _loss(weights: Parameters, inputs: Array, estimates: Array, truths: Array) -> Array:
    errors = truths[None, :, None] - calibration.predict(weights, inputs, estimates)
    quantiles = _QUANTILES[None, None]
    return jnp.maximum(quantiles * errors, (quantiles - 1) * errors).mean()
