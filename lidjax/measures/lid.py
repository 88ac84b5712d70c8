"""Local intrinsic dimensionality of rows: FLID on features, RLID on a representation."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels import rows
from lidjax.kernels.backend import blocks, is_traced
from lidjax.kernels.neighbors import Neighbors, as_index, checked_queries, knn
from lidjax.kernels.neighbors.segments import checked_segments
from lidjax.kernels.sharding import on_any_mesh
from lidjax.measures.estimate import CONVENTIONS, Estimate, clipped_mean
from lidjax.measures.estimators import (
    ESTIMATORS,
    checked_estimator,
    estimate_whole_cloud,
    geometry_of_rows,
    neighborhoods,
    reciprocal,
)
from lidjax.measures.estimators.record import Estimator, Neighborhoods, PerRow
from lidjax.measures.host import is_at_hand, on_host, suits_host
from lidjax.measures.sampling import (
    Average,
    differentiated_average,
    draw_nodes,
    plain_average,
    redrawing_interval,
    sampling_interval,
)


@on_any_mesh
def lid(
    x: Any,
    k: int | Sequence[int] = 4,
    *,
    queries: Any = None,
    mask: Any = None,
    segments: Any = None,
    query_segments: Any = None,
    metric: str = "euclidean",
    estimator: str = "mle",
    aggregate: str = "mean",
    convention: str = "equation",
    sample: int | None = None,
    key: PRNGKeyArray | None = None,
    memory_gb: float | None = None,
    recall: float | None = None,
) -> Estimate:
    """The dimension around each row, by default by maximum likelihood (Levina & Bickel, 2004).

        LID = 1 / m,   m = (1 / k) sum_{j<=k} log(r_{k+1} / r_j)

    r_j is the distance to the j-th nearest row, passing over copies of the row itself. A row is
    not valid if its distances tie or it has too few neighbours. Works under `jit`, `vmap` and
    `grad`. `x`, `queries`, `mask`, `metric`, `memory_gb` and `recall` are as in `knn`.

    The `interval` tells how the value would vary if the rows were drawn anew. It allows for the
    dependence of neighbours, but not for the estimator's bias.

    Args:
        k: Several values cost one search, and give every field a leading axis.
        segments: [rows], as in `knn`, and likewise `query_segments`. Each row's dimension is that
            within its own segment, and the `value` is over the rows of all segments.
        estimator: A name from the manual's table of estimators, such as "mle", "twonn" or "tle".
        aggregate: "mean" averages the valid rows, and with "mle" overstates a dimension by
            k / (k - 1). "harmonic" is 1 / mean(m), with ties as m = 0: read this as a dimension.
            Some estimators, such as "twonn" and "gride", fit all rows at once instead.
        convention: "equation", or "published" for what gives the LID paper's tables: 1 / S with
            S = sum_{j<k} log(r_k / r_j), and over the graph 1 / mean(S clipped to ± 3σ).
        sample: Measure only so many random rows, each against all. The `interval` then tells
            where the value of all rows lies.
        key: Draws the sample. By default it is always the same.

    >>> import lidjax
    >>> on_a_line = [[0.0], [1.0], [3.0], [7.0]]
    >>> [round(value, 3) for value in lidjax.lid(on_a_line, k=2).per_node.tolist()]
    [0.716, 0.692, 2.039, 2.802]
    """
    checked = as_index(x, mask, metric)
    x, mask, metric = checked.matrix, checked.mask, checked.metric
    queries = None if queries is None else checked_queries(queries, checked)
    record = checked_estimator(estimator, metric)
    check_options(estimator, aggregate, convention)
    several = isinstance(k, list | tuple | range) or (isinstance(k, np.ndarray) and k.ndim > 0)
    ks: Any = list(k) if several else [k]  # type: ignore[arg-type]
    check_count("The number of values of k", len(ks))
    counts = [neighbors_needed(one, convention, estimator) for one in ks]
    check_enough_rows(x, max(ks), max(counts), mask, own_row=queries is None)

    def at_each_k(found: Neighbors | None, **rows_asked: Any) -> Estimate:
        options: Any = {"estimator": estimator, "aggregate": aggregate, "convention": convention}
        estimates = [
            estimate_from_neighbors(x, found, k, mask=mask, metric=metric, **options, **rows_asked)
            for k in ks
        ]
        return _stacked(estimates) if several else estimates[0]

    if record.whole_cloud is not None:
        if any(option is not None for option in (queries, sample, segments, query_segments)):
            raise InputError(
                f"{estimator} has one value for all rows. "
                "Leave out `queries`, `sample` and `segments`."
            )
        return at_each_k(None)

    nodes = None
    if sample is not None:
        if queries is not None:
            raise InputError("`sample` draws the queries itself. Give one or the other.")
        nodes = draw_nodes(key, mask, sample)
        queries = rows.rows_at(x, nodes)
        if segments is not None:
            query_segments = rows.rows_at(checked_segments(segments, x.shape[0]), nodes)
    options: Any = {"skip_copies": True, "memory_gb": memory_gb, "recall": recall}
    options |= {"segments": segments, "query_segments": query_segments}
    found = knn(checked, max(counts), queries=queries, **options)
    if nodes is not None and is_traced(mask):  # It may hold fewer rows than were drawn.
        distances = jnp.where(mask[nodes, None], found.distances, jnp.inf)
        found = dataclasses.replace(found, distances=distances)
    return at_each_k(found, queries=queries, nodes=nodes)


def estimate_from_neighbors(
    x: Any,
    found: Neighbors | None,
    k: int,
    *,
    queries: Any = None,
    mask: Any = None,
    metric: str = "euclidean",
    estimator: str = "mle",
    aggregate: str = "mean",
    convention: str = "equation",
    nodes: Int[Array, "queries"] | None = None,
) -> Estimate:
    """`lid` after its search, so that one search can serve many estimates.

    `found` is what `knn` gave for these arguments with `skip_copies=True`, and has at least
    `neighbors_needed` columns. An estimator of the whole cloud does not read it. If the queries
    are a random sample of the rows, `nodes` says which.
    """
    record = checked_estimator(estimator, metric)
    if record.whole_cloud is not None:
        return estimate_whole_cloud(record, x, k, mask=mask, metric=metric)
    assert found is not None
    count = neighbors_needed(k, convention, estimator)
    on_accelerator = isinstance(x, jax.Array) and not blocks().plans_on_host
    # Elsewhere NumPy takes over, since JAX would compile a program for each size.
    xp: Any = np if is_at_hand(found, nodes) and not on_accelerator else jnp
    indices, distances = (xp.asarray(part)[:, :count] for part in (found.indices, found.distances))
    geometry = geometry_of_rows(record, x, indices, queries=queries, mask=mask, metric=metric)
    population = np.shape(x)[0] if mask is None else _count(rows.checked_mask(mask, len(mask)))
    linked = indices if queries is None else None
    estimate = (estimate_lid if on_accelerator else estimate_with_few_programs)(
        distances, aggregate, convention, nodes, population, estimator, linked, geometry
    )
    return dataclasses.replace(estimate, recall=found.recall)


def neighbors_needed(k: int, convention: str, estimator: str = "mle") -> int:
    """How many neighbours of each row this estimator reads. Refuses a k that it cannot use."""
    if convention == "published":
        check_count("k in the published form", k, least=2)
        return k
    record = ESTIMATORS[estimator]
    check_count("k", k, least=record.least_k)
    return record.neighbors(k)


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


def _estimate(
    distances: Float[Array, "rows neighbors"],
    aggregate: str,
    convention: str,
    nodes: Int[Array, "rows"] | None = None,
    population: Array | int | None = None,
    estimator: str = "mle",
    linked: Int[Array, "rows neighbors"] | None = None,
    geometry: Float[Array, "rows ..."] | None = None,
) -> Estimate:
    """From ascending distances: those of all rows, or of `nodes`, drawn from a population.

    `linked` names the neighbours by their place among these rows, and `geometry` comes from
    `geometry_of_rows`. A row of infinite distances is padding, and counts for nothing.
    """
    record = ESTIMATORS[estimator]
    near = neighborhoods(distances, geometry, population)
    inverses = record.inverses(near)
    if convention == "published":
        inverses *= distances.shape[1] - 1
    average = _average(record, near, inverses, aggregate, convention)

    interval = None
    if nodes is not None:
        measured = (distances[:, 0] < np.inf).sum()
        interval = sampling_interval(average, measured, population)
    elif linked is not None:
        interval = redrawing_interval(average, linked)
    return Estimate(average.value, reciprocal(inverses, np.nan), inverses > 0, nodes, interval)


estimate_lid = jax.jit(_estimate, static_argnames=("aggregate", "convention", "estimator"))


def _average(
    record: Estimator, near: Neighborhoods, inverses: PerRow, aggregate: str, convention: str
) -> Average:
    """The value of all rows together, from the inverse of each row's dimension."""
    fit = record.fit
    if convention == "published":
        return differentiated_average(
            lambda weights: reciprocal(clipped_mean(inverses, weights * near.complete), np.nan),
            len(inverses),
        )
    if fit is not None:
        return differentiated_average(
            lambda weights: fit(near, weights * near.complete), len(inverses)
        )
    if aggregate == "mean":
        return plain_average(reciprocal(inverses, 0), inverses > 0)
    mean_inverse, influences = plain_average(inverses, near.complete)
    value = reciprocal(mean_inverse, np.nan)
    return Average(value, -influences * value**2)


