"""The fitted map from a cloud's features to its dimension and the interval around it.

It is a few small networks. Each makes a first guess from the simple estimates, and then reads along
the principal directions for the rank at which the dimensions end.
`python -m lidjax.experiments.beyond.calibration` fits them.
"""

import functools
import io
from collections.abc import Mapping
from importlib import resources
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lidjax.measures.dimension.arrays import AnyArray
from lidjax.measures.dimension.components import COMPONENTS
from lidjax.measures.dimension.features import Features, typical_estimate
from lidjax.measures.host import library_of

FILE = resources.files(__package__) / "calibration.npz"
LOG_RANKS = np.log(np.arange(1, COMPONENTS + 1, dtype=np.float32))
_USUAL_SPREAD = 0.05  # The logs of the guesses differ by less on nine held-out clouds in ten.

Parameters = Mapping[str, AnyArray]


class Inputs(NamedTuple):
    """A cloud's features, with the clues and the profile standardised."""

    estimates: Float[AnyArray, "estimates"]
    clues: Float[AnyArray, "clues"]
    profile: Float[AnyArray, "ranks signs"]


class Prediction(NamedTuple):
    """What each network says of one cloud, in logs.

    Attributes:
        quantiles: The dimension, and its 2.5% and 97.5% quantiles.
        guess: The first guess, which need not be a whole number.
        log_chances: How likely each whole number up to COMPONENTS is.
        whole_logit: The log odds that the dimension is one of those.
    """

    quantiles: Float[AnyArray, "networks 3"]
    guess: Float[AnyArray, "networks"]
    log_chances: Float[AnyArray, "networks ranks"]
    whole_logit: Float[AnyArray, "networks"]


@functools.cache
def shipped() -> Parameters:
    """The parameters that come with the package."""
    with np.load(io.BytesIO(FILE.read_bytes())) as stored:
        return {name: stored[name].astype(np.float32) for name in stored.files}


def log_dimension(parameters: Parameters, features: Features) -> Float[AnyArray, "3"]:
    """The logs of the dimension and of the two ends of its interval."""
    xp = library_of(parameters, features)
    members = predict(parameters, standardised(parameters, features))
    value, low, high = members.quantiles.mean(axis=0)
    # The networks disagree on a cloud unlike those they were fitted on, which widens the interval.
    # If no rank stands out they may all settle on the last ones, so their guesses count too.
    excess = xp.maximum(members.guess.var() - _USUAL_SPREAD**2, 0)
    disagreement = xp.sqrt(members.quantiles[:, 0].var() + excess)
    reaches = xp.hypot(xp.stack([value - low, high - value]), 2 * disagreement)
    below, above = parameters["widening"] * reaches
    return xp.stack([value, value - below, value + above])


def all_clues(features: Features) -> Float[AnyArray, "... clues"]:
    """The clues, a typical estimate, and how far each estimate is from that one."""
    xp = library_of(features)
    typical = typical_estimate(features.estimates)
    differences = xp.arcsinh(3 * (features.estimates - typical))
    return xp.concatenate([features.clues, typical, differences], axis=-1)


def standardised(parameters: Parameters, features: Features) -> Inputs:
    """Clipped to the range that the networks have seen, so that they never extrapolate far."""
    xp = library_of(parameters, features)

    def scaled(values: AnyArray, scaling: Float[AnyArray, "4 n"]) -> AnyArray:
        least, greatest, mean, deviation = scaling.reshape(4, *[1] * (values.ndim - 1), -1)
        return (xp.clip(values, least, greatest) - mean) / deviation

    clues = scaled(all_clues(features), parameters["clue_scaling"])
    return Inputs(features.estimates, clues, scaled(features.profile, parameters["sign_scaling"]))


