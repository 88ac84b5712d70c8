"""The RLID penalty in a training step, and its weight relative to the task's gradient."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, PRNGKeyArray

from lidjax.kernels.backend import is_traced
from lidjax.measures.penalty import rlid_penalty
from lidjax.models.output import Hidden
from lidjax.training.scores import Mask, Scalar
from lidjax.training.settings import Settings


def balance_gradients(task_gradient: Any, penalty_gradient: Any, weight: Any = 1.0) -> Any:
    """Adds a penalty's gradient to the task's, rescaled so that it cannot swamp it.

        g = g_task + weight × (‖g_task‖ / ‖g_penalty‖) × g_penalty

    The norms are over all parameters. With a weight below 1, g still points downhill for the task.
    This is what `Settings(rlid_relative=True)` does, for use in your own optax loop.

    Args:
        task_gradient: A pytree, such as `jax.grad(loss)(params)`.
        penalty_gradient: A pytree of the same shape. If it is all zeros, nothing is added.
        weight: The ratio of the added gradient's norm to the task's.

    >>> import numpy as np
    >>> from lidjax import training
    >>> task, penalty = np.array([4.0, 0.0]), np.array([0.0, 1024.0])
    >>> training.balance_gradients(task, penalty, weight=0.5).tolist()
    [4.0, 2.0]
    """
    factor = weight * norm_ratio(task_gradient, penalty_gradient)
    return optax.tree.add(task_gradient, optax.tree.scale(factor, penalty_gradient))


def norm_ratio(task_gradient: Any, penalty_gradient: Any) -> Scalar:
    """‖g_task‖ / ‖g_penalty‖, and 0 if the penalty has no gradient."""
    task_norm, penalty_norm = _norm(task_gradient), _norm(penalty_gradient)
    return jnp.where(penalty_norm > 0, task_norm / penalty_norm, 0)


def _norm(tree: Any) -> Scalar:
    """The Euclidean norm. Near ties the penalty's gradient is too large to square directly."""
    leaves = [jnp.asarray(leaf, float) for leaf in jax.tree.leaves(tree)]
    largest = jnp.max(jnp.array([abs(leaf).max(initial=0) for leaf in leaves]), initial=0)
    scale = jnp.where(largest > 0, largest, 1)
    return scale * jnp.sqrt(sum(jnp.square(leaf / scale).sum() for leaf in leaves))


def has_penalty(settings: Settings) -> bool:
    """False only if the weight is known to be 0, in which case no search is compiled."""
    return is_traced(settings.rlid_weight) or bool(settings.rlid_weight != 0)


def weighted_penalty(
    h: Hidden, mask: Mask | None, key: PRNGKeyArray, settings: Settings
) -> tuple[Scalar, Hidden]:
    """rlid_weight × the penalty, and its gradient with respect to `h`."""

    def penalty(h: Hidden) -> Scalar:
        value = rlid_penalty(
            h,
            settings.rlid_k,
            mask=mask,
            form=settings.rlid_form,
            key=key,
            num_queries=settings.rlid_queries or None,
        )
        return jnp.float32(settings.rlid_weight * value)

    def no_penalty(h: Hidden) -> tuple[Scalar, Hidden]:
        return jnp.float32(0), jnp.zeros_like(h)

    if not has_penalty(settings):
        return no_penalty(h)
    is_needed = in_any_run(settings.rlid_weight != 0)
    return jax.lax.cond(is_needed, jax.value_and_grad(penalty), no_penalty, h)


@jax.custom_batching.custom_vmap
def in_any_run(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """`flag`, but under vmap, whether it is true for any run of the batch.

    A `cond` on a batched flag runs both branches. On this one it can still skip the costly one.
    """
    return flag


@in_any_run.def_vmap
def _any_in_batch(size: int, is_batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return in_any_run(flag.any()), False
