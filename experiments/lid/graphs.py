"""Tables 1, 5 and 6: the FLID, SLID and size of twelve graphs."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lidjax.data.dataset import Dataset
from lidjax.experiments.lid.common import (
    CONVENTIONS,
    GRAPHS,
    SlidSetting,
    lid_from_distances,
    neighbor_distances,
    slid_values,
)
from lidjax.experiments.studies.cells import (
    PUBLISHED_IN_BRACKETS,
    cell,
    cell_with_published,
    display_name,
)
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.experiments.studies.sources import undirected_edges
from lidjax.kernels.reach.balls import ball_sizes
from lidjax.measures.summary import PUBLISHED_AS_DIRECTED, published_features
from lidjax.report.document import Table
from lidjax.runs.jobs import Row

POWERS = (1, 2, 3, 4, 5, 6, 32)

# Stored results list their values in the order of these, so do not reorder them.
_K_VALUES = (2, 3, 4, 5, 6, 7, 8)
_RADII = (2, 3, 4, 5)
_RADIUS_AND_POWER = [(r, 1) for r in _RADII] + [(3, power) for power in POWERS[1:]]

_DIGITS_OF_SIZES = {"nodes": 0, "edges": 0, "features": 0, "degree": 2, "three_hops": 2}


@dataclasses.dataclass(frozen=True)
class GraphMeasures:
    """The measures of one graph. Each method requests only the job that it needs."""

    lab: Lab
    name: str

    def flid(self, kind: str, k: int = 4) -> float:
        """`kind` is a convention, "mean" for the plain mean of Eq. 2, or "valid" for its share."""
        values = self.lab.measure(measure_flid, self.name).get(kind, len(_K_VALUES))
        return values[_K_VALUES.index(k)]

    def slid(self, convention: str, r: int = 3, power: int = 1) -> float:
        """SLID at radius `r`, of this power of the adjacency matrix."""
        values = self.lab.measure(measure_slid, self.name).get(convention, len(_RADIUS_AND_POWER))
        return values[_RADIUS_AND_POWER.index((r, power))]

    def size(self, key: str) -> float:
        """One of the values of `measure_size`."""
        return self.lab.measure(measure_size, self.name).get(key)


def study(lab: Lab) -> Findings:
    """Compares every cell of the three tables with the paper's."""
    tables = [_table_1(lab), *_flid_tables(lab), *_slid_tables(lab)]
    exhibits = {"conventions": _conventions_table(lab)}
    return Findings("LID, Tables 1, 5 and 6: the twelve graphs", tables, exhibits=exhibits)


def table_by_graph(
    lab: Lab,
    headings: Mapping[Any, str],
    make_cell: Callable[[GraphMeasures, Any], str],
    caption: str,
) -> Table:
    """A table with a row for each graph. `make_cell` gets the graph and a key of `headings`."""
    rows = []
    for name in GRAPHS:
        graph = GraphMeasures(lab, name)
        rows.append([display_name(name), *(make_cell(graph, key) for key in headings)])
    return Table(["Graph", *headings.values()], rows, caption)


def _table_1(lab: Lab) -> Table:
    def make_cell(graph: GraphMeasures, column: str) -> str:
        if column == "flid":
            value = graph.flid("published")
        elif column == "slid":
            value = graph.slid("published")
        else:
            value = graph.size(column)
        digits = _DIGITS_OF_SIZES.get(column, 2)
        return cell_with_published(value, "lid 1", graph.name, column, digits)

    headings = {"flid": "FLID", "slid": "SLID"}
    headings |= {key: display_name(key) for key in _DIGITS_OF_SIZES}
    caption = (
        f"Table 1, in the published convention. {PUBLISHED_IN_BRACKETS} We count undirected edges "
        "without loops or repeats, and the degree is their mean; the paper counts in several ways. "
        '"Three hops" is the mean number of nodes within three hops. The paper\'s FLID for Photo '
        "differs from its own Table 5, and it swaps the edge counts of Texas and Wisconsin."
    )
    return table_by_graph(lab, headings, make_cell, caption)