def predict(parameters: Parameters, inputs: Inputs) -> Prediction:
    """Every array has three axes: the networks, the ranks or else 1, and the channels."""
    xp = library_of(parameters, inputs)

    def layer(name: str, *values: AnyArray) -> AnyArray:
        joined = xp.concatenate(values, axis=2)
        return joined @ parameters[f"{name}_weights"] + parameters[f"{name}_bias"]

    summary = _silu(layer("clues", inputs.clues[None, None]))
    by_rank = _silu(layer("signs", inputs.profile[None]) + 0.3 * layer("context", summary))

    # The first guess is a weighted mean of the estimates, and of some learnt counts of the ranks.
    counts = xp.log(0.1 + _sigmoid(layer("counts", by_rank)).sum(axis=1, keepdims=True))
    surplus = 2 * (counts - typical_estimate(inputs.estimates)[None, None])
    summary += _silu(layer("summary", summary, surplus, by_rank.mean(axis=1, keepdims=True)))
    given = xp.broadcast_to(inputs.estimates, (len(counts), 1, len(inputs.estimates)))
    trust = xp.exp(_log_softmax(layer("trust", summary), axis=2))
    corrections = layer("guess", summary)
    guess = (trust * xp.concatenate([given, counts], axis=2)).sum(axis=2, keepdims=True)
    guess += 0.2 * corrections[..., :1]
    doubt = 0.03 + 0.2 * xp.logaddexp(0, corrections[..., 1:])

    # Each rank is judged by the ranks around it, and by how far it is from the guess.
    by_rank = _silu(layer("around", by_rank, *(window @ by_rank for window in _windows())))
    log_ranks = LOG_RANKS[None, :, None]
    log_prior = -3 * xp.log1p(((log_ranks - guess) / doubt) ** 2 / 5) - log_ranks
    log_chances = _log_softmax(3 * layer("evidence", by_rank) + log_prior, axis=1)
    chances = xp.exp(log_chances)

    def averaged(values: AnyArray, weights: AnyArray) -> AnyArray:
        return (weights * values).sum(axis=1, keepdims=True)

    # A smooth median: the rank whose expected error is least.
    errors = abs(LOG_RANKS[None] - LOG_RANKS[:, None]) @ chances
    softness = 0.003 + 0.03 * errors.min(axis=1, keepdims=True)
    is_best = xp.exp(_log_softmax(-errors / softness, axis=1))
    median, error = averaged(log_ranks, is_best), averaged(errors, is_best)

    # The guess takes over for a fractal, and beyond the last rank.
    hints = [
        xp.log(error + 0.01),
        3 * (median - guess),
        3 * (averaged(log_ranks, chances) - median),
    ]
    outputs = layer("outputs", _silu(layer("verdict", summary, averaged(by_rank, chances), *hints)))
    whole_logit = outputs[..., :1]
    value = guess + _sigmoid(2 * whole_logit) * (median - guess)
    reaches = 0.005 + (0.1 + error) * xp.logaddexp(0, outputs[..., 1:])
    quantiles = xp.concatenate([value, value - reaches[..., :1], value + reaches[..., 1:]], axis=2)
    return Prediction(quantiles[:, 0], guess[:, 0, 0], log_chances[..., 0], whole_logit[:, 0, 0])


@functools.cache
def _windows() -> list[Float[np.ndarray, "ranks ranks"]]:
    """Means over the next rank, the few up to this one, the few after, all up to it, all after."""
    steps = np.arange(COMPONENTS)[None] - np.arange(COMPONENTS)[:, None]
    near = 0.72 ** abs(steps)
    weights = [steps == 1, near * (steps <= 0), near * (steps > 0), steps <= 0, steps > 0]
    return [
        np.asarray(one / np.maximum(one.sum(axis=1, keepdims=True), 1e-9), np.float32)
        for one in weights
    ]


def _sigmoid(values: AnyArray) -> AnyArray:
    return (1 + library_of(values).tanh(values / 2)) / 2


def _silu(values: AnyArray) -> AnyArray:
    return values * _sigmoid(values)


def _log_softmax(scores: AnyArray, axis: int) -> AnyArray:
    xp = library_of(scores)
    shifted = scores - scores.max(axis=axis, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=axis, keepdims=True))
