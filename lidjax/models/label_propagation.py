"""Label propagation (Zhu & Ghahramani, 2002), a baseline that sees only the edges."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from lidjax.errors import check_count
from lidjax.kernels.per_device import varying_like
from lidjax.models.base import Model
from lidjax.models.edges import degrees, one_if_zero
from lidjax.models.needs import Needs
from lidjax.models.output import Hidden, Output


class LabelPropagation(Model, kw_only=True):
    """Spreads the known labels along the edges (Zhu & Ghahramani, 2002). Each step is

        Y' = clip(alpha D^-½ A D^-½ Y + (1 - alpha) Y_0, 0, 1)

    where Y_0 is one-hot where `labels` is not -1. The last Y is both the logits and the
    representation. There are no parameters.

    Attributes:
        num_classes: The number of classes.
        steps: The number of steps.
        alpha: The share of a node's scores that comes from its neighbours.
        directed: Spread labels only from senders to receivers. D then holds the in-degrees, with 1
            for a node that receives nothing.
        weighted: A holds the weights in the graph's `edges`.

    >>> import numpy as np
    >>> from lidjax import models
    >>> two_pairs, labels = ([0, 2], [1, 3]), np.array([0, -1, 1, -1])
    >>> output = models.LabelPropagation(num_classes=2).apply({}, two_pairs, labels=labels)
    >>> np.asarray(output.logits).argmax(axis=1).tolist()
    [0, 0, 1, 1]
    """

    steps: int = 3
    alpha: float = 0.9

    def needs(self) -> Needs:
        return dataclasses.replace(
            super().needs(),
            features=False,
            whole_graph_only="LabelPropagation needs the whole graph at once. Set batch_size to 0.",
            classification_only="LabelPropagation spreads classes. Choose another model.",
        )

    def __call__(
        self, graph: Any, x: Any = None, *, labels: Int[Array, "nodes"], train: bool = False
    ) -> Output:
        check_count("steps", self.steps)
        adjacency = self.edges(graph, len(labels), drop_rate=0.0, train=train)
        scale = jax.lax.rsqrt(one_if_zero(degrees(adjacency)))
        known = jax.nn.one_hot(labels, self.num_classes)

        def spread(_: Array, y: Hidden) -> Hidden:
            from_neighbors = self.alpha * scale * (adjacency @ (scale * y))
            return jnp.clip(from_neighbors + (1 - self.alpha) * known, 0, 1)

        scores = jax.lax.fori_loop(
            0, self.steps, spread, varying_like(known, adjacency, self.alpha)
        )
        return Output(scores, scores)
