"""One epoch of optimisation, with the RLID penalty inside it."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lidjax.data.dataset import Split
from lidjax.kernels.backend import is_traced
from lidjax.measures.penalty import rlid_penalty
from lidjax.models.base import Model
from lidjax.training.batches import batch_around, shuffled_batches
from lidjax.training.scores import cross_entropy
from lidjax.training.settings import Settings
from lidjax.training.task import Task, model_arguments

_ADAM = optax.scale_by_adam()


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    variables: Any  # The model's flax variables: "params", and any other collections.
    optimizer: Any
    key: PRNGKeyArray
    epoch: Int[Array, ""]  # Epochs done.
    loss: Float[Array, ""]  # Of the last epoch, with dropout and the penalty.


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
    """One epoch of Adam on cross-entropy + rlid_weight × rlid_penalty(representation).

    That is one update on the whole graph or, with a `batch_size`, one for each mini-batch.
    """
    settings, key = settings or Settings(), jax.random.fold_in(state.key, state.epoch)
    if settings.batch_size:
        state = _update_by_batches(model, state, task, split, settings, key)
    else:
        state = _update(model, state, task, split, settings, key, roots=None)
    return dataclasses.replace(state, epoch=state.epoch + 1)


def _update_by_batches(
    model: nn.Module, state: State, task: Task, split: Split, settings: Settings, key: PRNGKeyArray
) -> State:
    order_key, key = jax.random.split(key)
    batches, real = shuffled_batches(jnp.asarray(split.train), settings, order_key)

    def one_batch(index: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        sample_key, update_key = jax.random.split(jax.random.fold_in(key, index))
        batch = batch_around(batches[index], model, task, split, settings, sample_key)
        state = _update(model, carry[0], *batch, settings, update_key, roots=real[index])
        return state, carry[1] + state.loss * real[index].sum()

    state, total = jax.lax.fori_loop(0, real[:, 0].sum(), one_batch, (state, jnp.float32(0)))
    return dataclasses.replace(state, loss=total / real.sum())


def _update(
    model: nn.Module,
    state: State,
    task: Task,
    split: Split,
    settings: Settings,
    key: PRNGKeyArray,
    roots: Bool[Array, "batch"] | None,
) -> State:
    """In a mini-batch, only the first nodes count, and of those only the ones in `roots`."""
    dropout_key, penalty_key = jax.random.split(key)
    scored = split.train if roots is None else roots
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
        count = len(scored)
        loss = cross_entropy(output.logits[:count], task.labels[:count], scored)
        return (loss, output.representation[:count]), updated

    params = state.variables["params"]
    linearized: Any = jax.vjp(forward, params, has_aux=True)
    (loss, h), backward, updated = linearized
    penalty, penalty_grad = _weighted_penalty(h, roots, penalty_key, settings)
    (grads,) = backward((jnp.ones_like(loss), penalty_grad))
    rates, decays = {}, {}
    if isinstance(model, Model):
        rates, decays = model.rate_factors(), model.decay_factors()
    grads = optax.tree.add(grads, _scaled(params, settings.weight_decay, decays))
    directions, optimizer = _ADAM.update(grads, state.optimizer)
    steps = _scaled(directions, -settings.learning_rate, rates)
    variables = {**state.variables, **updated, "params": optax.apply_updates(params, steps)}
    return State(variables, optimizer, state.key, state.epoch, jnp.float32(loss + penalty))


def _scaled(params: Any, scale: float, factors: dict[str, float]) -> Any:
    return {n: optax.tree.scale(scale * factors.get(n, 1), tree) for n, tree in params.items()}


def _weighted_penalty(
    h: Array, mask: Array | None, key: PRNGKeyArray, settings: Settings
) -> tuple[Array, Array]:
    """The penalty and its gradient. The search runs only if some run gives it a weight."""
    weight, queries = settings.rlid_weight, settings.rlid_queries or None

    def penalty(h: Array) -> Array:
        form, k = settings.rlid_form, settings.rlid_k
        value = rlid_penalty(h, k, mask=mask, form=form, key=key, num_queries=queries)
        return jnp.float32(weight * value)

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
