"""`lidjax.measure`: everything that the command of the same name prints and writes."""

import functools
import os
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from lidjax.data.load import load
from lidjax.errors import InputError
from lidjax.kernels.rows import refuse_traced
from lidjax.kernels.threads import Progress
from lidjax.measures.edges.node_homophily import node_homophily
from lidjax.measures.options import Options
from lidjax.measures.summary import Measures, compute_measures
from lidjax.report import scales
from lidjax.report.diagnostics import data_warnings
from lidjax.report.document import TERMINAL_WIDTH, as_text, printable
from lidjax.report.measurement_folder import check_folder, write_folder
from lidjax.report.measurement_forecast import forecast_text
from lidjax.report.measurement_page import measurement_page
from lidjax.report.overview import summary_table
from lidjax.report.spread import measured_nodes


class Measurement(Measures):
    """What `measure` returns. `print` shows it as the command does.

    A measure that does not apply, because edges, features or labels are missing, is None.

    Attributes:
        summary: Every value as a plain number, as `lidjax measure --json` prints it.
        forecast: What the models will score, as `lidjax.forecast` gives it.
        dimension: The intrinsic dimension of the features, as `lidjax.dimension` gives it. Also
            None in the published convention, and for fewer than 6 rows.
        flid: An `Estimate`, with the mean and a value for each measured node.
        slid: The same for SLID.
        nodes: The indices of the measured nodes: all of them, or a random sample.
        distances: From each measured node to the nearest rows that are not copies of it.
        dataset: What was measured, with its features as scaled.
        graph: The dataset's graph, as `prepare` gives it.
        options: The keyword arguments of `measure` that were used, such as `options.k`.

    >>> import lidjax
    >>> result = lidjax.measure(([0, 1, 2, 3], [1, 2, 3, 4]))  # A path of five nodes.
    >>> result.summary["edges"], result.per_node["degree"].tolist()
    (4, [1, 2, 2, 2, 1])
    """

    @functools.cached_property
    def notes(self) -> tuple[str, ...]:
        """Warnings about the data, and how they affect the values."""
        return tuple(data_warnings(self))

    @property
    def readings(self) -> tuple[str, ...]:
        """A sentence for each file, which says how it was read."""
        return tuple(map(printable, self.dataset.readings))

    @functools.cached_property
    def per_node(self) -> dict[str, np.ndarray]:
        """The columns of nodes.csv: id, label, degree, flid, slid, homophily and edge_gain.

        Those that do not apply are left out. `pandas.DataFrame` takes them as they are. An unknown
        label is None, and a value that is not valid is NaN.
        """
        nodes = measured_nodes(self)
        columns = {"id": nodes.ids}
        if nodes.labels is not None:
            class_names = [nodes.class_name(label) for label in nodes.labels.tolist()]
            columns["label"] = np.array(class_names, object)
        if nodes.degrees is not None:
            columns["degree"] = nodes.degrees
        for name, estimate in (("flid", self.flid), ("slid", self.slid)):
            if estimate is not None:
                columns[name] = np.asarray(estimate.per_node)
        if self.graph is not None and self.dataset.labels is not None:
            homophily = node_homophily(self.graph, self.dataset.labels)
            columns["homophily"] = np.asarray(homophily)[self.nodes]
        if self.forecast is not None and self.forecast.verdict != "unknown":
            columns["edge_gain"] = np.asarray(self.forecast.per_node)[self.nodes]
        return columns

    @functools.cached_property
    def flid_by_k(self) -> scales.Curve | None:
        """FLID's `values` at the `sizes` k = 2 to 20. The first use costs another search."""
        return None if self.flid is None else scales.flid_against_k(self)

    @functools.cached_property
    def slid_by_r(self) -> scales.Curve | None:
        """SLID's `values` at the `sizes` r = 2 to 6. The first use costs another traversal."""
        return None if self.slid is None else scales.slid_against_r(self)

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Writes summary.json, nodes.csv, report.html and figures/, as `--out` does.

        An earlier measurement in the folder is replaced. If any other file would be overwritten,
        this raises `InputError` and writes nothing.
        """
        folder = Path(folder)
        check_folder(folder, self.dataset.files, "the folder")
        page = measurement_page(self, self.notes, self.flid_by_k, self.slid_by_r)
        write_folder(folder, self.summary, self.per_node, page)

    def __repr__(self) -> str:
        forecast = textwrap.fill(forecast_text(self), TERMINAL_WIDTH)
        return "\n\n".join(filter(None, [forecast, as_text(summary_table(self))]))


def measure(
    source: Any = None,
    *,
    features: Any = None,
    labels: Any = None,
    k: int = 4,
    r: int = 3,
    directed: bool = False,
    weighted: bool = False,
    convention: str = "equation",
    metric: str = "euclidean",
    estimator: str = "mle",
    scaling: str = "none",
    sample: int | None = None,
    exact: bool = False,
    recall: float | None = None,
    forecast: bool = True,
    progress: Progress | None = None,
    **reading: Any,
) -> Measurement:
    """Takes every measure that applies to a graph, its features and its labels.

    This is `lidjax measure` as a function. It reads files and runs on the host, so it cannot be
    traced. Inside `jit`, call `lid`, `slid` and the other measures themselves.

    Args:
        source: A dataset's name, a graph's file, or anything else that `load` takes. Leave it
            out to measure features alone.
        features: A row for each node, as a file or an array.
        labels: A class for each node, as a file or an array.
        k: The number of neighbours for FLID.
        r: The number of hops for SLID.
        directed: For SLID, follow edges from sender to receiver only.
        weighted: In smoothness, homophily and informativeness, count each edge by its weight.
        convention: "equation" for the papers' equations, or "published" for their tables.
        metric: The distance for FLID and the dimension: "euclidean", "cosine" or "jaccard".
        estimator: The estimator of FLID, as in `lid`. It must give each row a value of its own.
        scaling: Applied to the features first: "none", "rows" to make each row sum to 1, or
            "standard" to give each column a mean of 0 and a variance of 1.
        sample: Take FLID and SLID from this many random nodes, and give intervals. By default
            every node is measured, unless that would take too long.
        exact: Measure every node, however many there are. It also adds the effective rank for a
            benchmark graph, where that is otherwise left out for speed.
        recall: For FLID, search approximately, and aim to find this share of the true neighbours.
            `summary["recall"]` is the share that was found, measured on a sample.
        forecast: With labels, forecast the models' scores. If the data comes with a split, only
            the labels of its training nodes are read for that.
        progress: A function that FLID's search calls with the share that is done.
        **reading: The keyword arguments of `load` that settle how files are read.

    >>> import lidjax
    >>> edges = [0, 1, 2, 3], [1, 2, 3, 4]
    >>> result = lidjax.measure(edges, labels=["a", "a", "a", "b", "b"])
    >>> result.summary["label_smoothness"]  # One edge of four joins two classes.
    0.25
    """
    refuse_traced("measure", source, features, labels)
    options = Options(
        k=k,
        r=r,
        directed=directed,
        weighted=weighted,
        convention=convention,
        metric=metric,
        estimator=estimator,
        scaling=scaling,
        sample=sample,
        exact=exact,
        recall=recall,
        forecast=forecast,
    )
    dataset = load(source, features=features, labels=labels, **reading)
    if dataset.labels is not None and dataset.labels.ndim != 1:
        raise InputError(
            "The measures of labels need one class for each node, but these labels are "
            "quantities or sets. Leave them out, or pass them to lidjax.forecast."
        )
    return Measurement(**vars(compute_measures(dataset, options, progress)))
