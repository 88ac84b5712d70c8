"""Calls a user's NNX module from linen. Only those who use NNX import this file."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
from flax import nnx
from jaxtyping import PRNGKeyArray

from lidjax.models.output import Output

# Unless told otherwise, flax 0.11 keeps only the shapes of a module's own arrays.
_EAGER_INIT: Any = {"abstract_init": False} if hasattr(nnx.bridge.ToLinen, "abstract_init") else {}


def as_linen(
    module_class: type, arguments: dict[str, Any], key: PRNGKeyArray | None, train: bool
) -> tuple[nn.Module, Callable[..., Output]]:
    """A linen module that holds the NNX module's variables, and the `nnx_method` to call it with.

    Args:
        module_class: The NNX class.
        arguments: For its constructor.
        key: For the constructor's `rngs`, or None if it takes none.
        train: Whether dropout and batch norm are in training mode.
    """
    if key is not None:
        arguments = {**arguments, "rngs": nnx.Rngs(key)}
    module = module_class(**arguments)
    random_state = nnx.to_pure_dict(nnx.state(module, nnx.RngState))
    bridge = nnx.bridge.ToLinen(lambda: module, skip_rng=True, metadata_fn=None, **_EAGER_INIT)
    return bridge, functools.partial(_call_in_mode, train, random_state)


def _call_in_mode(
    train: bool, random_state: dict[str, Any], module: Any, /, *arguments: Any, **keywords: Any
) -> Output:
    """Calls an NNX module, after switching its dropout and batch norm as NNX users expect."""
    nnx.update(module, random_state)  # flax 0.11 resets it, and so would repeat one dropout mask.
    if train:
        module.train()
    else:
        module.eval()
    return module(*arguments, **keywords)
