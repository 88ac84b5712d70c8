"""Training, by us and by PyTorch Geometric. An epoch is a step and an evaluation."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

import lidjax
from lidjax.experiments.benchmarks.device import ON_GPU, TORCH_DEVICE
from lidjax.experiments.benchmarks.timing import Call

EPOCHS_A_CALL = 100 if ON_GPU else 10
# At twice this, GAT's accuracy on Computers swings so widely at first that right answers differ.
_TIMED_LEARNING_RATE = 0.005
_SEEDS = 10
# Both libraries train the same narrow models for the comparison of accuracy.
_ACCURACY_WIDTH, _ACCURACY_EPOCHS = 16, 100


def _our_recipe(method: str, dataset: str, hidden: int = 64) -> Any:
    from lidjax.configs import classic
    from lidjax.runs.train import recipe

    fields = {"name": method, "hidden": hidden} | (
        {"heads": hidden // 8} if method == "gat" else {}
    )
    return recipe.build(
        lidjax.load(dataset), {"scaling": "none"}, fields | classic.model_fields(method)
    )


def our_epochs(method: str, rlid_weight: float, dataset: str) -> Call:
    from lidjax.configs import classic
    from lidjax.trainer import loop
    from lidjax.training import random_split

    made = _our_recipe(method, dataset)
    split = jax.device_put(random_split(made.dataset.labels, 0))
    settings = classic.settings(
        learning_rate=_TIMED_LEARNING_RATE, rlid_weight=rlid_weight, epochs=EPOCHS_A_CALL
    )
    start = jax.jit(functools.partial(loop.start, made.model, settings=settings))
    advance = jax.jit(
        functools.partial(loop.advance, made.model, settings=settings, until=EPOCHS_A_CALL)
    )
    progress = start(made.task, split, jax.random.key(0))
    return lambda: advance(made.task, split, progress).best_score


def pyg_epochs(method: str, rlid_weight: float, edges: str, features: str, dataset: str) -> Call:
    trainer, masks = pyg_trainer(method, edges, features, dataset)
    return lambda: trainer.fit(0, masks, EPOCHS_A_CALL, rlid_weight, _TIMED_LEARNING_RATE)[0]


def pyg_trainer(method: str, edges: str, features: str, dataset: str) -> tuple[Any, np.ndarray]:
    """PyG's trainer in one layout, and the masks of the first split."""
    from lidjax.experiments.benchmarks import pyg

    data = lidjax.load(dataset)
    trainer = pyg.Trainer(method, *pyg_inputs(data), TORCH_DEVICE, edges=edges, layout=features)
    return trainer, split_masks(data.labels, 0)


def our_seeds(vmapped: bool, dataset: str) -> Call:
    from lidjax.configs import classic
    from lidjax.training import fit, random_split

    made, keys = _our_recipe("gcn", dataset), jax.random.split(jax.random.key(0), _SEEDS)
    split = random_split(made.dataset.labels, 0)

    def one(task: Any, key: jax.Array) -> jax.Array:
        return fit(made.model, task, split, key, classic.settings(epochs=20)).test["accuracy"]

    together, alone = jax.jit(jax.vmap(one, (None, 0))), jax.jit(one)
    return lambda: together(made.task, keys) if vmapped else [alone(made.task, k) for k in keys]


def our_accuracies(method: str, dataset: str) -> Call:
    from lidjax.configs import classic
    from lidjax.training import fit, random_split

    made = _our_recipe(method, dataset, _ACCURACY_WIDTH)

    @jax.jit
    def one(task: Any, split: lidjax.Split, key: jax.Array) -> jax.Array:
        return fit(made.model, task, split, key, classic.settings(epochs=_ACCURACY_EPOCHS)).test[
            "accuracy"
        ]

    splits = [random_split(made.dataset.labels, seed) for seed in range(_SEEDS)]
    return lambda: [one(made.task, split, jax.random.key(s)) for s, split in enumerate(splits)]


def pyg_accuracies(method: str, dataset: str) -> Call:
    from lidjax.experiments.benchmarks import pyg

    data = lidjax.load(dataset)
    trainer = pyg.Trainer(method, *pyg_inputs(data), TORCH_DEVICE, hidden=_ACCURACY_WIDTH)
    return lambda: [
        trainer.fit(s, split_masks(data.labels, s), _ACCURACY_EPOCHS)[1] for s in range(_SEEDS)
    ]


def split_masks(labels: Any, seed: int) -> np.ndarray:
    from lidjax.data.splits import random_split

    return np.array(dataclasses.astuple(random_split(labels, seed)))


def pyg_inputs(data: Any) -> tuple[Any, Any, Any]:
    return (data.graph.senders, data.graph.receivers), data.features, data.labels
