"""Table 2 with fairer baselines: GNNs with residual links, and a converged logistic regression."""

import numpy as np

from lidjax.experiments.smoothness import settings
from lidjax.experiments.smoothness.methods import lead_of_csgnn
from lidjax.experiments.studies.cells import (
    OVER_SEEDS,
    PUBLISHED_IN_BRACKETS,
    cell,
    cell_with_published,
    display_name,
)
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_mean
from lidjax.experiments.studies.lab import Lab, Runs
from lidjax.report.document import Table

_CITATION_GRAPHS = ("citeseer_linqs", "cora_linqs", "pubmed")
# The paper takes a step for each batch of 512 nodes. One step an epoch needs a higher rate, and
# many more epochs. The validation loss shows convergence more steadily than accuracy does.
_TO_CONVERGENCE = {"train.learning_rate": 0.1, "train.stop_on": "loss"}
_CONVERGENCE_EPOCH_FACTOR = 10


def study(lab: Lab) -> Findings:
    """Tests whether CS-GNN beats baselines that have residual links, as the paper's do."""
    graphs = _CITATION_GRAPHS[:1] if lab.budget["tiny"] else _CITATION_GRAPHS
    residual_table, claim = _residual_links(lab, graphs)
    tables = {"residual": residual_table, "logistic": _logistic_regression(lab, graphs)}
    return Findings("CS-GNN, Table 2: fairer baselines", list(tables.values()), [claim], tables)


def _residual_links(lab: Lab, graphs: tuple[str, ...]) -> tuple[Table, Claim]:
    baselines = ("gcn",) if lab.budget["tiny"] else ("gcn", "gat")
    seeds = lab.close_seeds()
    rows = []
    residual = {}
    for method in baselines:
        plain = {graph: settings.train(lab, method, graph, seeds=seeds) for graph in graphs}
        residual[method] = {
            graph: settings.train(lab, method, graph, {"model.residual": True}, seeds)
            for graph in graphs
        }
        rows.append(_score_row(display_name(method), method, plain))
        rows.append(_score_row(f"{display_name(method)}, residual", method, residual[method]))

    csgnn = {graph: settings.train(lab, "csgnn", graph, seeds=seeds) for graph in graphs}
    leads = []
    for graph in graphs:
        others = {method: runs[graph] for method, runs in residual.items()}
        leads.append(lead_of_csgnn({"csgnn": csgnn[graph], **others}))
    rows.append(_score_row("CS-GNN", "csgnn", csgnn))
    rows.append(["CS-GNN minus the best residual baseline", *map(cell, leads)])

    caption = f"Micro-F1 in %, over {len(seeds)} seeds. {OVER_SEEDS} {PUBLISHED_IN_BRACKETS}"
    claim = Claim(
        "CS-GNN beats GCN and GAT with residual links",
        f"Points over the better one, as the mean of {len(graphs)} graphs, over {len(seeds)} seeds",
        interval_of_mean(np.mean(leads, axis=0)),
        above=0,
    )
    return Table(["Method", *map(display_name, graphs)], rows, caption), claim


def _logistic_regression(lab: Lab, graphs: tuple[str, ...]) -> Table:
    longer = _TO_CONVERGENCE | {"train.epochs": _CONVERGENCE_EPOCH_FACTOR * lab.budget["epochs"]}
    rows = []
    for label, changes in (("As in Table 2", {}), ("Trained to convergence", longer)):
        runs = {graph: settings.train(lab, "logistic", graph, changes) for graph in graphs}
        rows.append(_score_row(label, "logistic", runs))
    caption = f"Micro-F1 in %. {OVER_SEEDS} {PUBLISHED_IN_BRACKETS}"
    return Table(["Logistic regression", *map(display_name, graphs)], rows, caption)


def _score_row(label: str, method: str, runs_by_graph: dict[str, Runs]) -> list[str]:
    cells = [
        cell_with_published(runs.test, "cs-gnn 2", graph, method)
        for graph, runs in runs_by_graph.items()
    ]
    return [label, *cells]
