"""Computes every measure that applies to a dataset. `lidjax.measure` presents the result."""

import contextlib
import dataclasses
import math
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.data import transforms
from lidjax.data.catalogue.entries import CATALOGUE
from lidjax.data.dataset import Dataset, Features
from lidjax.data.nodes import why_no_weights
from lidjax.errors import InputError
from lidjax.kernels.neighbors import knn, search_cost
from lidjax.kernels.prepared import PreparedGraph, prepare, undirected_adjacency
from lidjax.kernels.reach.balls import balls
from lidjax.kernels.rows import rows_at
from lidjax.kernels.threads import Progress, one_blas_thread
from lidjax.measures.dimension import Dimension, dimension
from lidjax.measures.dimension.result import MIN_ROWS
from lidjax.measures.edges.features import feature_smoothness
from lidjax.measures.edges.labels import adjusted_homophily, label_informativeness, label_smoothness
from lidjax.measures.estimate import Estimate
from lidjax.measures.forecast import Forecast
from lidjax.measures.forecast.of_dataset import FORECAST_KEYS, forecast_dataset, forecast_values
from lidjax.measures.host_rank import effective_rank_on_host
from lidjax.measures.lid import check_enough_rows, estimate_from_neighbors, neighbors_needed
from lidjax.measures.options import Options
from lidjax.measures.sampling import draw_nodes
from lidjax.measures.slid import slid_from_balls, slid_radii

Summary: TypeAlias = dict[str, Any]  # Numbers, None where there is none, and one name.

MOST_EXACT = 100_000  # Up to this many nodes, all are measured by default.
SAMPLE = 4096
_MAX_SEARCH_COST = 6e12  # In multiply-adds, which is about a minute on two cores.
_MOST_NODES_FOR_ONE_THREAD = 5000

# The keys that every summary has, in order, after those of the forecast.
SUMMARY_KEYS = (
    "nodes",
    "edges",
    "flid",
    "flid_valid",
    "flid_harmonic",
    "slid",
    "slid_valid",
    "feature_smoothness",
    "label_smoothness",
    "adjusted_homophily",
    "label_informativeness",
    "dimension",
    "dimension_low",
    "dimension_high",
    "dimension_k",
    "dimension_level",
    "effective_rank",
)

# The LID paper's tables treat these graphs differently from the rest.
_PUBLISHED_AS_BINARY = ("pubmed",)
PUBLISHED_AS_DIRECTED = ("photo", "computers")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Measures:
    """The numbers behind a `lidjax.Measurement`, which describes each field."""

    dataset: Dataset
    options: Options
    graph: PreparedGraph | None
    nodes: Int[np.ndarray, "measured"]
    distances: Float[Array, "measured neighbors"] | None
    forecast: Forecast | None
    dimension: Dimension | None
    flid: Estimate | None
    slid: Estimate | None
    summary: Summary

    @property
    def is_sampled(self) -> bool:
        """Whether FLID and SLID describe a random sample of the nodes, and not all of them."""
        return len(self.nodes) < self.dataset.num_nodes


def compute_measures(
    dataset: Dataset, options: Options, progress: Progress | None = None
) -> Measures:
    """Takes each measure for which the dataset has the edges, features or labels."""
    # The products of a small dataset are too short to share, and BLAS's threads would only spin.
    is_small = dataset.num_nodes <= _MOST_NODES_FOR_ONE_THREAD
    with one_blas_thread() if is_small else contextlib.nullcontext():
        return _compute_measures(dataset, options, progress)


def _compute_measures(dataset: Dataset, options: Options, progress: Progress | None) -> Measures:
    if dataset.features is None and dataset.graph is None:
        raise InputError("There is nothing to measure. Give a graph, features, or both.")
    if options.weighted and dataset.edge_weights is None:
        remedy = "Name their column with --weight-column, or leave out --weighted."
        raise InputError(f"There are no edge weights to use. {why_no_weights(dataset) or remedy}")
    graph = None if dataset.graph is None else prepare(dataset.graph)
    forecast = None
    if options.forecast and dataset.labels is not None:  # The models scale features themselves.
        forecast = forecast_dataset(dataset, graph, options.exact)
    if dataset.features is not None:
        scaled = transforms.SCALINGS[options.scaling](dataset.features)
        dataset = dataclasses.replace(dataset, features=scaled)
    if options.is_published and dataset.name in PUBLISHED_AS_DIRECTED:
        options = dataclasses.replace(options, directed=True)
    sample = _draw_sample(dataset, options)

    values: dict[str, object] = {"nodes": dataset.num_nodes, **forecast_values(forecast)}
    estimates: dict[str, Estimate] = {}
    distances = found_dimension = None
    if dataset.features is not None:
        distances, estimates = _measure_flid(dataset, sample, options, progress)
        if options.recall is not None:
            values["recall"] = estimates["flid"].recall
        if not options.is_published and dataset.num_nodes >= MIN_ROWS:
            found_dimension = dimension(dataset.features, metric=options.metric)
            values |= _dimension_values(found_dimension)
        values |= _rank_values(dataset, options)
    if graph is not None:
        estimates["slid"] = _measure_slid(graph, sample, dataset.num_nodes, options)
        values |= _edge_values(graph, dataset, options)

    return Measures(
        dataset=dataset,
        options=options,
        graph=graph,
        nodes=np.arange(dataset.num_nodes) if sample is None else np.asarray(sample),
        distances=distances,
        forecast=forecast,
        dimension=found_dimension,
        flid=estimates.get("flid"),
        slid=estimates.get("slid"),
        summary=_summarize(values, estimates, dataset.num_nodes, sample),
    )


