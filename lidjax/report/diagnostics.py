"""Warnings about what is odd in a dataset, and how that affects its measures."""

import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Int
from scipy import sparse

from lidjax.data.dataset import Features
from lidjax.kernels.prepared import PreparedGraph, undirected_adjacency
from lidjax.measures.fingerprints import count_copies
from lidjax.measures.summary import Measures
from lidjax.report.document import counted, number, printable, share, shortened
from lidjax.report.measurement_forecast import forecast_notes
from lidjax.report.overview import item_noun

# One column decides the neighbours if it holds this share of the total variance, and its
# standard deviation is so many times that of the median column.
_DOMINANT_VARIANCE_SHARE = 0.5
_DOMINANT_DEVIATION_RATIO = 20
_ROWS_FOR_VARIANCE = 2000
_DOMINANT_COPIES_RATIO = 1.25  # Of the harmonic FLID without near copies, to that with them.


def data_warnings(measures: Measures) -> list[str]:
    """Sentences that are safe to print. Finding them takes a few passes over the data."""
    warnings = itertools.chain(
        measures.dataset.notes,
        _about_sample(measures),
        _about_column_scales(measures),
        _about_dimension(measures),
        _about_near_copies(measures),
        _about_invalid_flid(measures),
        _about_rows(measures),
        _about_edges(measures),
        _about_labels(measures),
        forecast_notes(measures),
    )
    return [printable(warning) for warning in warnings]


def degrees(graph: PreparedGraph) -> Int[np.ndarray, "nodes"]:
    """How many other nodes each node is joined to, in either direction."""
    matrix = undirected_adjacency(graph).matrix
    is_edge = np.asarray(matrix.values) > 0
    return np.bincount(np.asarray(matrix.rows)[is_edge], minlength=matrix.shape[0])


def _about_sample(measures: Measures) -> Iterator[str]:
    if not measures.is_sampled:
        return
    estimates = {"FLID": measures.flid, "SLID": measures.slid}
    names = " and ".join(name for name, estimate in estimates.items() if estimate is not None)
    yield (
        f"For {names}, {_of_all(len(measures.nodes), measures)} were drawn at random, and each "
        "was measured against the whole dataset. A larger --sample narrows the intervals, and "
        f"--exact measures every {item_noun(measures.dataset)}."
    )


