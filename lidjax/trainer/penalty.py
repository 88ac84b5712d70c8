"""The RLID penalty in a training step, and its weight relative to the task's gradient."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from lidjax.errors import InputError
from lidjax.kernels.backend import is_traced
from lidjax.measures.penalty import rlid_penalty, unit_and_norm
from lidjax.models.output import Hidden
from lidjax.trainer.scores import Mask, Scalar
from lidjax.trainer.settings import Settings


def balance_gradients(task_gradient: Any, penalty_gradient: Any, weight: Any = 0.5) -> Any:
    """Adds a penalty's gradient to the task's, rescaled so that it cannot swamp it.

    For each weight matrix, or other parameter with two axes or more,

        g = g_task + weight × (‖g_task‖ / ‖g_penalty‖) × g_penalty

    With a weight below 1, g still points downhill for the task. The norms are those of each
    matrix, because Adam moves each at its own pace, however small its share of the whole gradient.
    Biases and other vectors get the task's gradient alone. Through them, the penalty would lower
    the dimension by switching units off.

    This is what `Settings(rlid_relative=True)` does, for use in your own optax loop. There the
    penalty is `rlid_penalty(h, even_gradient=True)`, with h computed without dropout.

    Args:
        task_gradient: A pytree, such as `jax.grad(loss)(params)`.
        penalty_gradient: A pytree of the same shape. Where a matrix is all zeros, nothing is added.
        weight: The ratio of the added gradient's norm to the task's.

    >>> import numpy as np
    >>> from lidjax import training
    >>> task, penalty = np.array([[4.0, 0.0]]), np.array([[0.0, 1024.0]])
    >>> training.balance_gradients(task, penalty, weight=0.5).tolist()
    [[4.0, 2.0]]
    """
    leaves = jax.tree.leaves(task_gradient)
    if leaves and all(jnp.ndim(leaf) < 2 for leaf in leaves):
        raise InputError(
            "A relative penalty acts on weight matrices, but no parameter has two axes. "
            "Give the parameters in their own shapes, and not as flat vectors."
        )

    def balanced(task: Array, penalty: Array) -> Array:
        if jnp.ndim(task) < 2:
            return task
        direction, _ = unit_and_norm(jnp.asarray(penalty, float))
        _, task_norm = unit_and_norm(jnp.asarray(task, float))
        return (task + weight * task_norm * direction).astype(jnp.result_type(task, 1.0))

    return jax.tree.map(balanced, task_gradient, penalty_gradient)


def with_relative_penalty(
    task_gradient: Any,
    represent: Callable[[Any], Hidden],
    params: Any,
    mask: Mask | None,
    key: PRNGKeyArray,
    settings: Settings,
) -> Any:
    """The task's gradient, balanced with that of the penalty of `represent(params)`.

    `represent` should not use dropout. Its noise fills every dimension, and the penalty would
    spend its share of the gradient on that.
    """

    def penalty(params: Any) -> Scalar:
        return _penalty(represent(params), mask, key, settings)

    def penalized() -> Any:
        return balance_gradients(task_gradient, jax.grad(penalty)(params), settings.rlid_weight)

    if not has_penalty(settings):
        return task_gradient
    return jax.lax.cond(in_any_run(settings.rlid_weight != 0), penalized, lambda: task_gradient)


def has_penalty(settings: Settings) -> bool:
    """False only if the weight is known to be 0, in which case no search is compiled."""
    return is_traced(settings.rlid_weight) or bool(settings.rlid_weight != 0)


def weighted_penalty(
    h: Hidden, mask: Mask | None, key: PRNGKeyArray, settings: Settings
) -> tuple[Scalar, Hidden]:
    """rlid_weight × the penalty, and its gradient with respect to `h`."""

    def penalty(h: Hidden) -> Scalar:
        return jnp.float32(settings.rlid_weight * _penalty(h, mask, key, settings))

    def no_penalty(h: Hidden) -> tuple[Scalar, Hidden]:
        return jnp.float32(0), jnp.zeros_like(h)

    if not has_penalty(settings):
        return no_penalty(h)
    is_needed = in_any_run(settings.rlid_weight != 0)
    return jax.lax.cond(is_needed, jax.value_and_grad(penalty), no_penalty, h)


def _penalty(h: Hidden, mask: Mask | None, key: PRNGKeyArray, settings: Settings) -> Scalar:
    return rlid_penalty(
        h,
        settings.rlid_k,
        mask=mask,
        form=settings.rlid_form,
        key=key,
        num_queries=settings.rlid_queries or None,
        even_gradient=settings.rlid_relative,
    )


@jax.custom_batching.custom_vmap
def in_any_run(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """`flag`, but under vmap, whether it is true for any run of the batch.

    A `cond` on a batched flag runs both branches. On this one it can still skip the costly one.
    """
    return flag


@in_any_run.def_vmap
def _any_in_batch(size: int, is_batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return in_any_run(flag.any()), False
