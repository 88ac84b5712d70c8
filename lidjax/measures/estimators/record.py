"""What an estimator is, and the arithmetic that several of them share.

Estimators work with the inverse of the dimension. It is 0 where the distances tie, whereas the
dimension itself would be infinite.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from lidjax.measures.host import library_of, without_gradient

TIE = 1e-5  # A log ratio up to this is float32 rounding: the distances tie.

Distances = Float[Array, "rows neighbors"]
Offsets = Float[Array, "neighbors columns"]
PerRow = Float[Array, "rows"]
Scalar = Float[Array, ""]


@dataclasses.dataclass(frozen=True)
class Neighborhoods:
    """What an estimator may read about the neighbours of each row.

    Attributes:
        distances: Ascending, and divided by the last. All 1 in a row that is not complete.
        complete: Whether the row has all its neighbours, each at a positive, finite distance.
        geometry: What the estimator's `geometry` function gave for each row, if it has one.
        population: The number of rows among which the neighbours were found.
    """

    distances: Distances
    complete: Bool[Array, "rows"]
    geometry: Float[Array, "rows ..."] | None
    population: Array | int


@dataclasses.dataclass(frozen=True)
class Estimator:
    """One way to estimate a dimension. It has either `inverse` or `whole_cloud`.

    Attributes:
        inverse: Each row's inverse dimension, or 0 where the row has no estimate.
        neighbors: How many neighbours it reads, as a function of k.
        least_k: The smallest k that it accepts.
        geometry: For an estimator that reads coordinates. It summarises the vectors from one row
            to its neighbours, nearest first, scaled so that the longest has length 1.
        fit: For an estimator that fits all rows at once instead of averaging them. It takes a
            weight for each row, and must ignore rows of weight 0. Its gradient with respect to
            the weights gives the interval.
        whole_cloud: For an estimator with no value for each row. It takes dense NumPy rows and k.
        runs_in_numpy: Whether `inverse` also takes NumPy arrays, so that a small call compiles
            nothing.
    """

    inverse: Callable[[Neighborhoods], PerRow] | None = None
    neighbors: Callable[[int], int] = lambda k: k + 1
    least_k: int = 1
    geometry: Callable[[Offsets], Array] | None = None
    fit: Callable[[Neighborhoods, PerRow], Scalar] | None = None
    whole_cloud: Callable[[Float[np.ndarray, "rows columns"], int], float] | None = None
    runs_in_numpy: bool = False

    @property
    def reads_coordinates(self) -> bool:
        """Whether distances alone are not enough for it."""
        return self.geometry is not None or self.whole_cloud is not None

    def inverses(self, near: Neighborhoods) -> PerRow:
        """Each row's inverse dimension, and 0 for a row that lacks neighbours."""
        assert self.inverse is not None, "This estimator has no value for each row."
        return library_of(near.distances).where(near.complete, self.inverse(near), 0)


def neighborhoods(
    distances: Distances,
    geometry: Float[Array, "rows ..."] | None = None,
    population: Array | int | None = None,
) -> Neighborhoods:
    """From ascending distances. By default the population is the complete rows."""
    xp = library_of(distances)
    complete = ((distances > 0) & xp.isfinite(distances)).all(axis=1)
    usable = xp.where(complete[:, None], distances, 1)
    # No estimate has a unit, so dividing by a constant changes neither it nor its gradient.
    relative = usable / without_gradient(usable[:, -1:])
    if isinstance(relative, jax.Array):
        # JAX 0.7 would merge this division with a log's gradient, and underflow on tiny distances.
        relative = jax.lax.optimization_barrier(relative)
    population = complete.sum() if population is None else population
    return Neighborhoods(relative, complete, geometry, population)


def log_ratio(near: Neighborhoods, rank: int) -> PerRow:
    """The log of the last distance over the distance of this rank, where the nearest has rank 1."""
    logs = jnp.log(near.distances[:, -1]) - jnp.log(near.distances[:, rank - 1])
    return zero_if_tied(logs)


def zero_if_tied(log_ratios: PerRow) -> PerRow:
    return library_of(log_ratios).where(log_ratios > TIE, log_ratios, 0)


def reciprocal(values: Array, otherwise: float) -> Array:
    """1 / values where they are positive, with a finite gradient elsewhere."""
    xp, positive = library_of(values), values > 0
    return xp.where(positive, 1 / xp.where(positive, values, 1), otherwise)


def safe_sqrt(values: Array) -> Array:
    """The square root of the positive values, and 0 with a finite gradient elsewhere."""
    positive = values > 0
    return jnp.where(positive, jnp.sqrt(jnp.where(positive, values, 1)), 0)


def cosines(offsets: Offsets) -> Float[Array, "neighbors neighbors"]:
    """Of the angle between each two neighbours, as seen from the row."""
    lengths = safe_sqrt(jnp.square(offsets).sum(axis=1, keepdims=True))
    directions = offsets * reciprocal(lengths, 0)
    return jnp.matmul(directions, directions.T, precision="highest")