def _about_column_scales(measures: Measures) -> Iterator[str]:
    x, options = measures.dataset.features, measures.options
    if x is None or options.metric == "jaccard" or options.is_published:
        return
    variances = _column_variances(x)
    varying = np.sort(variances[variances > 0])
    if len(varying) < 2:
        return
    largest, median = varying[-1], varying[(len(varying) - 1) // 2]
    ratio = np.sqrt(largest / median)
    if ratio > _DOMINANT_DEVIATION_RATIO and largest > _DOMINANT_VARIANCE_SHARE * varying.sum():
        names, column = measures.dataset.feature_names, variances.argmax()
        which = repr(shortened(names[column])) if names else f"{column + 1} (counting from 1)"
        yield (
            f"The feature column {which} decides the "
            f"neighbours: it holds {share(largest, varying.sum())} of the variance, and its "
            f"spread is {number(ratio)} times that of the median column. If the columns have "
            "different units, use --scaling standard."
        )


def _column_variances(x: Features) -> np.ndarray:
    """Estimated from evenly spaced rows, so that a large file is hardly read."""
    step = max(x.shape[0] // _ROWS_FOR_VARIANCE, 1)
    if not sparse.issparse(x):
        return np.asarray(x[::step], np.float64).var(axis=0)
    rows = sparse.csr_array(x)[::step].astype(np.float64)
    mean_squares = rows.power(2).mean(axis=0)
    variances = mean_squares - rows.mean(axis=0) ** 2
    return np.where(variances > 1e-12 * mean_squares, variances, 0)  # A constant leaves rounding.


def _about_dimension(measures: Measures) -> Iterator[str]:
    if measures.dimension is not None:
        for note in measures.dimension.notes:
            yield f"On the dimension. {note}"


def _about_near_copies(measures: Measures) -> Iterator[str]:
    """Compares FLID's own neighbours with the dimension's curve, which has no near copies."""
    found = measures.dimension
    if found is None or found.near_copies == 0:
        return
    distances, curve = np.asarray(measures.distances), np.asarray(found.curve)
    distances, is_known = distances[np.isfinite(distances[:, -1])], np.isfinite(curve)
    k = distances.shape[1] - 1
    if len(distances) == 0 or k == 0 or not is_known.any():
        return
    inverse = np.log(distances[:, -1:] / distances[:, :-1]).mean()
    without = np.interp(np.log(k), np.log(found.ks)[is_known], curve[is_known])
    if without * inverse > _DOMINANT_COPIES_RATIO:
        yield (
            f"Near copies dominate FLID, which keeps them as the paper's formula does. At k = {k} "
            f"they pull its harmonic mean down to {number(1 / inverse)}, from about "
            f"{number(without)} without them. Remove them, or go by the dimension."
        )


def _about_invalid_flid(measures: Measures) -> Iterator[str]:
    if measures.flid is None:
        return
    distances = np.asarray(measures.distances)
    num_neighbors = distances.shape[1]
    has_all_neighbors = np.isfinite(distances[:, -1])
    is_valid = np.asarray(measures.flid.valid)

    if num_tied := np.count_nonzero(has_all_neighbors & ~is_valid):
        if measures.options.is_published:
            effect = "They raise the published average, which counts them as infinite."
        else:
            effect = "The mean leaves them out."
        if measures.options.uses_k:
            effect += " A larger k leaves fewer ties."
        yield (
            f"No FLID for {_of_measured(num_tied, measures)}: their {num_neighbors} nearest "
            f"distances tie, as is common with counts or 0/1 features. {effect}"
        )
    if num_short := np.count_nonzero(~has_all_neighbors):
        yield (
            f"No FLID for {_of_measured(num_short, measures)}: fewer than {num_neighbors} rows "
            "differ from theirs. Lower k, or check that the features are the ones you meant."
        )


def _about_rows(measures: Measures) -> Iterator[str]:
    x = measures.dataset.features
    if x is None:
        return
    if num_copies := count_copies(x):
        yield (
            f"The features of {_of_all(num_copies, measures)} are exact copies of another's. FLID "
            "skips a row's own copies, but counts each copy of a neighbour, which causes ties."
        )
    has_values = (x != 0).sum(axis=1) > 0 if sparse.issparse(x) else np.any(x, axis=1)
    if num_blank := np.count_nonzero(~has_values):
        yield (
            f"The features of {_of_all(num_blank, measures)} are all zero, which may mean missing. "
            "In sparse data such rows are the nearest to many others, and can cause most ties."
        )


def _about_edges(measures: Measures) -> Iterator[str]:
    if measures.graph is None or measures.slid is None:
        return
    is_isolated = degrees(measures.graph) == 0
    if num_isolated := np.count_nonzero(is_isolated):
        if measures.options.is_published:
            effect = "The published SLID of such a node is 1/r, and the average includes it."
        else:
            effect = "Such a node has no SLID, and the mean leaves it out."
        verb = "is" if num_isolated == 1 else "are"
        yield f"{_of_all(num_isolated, measures)} {verb} isolated. {effect}"

    is_sink = ~is_isolated[measures.nodes] & ~np.asarray(measures.slid.valid)
    if num_sinks := np.count_nonzero(is_sink):
        yield f"No SLID for {_of_measured(num_sinks, measures)}: edges lead in, but none leads out."


def _about_labels(measures: Measures) -> Iterator[str]:
    labels = measures.dataset.labels
    if labels is not None and (num_missing := np.count_nonzero(labels < 0)):
        yield (
            f"Labels are missing for {_of_all(num_missing, measures)}. Everything that uses the "
            "classes leaves them out."
        )


def _of_all(count: int | np.integer, measures: Measures) -> str:
    """A count with its share of the dataset, as in "27 nodes (1.0%)"."""
    noun, total = item_noun(measures.dataset), measures.dataset.num_nodes
    return f"{counted(int(count), noun)} ({share(int(count), total)})"


def _of_measured(count: int | np.integer, measures: Measures) -> str:
    """A count with its share of the nodes that were measured, which may be a sample."""
    noun = item_noun(measures.dataset)
    if measures.is_sampled:
        noun = f"sampled {noun}"
    return f"{counted(int(count), noun)} ({share(int(count), len(measures.nodes))})"
