"""The tight local estimator (Amsaleg et al., 2019).

It averages log ratios as maximum likelihood does, but measures them from every neighbour too: to
each other neighbour, and to that neighbour's mirror image through the row.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from lidjax.measures.estimators import mle
from lidjax.measures.estimators.record import TIE, Estimator, Neighborhoods, Offsets, PerRow, Scalar


def geometry(offsets: Offsets) -> Scalar:
    """The mean log ratio. All lengths here are squared, and the ball has radius 1."""
    lengths = jnp.square(offsets).sum(axis=1)
    lengths /= lengths.max()  # The farthest is then exactly on the surface.
    to_others = jnp.square(offsets[:, None] - offsets).sum(axis=2)
    to_mirrors = jnp.square(offsets[:, None] + offsets).sum(axis=2)
    apart = (to_others > TIE**2) & (to_mirrors > TIE**2)
    room = 1 - lengths[:, None]

    def sum_of_logs(gaps: Float[Array, "neighbors neighbors"]) -> Scalar:
        """Of each gap over the way from neighbour i, through j, to the ball's surface."""
        gaps = jnp.where(apart, gaps, 1)
        inward = jnp.where(apart, (lengths[:, None] + gaps - lengths) / 2, 1)
        root = jnp.sqrt(inward**2 + gaps * room)
        # The two forms are equal, and each is stable on its own side.
        if_inward = gaps / (root + abs(inward))
        if_outward = (root - inward) / jnp.where(inward > 0, 1, room)
        ratios = jnp.where(inward > 0, if_inward, if_outward)
        return jnp.log(jnp.where(apart, ratios, 1)).sum()

    total = sum_of_logs(to_others) + sum_of_logs(to_mirrors) + jnp.log(lengths).sum()
    return -total / (2 * (apart.sum() + len(offsets)))


def inverse(near: Neighborhoods) -> PerRow:
    assert near.geometry is not None
    return jnp.where(mle.inverse(near) > 0, near.geometry, 0)


ESTIMATOR = Estimator(inverse, geometry=geometry)