def _flid_tables(lab: Lab) -> list[Table]:
    def published(graph: GraphMeasures, k: int) -> str:
        return cell_with_published(graph.flid("published", k), "lid 5", graph.name, k, 2)

    def by_equation(graph: GraphMeasures, k: int) -> str:
        mean = cell(graph.flid("mean", k))
        harmonic = cell(graph.flid("equation", k))
        percent_valid = cell(100 * graph.flid("valid", k), 0)
        return f"{mean} / {harmonic} / {percent_valid}%"

    headings = {k: f"k = {k}" for k in _K_VALUES}
    caption = "FLID by the equation: mean / harmonic mean / share of nodes with a valid estimate."
    return [
        table_by_graph(lab, headings, published, "Table 5. FLID in the published convention."),
        table_by_graph(lab, headings, by_equation, caption),
    ]


def _slid_tables(lab: Lab) -> list[Table]:
    def published(graph: GraphMeasures, r: int) -> str:
        return cell_with_published(graph.slid("published", r), "lid 6", graph.name, r, 2)

    def by_equation(graph: GraphMeasures, r: int) -> str:
        return cell(graph.slid("equation", r), 2)

    headings = {r: f"r = {r}" for r in _RADII}
    return [
        table_by_graph(lab, headings, published, "Table 6. SLID in the published convention."),
        table_by_graph(lab, headings, by_equation, "SLID by the equation."),
    ]


def _conventions_table(lab: Lab) -> Table:
    """The default k and r of the other tables, with the two conventions side by side."""
    rows = []
    for name in GRAPHS:
        graph = GraphMeasures(lab, name)
        rows.append(
            [
                display_name(name),
                cell_with_published(graph.flid("published"), "lid 5", name, 4, 2),
                cell(graph.flid("equation")),
                f"{cell(100 * graph.flid('valid'), 0)}%",
                cell_with_published(graph.slid("published"), "lid 6", name, 3, 2),
                cell(graph.slid("equation"), 2),
            ]
        )
    header = ["Graph", "FLID, published", "FLID, equation", "Valid nodes"]
    header += ["SLID, published", "SLID, equation"]
    caption = (
        f"FLID at k = 4 and SLID at r = 3. {PUBLISHED_IN_BRACKETS} FLID by the equation is the "
        "harmonic mean. A node is not valid if the distances to its neighbours tie."
    )
    return Table(header, rows, caption)


@job("lid.graphs:flids")
def measure_flid(dataset: Dataset) -> Row:
    """FLID at each k. The published convention scales the features first."""
    scaled_features = published_features(dataset.name, dataset.features)
    scaled = neighbor_distances(scaled_features, max(_K_VALUES))
    unscaled = neighbor_distances(dataset.features, max(_K_VALUES))
    plain_means = [lid_from_distances(unscaled, k, "equation", "mean") for k in _K_VALUES]
    return {
        "published": [lid_from_distances(scaled, k, "published").value for k in _K_VALUES],
        "equation": [lid_from_distances(unscaled, k, "equation").value for k in _K_VALUES],
        "mean": [estimate.value for estimate in plain_means],
        "valid": [np.mean(estimate.valid) for estimate in plain_means],
    }


@job("lid.graphs:structure")
def measure_slid(dataset: Dataset) -> Row:
    """SLID at each radius and power, in both conventions."""
    row = {}
    for convention in CONVENTIONS:
        settings = [SlidSetting(r, power, convention) for r, power in _RADIUS_AND_POWER]
        directed = convention == "published" and dataset.name in PUBLISHED_AS_DIRECTED
        row[convention] = slid_values(dataset.graph, settings, directed=directed)
    return row


@job("lid.graphs:sizes")
def measure_size(dataset: Dataset) -> Row:
    """The counts of Table 1."""
    assert dataset.features is not None
    senders, _ = undirected_edges(dataset)
    balls = ball_sizes(dataset.graph, 3, directed=dataset.name in PUBLISHED_AS_DIRECTED)
    return {
        "nodes": dataset.num_nodes,
        "edges": len(senders),
        "features": dataset.features.shape[1],
        "degree": 2 * len(senders) / dataset.num_nodes,
        "three_hops": np.asarray(balls)[:, -1].mean(),
    }
