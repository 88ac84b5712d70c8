"""Tables 2 and 5: every method on the six graphs."""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from lidjax.experiments.smoothness import settings
from lidjax.experiments.studies.cells import (
    OVER_SEEDS,
    PUBLISHED_IN_BRACKETS,
    cell,
    cell_with_published,
    display_name,
)
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_mean
from lidjax.experiments.studies.lab import Lab, Runs, best_on_validation
from lidjax.report.document import Block, Table

# The paper compares the mean scores of these families. "sage" is the best GraphSAGE aggregator.
_FAMILIES = {
    "topology": ("struc2vec", "graphwave", "label_propagation"),
    "features": ("logistic", "mlp"),
    "gnns": ("gcn", "sage", "gat"),
    "csgnn": ("csgnn",),
}
_FAMILY_LABELS = {
    "topology": "topology alone",
    "features": "features alone",
    "gnns": "Other GNNs",
    "csgnn": "CS-GNN",
}
_METHODS = tuple(itertools.chain(*_FAMILIES.values()))
_SAGE_AGGREGATORS = ("sage_mean", "sage_gcn", "sage_lstm", "sage_pool")
_DESCRIPTION = (
    "All networks have two rounds, and the paper's width, dropout and weight decay for the graph. "
    "Only CS-GNN has residual links here, because the authors' code adds them after the first "
    "hidden layer. The authors standardise Computers' features and take many steps on "
    "mini-batches. When trained on the whole graph, our networks use batch normalisation instead."
)

RunsByMethod = Mapping[str, Runs]


def study(lab: Lab) -> Findings:
    """Tests whether CS-GNN beats the other methods."""
    graphs = lab.subset(settings.GRAPHS)
    aggregators = _SAGE_AGGREGATORS[:1] if lab.budget["tiny"] else _SAGE_AGGREGATORS
    runs = {graph: _train_all(lab, graph, aggregators) for graph in graphs}
    leads = {graph: lead_of_csgnn(runs[graph]) for graph in graphs}

    header = ["Method", *map(display_name, graphs)]
    score_rows = _score_rows(runs, "cs-gnn 2", _METHODS)
    lead_row = ["CS-GNN minus the best other", *map(cell, leads.values())]
    caption = (
        f"Table 2. Micro-F1 in %, on 70/10/20 splits. {OVER_SEEDS} {PUBLISHED_IN_BRACKETS} Each "
        "seed chooses GraphSAGE's aggregator, and the best other method, on its validation nodes. "
        "The paper's GraphWave ran out of memory on PubMed and BGP full."
    )
    blocks: list[Block] = [
        _DESCRIPTION,
        Table(header, [*score_rows, *_improvement_rows(runs), lead_row], caption),
        Table(
            header,
            _score_rows(runs, "cs-gnn 5", ("gcn", *aggregators)),
            "Table 5. GraphSAGE's aggregators.",
        ),
        settings.BGP_FOOTNOTE,
    ]

    comparable_leads = [leads[graph] for graph in graphs if graph in settings.COMPARABLE_GRAPHS]
    claim = Claim(
        "CS-GNN beats the baselines, as we train them",
        "Points over the best other method, as the mean of all graphs but BGP, over the seeds",
        interval_of_mean(np.mean(comparable_leads, axis=0)),
        above=0,
    )
    exhibits = {"scores": Table(header, [*score_rows, lead_row], caption)}
    return Findings("CS-GNN, Tables 2 and 5: the methods", blocks, [claim], exhibits)


def lead_of_csgnn(runs: RunsByMethod) -> np.ndarray:
    """For each seed, CS-GNN's test score minus that of the best other method on validation."""
    others = [result for method, result in runs.items() if method != "csgnn"]
    return runs["csgnn"].test - best_on_validation(others).test


def _train_all(lab: Lab, graph: str, aggregators: Iterable[str]) -> RunsByMethod:
    runs = {method: settings.train(lab, method, graph) for method in _METHODS if method != "sage"}
    sages = {method: settings.train(lab, method, graph) for method in aggregators}
    return {**runs, **sages, "sage": best_on_validation(sages.values())}


def _score_rows(
    runs: Mapping[str, RunsByMethod], table: str, methods: Iterable[str]
) -> list[list[str]]:
    rows = []
    for method in methods:
        cells = [
            cell_with_published(by_method[method].test, table, graph, method)
            for graph, by_method in runs.items()
        ]
        rows.append([display_name(method), *cells])
    return rows


def _improvement_rows(runs: Mapping[str, RunsByMethod]) -> list[list[str]]:
    """By how many percent each family of GNNs improves on each family of baselines."""
    rows = []
    for baseline, family in itertools.product(("topology", "features"), ("gnns", "csgnn")):
        row = [f"{_FAMILY_LABELS[family]} over {_FAMILY_LABELS[baseline]}, %"]
        for graph, by_method in runs.items():
            ratio = _family_score(by_method, family) / _family_score(by_method, baseline)
            column = f"{family} over {baseline}"
            row.append(cell_with_published(100 * (ratio - 1), "cs-gnn 2", graph, column, 0))
        rows.append(row)
    return rows


def _family_score(runs: RunsByMethod, family: str) -> np.ndarray:
    return np.mean([runs[method].test for method in _FAMILIES[family]], axis=0)
