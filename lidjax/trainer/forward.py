"""Calling a model on a task: its variables, its random streams, and what it sows."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.core import DenyList
from jaxtyping import PRNGKeyArray

from lidjax.data.dataset import Split
from lidjax.measures.scaling import SCALING
from lidjax.models.layers import full_precision
from lidjax.models.output import Output
from lidjax.trainer.checks import check_output
from lidjax.trainer.kinds import KINDS
from lidjax.trainer.targets import TARGETS, centered_predictions, target_statistics
from lidjax.trainer.task import Task, model_arguments, scaling_for

Variables = dict[str, Any]

# Everything that a module sows in this collection is added to the loss.
_LOSSES = "losses"


def init_variables(model: nn.Module, task: Task, split: Split, key: PRNGKeyArray) -> Variables:
    """New parameters, and the other collections that last from one step to the next."""
    arguments, keywords = model_arguments(model, task, split)
    variables = {"params": {}, **model.init(key, *arguments, train=False, **keywords)}
    variables.pop(_LOSSES, None)

    # `sow` appends to a collection at every call. That tells it from state such as batch_stats.
    collections = [name for name in variables if name != "params"]
    if collections:

        def call_again() -> Any:
            options: Any = {"train": False, "rngs": {"params": key}, "mutable": collections}
            return model.apply(variables, *arguments, **options, **keywords)[1]

        updated = jax.eval_shape(call_again)
        for name in collections:
            if not have_same_structure(updated[name], variables[name]):
                del variables[name]

    if (scaling := scaling_for(model, task)) is not None:
        variables[SCALING] = scaling
    if KINDS[task.kind].standardized:
        variables[TARGETS] = target_statistics(task, split.train)
    return variables


def have_same_structure(first: Any, second: Any) -> bool:
    structure: object = jax.tree.structure(first)
    return structure == jax.tree.structure(second)


def run_model(
    model: nn.Module,
    variables: Variables,
    task: Task,
    split: Split,
    *,
    dropout_key: PRNGKeyArray | None = None,
    keep_sown: bool = False,
) -> tuple[Output, Variables]:
    """The model's output, and the variables as the call left them.

    In regression the logits are in the labels' units, less their mean: see `targets`.

    Args:
        dropout_key: With a key, the model runs in training mode.
        keep_sown: Whether to collect all that the module sows, for the output's `sown`.
    """
    is_regression = KINDS[task.kind].standardized
    applied_by_trainer = {TARGETS: is_regression, SCALING: task.scaled_features is not None}
    own = {name: c for name, c in variables.items() if not applied_by_trainer.get(name)}
    train = dropout_key is not None
    # flax draws any stream that is not given from "params".
    rngs = {"params": jax.random.key(0)}
    if dropout_key is not None:
        rngs = {"dropout": dropout_key, "params": jax.random.fold_in(dropout_key, 1)}
    frozen = ["params", SCALING] if train else ["params", *own]
    if not keep_sown and "intermediates" not in own:
        frozen.append("intermediates")

    arguments, keywords = model_arguments(model, task, split)
    with full_precision():
        output, collections = model.apply(
            own, *arguments, train=train, rngs=rngs, mutable=DenyList(frozen), **keywords
        )
    check_output(output, model, task)

    sown = {name: c for name, c in collections.items() if name not in own}
    updated = {name: c for name, c in collections.items() if name in own}
    sown_losses = [jnp.sum(term) for term in jax.tree.leaves(sown.get(_LOSSES))]
    logits = output.logits
    if is_regression:
        logits = centered_predictions(logits, variables)
    output = dataclasses.replace(
        output,
        logits=logits,
        extra_loss=sum(sown_losses, start=output.extra_loss),
        sown=sown if keep_sown else {},
    )
    return output, {**variables, **updated}
