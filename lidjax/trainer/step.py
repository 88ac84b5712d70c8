"""One epoch of optimisation."""

import dataclasses
from typing import Any, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from lidjax.data.dataset import Split
from lidjax.errors import InputError
from lidjax.models.base import Model
from lidjax.models.output import Hidden
from lidjax.trainer.batches import batch_around, shuffled_batches
from lidjax.trainer.checks import as_masks, check_model
from lidjax.trainer.forward import Variables, have_same_structure, init_variables, run_model
from lidjax.trainer.losses import Loss, task_loss
from lidjax.trainer.penalty import weighted_penalty, with_relative_penalty
from lidjax.trainer.scores import Scalar
from lidjax.trainer.settings import Settings, check_settings
from lidjax.trainer.task import Task

Optimizer: TypeAlias = optax.GradientTransformation

# The default optimiser is this, between weight decay and the learning rate, which have no state.
_ADAM = optax.scale_by_adam()


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    """A model in training, as `init` makes it and `step` advances it.

    Attributes:
        variables: The model's flax variables: "params", and any other collections.
        optimizer: The optimiser's state.
        key: Each epoch's randomness is derived from this key and the epoch's number.
        epoch: The number of epochs done.
        loss: The last epoch's training loss, with dropout, `extra_loss` and the penalty, unless
            that is relative.

    >>> import jax, numpy as np
    >>> from lidjax import models, training
    >>> task = training.make_task(None, np.eye(6), [0, 1, 0, 1, 0, 1])
    >>> split = training.random_split(task.labels, seed=0)
    >>> model = models.LogisticRegression(num_classes=2)
    >>> state = training.init(model, task, split, jax.random.key(0))
    >>> state.variables["params"]["head"]["kernel"].shape
    (6, 2)
    """

    variables: Any
    optimizer: Any
    key: PRNGKeyArray
    epoch: Int[Array, ""]
    loss: Scalar


def init(
    model: nn.Module,
    task: Task,
    split: Split,
    key: PRNGKeyArray,
    *,
    optimizer: Optimizer | None = None,
) -> State:
    """New parameters, and an optimiser that has taken no step.

    Args:
        model: A built-in model, or your own flax module.
        task: From `make_task`.
        split: The training, validation and test nodes, as masks or indices.
        key: Decides the initial parameters, and all the randomness of training.
        optimizer: Any optax optimiser, in place of Adam. Give `step` the same one.

    >>> import jax, numpy as np
    >>> from lidjax import models, training
    >>> task = training.make_task(None, np.eye(6), [0, 1, 0, 1, 0, 1])
    >>> split = training.random_split(task.labels, seed=0)
    >>> model = models.LogisticRegression(num_classes=2)
    >>> int(training.init(model, task, split, jax.random.key(0)).epoch)
    0
    """
    check_model(model, task)
    _check_optimizer(optimizer)
    init_key, training_key = jax.random.split(key)
    variables = init_variables(model, task, as_masks(split, task.num_nodes), init_key)
    optimizer_state = (optimizer or _ADAM).init(variables["params"])
    return State(variables, optimizer_state, training_key, jnp.int32(0), jnp.float32(jnp.nan))


def step(
    model: nn.Module,
    state: State,
    task: Task,
    split: Split,
    settings: Settings | None = None,
    *,
    optimizer: Optimizer | None = None,
    loss: Loss | None = None,
) -> State:
    """Trains for one epoch, which is one update, or with a `batch_size` one for each mini-batch.

    It minimises

        loss(output, task, split.train) + output.extra_loss + rlid_weight × rlid_penalty(h)

    where h is the output's representation. It is pure, and is meant to be wrapped in `jax.jit`.

    Args:
        model, task, split: As in `init`.
        state: From `init`, or from the last `step`.
        settings: The default is `Settings()`.
        optimizer: The one that `init` got.
        loss: As in `fit`.

    >>> import jax, numpy as np
    >>> from lidjax import models, training
    >>> task = training.make_task(None, np.eye(6), [0, 1, 0, 1, 0, 1])
    >>> split = training.random_split(task.labels, seed=0)
    >>> model = models.LogisticRegression(num_classes=2)
    >>> one_epoch = jax.jit(lambda state: training.step(model, state, task, split))
    >>> first = one_epoch(training.init(model, task, split, jax.random.key(0)))
    >>> bool(one_epoch(first).loss < first.loss)
    True
    """
    settings = settings or Settings()
    check_settings(settings)
    check_model(model, task)
    _check_optimizer(optimizer)
    _check_same_optimizer(state, optimizer)
    split = as_masks(split, task.num_nodes)
    trainer = _Trainer(model, settings, optimizer, loss)
    key = jax.random.fold_in(state.key, state.epoch)
    if settings.batch_size:
        state = trainer.update_on_each_batch(state, task, split, key)
    else:
        state = trainer.update(state, task, split, key)
    return dataclasses.replace(state, epoch=state.epoch + 1)


