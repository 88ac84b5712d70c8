"""Tables 2 and 5: every method on the six graphs."""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from lidjax.experiments.smoothness import settings
from lidjax.experiments.studies.cells import BESIDE, OVER_SEEDS, beside, cell, display_name
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_mean
from lidjax.experiments.studies.lab import Lab, Runs, best_on_validation
from lidjax.report.document import Block, Table

_KINDS = {
    "topology": ("struc2vec", "graphwave", "label_propagation"),
    "features": ("logistic", "mlp"),
    "gnns": ("gcn", "sage", "gat"),
    "csgnn": ("csgnn",),
}
_KIND_NAMES = {"topology": "topology alone", "features": "features alone", "gnns": "Other GNNs"}
_SAGES = ("sage_mean", "sage_gcn", "sage_lstm", "sage_pool")
_WORDS = (
    "All networks have two rounds, and the paper's width, dropout and weight decay for the graph. "
    "The paper's residual links come after the first hidden layer, so only CS-GNN has them. "
    "The authors standardise Computers' features and take many steps, on mini-batches. Trained on "
    "the whole graph, our networks have a batch norm there instead."
)


def study(lab: Lab) -> Findings:
    graphs, sages = settings.graphs(lab), _SAGES[: 1 if lab.budget["tiny"] else None]
    methods = list(itertools.chain(*_KINDS.values()))

    def runs_on(graph: str) -> dict[str, Runs]:
        runs = {m: settings.trained(lab, m, graph) for m in (*methods, *sages) if m != "sage"}
        return runs | {"sage": best_on_validation(runs[sage] for sage in sages)}

    runs = {graph: runs_on(graph) for graph in graphs}

    def scores(table: str, names: Iterable[str]) -> list[list[str]]:
        return [
            [display_name(m), *(beside(runs[g][m].test, table, g, m) for g in graphs)]
            for m in names
        ]

    header = ["", *map(display_name, graphs)]
    leads = {graph: _lead(runs[graph]) for graph in graphs}
    improvements = [
        [
            f"{_KIND_NAMES.get(new, display_name(new))} over {_KIND_NAMES[old]}, %",
            *(
                beside(_improvement(runs[g], new, old), "cs-gnn 2", g, f"{new} over {old}", 0)
                for g in graphs
            ),
        ]
        for old, new in itertools.product(("topology", "features"), ("gnns", "csgnn"))
    ]
    lead = ["CS-GNN minus the best other", *map(cell, leads.values())]
    tables = [
        Table(
            header,
            [*scores("cs-gnn 2", methods), *improvements, lead],
            f"Table 2. Micro-F1 in %, on 70/10/20 splits. {OVER_SEEDS} {BESIDE} GraphSAGE's "
            "aggregator and the best other method are chosen for each seed on validation. The "
            "paper's GraphWave ran out of memory on PubMed and BGP full.",
        ),
        Table(header, scores("cs-gnn 5", ("gcn", *sages)), "Table 5. GraphSAGE's aggregators."),
    ]
    claim = Claim(
        "CS-GNN beats the baselines",
        "Points over the best other method, as the mean of the graphs but BGP, over the seeds",
        interval_of_mean(np.mean([leads[g] for g in graphs if g in settings.COMPARABLE], axis=0)),
        above=0,
    )
    blocks: list[Block] = [_WORDS, *tables, settings.BGP]
    return Findings("CS-GNN, Tables 2 and 5: the methods", blocks, [claim])


def _lead(runs: Mapping[str, Runs]) -> np.ndarray:
    return (
        runs["csgnn"].test
        - best_on_validation(r for method, r in runs.items() if method != "csgnn").test
    )


def _improvement(runs: Mapping[str, Runs], new: str, old: str) -> np.ndarray:
    after, before = (np.mean([runs[m].test for m in _KINDS[kind]], axis=0) for kind in (new, old))
    return 100 * (after / before - 1)
