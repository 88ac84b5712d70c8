"""The loss of a task: the default of its kind, or the user's own."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp

from lidjax.errors import InputError
from lidjax.models.output import Output
from lidjax.trainer.checks import check_scalar
from lidjax.trainer.forward import Variables
from lidjax.trainer.kinds import KINDS
from lidjax.trainer.scores import Mask, Scalar
from lidjax.trainer.targets import TARGETS, centered_labels, with_mean
from lidjax.trainer.task import Task, labels_within

Loss = Callable[[Output, Task, Mask], Scalar]


def task_loss(
    loss: Loss | None, output: Output, task: Task, mask: Mask, variables: Variables
) -> Scalar:
    """The loss over the nodes of the mask, without `extra_loss` or the RLID penalty.

    In a mini-batch the mask is shorter than the task. It then covers the first nodes.
    """
    if loss is not None:
        return _own_loss(loss, with_mean(output, task, variables), task, mask)
    kind = KINDS[task.kind]
    if kind.loss is None:
        raise InputError("The task has no labels, so it has no default loss. Pass `loss=`.")
    logits, labels = output.logits[: len(mask)], centered_labels(task, variables)[: len(mask)]
    if kind.standardized:  # So that one learning rate and weight decay suit labels in any unit.
        scale = variables[TARGETS]["scale"]
        logits, labels = logits / scale, labels / scale
    return kind.loss(logits, labels, mask)


def _own_loss(loss: Loss, output: Output, task: Task, mask: Mask) -> Scalar:
    """Calls the user's function on a task that holds no label from outside the mask."""
    kind = KINDS[task.kind]
    mask = jnp.pad(mask, (0, task.num_nodes - len(mask)))
    if task.kind != "unlabelled":
        mask &= kind.is_labelled(task.labels)
    # A NaN label would turn the gradient into NaN, even where the loss masks it out.
    hidden_value = 0 if kind.standardized else kind.unknown
    labels = labels_within(task, mask, hidden_value)
    visible = dataclasses.replace(task, labels=labels, label_remainders=None)
    value = loss(output, visible, mask)
    check_scalar(value, "The result of `loss`")
    return jnp.asarray(value, float)