@dataclasses.dataclass(frozen=True)
class _Trainer:
    """What stays the same from one update to the next."""

    model: nn.Module
    settings: Settings
    optimizer: Optimizer | None
    loss: Loss | None

    def update_on_each_batch(
        self, state: State, task: Task, split: Split, key: PRNGKeyArray
    ) -> State:
        order_key, batches_key = jax.random.split(key)
        batches, masks = shuffled_batches(jnp.asarray(split.train), self.settings, order_key)

        def one_batch(index: Array, carry: tuple[State, Scalar]) -> tuple[State, Scalar]:
            state, total_loss = carry
            sample_key, update_key = jax.random.split(jax.random.fold_in(batches_key, index))
            roots, is_real = batches[index], masks[index]
            if self.settings.fanout:
                only_roots = self.loss is None  # A user's loss may read any node of the batch.
                batch = batch_around(
                    roots, self.model, task, split, self.settings, sample_key, only_roots=only_roots
                )
                state = self.update(state, *batch, update_key, batch_mask=is_real)
            else:
                is_root = jnp.zeros(task.num_nodes, bool).at[roots].max(is_real)
                state = self.update(state, task, split, update_key, batch_mask=is_root)
            return state, total_loss + state.loss * is_real.sum()

        num_batches = masks[:, 0].sum()  # The rest are all padding.
        state, total_loss = jax.lax.fori_loop(0, num_batches, one_batch, (state, jnp.float32(0)))
        return dataclasses.replace(state, loss=total_loss / masks.sum())

    def update(
        self,
        state: State,
        task: Task,
        split: Split,
        key: PRNGKeyArray,
        batch_mask: Bool[Array, "batch"] | None = None,
    ) -> State:
        """One update. `batch_mask` marks a mini-batch's own nodes, among the task's first ones."""
        dropout_key, penalty_key = jax.random.split(key)
        mask = split.train if batch_mask is None else batch_mask

        def forward(params: Any) -> tuple[tuple[Scalar, Hidden], Variables]:
            output, variables = run_model(
                self.model,
                {**state.variables, "params": params},
                task,
                split,
                dropout_key=dropout_key,
                keep_sown=self.loss is not None,
            )
            loss = task_loss(self.loss, output, task, mask, variables) + output.extra_loss
            return (loss, output.representation[: len(mask)]), variables

        params = state.variables["params"]
        linearized: Any = jax.vjp(forward, params, has_aux=True)
        (loss, h), backward, variables = linearized
        # A relative penalty changes the gradient, and is no term of the loss.
        in_loss = self.settings
        if self.settings.rlid_relative:
            in_loss = dataclasses.replace(self.settings, rlid_weight=0.0)
        penalty, h_gradient = weighted_penalty(h, batch_mask, penalty_key, in_loss)
        (gradient,) = backward((jnp.ones_like(loss), h_gradient))
        total_loss = jnp.float32(loss + penalty)

        def without_dropout(params: Any) -> Hidden:
            output, _ = run_model(self.model, {**state.variables, "params": params}, task, split)
            return output.representation[: len(mask)]

        if self.settings.rlid_relative:
            gradient = with_relative_penalty(
                gradient, without_dropout, params, batch_mask, penalty_key, self.settings
            )

        def total_loss_at(params: Any) -> Scalar:
            """For an optimiser with a line search."""
            (loss, h), _ = forward(params)
            penalty, _ = weighted_penalty(h, batch_mask, penalty_key, in_loss)
            return jnp.float32(loss + penalty)

        if self.optimizer is None:
            updates, optimizer_state = self._adam(gradient, state.optimizer, params)
        else:
            updates, optimizer_state = optax.with_extra_args_support(self.optimizer).update(
                gradient,
                state.optimizer,
                params,
                value=total_loss,
                grad=gradient,
                value_fn=total_loss_at,
            )
            updates = _scaled(updates, 1, self._rate_factors())
        variables = {**variables, "params": optax.apply_updates(params, updates)}
        return State(variables, optimizer_state, state.key, state.epoch, total_loss)

    def _adam(self, gradient: Any, optimizer_state: Any, params: Any) -> tuple[Any, Any]:
        """Adam, with L2 weight decay added to the gradient."""
        decay_factors = self.model.decay_factors() if isinstance(self.model, Model) else {}
        decay = _scaled(params, self.settings.weight_decay, decay_factors)
        directions, optimizer_state = _ADAM.update(optax.tree.add(gradient, decay), optimizer_state)
        updates = _scaled(directions, -self.settings.learning_rate, self._rate_factors())
        return updates, optimizer_state

    def _rate_factors(self) -> dict[str, float]:
        return self.model.rate_factors() if isinstance(self.model, Model) else {}


def _scaled(params: Any, scale: float, factors: dict[str, float]) -> Any:
    """Each top-level entry times `scale`, and times its own factor if it has one."""
    return {
        name: optax.tree.scale(scale * factors.get(name, 1), tree) for name, tree in params.items()
    }


def _check_optimizer(optimizer: Any) -> None:
    if optimizer is not None and not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise InputError(
            f"optimizer must be an optax optimiser, such as optax.adamw(0.01), not {optimizer!r}."
        )


def _check_same_optimizer(state: State, optimizer: Optimizer | None) -> None:
    expected = jax.eval_shape((optimizer or _ADAM).init, state.variables["params"])
    if not have_same_structure(expected, state.optimizer):
        raise InputError(
            "The state was made for another optimiser. Pass the same `optimizer` to init and step."
        )
