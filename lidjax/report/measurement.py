"""What `lidjax measure` prints, and the files that it writes."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from lidjax.data.atomic import write_text
from lidjax.data.dataset import Dataset
from lidjax.measures.summary import Measurement
from lidjax.report.advice import advice_tables
from lidjax.report.diagnostics import data_warnings, degrees
from lidjax.report.document import Block, Caution, Page, Section, Table, number, shortened
from lidjax.report.overview import TERMS, applicable, summary_table
from lidjax.report.page import write_page
from lidjax.report.scales import MOST_NEIGHBORS, scale_blocks
from lidjax.report.spread import class_name, extremes, spread_blocks
from lidjax.report.spreadsheet import write_columns
from lidjax.report.standing import standing_blocks

__all__ = [
    "MOST_NEIGHBORS",
    "advice_tables",
    "data_warnings",
    "measurement_sections",
    "summary_table",
    "write_measurement",
]

_PUBLISHED = (
    "These values follow the papers' tables, not their equations. Published FLID is taken on rows "
    "scaled to sum 1 and is about 1/(k−1) of a dimension, published SLID doubles its reach at "
    "each step, and smoothness counts self-loops. Compare them only with other published values."
)
_DIMENSION = (
    "The dimension is harmonic FLID at the least k at which distances hardly tie and the estimate "
    "has levelled off. Its interval covers chance alone. Borders and curvature add a bias, which "
    "on test shapes of up to ten dimensions stays within 15%."
)
_SCALES = {
    "FLID": "k is how many nearest rows FLID looks at. A small k is more local and more noisy. "
    "Where the curve is flat, the choice hardly matters.",
    "SLID": "r is how many steps SLID takes from a node. SLID falls once neighbourhoods have "
    "filled their part of the graph, so compare graphs at the same r.",
}
_EXTREMES = {
    "FLID": "A very high FLID marks a node whose nearest rows are all about equally far, as for an "
    "outlier. A very low one marks a node with a near copy.",
    "SLID": "A very high SLID marks a node on the fringe of a dense region. A very low one marks a "
    "hub, or a member of a small component.",
}


def write_measurement(measurement: Measurement, folder: Path) -> None:
    """Writes summary.json, nodes.csv, report.html and its figures."""
    write_text(folder / "summary.json", json.dumps(measurement.summary, indent=2) + "\n")
    write_columns(folder / "nodes.csv", _node_columns(measurement))
    title = f"Measures of {shortened(measurement.dataset.name)}"
    write_page(Page(title, measurement_sections(measurement)), folder)


def measurement_sections(measurement: Measurement) -> list[Section]:
    """The page's sections. One with nothing to show is left out."""
    dataset, values = _measured_part(measurement), _per_node(measurement)
    meanings = {key: TERMS[key].meaning for key in applicable(measurement)}
    convention = [Caution(_PUBLISHED)] if measurement.convention == "published" else []
    warnings = [Caution(shortened(warning, 1000)) for warning in data_warnings(measurement)]
    degree = None if measurement.graph is None else degrees(measurement.graph)[measurement.nodes]
    unusual = [extremes(name, per_node, dataset, degree) for name, per_node in values.items()]

    def about(name: str) -> list[Block]:
        words = [meaning for key, meaning in meanings.items() if key.startswith(name.lower())]
        return [*words, *spread_blocks(name, values[name], dataset)] if name in values else []

    def introduced(words: Mapping[str, str], blocks: list[Block]) -> list[Block]:
        return [*(words[name] for name in values), *blocks] if blocks else []

    sections = [
        Section("Summary", [summary_table(measurement), *convention]),
        Section("Advice", advice_tables(measurement)),
        Section("Warnings", warnings or ["There are none."]),
        Section("Features: FLID", about("FLID")),
        Section("The dimension", _dimension_blocks(measurement)),
        Section("Structure: SLID", about("SLID")),
        Section("What the edges add", [m for k, m in meanings.items() if len(TERMS[k].needs) > 1]),
        Section("Neighbourhood size", introduced(_SCALES, scale_blocks(measurement))),
        Section("Unusual nodes", introduced(_EXTREMES, [t for t in unusual if t.rows])),
        Section("Among the benchmarks", standing_blocks(measurement)),
    ]
    return [section for section in sections if section.blocks]


def _dimension_blocks(measurement: Measurement) -> list[Block]:
    if (found := measurement.dimension) is None:
        return []
    rows = [(f"{k}{' (chosen)' * (k == found.k)}", number(v)) for k, v in found.curve.items()]
    return [_DIMENSION, Table(("k", "Harmonic FLID"), rows)]


def _measured_part(measurement: Measurement) -> Dataset:
    """The ids and the labels of the nodes that have values."""
    whole, nodes = measurement.dataset, measurement.nodes
    labels = None if whole.labels is None else whole.labels[nodes]
    return Dataset(
        name=whole.name,
        node_ids=whole.node_ids[nodes],
        labels=labels,
        class_names=whole.class_names,
    )


def _per_node(measurement: Measurement) -> dict[str, np.ndarray]:
    estimates = {"FLID": measurement.flid, "SLID": measurement.slid}
    return {name: np.asarray(e.per_node) for name, e in estimates.items() if e is not None}


def _node_columns(measurement: Measurement) -> dict[str, Iterable[object]]:
    """A value is empty where the node is not valid."""
    dataset = _measured_part(measurement)
    columns: dict[str, Iterable[object]] = {"id": dataset.node_ids.tolist()}
    if dataset.labels is not None:
        columns["label"] = (class_name(dataset, label) for label in dataset.labels.tolist())
    if measurement.graph is not None:
        columns["degree"] = degrees(measurement.graph)[measurement.nodes].tolist()
    return columns | {name.lower(): values for name, values in _per_node(measurement).items()}
