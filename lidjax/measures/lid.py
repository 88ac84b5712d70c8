"""Local intrinsic dimensionality of rows: FLID on features, RLID on a representation."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.backend import is_traced
from lidjax.kernels.neighbors import knn
from lidjax.kernels.rows import checked_mask, checked_rows, rows_at
from lidjax.measures.estimate import CONVENTIONS, Estimate, clipped_mean, masked_mean
from lidjax.measures.sampling import draw_nodes, sampling_interval

TIE = 1e-5  # A mean log ratio up to this is float32 noise: the distances tie.


def lid(
    x: Any,
    k: int = 4,
    *,
    queries: Any = None,
    mask: Any = None,
    metric: str = "euclidean",
    estimator: str = "mle",
    aggregate: str = "mean",
    convention: str = "equation",
    sample: int | None = None,
    key: PRNGKeyArray | None = None,
    memory_gb: float | None = None,
) -> Estimate:
    """The maximum-likelihood dimension around each row (Levina & Bickel, 2004).

        LID = 1 / m,   m = (1 / k) sum_{j<=k} log(r_{k+1} / r_j)

    r_j is the distance to the j-th nearest row, passing over copies of the row itself. A row is
    not valid if its distances tie or it has too few neighbours. Works under `jit`, `vmap` and
    `grad`. `x`, `queries`, `mask`, `metric` and `memory_gb` are as in `knn`.

    Args:
        estimator: "mle", the formula above.
        aggregate: "mean" averages 1 / m over the valid rows, and overstates a dimension by
            k / (k - 1). "harmonic" is 1 / mean(m), with ties as m = 0: read this as a dimension.
        convention: "equation", or "published" for what gives the LID paper's tables: 1 / S with
            S = sum_{j<k} log(r_k / r_j), and over the graph 1 / mean(S clipped to ± 3σ).
        sample: Measure only so many random rows, each against all, and give an `interval`.
        key: Draws the sample. By default it is always the same.
    """
    _check_options(estimator, aggregate, convention)
    count = neighbors_needed(k, convention)
    check_enough_rows(x, k, count, mask, own_row=queries is None)
    search = functools.partial(knn, metric=metric, skip_copies=True, memory_gb=memory_gb)
    if sample is None:
        distances = search(x, count, queries=queries, mask=mask).distances
        return estimate_lid(distances, aggregate, convention)
    if queries is not None:
        raise InputError("`sample` draws the queries itself. Give one or the other.")
    x = checked_rows(x, mask=mask)
    mask = checked_mask(mask, x.shape[0])
    nodes = draw_nodes(key, mask, sample)
    distances = search(x, count, queries=rows_at(x, nodes), mask=mask).distances
    distances = jnp.where(jnp.asarray(mask)[nodes, None], distances, jnp.inf)
    return estimate_lid(distances, aggregate, convention, nodes, mask.sum())


def lid_from_distances(
    distances: Float[Array | np.ndarray, "rows neighbors"],
    *,
    estimator: str = "mle",
    aggregate: str = "mean",
    convention: str = "equation",
) -> Estimate:
    """`lid` from distances found elsewhere: k + 1 a row (k if published), plain and not squared.

    Leave out the row itself and its copies. A row with a 0 or an inf (a missing neighbour) is not
    valid. The order within a row does not matter.
    """
    _check_options(estimator, aggregate, convention)
    distances = distances if is_traced(distances) else np.asarray(distances)
    if distances.ndim != 2 or distances.shape[1] < 2:
        raise InputError(
            f"distances must be [rows, neighbours] with at least 2 neighbours, "
            f"but has shape {distances.shape}."
        )
    if not is_traced(distances):
        bad = ~(distances >= 0).all(axis=1)
        if bad.any():
            raise InputError(f"Row {bad.argmax()} of distances holds a NaN or a negative number.")
        if (distances == 0).any(axis=1).all():
            raise InputError("Every row of distances holds a 0. Leave out each row's own column.")
    dtype = jnp.promote_types(jnp.result_type(distances), jnp.float32)
    return estimate_lid(jnp.sort(jnp.asarray(distances, dtype), axis=1), aggregate, convention)


def neighbors_needed(k: int, convention: str) -> int:
    published = convention == "published"
    check_count("k in the published form" if published else "k", k, least=2 if published else 1)
    return k if published else k + 1


def check_enough_rows(x: Any, k: int, count: int, mask: Any, own_row: bool = True) -> None:
    shape = getattr(x, "shape", None) or np.shape(x)
    if len(shape) != 2:
        return  # knn explains this one.
    known_mask = mask is not None and not is_traced(mask) and np.shape(mask) == shape[:1]
    available = np.count_nonzero(mask) if known_mask else shape[0]
    if available < count + own_row:
        raise InputError(
            f"k={k} needs at least {count + own_row} rows, but there are {available}. Lower k."
        )


def mean_log_ratio(
    distances: Float[Array, "rows k+1"],
) -> tuple[Float[Array, "rows"], Bool[Array, "rows"]]:
    """Each row's m, and whether it has all its neighbours. m is 0 for a tied or incomplete row."""
    complete = ((distances > 0) & jnp.isfinite(distances)).all(axis=1)
    safe = jnp.where(complete[:, None], distances, 1)
    # m has no unit, so dividing by a constant changes neither it nor its gradient.
    logs = jnp.log(safe / jax.lax.stop_gradient(safe[:, -1:]))
    m = logs[:, -1] - logs[:, :-1].mean(axis=1)
    return jnp.where(m > TIE, m, 0), complete


def reciprocal(values: Array, otherwise: float) -> Array:
    """1 / values where they are positive, with a finite gradient elsewhere."""
    return jnp.where(values > 0, 1 / jnp.where(values > 0, values, 1), otherwise)


def _check_options(estimator: str, aggregate: str, convention: str) -> None:
    check_choice("estimator", estimator, ("mle",))
    check_choice("aggregate", aggregate, ("mean", "harmonic"))
    check_choice("convention", convention, CONVENTIONS)
    if convention == "published" and aggregate != "mean":
        raise InputError("The published convention has its own aggregate. Leave `aggregate` out.")


@functools.partial(jax.jit, static_argnums=(1, 2))
def estimate_lid(
    distances: Float[Array, "rows neighbors"],
    aggregate: str,
    convention: str,
    nodes: Int[Array, "rows"] | None = None,
    population: int | None = None,
) -> Estimate:
    """From ascending distances: those of all rows, or of `nodes`, drawn from so many."""
    m, complete = mean_log_ratio(distances)
    valid = m > 0
    if convention == "published":
        m *= distances.shape[1] - 1

    def average(weights: Array) -> Float[Array, ""]:
        if convention == "published":
            return reciprocal(clipped_mean(m, weights * complete), jnp.nan)
        if aggregate == "harmonic":
            return reciprocal(masked_mean(m, weights * complete), jnp.nan)
        return jnp.where(valid.any(), masked_mean(reciprocal(m, 0), weights * valid), jnp.nan)

    interval = None if nodes is None else sampling_interval(average, len(m), population)
    return Estimate(average(jnp.bool(True)), reciprocal(m, jnp.nan), valid, nodes, interval)