def flid_rows(dataset: Dataset, options: Options) -> Features:
    """The rows among which FLID looks for neighbours."""
    assert dataset.features is not None
    if options.is_published:
        return published_features(dataset.name, dataset.features)
    return dataset.features


def published_features(name: str, x: Features) -> Features:
    """The rows on which the LID paper measured FLID."""
    if name in _PUBLISHED_AS_BINARY:
        x = transforms.binarized(x)
    return transforms.rows_summing_to_one(x)


def _draw_sample(dataset: Dataset, options: Options) -> Int[Array, "sample"] | None:
    """The nodes to measure, or None for all of them."""
    size = options.sample
    if size is None and not options.exact and _is_too_slow_for_all(dataset, options):
        size = SAMPLE
    if size is None or size >= dataset.num_nodes:
        return None
    return draw_nodes(None, np.ones(dataset.num_nodes, bool), size)


def _is_too_slow_for_all(dataset: Dataset, options: Options) -> bool:
    if dataset.num_nodes <= MOST_EXACT:
        return False
    if dataset.graph is not None:  # SLID of every node is quadratic at worst.
        return True
    if options.recall is not None:  # The point of an approximate search is to reach every row.
        return False
    return search_cost(flid_rows(dataset, options), metric=options.metric) > _MAX_SEARCH_COST


def _measure_flid(
    dataset: Dataset,
    sample: Int[Array, "sample"] | None,
    options: Options,
    progress: Progress | None,
) -> tuple[Float[Array, "measured neighbors"], dict[str, Estimate]]:
    """The distances to the nearest rows, and both averages of FLID, from one search."""
    rows = flid_rows(dataset, options)
    num_neighbors = neighbors_needed(options.k, options.convention, options.estimator)
    check_enough_rows(rows, options.k, num_neighbors, None)
    queries = None if sample is None else rows_at(rows, sample)
    neighbors = knn(
        rows,
        num_neighbors,
        queries=queries,
        metric=options.metric,
        skip_copies=True,
        recall=options.recall,
        progress=progress,
    )

    def estimate(aggregate: str) -> Estimate:
        return estimate_from_neighbors(
            rows,
            neighbors,
            options.k,
            queries=queries,
            metric=options.metric,
            estimator=options.estimator,
            aggregate=aggregate,
            convention=options.convention,
            nodes=sample,
        )

    estimates = {"flid": estimate("mean")}
    if not options.is_published:
        estimates["flid_harmonic"] = estimate("harmonic")
    return neighbors.distances, estimates


def _measure_slid(
    graph: PreparedGraph, sample: Int[Array, "sample"] | None, num_nodes: int, options: Options
) -> Estimate:
    radii = slid_radii(options.r, 1, options.convention)
    sizes = balls(graph, radii, nodes=sample, edge_mask=None, directed=options.directed)
    return slid_from_balls(sizes, options.convention, sample, num_nodes)


def _dimension_values(found: Dimension) -> dict[str, object]:
    if np.isnan(np.asarray(found.value)):
        return {}
    low, high = np.asarray(found.interval)
    return {
        "dimension": found.value,
        "dimension_low": low,
        "dimension_high": high,
        "dimension_k": found.k,
        "dimension_level": found.level,
    }


def _rank_values(dataset: Dataset, options: Options) -> dict[str, object]:
    """A benchmark's wide features would slow its measurement, so their rank must be asked for."""
    assert dataset.features is not None
    is_benchmark = dataset.name in CATALOGUE and dataset.graph is not None
    if options.is_published or (is_benchmark and not options.exact):
        return {}
    rank, num_rows = effective_rank_on_host(dataset.features)
    if num_rows < dataset.num_nodes:
        return {"effective_rank": rank, "effective_rank_sample": num_rows}
    return {"effective_rank": rank}


def _edge_values(graph: PreparedGraph, dataset: Dataset, options: Options) -> dict[str, object]:
    """The number of edges, and the measures that compare the two ends of each edge."""
    x, labels = dataset.features, dataset.labels
    weights = dataset.edge_weights if options.weighted else None
    num_edge_ends = np.count_nonzero(undirected_adjacency(graph).matrix.values)
    values: dict[str, object] = {"edges": num_edge_ends // 2}
    if x is not None:
        values["feature_smoothness"] = feature_smoothness(
            graph, x, convention=options.convention, weights=weights
        )
    if labels is not None:
        values["label_smoothness"] = label_smoothness(
            graph, labels, convention=options.convention, weights=weights
        )
        values["adjusted_homophily"] = adjusted_homophily(graph, labels, weights=weights)
        values["label_informativeness"] = label_informativeness(graph, labels, weights=weights)
    return values


def _summarize(
    values: dict[str, object],
    estimates: dict[str, Estimate],
    num_nodes: int,
    sample: Int[Array, "sample"] | None,
) -> Summary:
    """All results as plain numbers. A sample adds its size, and an interval for each estimate."""
    summary = dict.fromkeys(FORECAST_KEYS + SUMMARY_KEYS) | values
    for name, estimate in estimates.items():
        summary[name] = estimate.value
        if f"{name}_valid" in summary:  # Of a sample, this is scaled up to the whole graph.
            summary[f"{name}_valid"] = round(num_nodes * np.asarray(estimate.valid).mean())
    if sample is not None:
        summary["sample"] = len(sample)
        for name, estimate in estimates.items():
            summary[f"{name}_low"], summary[f"{name}_high"] = np.asarray(estimate.interval)
    return {key: _json_number(value) for key, value in summary.items()}


def _json_number(value: object) -> int | float | str | None:
    """A plain value, with None for NaN and infinity, which JSON cannot hold."""
    number = np.asarray(value).item()
    return None if isinstance(number, float) and not math.isfinite(number) else number
