"""What a training run returns."""

import dataclasses
from typing import Any

import jax
from jaxtyping import Array, Bool, Float, Int, Shaped


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Result:
    """A finished run. The variables, the scores and the RLID are those of its best epoch.

    Attributes:
        variables: The model's flax variables, for `predict`.
        best_epoch: The best epoch on the validation nodes, counted from 1.
        epochs: How many epochs were run.
        val: The task's scores on the validation nodes, by name.
        test: The same on the test nodes.
        rlid: The harmonic RLID at k = 4, without dropout. It is sampled on a large graph.
        curves: A value for each epoch, and NaN where nothing was recorded. The keys are "loss",
            "val_loss", "rlid", "rlid_published", and "train_" and "val_" with the main score.
        diverged: The run ended because a loss or an output was not finite.
        collapsed: The model learned next to nothing, or lost what it had learned. Its score got
            less than a tenth of the way from a constant prediction's to a perfect one.
        at_cap: The best epoch is the last that `Settings.epochs` allows, so more might do better.
        inside: With `Settings.inside_every`, the "rlid", "rank" and "energy" of each hidden layer,
            as in `View`, but the rank of a layer of zeros is 0. "epochs" says after which epoch
            each row was measured. Once the run has stopped, that is 0, and the rows are NaN.

    >>> import jax, numpy as np
    >>> from lidjax import models, training
    >>> labels = np.arange(10) % 2
    >>> task = training.make_task(None, np.eye(2)[labels], labels)
    >>> split = training.random_split(labels, seed=0)
    >>> model = models.LogisticRegression(num_classes=2)
    >>> settings = training.Settings(epochs=200, stop_on="loss")
    >>> result = training.fit(model, task, split, jax.random.key(0), settings)
    >>> int(result.best_epoch), bool(result.at_cap), bool(result.collapsed)
    (200, True, False)
    """

    variables: Any
    best_epoch: Int[Array, ""]
    epochs: Int[Array, ""]
    val: dict[str, Float[Array, ""]]
    test: dict[str, Float[Array, ""]]
    rlid: Float[Array, ""]
    curves: dict[str, Float[Array, "epochs"]]
    diverged: Bool[Array, ""]
    collapsed: Bool[Array, ""] | bool = False
    at_cap: Bool[Array, ""] | bool = False
    inside: dict[str, Shaped[Array, "times ..."]] = dataclasses.field(default_factory=dict)
