"""The optimiser that a config names."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import jax
import optax

from lidjax.errors import InputError, check_choice
from lidjax.models.methods import import_object
from lidjax.trainer.settings import Settings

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
        optimizer = _with_storable_keys(self.factory(**arguments))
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


def _with_storable_keys(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """The same optimiser, with any random key in its state as integers, as a checkpoint needs."""

    def as_stored(leaf: Any) -> Any:
        return jax.random.key_data(leaf) if _is_key(leaf) else leaf

    def as_used(stored: Any, like: Any) -> Any:
        if not _is_key(like):
            return stored
        return jax.random.wrap_key_data(stored, impl=jax.random.key_impl(like))

    def init(params: Any) -> Any:
        return jax.tree.map(as_stored, optimizer.init(params))

    def update(gradient: Any, state: Any, params: Any, **extra: Any) -> tuple[Any, Any]:
        state = jax.tree.map(as_used, state, optimizer.init(params))
        full_update = optax.with_extra_args_support(optimizer).update
        updates, state = full_update(gradient, state, params, **extra)
        return updates, jax.tree.map(as_stored, state)

    return optax.GradientTransformationExtraArgs(init, update)


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _optax_optimizers() -> list[str]:
    return [
        name
        for name, function in inspect.getmembers(optax, inspect.isfunction)
        if list(inspect.signature(function).parameters)[:1] == ["learning_rate"]
        and not name.startswith("scale_by")
    ]
