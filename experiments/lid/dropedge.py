"""Figure 7: SLID and accuracy as edges are dropped."""

import numpy as np

from lidjax.data.dataset import Dataset
from lidjax.data.graph import as_graph
from lidjax.experiments.lid.common import (
    CITATION_GRAPHS,
    CONVENTIONS,
    SLID_LABELS,
    SlidSetting,
    slid_values,
)
from lidjax.experiments.lid.settings import config_fields
from lidjax.experiments.studies.cells import display_name
from lidjax.experiments.studies.claims import (
    Claim,
    Findings,
    interval_of_correlations,
    interval_of_mean,
)
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.plots import line_figure
from lidjax.experiments.studies.registry import job
from lidjax.experiments.studies.sources import undirected_edges
from lidjax.kernels.prepared import prepare
from lidjax.report.document import Figure
from lidjax.runs.jobs import Row

_DROP_RATES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_MODERATE_RATES = slice(1, 6)  # 0.1 to 0.5.
_X_LABEL = "Share of edges dropped"


def study(lab: Lab) -> Findings:
    """Tests whether DropEdge lowers SLID linearly, and whether it raises accuracy."""
    parts = [_effect_on_slid(lab, convention) for convention in CONVENTIONS]
    parts.append(_effect_on_accuracy(lab))
    figures, claims = zip(*parts, strict=True)
    return Findings("LID, Figure 7: DropEdge", figures, claims)


def _effect_on_slid(lab: Lab, convention: str) -> tuple[Figure, Claim]:
    seeds = lab.budget["seeds"]
    curves = {}
    for graph in CITATION_GRAPHS:
        result = lab.measure(slid_by_drop_rate, graph, seeds=seeds)
        slids = result.get("slid", len(_DROP_RATES), seeds, len(CONVENTIONS))
        curves[display_name(graph)] = slids[..., CONVENTIONS.index(convention)]

    caption = f"Figure 7. SLID ({SLID_LABELS[convention]})."
    figure = line_figure(
        f"dropedge-{convention}", caption, _DROP_RATES, curves, x_label=_X_LABEL, y_label="SLID"
    )
    correlations = [np.corrcoef(_DROP_RATES, curve.mean(axis=1))[0, 1] for curve in curves.values()]
    claim = Claim(
        f"DropEdge lowers SLID linearly ({convention})",
        "Pearson's r of the drop rate and SLID, over the graphs",
        interval_of_correlations(correlations),
        below=-0.95,
    )
    return figure, claim


def _effect_on_accuracy(lab: Lab) -> tuple[Figure, Claim]:
    seeds = lab.close_seeds()
    curves = {}
    for graph in CITATION_GRAPHS:
        fields = config_fields(lab, "gcn", graph)
        runs = [
            lab.train("gcn", graph, fields | {"model.drop_edge": rate}, seeds)
            for rate in _DROP_RATES
        ]
        curves[display_name(graph)] = np.array([at_rate.test for at_rate in runs])

    caption = "Figure 7. A GCN, trained with other edges dropped at each epoch, and tested on all."
    figure = line_figure(
        "dropedge-accuracy", caption, _DROP_RATES, curves, x_label=_X_LABEL, y_label="Accuracy (%)"
    )
    gains = [curve[_MODERATE_RATES].mean(axis=0) - curve[0] for curve in curves.values()]
    claim = Claim(
        "DropEdge raises accuracy",
        f"Points gained at rates of 0.1 to 0.5, as the mean of 3 graphs, over {len(seeds)} seeds",
        interval_of_mean(np.mean(gains, axis=0)),
        above=0,
    )
    return figure, claim


@job("lid.dropedge:slid_by_rate")
def slid_by_drop_rate(dataset: Dataset, seeds: int) -> Row:
    """SLID by drop rate, seed and convention."""
    graph = prepare(as_graph(undirected_edges(dataset), num_nodes=dataset.num_nodes))
    settings = [SlidSetting(3, 1, convention) for convention in CONVENTIONS]
    # One draw for each seed serves every rate, so a higher rate drops the same edges and more.
    draws = [np.random.default_rng(seed).random(len(graph.senders)) for seed in range(seeds)]
    slids = [[slid_values(graph, settings, draw >= rate) for draw in draws] for rate in _DROP_RATES]
    return {"slid": slids}