def check_options(estimator: str, aggregate: str, convention: str) -> None:
    check_choice("aggregate", aggregate, ("mean", "harmonic"))
    check_choice("convention", convention, CONVENTIONS)
    if convention == "published" and (estimator, aggregate) != ("mle", "mean"):
        raise InputError(
            "The published convention has its own aggregate and estimator. Leave both out."
        )


def estimate_with_few_programs(
    distances: Any,
    aggregate: str,
    convention: str,
    nodes: Any,
    population: Any,
    estimator: str,
    linked: Any,
    geometry: Any,
) -> Estimate:
    """`estimate_lid`, in NumPy if it can be. Other concrete rows are padded to a few sizes."""
    runs_in_numpy = ESTIMATORS[estimator].runs_in_numpy and convention == "equation"
    if runs_in_numpy and suits_host(distances, nodes, population):
        options: Any = {"aggregate": aggregate, "convention": convention, "estimator": estimator}
        formula = functools.partial(_estimate, **options)
        return on_host(formula, distances, nodes=nodes, population=population, linked=linked)
    if not is_at_hand(distances, nodes, population, geometry):
        return estimate_lid(
            distances, aggregate, convention, nodes, population, estimator, linked, geometry
        )
    length = len(distances)
    spare = rows.padded_size(length, least=256) - length

    def padded(per_row: Any, value: float) -> Any:
        if per_row is None:
            return None
        widths = [(0, spare)] + [(0, 0)] * (per_row.ndim - 1)
        return np.pad(np.asarray(per_row), widths, constant_values=value)

    with jax.core.eval_context(), jax.debug_nans(False):  # The padding's estimates are NaN.
        estimate = estimate_lid(
            padded(distances, np.inf),
            aggregate,
            convention,
            padded(nodes, 0),
            np.int32(population),
            estimator,
            padded(linked, length + spare),
            padded(geometry, 1),
        )
        per_node, valid = (
            np.asarray(part)[:length] for part in (estimate.per_node, estimate.valid)
        )
        per_node, valid = jax.device_put((per_node, valid))
    return dataclasses.replace(estimate, per_node=per_node, valid=valid, nodes=nodes)


def _count(mask: Any) -> Any:
    return mask.sum() if is_traced(mask) else np.count_nonzero(np.asarray(mask))


def _stacked(estimates: list[Estimate]) -> Estimate:
    if not is_at_hand(estimates):
        return jax.tree.map(lambda *parts: jnp.stack(parts), *estimates)
    with jax.core.eval_context():  # JAX would compile a program for each size.
        return jax.device_put(jax.tree.map(lambda *parts: np.stack(parts), *estimates))
