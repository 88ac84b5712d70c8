"""Local intrinsic dimensionality from the distances that another search has found."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lidjax.errors import InputError
from lidjax.kernels.backend import is_traced
from lidjax.kernels.frames import as_host_matrix
from lidjax.kernels.sharding import on_any_mesh
from lidjax.measures.estimate import Estimate
from lidjax.measures.estimators import checked_estimator
from lidjax.measures.lid import check_options, estimate_with_few_programs


@on_any_mesh
def lid_from_distances(
    distances: Float[Array | np.ndarray, "rows neighbors"],
    *,
    estimator: str = "mle",
    aggregate: str = "mean",
    convention: str = "equation",
) -> Estimate:
    """`lid` from distances found elsewhere, plain and not squared.

    A row has k + 1 of them, or k if published, or 2k for "gride". Leave out the row itself and its
    copies. A row with a 0 or an inf (a missing neighbour) is not valid. The order within a row does
    not matter.

    Args:
        distances: From each row to its nearest others.
        estimator: As in `lid`, but none that reads the rows' coordinates.
        aggregate: As in `lid`.
        convention: As in `lid`.

    >>> import lidjax
    >>> round(float(lidjax.lid_from_distances([[1.0, 3.0, 7.0]]).value), 3)
    0.716
    """
    record = checked_estimator(estimator)
    check_options(estimator, aggregate, convention)
    if record.reads_coordinates:
        raise InputError(
            f"{estimator} needs the rows themselves. Call lid, or use another estimator."
        )
    distances = distances if is_traced(distances) else as_host_matrix(distances, "distances")
    least = record.neighbors(record.least_k)
    if distances.ndim != 2 or distances.shape[1] < least:
        raise InputError(
            f"distances must be [rows, neighbours] with at least {least} neighbours, "
            f"but has shape {distances.shape}."
        )
    if not is_traced(distances):
        bad = ~(distances >= 0).all(axis=1)
        if bad.any():
            raise InputError(f"Row {bad.argmax()} of distances is NaN, masked or negative.")
        if (distances == 0).any(axis=1).all():
            raise InputError("Every row of distances holds a 0. Leave out each row's own column.")
    dtype = jnp.promote_types(jnp.result_type(distances), jnp.float32)
    available = distances.shape[1]
    count = max(n for n in map(record.neighbors, range(1, available + 1)) if n <= available)
    nearest = (jnp if is_traced(distances) else np).sort(distances.astype(dtype), axis=1)
    return estimate_with_few_programs(
        nearest[:, :count], aggregate, convention, None, len(nearest), estimator, None, None
    )
