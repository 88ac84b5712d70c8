"""One optimisation step, with the RLID penalty inside it."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lidjax.data.dataset import Split
from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.backend import is_traced
from lidjax.measures.penalty import FORMS, rlid_penalty
from lidjax.models.base import Model
from lidjax.training.scores import SCORES, cross_entropy
from lidjax.training.task import Task, model_arguments

_MOST_EPOCHS = 1_000_000  # The curves are set aside at the start.
_ADAM = optax.scale_by_adam()


def _static(default: Any) -> Any:
    return dataclasses.field(default=default, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The first three may be traced, so that a sweep over them compiles once."""

    learning_rate: float = 0.01  # Of Adam.
    weight_decay: float = 5e-4  # L2: this times a parameter is added to its gradient.
    rlid_weight: float = 0.0
    epochs: int = _static(200)
    patience: int = _static(100)  # Stop so many epochs after the best one; 0 never stops.
    score: str = _static("accuracy")  # What, on the validation nodes, makes an epoch the best.
    stop_on: str = _static("score")  # Or "loss", which is steadier on few validation nodes.
    rlid_form: str = _static("harmonic")
    rlid_k: int = _static(4)  # Of the penalty. Reported RLIDs are harmonic, at k = 4.
    rlid_queries: int = _static(512)  # Nodes that the penalty and the RLID curve sample; 0 is all.
    rlid_every: int = _static(0)  # Record RLID every so many epochs; 0 never does.


def check_settings(settings: Settings) -> None:
    check_count("epochs", settings.epochs, most=_MOST_EPOCHS)
    for name in ("patience", "rlid_queries", "rlid_every"):
        check_count(name, getattr(settings, name), least=0)
    check_count("rlid_k", settings.rlid_k)
    check_choice("score", settings.score, SCORES)
    check_choice("stop_on", settings.stop_on, ("score", "loss"))
    check_choice("rlid_form", settings.rlid_form, FORMS)
    for name in ("learning_rate", "weight_decay"):
        value = getattr(settings, name)
        if not is_traced(value) and not value >= 0:
            raise InputError(f"{name} must be 0 or more, but is {value}.")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    variables: Any  # The model's flax variables: "params", and any other collections.
    optimizer: Any
    key: PRNGKeyArray
    epoch: Int[Array, ""]  # Steps taken.
    loss: Float[Array, ""]  # Of the last step, with dropout and the penalty.


def init(model: nn.Module, task: Task, split: Split, key: PRNGKeyArray) -> State:
    """New parameters, and an optimiser that has taken no step."""
    init_key, key = jax.random.split(key)
    arguments, keywords = model_arguments(model, task, split)
    variables = {"params": {}, **model.init(init_key, *arguments, train=False, **keywords)}
    optimizer = _ADAM.init(variables["params"])
    return State(variables, optimizer, key, jnp.int32(0), jnp.float32(jnp.nan))


def step(
    model: nn.Module, state: State, task: Task, split: Split, settings: Settings | None = None
) -> State:
    """One full-batch step of Adam on cross-entropy + rlid_weight × rlid_penalty(representation)."""
    settings = settings or Settings()
    dropout_key, penalty_key = jax.random.split(jax.random.fold_in(state.key, state.epoch))
    arguments, keywords = model_arguments(model, task, split)
    collections = [name for name in state.variables if name != "params"]

    def forward(params: Any) -> Any:
        output, updated = model.apply(
            {**state.variables, "params": params},
            *arguments,
            train=True,
            rngs={"dropout": dropout_key},
            mutable=collections,
            **keywords,
        )
        loss = cross_entropy(output.logits, task.labels, split.train)
        return (loss, output.representation), updated

    params = state.variables["params"]
    linearized: Any = jax.vjp(forward, params, has_aux=True)
    (loss, h), backward, updated = linearized
    penalty, penalty_grad = _weighted_penalty(h, penalty_key, settings)
    (grads,) = backward((jnp.ones_like(loss), penalty_grad))
    rates, decays = {}, {}
    if isinstance(model, Model):
        rates, decays = model.rate_factors(), model.decay_factors()
    grads = optax.tree.add(grads, _scaled(params, settings.weight_decay, decays))
    directions, optimizer = _ADAM.update(grads, state.optimizer)
    steps = _scaled(directions, -settings.learning_rate, rates)
    variables = {**state.variables, **updated, "params": optax.apply_updates(params, steps)}
    return State(variables, optimizer, state.key, state.epoch + 1, jnp.float32(loss + penalty))


def _scaled(params: Any, scale: float, factors: dict[str, float]) -> Any:
    return {n: optax.tree.scale(scale * factors.get(n, 1), tree) for n, tree in params.items()}


def _weighted_penalty(h: Array, key: PRNGKeyArray, settings: Settings) -> tuple[Array, Array]:
    """The penalty and its gradient. The search runs only if some run gives it a weight."""
    weight, queries = settings.rlid_weight, settings.rlid_queries or None

    def penalty(h: Array) -> Array:
        form, k = settings.rlid_form, settings.rlid_k
        return jnp.float32(weight * rlid_penalty(h, k, form=form, key=key, num_queries=queries))

    def nothing(h: Array) -> tuple[Array, Array]:
        return jnp.float32(0), jnp.zeros_like(h)

    if not is_traced(weight) and weight == 0:
        return nothing(h)
    return jax.lax.cond(in_any_run(weight != 0), jax.value_and_grad(penalty), nothing, h)


@jax.custom_batching.custom_vmap
def in_any_run(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """`flag`, but under vmap one value for the whole batch, so that a `cond` on it can skip."""
    return flag


@in_any_run.def_vmap
def _any_of_batch(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return in_any_run(flag.any()), False
