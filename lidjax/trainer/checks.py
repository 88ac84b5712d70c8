"""Checks that a model, a task and a split fit together, before any time is spent on training."""

import math
import warnings
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from lidjax.data.dataset import Split
from lidjax.data.splits import PARTS, as_mask, check_disjoint
from lidjax.errors import InputError
from lidjax.kernels.backend import is_traced
from lidjax.kernels.rows import checked_mask, refuse_masked_cells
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


def warn_of_unused_edge_features(model: nn.Module, task: Task) -> None:
    """A single column is more likely a weight, which counts only where it is asked for."""
    shape = getattr(task.graph and task.graph.graph.edges, "shape", ())
    if math.prod(shape[1:]) > 1 and not needs_of(model).edge_features:
        message = f"{type(model).__name__} cannot use edge features, and ignores them."
        warnings.warn(message, stacklevel=3)


def as_masks(split: Split, num_nodes: int) -> Split:
    """The split as NumPy or JAX masks. A part may be a torch tensor, and may list its nodes."""
    masks = []
    for name in PARTS:
        part = getattr(split, name)
        refuse_masked_cells(part, name)
        if not is_traced(part):
            part = as_mask(name, part, num_nodes)
        elif jnp.issubdtype(part.dtype, jnp.integer) and part.ndim == 1 and len(part) < num_nodes:
            part = jnp.zeros(num_nodes, bool).at[part].set(True)
        masks.append(checked_mask(part, num_nodes, name))
    return Split(*masks)


def checked_split(task: Task, split: Split, num_classes: int | None) -> Split:
    """The split as masks.

    Refuses parts that overlap or lack labels, and classes that the model has no output for.
    """
    split = as_masks(split, task.num_nodes)
    if is_traced(task.labels, split):
        return split
    check_disjoint(split)
    train, val = split.train, split.val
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
    return split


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
