"""Tables 1, 5 and 6: FLID, SLID and the sizes of twelve graphs."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lidjax.data.dataset import Dataset
from lidjax.experiments.lid.common import CONVENTIONS, GRAPHS, lid_at, nearest, slids
from lidjax.experiments.studies.cells import BESIDE, beside, cell, display_name
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.experiments.studies.sources import distinct_edges
from lidjax.kernels.reach.balls import ball_sizes
from lidjax.measures.summary import PUBLISHED_AS_DIRECTED, published_features
from lidjax.report.document import Table
from lidjax.runs.runner import Row

KS, RS, POWERS = (2, 3, 4, 5, 6, 7, 8), (2, 3, 4, 5), (1, 2, 3, 4, 5, 6, 32)
_SIZES = {"nodes": 0, "edges": 0, "features": 0, "degree": 2, "three_hops": 2}  # With their digits.


@dataclasses.dataclass(frozen=True)
class Profile:
    """What is measured on one graph. Its jobs are asked for only when it is read."""

    lab: Lab
    graph: str

    def flid(self, kind: str, k: int = 4) -> float:
        """`kind` is a convention, "mean" for Eq. 2's own average, or "valid" for a share."""
        return self.lab.measure(flids, self.graph).get(kind, len(KS))[KS.index(k)]

    def slid(self, convention: str, r: int = 3, power: int = 1) -> float:
        found = self.lab.measure(structure, self.graph).get(convention, len(_STEPS))
        return found[_STEPS.index((r, power))]

    def size(self, name: str) -> float:
        return self.lab.measure(sizes, self.graph).get(name)


def study(lab: Lab) -> Findings:
    def first(graph: Profile, column: str) -> str:
        if column in _SIZES:
            return beside(graph.size(column), "lid 1", graph.graph, column, _SIZES[column])
        return beside(getattr(graph, column)("published"), "lid 1", graph.graph, column, 2)

    def by_equation(graph: Profile, k: int) -> str:
        mean, harmonic, valid = (graph.flid(kind, k) for kind in ("mean", "equation", "valid"))
        return f"{cell(mean)} / {cell(harmonic)} / {cell(100 * valid, 0)}%"

    ks, rs = {k: f"k = {k}" for k in KS}, {r: f"r = {r}" for r in RS}
    columns = {"flid": "FLID", "slid": "SLID", **{name: display_name(name) for name in _SIZES}}
    tables = [
        by_graph(
            lab,
            columns,
            first,
            f"Table 1, in the published convention. {BESIDE} Our edges are undirected, without "
            "loops or repeats, and the degree is their mean; the paper counts these in several "
            "ways. Three hops is the mean number of nodes within them. Photo's FLID differs from "
            "the paper's own Table 5, and its edges of Texas and Wisconsin are swapped.",
        ),
        by_graph(
            lab,
            ks,
            lambda graph, k: beside(graph.flid("published", k), "lid 5", graph.graph, k, 2),
            "Table 5. FLID in the published convention.",
        ),
        by_graph(lab, ks, by_equation, "FLID by the equation: mean / harmonic / valid nodes."),
        by_graph(
            lab,
            rs,
            lambda graph, r: beside(graph.slid("published", r), "lid 6", graph.graph, r, 2),
            "Table 6. SLID in the published convention.",
        ),
        by_graph(lab, rs, lambda g, r: cell(g.slid("equation", r), 2), "SLID by the equation."),
    ]
    return Findings("LID, Tables 1, 5 and 6: the twelve graphs", tables)


def by_graph(
    lab: Lab, columns: dict[Any, str], text: Callable[[Profile, Any], str], caption: str
) -> Table:
    rows = [
        [display_name(name), *(text(Profile(lab, name), key) for key in columns)] for name in GRAPHS
    ]
    return Table(["Graph", *columns.values()], rows, caption)


@job("lid.graphs:flids")
def flids(dataset: Dataset) -> Row:
    scaled = nearest(published_features(dataset.name, dataset.features), max(KS))
    stored = nearest(dataset.features, max(KS))
    means = [lid_at(stored, k, "equation", "mean") for k in KS]
    return {
        "published": [lid_at(scaled, k, "published").value for k in KS],
        "equation": [lid_at(stored, k, "equation").value for k in KS],
        "mean": [estimate.value for estimate in means],
        "valid": [np.mean(estimate.valid) for estimate in means],
    }


_STEPS: Sequence[tuple[int, int]] = [(r, 1) for r in RS] + [(3, power) for power in POWERS[1:]]


@job("lid.graphs:structure")
def structure(dataset: Dataset) -> Row:
    return {
        convention: slids(
            dataset.graph,
            [(r, power, convention) for r, power in _STEPS],
            directed=convention == "published" and dataset.name in PUBLISHED_AS_DIRECTED,
        )
        for convention in CONVENTIONS
    }


@job("lid.graphs:sizes")
def sizes(dataset: Dataset) -> Row:
    assert dataset.features is not None
    edges = len(distinct_edges(dataset)[0])
    within = ball_sizes(dataset.graph, 3, directed=dataset.name in PUBLISHED_AS_DIRECTED)
    return {
        "nodes": dataset.num_nodes,
        "edges": edges,
        "features": dataset.features.shape[1],
        "degree": 2 * edges / dataset.num_nodes,
        "three_hops": np.asarray(within)[:, -1].mean(),
    }
