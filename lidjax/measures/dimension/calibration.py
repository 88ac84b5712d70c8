"""The fitted map from a cloud's features to its dimension and the interval around it.

It is a few small networks. Each takes a weighted mean of the simple estimates, with weights that
depend on the cloud, and corrects it. `python -m lidjax.experiments.beyond.calibration` fits them.
"""

import functools
import io
from collections.abc import Mapping
from importlib import resources

import numpy as np
from jaxtyping import Float

from lidjax.measures.dimension.features import Features
from lidjax.measures.dimension.sample import AnyArray, namespace

FILE = resources.files(__package__) / "calibration.npz"

Parameters = Mapping[str, AnyArray]


@functools.cache
def shipped() -> Parameters:
    """The parameters that come with the package."""
    with np.load(io.BytesIO(FILE.read_bytes())) as stored:
        return {name: stored[name].astype(np.float32) for name in stored.files}


def log_dimension(parameters: Parameters, features: Features) -> Float[AnyArray, "3"]:
    """The logs of the dimension and of the two ends of its interval."""
    xp = namespace(parameters, features)
    inputs = standardised(parameters, features)
    members = predict(parameters, inputs[None], features.estimates[None])[:, 0]
    value, low, high = members.mean(axis=0)
    # The networks disagree on a cloud unlike those they were fitted on, which widens the interval.
    reaches = xp.hypot(xp.stack([value - low, high - value]), 2 * members[:, 0].std())
    below, above = parameters["widening"] * reaches
    return xp.stack([value, value - below, value + above])


def network_inputs(features: Features) -> Float[AnyArray, "... inputs"]:
    """The clues, a typical estimate, and how far each estimate is from that one."""
    xp = namespace(features)
    typical = features.estimates[..., 2:6].mean(axis=-1, keepdims=True)
    differences = xp.arcsinh(3 * (features.estimates - typical))
    return xp.concatenate([features.clues, typical, differences], axis=-1)


def standardised(parameters: Parameters, features: Features) -> Float[AnyArray, "inputs"]:
    """Clipped to the range that the networks have seen, so that they never extrapolate far."""
    xp = namespace(parameters, features)
    inputs = xp.clip(network_inputs(features), parameters["least"], parameters["greatest"])
    return (inputs - parameters["mean"]) / parameters["deviation"]


def predict(
    parameters: Parameters,
    inputs: Float[AnyArray, "clouds inputs"],
    estimates: Float[AnyArray, "clouds estimates"],
) -> Float[AnyArray, "networks clouds 3"]:
    """Each network's log dimension, and its 2.5% and 97.5% quantiles."""
    xp = namespace(parameters, inputs)

    def layer(name: str, values: AnyArray) -> AnyArray:
        return values @ parameters[f"{name}_weights"] + parameters[f"{name}_bias"]

    def activation(values: AnyArray) -> AnyArray:
        return values * (1 + xp.tanh(values / 2)) / 2  # SiLU.

    hidden = activation(layer("first", inputs[None]))
    hidden = hidden + activation(layer("second", hidden))
    scores, outputs = layer("trust", hidden), layer("last", hidden)

    trust = xp.exp(scores - scores.max(axis=-1, keepdims=True))
    value = (trust * estimates[None]).sum(axis=-1) / trust.sum(axis=-1) + 0.2 * outputs[..., 0]
    reaches = 0.005 + 0.1 * xp.logaddexp(0, outputs[..., 1:])
    return xp.stack([value, value - reaches[..., 0], value + reaches[..., 1]], axis=-1)
