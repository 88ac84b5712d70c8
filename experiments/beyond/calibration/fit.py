"""Fits the networks of `lidjax.dimension` to clouds of known dimension."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from lidjax.kernels.threads import in_parallel
from lidjax.measures.dimension import calibration
from lidjax.measures.dimension.arrays import AnyArray
from lidjax.measures.dimension.calibration import LOG_RANKS, Inputs, Parameters
from lidjax.measures.dimension.features import Features

NETWORKS = 6
STEPS = 24_000
_WIDTH = 64
_RANK_WIDTH = 16
_COUNTS = 4
_BATCH = 64
_LEARNING_RATE = 6e-3
_WEIGHT_DECAY = 0.1
# Added to the inputs, so that the networks cannot learn single clouds by heart.
_CLUE_JITTER = 0.8
_SIGN_JITTER = 0.3
_CROSS_ENTROPY_WEIGHT = 0.03
_QUANTILES = np.array([0.5, 0.025, 0.975], np.float32)
_COVERAGE = 0.95


def fit(
    features: Features,
    dimensions: Float[np.ndarray, "clouds"],
    networks: int = NETWORKS,
    steps: int = STEPS,
    is_guessed: Bool[np.ndarray, "clouds"] | None = None,
) -> Parameters:
    """Minimises the quantile loss of the log dimension, and the cross-entropy of its rank.

    A dimension that `is_guessed` teaches the value but not the interval, which it would narrow.
    """
    scaling = {
        "clue_scaling": _scaling(calibration.all_clues(features)),
        "sign_scaling": _scaling(features.profile.reshape(-1, features.profile.shape[-1])),
    }
    inputs = calibration.standardised(scaling, features)
    is_known = np.ones(len(dimensions)) if is_guessed is None else ~is_guessed
    data = jax.tree.map(jnp.float32, (inputs, np.log(dimensions), is_known))
    schedule = optax.cosine_onecycle_schedule(steps, _LEARNING_RATE, pct_start=0.1)
    optimizer = optax.chain(
        optax.clip_by_global_norm(0.3), optax.adamw(schedule, weight_decay=_WEIGHT_DECAY)
    )

    def mean_loss(weights: Parameters, inputs: Inputs, *labels: Array) -> Array:
        return jax.vmap(_loss, (None, 0, 0, 0))(weights, inputs, *labels).mean()

    @jax.jit
    def fit_one(key: PRNGKeyArray, data: tuple[Inputs, Array, Array]) -> Parameters:
        def step(state: tuple, key: PRNGKeyArray) -> tuple[tuple, None]:
            weights, optimizer_state = state
            batch_key, jitter_key = jax.random.split(key)
            batch = jax.random.randint(batch_key, (_BATCH,), 0, len(dimensions))
            inputs, *labels = jax.tree.map(lambda array: array[batch], data)
            gradient = jax.grad(mean_loss)(weights, _jittered(jitter_key, inputs), *labels)
            updates, optimizer_state = optimizer.update(gradient, optimizer_state, weights)
            return (optax.apply_updates(weights, updates), optimizer_state), None

        first_key, steps_key = jax.random.split(key)
        weights = _initial(first_key, data[0])
        start = (weights, optimizer.init(weights))
        (weights, _), _ = jax.lax.scan(step, start, jax.random.split(steps_key, steps))
        return weights

    def fitted(seed: int) -> Parameters:
        return jax.device_get(fit_one(jax.random.key(seed), data))

    each = in_parallel(fitted, range(networks))
    weights = jax.tree.map(lambda *arrays: np.concatenate(arrays), *each)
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


def _scaling(values: Float[AnyArray, "examples n"]) -> Float[np.ndarray, "4 n"]:
    least, greatest = np.quantile(values[:200_000], [0.0005, 0.9995], axis=0)
    clipped = np.asarray(values[:200_000], np.float64).clip(least, greatest)
    return np.asarray(
        [least, greatest, clipped.mean(axis=0), clipped.std(axis=0).clip(0.05)], np.float32
    )


def _jittered(key: PRNGKeyArray, inputs: Inputs) -> Inputs:
    clue_key, sign_key = jax.random.split(key)
    clues = jax.random.uniform(clue_key, inputs.clues.shape, minval=-1) * _CLUE_JITTER
    signs = jax.random.uniform(sign_key, inputs.profile[:, :1].shape, minval=-1) * _SIGN_JITTER
    return Inputs(inputs.estimates, inputs.clues + clues, inputs.profile + signs)


def _initial(key: PRNGKeyArray, inputs: Inputs) -> Parameters:
    """One network, with the leading axis that several have."""
    estimates, clues, signs = (array.shape[-1] for array in inputs)
    shapes = {
        "clues": (clues, _WIDTH),
        "signs": (signs, _RANK_WIDTH),
        "context": (_WIDTH, _RANK_WIDTH),
        "counts": (_RANK_WIDTH, _COUNTS),
        "summary": (_WIDTH + _COUNTS + _RANK_WIDTH, _WIDTH),
        "trust": (_WIDTH, estimates + _COUNTS),
        "guess": (_WIDTH, 2),
        "around": (6 * _RANK_WIDTH, _RANK_WIDTH),
        "evidence": (_RANK_WIDTH, 1),
        "verdict": (_WIDTH + _RANK_WIDTH + 3, _WIDTH // 2),
        "outputs": (_WIDTH // 2, 3),
    }
    parameters = {}
    keys = jax.random.split(key, len(shapes))
    for own_key, (name, shape) in zip(keys, shapes.items(), strict=True):
        deviation = 0.67 / shape[0] ** 0.5
        parameters[f"{name}_weights"] = deviation * jax.random.normal(own_key, (1, *shape))
        parameters[f"{name}_bias"] = jnp.zeros((1, 1, shape[1]))
    return parameters


def _loss(weights: Parameters, inputs: Inputs, truth: Array, is_known: Array) -> Array:
    predicted = jax.tree.map(lambda array: array[0], calibration.predict(weights, inputs))
    errors = truth - predicted.quantiles
    of_value, of_low, of_high = jnp.maximum(_QUANTILES * errors, (_QUANTILES - 1) * errors)
    quantile_loss = of_value + is_known * (of_low + of_high)

    distances = abs(LOG_RANKS - truth)
    is_whole = distances.min() < 1e-4
    is_right = jax.nn.softmax(-((distances / 0.02) ** 2) / 2)
    cross_entropy = jnp.where(is_whole, -is_right @ predicted.log_chances, 0)
    cross_entropy += optax.sigmoid_binary_cross_entropy(predicted.whole_logit, 1.0 * is_whole)
    guess_loss = jnp.where(is_whole, 0.25, 1) * abs(truth - predicted.guess)
    return quantile_loss + guess_loss + _CROSS_ENTROPY_WEIGHT * cross_entropy
