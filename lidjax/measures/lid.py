"""Local intrinsic dimensionality of rows: FLID on features, RLID on a representation."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels import rows
from lidjax.kernels.backend import is_traced
from lidjax.kernels.neighbors import knn
from lidjax.measures import estimators
from lidjax.measures.estimate import CONVENTIONS, Estimate, clipped_mean, masked_mean
from lidjax.measures.estimators import ESTIMATORS, reciprocal
from lidjax.measures.sampling import draw_nodes, redrawing_interval, sampling_interval


def lid(
    x: Any,
    k: int | Sequence[int] = 4,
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
    """The dimension around each row, by default by maximum likelihood (Levina & Bickel, 2004).

        LID = 1 / m,   m = (1 / k) sum_{j<=k} log(r_{k+1} / r_j)

    r_j is the distance to the j-th nearest row, passing over copies of the row itself. A row is
    not valid if its distances tie or it has too few neighbours. Works under `jit`, `vmap` and
    `grad`. `x`, `queries`, `mask`, `metric` and `memory_gb` are as in `knn`.

    The `interval` tells how the value would vary if the rows were drawn anew. It allows for the
    dependence of neighbours, but not for the estimator's bias.

    Args:
        k: Several values cost one search, and give every field a leading axis.
        estimator: "mle"; "mle_unbiased", which is (k - 1) / k of it; "mom", the method of moments
            (Amsaleg et al., 2018); "tle", which also reads the distances among the k + 1 neighbours
            (Amsaleg et al., 2019); "twonn", from r_2 / r_1 whatever k is (Facco et al., 2017); or
            "gride", from r_2k / r_k (Denti et al., 2022).
        aggregate: "mean" averages the valid rows, and with "mle" overstates a dimension by
            k / (k - 1). "harmonic" is 1 / mean(m), with ties as m = 0: read this as a dimension.
            "twonn" and "gride" fit all rows at once instead.
        convention: "equation", or "published" for what gives the LID paper's tables: 1 / S with
            S = sum_{j<k} log(r_k / r_j), and over the graph 1 / mean(S clipped to ± 3σ).
        sample: Measure only so many random rows, each against all. The `interval` then tells
            where the value of all rows lies.
        key: Draws the sample. By default it is always the same.
    """
    _check_options(estimator, aggregate, convention)
    if estimator == "tle" and metric not in ("euclidean", "cosine"):
        raise InputError(f"tle mirrors points, which {metric} distances do not allow. Use mle.")
    several = isinstance(k, list | tuple | range) or (isinstance(k, np.ndarray) and k.ndim > 0)
    ks: Any = list(k) if several else [k]  # type: ignore[arg-type]
    check_count("The number of values of k", len(ks))
    counts = [neighbors_needed(one, convention, estimator) for one in ks]
    check_enough_rows(x, max(ks), max(counts), mask, own_row=queries is None)

    nodes = population = None
    if sample is not None:
        if queries is not None:
            raise InputError("`sample` draws the queries itself. Give one or the other.")
        x = rows.checked_rows(x, mask=mask)
        mask = rows.checked_mask(mask, x.shape[0])
        nodes, population = draw_nodes(key, mask, sample), mask.sum()
        queries = rows.rows_at(x, nodes)
    options: Any = {"metric": metric, "skip_copies": True, "memory_gb": memory_gb}
    found = knn(x, max(counts), queries=queries, mask=mask, **options)
    distances = found.distances
    if nodes is not None:  # A traced mask may hold fewer rows than were drawn.
        distances = jnp.where(jnp.asarray(mask)[nodes, None], distances, jnp.inf)

    def at(count: int) -> Estimate:
        indices, tight = _first(found.indices, count), None
        if estimator == "tle":
            tight = _tight_inverses(x, queries, mask, indices, metric == "cosine")
        linked = indices if queries is None else None
        nearest = _first(distances, count)
        return estimate_lid(
            nearest, aggregate, convention, nodes, population, estimator, linked, tight
        )

    return jax.tree.map(lambda *a: jnp.stack(a), *map(at, counts)) if several else at(counts[0])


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
    """
    _check_options(estimator, aggregate, convention)
    if estimator == "tle":
        raise InputError("tle needs the rows themselves. Call lid, or use another estimator.")
    distances = distances if is_traced(distances) else np.asarray(distances)
    least = 3 if estimator == "mle_unbiased" else 2
    if distances.ndim != 2 or distances.shape[1] < least:
        raise InputError(
            f"distances must be [rows, neighbours] with at least {least} neighbours, "
            f"but has shape {distances.shape}."
        )
    if not is_traced(distances):
        bad = ~(distances >= 0).all(axis=1)
        if bad.any():
            raise InputError(f"Row {bad.argmax()} of distances holds a NaN or a negative number.")
        if (distances == 0).any(axis=1).all():
            raise InputError("Every row of distances holds a 0. Leave out each row's own column.")
    dtype = jnp.promote_types(jnp.result_type(distances), jnp.float32)
    count = {"twonn": 2, "gride": distances.shape[1] // 2 * 2}.get(estimator, distances.shape[1])
    nearest = _first(jnp.sort(jnp.asarray(distances, dtype), axis=1), count)
    return estimate_lid(nearest, aggregate, convention, estimator=estimator)


def neighbors_needed(k: int, convention: str, estimator: str = "mle") -> int:
    if convention == "published":
        check_count("k in the published form", k, least=2)
        return k
    check_count("k", k, least=2 if estimator == "mle_unbiased" else 1)
    return {"twonn": 2, "gride": 2 * k}.get(estimator, k + 1)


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


@functools.partial(jax.jit, static_argnames=("aggregate", "convention", "estimator"))
def estimate_lid(
    distances: Float[Array, "rows neighbors"],
    aggregate: str,
    convention: str,
    nodes: Int[Array, "rows"] | None = None,
    population: int | None = None,
    estimator: str = "mle",
    linked: Int[Array, "rows neighbors"] | None = None,
    tight: Float[Array, "rows"] | None = None,
) -> Estimate:
    """From ascending distances: those of all rows, or of `nodes`, drawn from a population.

    `linked` names the neighbours by their place among these rows, and `tight` is for "tle".
    """
    m, complete = estimators.inverse_dimensions(distances, estimator)
    valid = m > 0
    if tight is not None:
        m = jnp.where(valid, tight, 0)
    if convention == "published":
        m *= distances.shape[1] - 1

    def average(weights: Array) -> Float[Array, ""]:
        if convention == "published":
            return reciprocal(clipped_mean(m, weights * complete), jnp.nan)
        if estimator == "twonn":
            return estimators.twonn(m, weights * complete)
        if estimator == "gride":
            return estimators.gride(m, weights * complete, distances.shape[1] // 2)
        if aggregate == "harmonic":
            return reciprocal(masked_mean(m, weights * complete), jnp.nan)
        return jnp.where(valid.any(), masked_mean(reciprocal(m, 0), weights * valid), jnp.nan)

    interval = None if linked is None else redrawing_interval(average, linked)
    if nodes is not None:
        interval = sampling_interval(average, len(m), population)
    return Estimate(average(jnp.bool(True)), reciprocal(m, jnp.nan), valid, nodes, interval)


def _check_options(estimator: str, aggregate: str, convention: str) -> None:
    check_choice("estimator", estimator, ESTIMATORS)
    check_choice("aggregate", aggregate, ("mean", "harmonic"))
    check_choice("convention", convention, CONVENTIONS)
    if convention == "published" and (estimator, aggregate) != ("mle", "mean"):
        raise InputError(
            "The published convention has its own aggregate and estimator. Leave both out."
        )


def _first(columns: Array, count: int) -> Array:
    return columns if columns.shape[1] == count else columns[:, :count]


def _tight_inverses(x: Any, queries: Any, mask: Any, indices: Array, cosine: bool) -> Array:
    both = [rows.checked_rows(x, mask=mask)]
    both.append(both[0] if queries is None else rows.checked_rows(queries))
    moved = both if cosine else rows.shifted_to_origin(*both, mask=mask)
    return estimators.tight_inverses(*map(rows.as_rows, moved), indices, cosine=cosine)
