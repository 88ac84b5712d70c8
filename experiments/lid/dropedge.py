"""Figure 7: SLID and accuracy as edges are dropped."""

import numpy as np

from lidjax.data.dataset import Dataset
from lidjax.data.graph import as_graph
from lidjax.experiments.lid.common import CITATIONS, CONVENTIONS, SLID_NAMES, slids
from lidjax.experiments.lid.settings import fields_of
from lidjax.experiments.studies.cells import display_name
from lidjax.experiments.studies.claims import (
    Claim,
    Findings,
    interval_of_correlations,
    interval_of_mean,
)
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.plots import lines
from lidjax.experiments.studies.registry import job
from lidjax.experiments.studies.sources import distinct_edges
from lidjax.kernels.prepared import prepare
from lidjax.runs.runner import Row

_RATES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_X = "Share of edges dropped"


def study(lab: Lab) -> Findings:
    seeds, figures, claims = lab.budget["seeds"], [], []
    thinned = {
        display_name(graph): lab.measure(slid_by_rate, graph, seeds=seeds).get(
            "slid", len(_RATES), seeds, 2
        )
        for graph in CITATIONS
    }
    for index, convention in enumerate(CONVENTIONS):
        curves = {graph: values[..., index] for graph, values in thinned.items()}
        caption = f"Figure 7. SLID ({SLID_NAMES[convention]})."
        figures.append(
            lines(f"dropedge-{convention}", caption, _RATES, curves, labels=(_X, "SLID"))
        )
        fits = [np.corrcoef(_RATES, curve.mean(axis=1))[0, 1] for curve in curves.values()]
        statement = f"DropEdge lowers SLID linearly ({convention})"
        quantity = "Pearson's r of rate and SLID, over the graphs"
        claims.append(Claim(statement, quantity, interval_of_correlations(fits), below=-0.95))

    def accuracy(graph: str, rate: float) -> np.ndarray:
        return lab.train(
            "gcn", graph, fields_of(lab, "gcn", graph) | {"model.drop_edge": rate}
        ).test

    scores = {display_name(g): np.array([accuracy(g, rate) for rate in _RATES]) for g in CITATIONS}
    caption = "Figure 7. A GCN, with new edges dropped at each epoch, and tested on all."
    figures.append(lines("dropedge-accuracy", caption, _RATES, scores, labels=(_X, "Accuracy (%)")))
    gains = np.mean([curve[1:6].mean(axis=0) - curve[0] for curve in scores.values()], axis=0)
    quantity = "Points gained at rates of 0.1 to 0.5, over the seeds"
    claims.append(Claim("DropEdge raises accuracy", quantity, interval_of_mean(gains), above=0))
    return Findings("LID, Figure 7: DropEdge", figures, claims)


@job("lid.dropedge:slid_by_rate")
def slid_by_rate(dataset: Dataset, seeds: int) -> Row:
    graph = prepare(as_graph(distinct_edges(dataset), num_nodes=dataset.num_nodes))
    draws = [np.random.default_rng(seed).random(len(graph.senders)) for seed in range(seeds)]
    cases = [(3, 1, convention) for convention in CONVENTIONS]
    return {"slid": [[slids(graph, cases, draw >= rate) for draw in draws] for rate in _RATES]}
