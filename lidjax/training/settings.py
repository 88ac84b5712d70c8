"""The trainer's settings, which are also a config's `train` fields."""

import dataclasses
from typing import Any

import jax

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.backend import is_traced
from lidjax.measures.penalty import FORMS
from lidjax.training.scores import SCORES

_MOST_EPOCHS = 1_000_000  # The curves are set aside at the start.


def _static(default: Any) -> Any:
    return dataclasses.field(default=default, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The first three may be traced, so that a sweep over them compiles once."""

    learning_rate: float = 0.01  # Of Adam.
    weight_decay: float = 5e-4  # L2: this times a parameter is added to its gradient.
    rlid_weight: float = 0.0
    epochs: int = _static(200)
    patience: int = _static(100)  # Stop so many epochs after the best one; 0 never stops.
    score: str = _static("accuracy")  # What, on the validation nodes, makes an epoch the best.
    stop_on: str = _static("score")  # Or "loss", which is steadier on few validation nodes.
    rlid_form: str = _static("harmonic")
    rlid_k: int = _static(4)  # Of the penalty. Reported RLIDs are harmonic, at k = 4.
    rlid_queries: int = _static(512)  # Nodes that the penalty and the RLID curve sample; 0 is all.
    rlid_every: int = _static(0)  # Record RLID every so many epochs; 0 never does.
    batch_size: int = _static(0)  # Training nodes in one step; 0 takes the whole graph at once.
    fanout: int = _static(10)  # The most neighbours that a mini-batch draws for a node, each hop.


def check_settings(settings: Settings) -> None:
    check_count("epochs", settings.epochs, most=_MOST_EPOCHS)
    for name in ("patience", "rlid_queries", "rlid_every", "batch_size"):
        check_count(name, getattr(settings, name), least=0)
    check_count("fanout", settings.fanout)
    check_count("rlid_k", settings.rlid_k)
    check_choice("score", settings.score, SCORES)
    check_choice("stop_on", settings.stop_on, ("score", "loss"))
    check_choice("rlid_form", settings.rlid_form, FORMS)
    for name in ("learning_rate", "weight_decay"):
        value = getattr(settings, name)
        if not is_traced(value) and not value >= 0:
            raise InputError(f"{name} must be 0 or more, but is {value}.")
