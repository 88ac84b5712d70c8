"""What is odd about a dataset, and how that bears on its measures."""

import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Int
from scipy import sparse

from lidjax.data.dataset import Features
from lidjax.kernels.prepared import PreparedGraph, undirected_adjacency
from lidjax.measures.lid import neighbors_needed
from lidjax.measures.summary import Measurement
from lidjax.report.document import counted, number, printable, share


def data_warnings(measurement: Measurement) -> list[str]:
    """Sentences that are safe to print, found in about one pass over the data."""
    found = itertools.chain(
        measurement.dataset.notes,
        _about_sample(measurement),
        _about_features(measurement),
        _about_dimension(measurement),
        _about_edges(measurement),
        _about_labels(measurement),
    )
    return [printable(warning) for warning in found]


def degrees(graph: PreparedGraph) -> Int[np.ndarray, "nodes"]:
    """How many other nodes each is joined to, in either direction."""
    matrix = undirected_adjacency(graph).matrix
    ends = np.asarray(matrix.rows)[np.asarray(matrix.values) > 0]
    return np.bincount(ends, minlength=matrix.shape[0])


def count_copies(x: Features) -> int:
    """How many rows equal some other row. Only a 64-bit hash of each is held in memory."""
    if sparse.issparse(x):
        csr = sparse.csr_array(x, copy=True)
        csr.sum_duplicates()
        csr.eliminate_zeros()
        spans = itertools.starmap(slice, itertools.pairwise(csr.indptr))
        rows = (csr.indices[span].tobytes() + csr.data[span].tobytes() for span in spans)
    else:
        rows = ((row + 0).tobytes() for row in np.asarray(x))  # Adding 0 turns -0.0 into 0.0.
    _, counts = np.unique(np.fromiter(map(hash, rows), np.int64), return_counts=True)
    return int(counts[counts > 1].sum())


def _about_dimension(measurement: Measurement) -> Iterator[str]:
    if (found := measurement.dimension) and not found.level:
        curve = ", ".join(f"{number(value)} at k = {k}" for k, value in found.curve.items())
        reason = "never levels off" if len(found.curve) > 2 else "has too few rows to level off"
        yield f"The dimension depends on the scale, since the estimate {reason}: {curve}."


def _about_sample(measurement: Measurement) -> Iterator[str]:
    if "sample" in measurement.summary:
        yield (
            f"FLID and SLID are those of {_some(len(measurement.nodes), measurement)}, drawn at "
            "random and each measured exactly against the whole graph. --sample N narrows their "
            "intervals, and --exact measures every node."
        )


def _about_features(measurement: Measurement) -> Iterator[str]:
    x, flid, k = measurement.dataset.features, measurement.flid, measurement.k
    if x is None or flid is None:
        return
    needed = neighbors_needed(k, measurement.convention)
    complete = np.isfinite(np.asarray(measurement.distances)[:, needed - 1])
    if tied := np.count_nonzero(complete & ~np.asarray(flid.valid)):
        effect = (
            "They raise the published average, which counts them as infinite"
            if measurement.convention == "published"
            else "The mean leaves them out, and the harmonic mean counts them as infinite"
        )
        yield (
            f"No FLID for {_measured(tied, measurement)}: their {needed} nearest distances tie, "
            f"as is common with counts or 0/1 features. {effect}. A larger k leaves fewer ties."
        )
    if lacking := np.count_nonzero(~complete):
        yield (
            f"No FLID for {_measured(lacking, measurement)}: fewer than {needed} rows differ from "
            "theirs. Lower k, or check that the features are the ones you meant."
        )
    if copies := count_copies(x):
        yield (
            f"The features of {_some(copies, measurement)} are exact copies of another node's. "
            "FLID skips a node's own copies, but those of a neighbour each count, and cause ties."
        )
    if blank := np.count_nonzero((x != 0).sum(axis=1) == 0):
        yield (
            f"The features of {_some(blank, measurement)} are all zero, which may mean missing. "
            "In sparse data such rows are the nearest to many others, and can cause most ties."
        )


def _about_edges(measurement: Measurement) -> Iterator[str]:
    if measurement.graph is None or measurement.slid is None:
        return
    isolated = degrees(measurement.graph) == 0
    if count := np.count_nonzero(isolated):
        effect = (
            "The published SLID of such a node is 1/r, and the average includes it."
            if measurement.convention == "published"
            else "Such a node has no SLID, and the mean leaves it out."
        )
        yield f"{_some(count, measurement)} {'is' if count == 1 else 'are'} isolated. {effect}"
    if sinks := np.count_nonzero(
        ~isolated[measurement.nodes] & ~np.asarray(measurement.slid.valid)
    ):
        yield f"No SLID for {_measured(sinks, measurement)}: edges lead in, but none leads away."


def _about_labels(measurement: Measurement) -> Iterator[str]:
    labels = measurement.dataset.labels
    if labels is not None and (missing := np.count_nonzero(labels < 0)):
        yield (
            f"Labels are missing for {_some(missing, measurement)}. Whatever uses the classes "
            "leaves out those nodes and their edges."
        )


def _measured(count: int | np.integer, measurement: Measurement) -> str:
    noun = "sampled node" if "sample" in measurement.summary else "node"
    return f"{counted(int(count), noun)} ({share(int(count), len(measurement.nodes))})"


def _some(count: int | np.integer, measurement: Measurement) -> str:
    return f"{counted(int(count), 'node')} ({share(int(count), measurement.dataset.num_nodes)})"
