"""The optimiser that a config names."""

import dataclasses
import inspect
from collections.abc import Callable

import optax

from lidjax.errors import InputError, check_choice
from lidjax.models.methods import import_object
from lidjax.training.settings import Settings

DEFAULT = "adam"  # The trainer's own, which also applies a model's factors on its rates.
_SETTINGS_PASSED_ON = ("learning_rate", "weight_decay", "epochs")


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """Makes an optax optimiser from each run's settings, whose rates may be traced.

    Attributes:
        factory: A function such as `optax.sgd`. It gets `learning_rate`, and also `weight_decay`
            and `epochs` if it has those parameters.
    """

    factory: Callable[..., optax.GradientTransformation]

    def __call__(self, settings: Settings) -> optax.GradientTransformation:
        parameters = inspect.signature(self.factory).parameters
        arguments = {
            name: getattr(settings, name) for name in _SETTINGS_PASSED_ON if name in parameters
        }
        optimizer = self.factory(**arguments)
        if "weight_decay" in parameters:
            return optimizer
        # As with the default, the decay is then an L2 term that is added to the gradient.
        return optax.chain(optax.add_decayed_weights(settings.weight_decay), optimizer)


def find_optimizer(name: str) -> Optimizer | None:
    """An optimiser of optax by name, or a "package.module:function". None is the default."""
    if name == DEFAULT:
        return None
    if ":" not in name:
        check_choice("optimizer", name, _optax_optimizers())
        return Optimizer(getattr(optax, name))
    factory = import_object(name)
    if not callable(factory) or "learning_rate" not in inspect.signature(factory).parameters:
        raise InputError(
            f"The optimizer {name} must be a function that takes `learning_rate` and returns an "
            "optax optimiser, as optax.sgd does."
        )
    return Optimizer(factory)


def _optax_optimizers() -> list[str]:
    return [
        name
        for name, function in inspect.getmembers(optax, inspect.isfunction)
        if list(inspect.signature(function).parameters)[:1] == ["learning_rate"]
        and not name.startswith("scale_by")
    ]
