"""The trainer's settings, which are also a config's `train` fields."""

import dataclasses
import math
from typing import Any

import jax

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.backend import is_traced
from lidjax.measures.penalty import FORMS
from lidjax.trainer.kinds import ALL_SCORES

_MAX_EPOCHS = 1_000_000  # Memory for the curves is allocated at the start.


def _static(default: Any) -> Any:
    """A field that is compiled in, so that changing it compiles again."""
    return dataclasses.field(default=default, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train. The first three fields may be traced, so that a sweep over them compiles once.

    Attributes:
        learning_rate: Of the default optimiser, Adam.
        weight_decay: Of the default optimiser. This times a parameter is added to its gradient.
        rlid_weight: The weight of the RLID penalty in the loss.
        epochs: The most epochs to run.
        patience: Stop this many epochs after the best one. 0 never stops early.
        score: The validation score by which runs are compared. The default stands for the task's
            main score, which is "r2" in regression and "micro_f1" with multiple labels.
        stop_on: What picks the best epoch, on the validation nodes: the "score" or the "loss".
            "auto" takes the Brier score, the squared error of the probabilities. Unlike accuracy,
            it sees progress where one class dominates. If you name a `score` or give a loss of
            your own, and in regression, "auto" takes the score.
        rlid_form: The form of the penalty, as in `lidjax.rlid_penalty`.
        rlid_k: The k of the penalty. Reported RLIDs are always harmonic, with k = 4.
        rlid_queries: How many nodes the penalty and the RLID curve sample. 0 takes all.
        rlid_every: Record RLID every so many epochs. 0 never does.
        batch_size: The training nodes in a mini-batch. 0 takes the whole graph at once.
        fanout: The most neighbours that a mini-batch draws for a node, at each hop. With 0, each
            batch runs on the whole graph, and only its loss and penalty keep to its own nodes.
        rlid_relative: Rescale the penalty at each update, so that in each weight matrix the norm
            of its gradient is `rlid_weight` times that of the task's. See `balance_gradients`.
        inside_every: After the first epoch and every so many, record the RLID, the effective rank
            and the Dirichlet energy of each hidden layer, in `Result.inside`. 0 never does.

    >>> from lidjax import training
    >>> training.Settings(epochs=50, rlid_weight=0.5, rlid_relative=True).patience
    200
    """

    learning_rate: float = 0.01
    weight_decay: float = 2e-4
    rlid_weight: float = 0.0
    epochs: int = _static(500)
    patience: int = _static(200)
    score: str = _static("accuracy")
    stop_on: str = _static("auto")
    rlid_form: str = _static("harmonic")
    rlid_k: int = _static(4)
    rlid_queries: int = _static(512)
    rlid_every: int = _static(0)
    batch_size: int = _static(0)
    fanout: int = _static(10)
    rlid_relative: bool = _static(False)
    inside_every: int = _static(0)


def check_settings(settings: Settings) -> None:
    """Refuses settings that cannot work. Traced values are not known yet, and pass."""
    check_count("epochs", settings.epochs, most=_MAX_EPOCHS)
    for name in ("patience", "rlid_queries", "rlid_every", "inside_every", "batch_size", "fanout"):
        check_count(name, getattr(settings, name), least=0)
    check_count("rlid_k", settings.rlid_k)
    check_choice("score", settings.score, ALL_SCORES)
    check_choice("stop_on", settings.stop_on, ("auto", "score", "loss"))
    check_choice("rlid_form", settings.rlid_form, FORMS)
    for name in ("learning_rate", "weight_decay"):
        value = getattr(settings, name)
        if not is_traced(value) and not value >= 0:
            raise InputError(f"{name} must be 0 or more, but is {value}.")
    if not is_traced(settings.rlid_weight) and not math.isfinite(settings.rlid_weight):
        raise InputError(f"rlid_weight must be a finite number, but is {settings.rlid_weight}.")
    if settings.rlid_relative not in (True, False):
        raise InputError(
            f"rlid_relative must be True or False, but is {settings.rlid_relative!r}. "
            "The ratio itself is rlid_weight."
        )
