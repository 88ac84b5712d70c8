"""Checks that a model, a task and a split fit together, before any time is spent on training."""

from typing import Any

import flax.linen as nn
import numpy as np

from lidjax.data.arrays import from_torch
from lidjax.data.dataset import Split
from lidjax.errors import InputError
from lidjax.kernels.backend import is_traced
from lidjax.kernels.rows import checked_mask
from lidjax.models.base import needs_of
from lidjax.models.edges import listed_weights
from lidjax.models.output import Output
from lidjax.models.wrapped import Wrapped
from lidjax.trainer.kinds import KINDS
from lidjax.trainer.task import Task


def check_model(model: Any, task: Task) -> None:
    """Refuses a model whose needs the task does not meet."""
    if not isinstance(model, nn.Module):
        given = "a class" if isinstance(model, type) else f"a {type(model).__name__} object"
        raise InputError(
            f"The model must be an instance of a flax.linen module, but is {given}. For an NNX "
            "module, pass lidjax.models.wrap(YourClass, num_classes=...)."
        )
    needs = needs_of(model)
    if needs.graph and task.graph is None:
        raise InputError(f"{type(model).__name__} needs a graph. Give one to make_task.")
    if needs.classification_only and task.kind != "classification":
        raise InputError(f"The task's kind is {task.kind}. {needs.classification_only}")
    if needs.weighted and task.graph is not None:
        listed_weights(task.graph)


def checked_split(task: Task, split: Split, num_classes: int | None) -> Split:
    """The split as NumPy or JAX masks.

    Refuses parts that overlap or lack labels, and classes that the model has no output for.
    """
    names = ("train", "val", "test")
    masks = [checked_mask(from_torch(getattr(split, name)), task.num_nodes, name) for name in names]
    if is_traced(task.labels, masks):
        return Split(*masks)
    train, val, test = np.asarray(masks)
    is_shared = (train & val) | (train & test) | (val & test)
    if is_shared.any():
        raise InputError(
            f"Node {is_shared.argmax()} is in two parts of the split. Keep them apart."
        )
    labels = np.asarray(task.labels)
    is_usable = KINDS[task.kind].is_labelled(labels) | (task.kind == "unlabelled")
    if not (train & is_usable).any() or not (val & is_usable).any():
        raise InputError("The split's train and val parts must each hold a labelled node.")
    if task.kind == "classification" and num_classes is not None:
        largest = labels[train | val].max()
        if largest >= num_classes:
            raise InputError(
                f"The labels reach {largest}, but the model has {num_classes} classes. "
                f"Set num_classes to {largest + 1}."
            )
    return Split(*masks)


def check_output(output: Any, model: nn.Module, task: Task) -> None:
    """Refuses an output whose shapes would fail later, or worse, would broadcast."""
    name = (model.module if isinstance(model, Wrapped) else type(model)).__name__
    if not isinstance(output, Output):
        raise InputError(
            f"{name} returned a {type(output).__name__}. "
            "Return lidjax.models.Output(logits, representation)."
        )
    shapes = np.shape(output.logits), np.shape(output.representation)
    if any(len(shape) != 2 for shape in shapes) or len(output.logits) != task.num_nodes:
        raise InputError(
            f"{name} must return logits and a representation of shape [nodes, columns], with "
            f"{task.num_nodes} nodes, but their shapes are {shapes[0]} and {shapes[1]}."
        )
    if task.labels.ndim == 2 and output.logits.shape[1] != task.labels.shape[1]:
        raise InputError(
            f"{name} has {output.logits.shape[1]} outputs, but the labels have "
            f"{task.labels.shape[1]} columns. Set num_classes to {task.labels.shape[1]}."
        )
    check_scalar(output.extra_loss, f"The extra_loss of {name}")


def check_scalar(value: Any, what: str) -> None:
    if value is None or np.shape(value) != ():
        found = "is None" if value is None else f"has shape {np.shape(value)}"
        raise InputError(f"{what} must be a single number, but {found}. Return a mean or a sum.")
