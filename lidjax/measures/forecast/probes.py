"""A linear probe for each model, which reads what that model's two layers can read.

It has the features, as the layers pass them along the edges, and one hidden layer of random ReLU
units. The edges' probe has the neighbours' labels instead.
"""

import dataclasses
from collections.abc import Callable, Iterable

import numpy as np
from jaxtyping import Array, Float

from lidjax.measures.forecast.folds import Kernel
from lidjax.measures.forecast.inputs import Columns, Edges, Features, centered
from lidjax.measures.forecast.tasks import Outputs
from lidjax.measures.host import library_of

_HIDDEN_VARIANCE = 0.5  # Of the hidden layer, relative to its input's.
_BIAS_VARIANCE = 0.05  # Of the constant input, relative to all the others'.
_SECOND_HOP_WEIGHT = 0.5
_LEAST_VARIANCE = 1e-12  # Scaled features have rows of about unit length, so less is rounding.


@dataclasses.dataclass(frozen=True)
class Probe:
    """Its inputs, for the nodes that are fitted.

    Attributes:
        dense: Those that are written out.
        rest: Multiplies by R Rᵀ, where R holds the others, which are too many to write out.
    """

    dense: Columns
    rest: Callable[[Columns], Columns] | None = None

    def kernel(self) -> Kernel:
        dense = centered(self.dense)
        bias_variance = _BIAS_VARIANCE * _variance(dense)

        def multiply(residuals: Outputs) -> Outputs:
            rows = residuals.reshape(-1, len(dense))
            product = (rows @ dense) @ dense.T + bias_variance * rows.sum(axis=1, keepdims=True)
            if self.rest is not None:
                product += centered(self.rest(centered(rows.T))).T
            return product.reshape(residuals.shape)

        return multiply


@dataclasses.dataclass(frozen=True)
class Probes:
    """Builds the probes of one dataset.

    Attributes:
        width: The number of hidden units.
        nodes: The nodes that are fitted: a sample's indices, or a slice of all.
    """

    width: int
    nodes: Array | slice

    def mlp(self, x: Features) -> Probe:
        own = x.leading[self.nodes]
        return Probe(_side_by_side(own, self._hidden(own, x)), x.rest)

    def gcn(self, x: Features, edges: Edges) -> Probe:
        def twice(h: Columns) -> Columns:
            return edges.smooth(edges.smooth(h))

        once, rest = edges.smooth(x.leading), x.rest
        blocks = (edges.smooth(h)[self.nodes] for h in (once, self._hidden(once, x)))
        return Probe(_side_by_side(*blocks), rest and (lambda h: twice(rest(twice(h)))))

    def sage(self, x: Features, edges: Edges) -> Probe:
        own, rest = x.leading, x.rest
        near = edges.mean(own)
        far = edges.mean(near)
        # Averaging shrinks the features, and a model makes up for a part of that.
        near_weight = (_variance(own) / _variance(near)) ** 0.5
        far_weight = _SECOND_HOP_WEIGHT * (_variance(own) / _variance(far)) ** 0.5
        near, far = near_weight**0.5 * near, far_weight**0.5 * far
        hidden = self._hidden(_side_by_side(own, near), x)
        blocks = (h[self.nodes] for h in (own, near, far, hidden, edges.mean(hidden)))

        def rest_by_hop(h: Columns) -> Columns:
            assert rest is not None
            sent = edges.mean_transposed(h)
            from_far = far_weight * edges.mean(rest(edges.mean_transposed(sent)))
            return rest(h) + edges.mean(near_weight * rest(sent) + from_far)

        return Probe(_side_by_side(*blocks), rest and rest_by_hop)

    def edges_kernel(self, degrees: Features, edges: Edges, labels: Iterable[Columns]) -> Kernel:
        """Reads the degrees, and the means of each fold's training labels at one and two hops.

        Args:
            degrees: The statistics of the degrees.
            edges: The whole graph.
            labels: For each fold, centred, and 0 at every node that it does not train on.
        """
        xp = library_of(edges.degrees)
        # A walk of two steps can come back, and would bring a node its own label.
        returns = edges.mean(1 / edges.degrees.clip(1))

        def votes_of(own: Columns) -> Columns:
            near = edges.mean(own)
            by_hop = (centered(h[self.nodes]) for h in (near, edges.mean(near) - returns * own))
            return _side_by_side(*(h / _variance(h) ** 0.5 for h in by_hop))

        votes = xp.stack([votes_of(own) for own in labels])
        of_degrees = self.mlp(degrees).dense
        degrees_kernel = Probe(of_degrees / _variance(of_degrees) ** 0.5).kernel()
        return lambda residuals: (residuals @ votes) @ votes.mT + degrees_kernel(residuals)

    def _hidden(self, h: Columns, x: Features) -> Columns:
        rng = np.random.default_rng(3)
        weights = rng.standard_normal((h.shape[1], self.width), np.float32)
        biases = rng.standard_normal((1, self.width), np.float32)
        activations = (centered(h) @ (weights / _variance(h) ** 0.5) + biases).clip(0)
        activations *= (_HIDDEN_VARIANCE * _variance(x.leading) / self.width) ** 0.5
        return activations


def _variance(h: Columns) -> Float[Array, ""]:
    """Summed over the columns."""
    return h.var(axis=0).sum().clip(_LEAST_VARIANCE)


def _side_by_side(*blocks: Columns) -> Columns:
    return library_of(*blocks).hstack(blocks)
