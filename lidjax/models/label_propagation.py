"""Label propagation (Zhu & Ghahramani, 2002), a baseline that sees the edges alone."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from lidjax.errors import check_count
from lidjax.models.base import Hidden, Model, Output, degrees


class LabelPropagation(Model, kw_only=True):
    """Y ← clip(alpha D^-½ A D^-½ Y + (1 - alpha) Y_0, 0, 1), `steps` times. It has no parameters.

    Y_0 is one-hot where `labels` is not -1. The last Y is both the logits and the representation.
    """

    steps: int = 3
    alpha: float = 0.9

    def __call__(
        self, graph: Any, x: Any = None, *, labels: Int[Array, "nodes"], train: bool = False
    ) -> Output:
        check_count("steps", self.steps)
        edges = self.edges(graph, len(labels), 0.0, train)
        scale = jax.lax.rsqrt(jnp.maximum(degrees(edges), 1))
        known = jax.nn.one_hot(labels, self.num_classes)

        def spread(_: Array, y: Hidden) -> Hidden:
            y = self.alpha * scale * (edges @ (scale * y)) + (1 - self.alpha) * known
            return jnp.clip(y, 0, 1)

        scores = jax.lax.fori_loop(0, self.steps, spread, known)
        return Output(scores, scores)
