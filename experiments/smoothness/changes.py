"""Figure 1: accuracy on Computers as its smoothness is changed."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from lidjax.experiments.smoothness import settings
from lidjax.experiments.smoothness.statistics import describe
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import (
    Claim,
    Findings,
    interval_of_correlations,
    rank_correlation,
)
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.plots import lines
from lidjax.report.document import Table, number

_METHODS = ("mlp", "csgnn", "gat", "sage_mean", "gcn")


@dataclasses.dataclass(frozen=True)
class _Change:
    name: str
    amounts: Sequence[float]
    axis: str
    measure: str
    measure_name: str
    statement: str
    helps: int  # The sign of the correlation that the paper claims.


_CHANGES = (
    _Change(
        "broadcast",
        [2**power for power in range(9)],
        "Rounds of broadcasting",
        "feature_smoothness",
        "100 λ_f",
        "Larger λ_f helps GNNs",
        helps=1,
    ),
    _Change(
        "cut",
        (0, 0.33, 0.67, 1),
        "Share of edges between labels dropped",
        "label_smoothness",
        "λ_l",
        "Smaller λ_l helps GNNs",
        helps=-1,
    ),
)


def study(lab: Lab) -> Findings:
    tables, figures, claims = [], [], []
    for change in _CHANGES:
        amounts = lab.subset(change.amounts)
        sources = [f"computers|{change.name}={amount}" for amount in amounts]
        smoothness = [lab.measure(describe, source).get(change.measure) for source in sources]
        scores = {
            display_name(method): np.array([settings.trained(lab, method, s).test for s in sources])
            for method in lab.subset(_METHODS)
        }
        rows = [
            [f"{amount:g}", number(float(value)), *map(cell, of_methods)]
            for amount, value, *of_methods in zip(
                amounts, smoothness, *scores.values(), strict=True
            )
        ]
        caption = f"Micro-F1 in %, and {change.measure_name} as published. {OVER_SEEDS}"
        tables.append(Table([change.axis, change.measure_name, *scores], rows, caption))
        labels, log = (change.axis, "Micro-F1 (%)"), "x" * (min(amounts) > 0)
        caption = f"Figure 1. Lowering {change.measure_name.split()[-1]} on Computers."
        figures.append(lines(change.name, caption, amounts, scores, labels=labels, log=log))

        gnns = np.mean([values for name, values in scores.items() if name != "MLP"], axis=0)
        rhos = interval_of_correlations(
            [rank_correlation(smoothness, of_seed) for of_seed in gnns.T]
        )
        quantity = "Spearman's ρ of it and the GNNs' mean score in Figure 1, over the seeds"
        bar = {"above" if change.helps > 0 else "below": 0.0}
        claims.append(Claim(change.statement, quantity, rhos, **bar))
    words = (
        "Dropping edges between labels reads every label, the test nodes' too, as in the paper. It "
        "shows what λ_l does, and is no way to train."
    )
    return Findings("CS-GNN, Figure 1: changing the smoothness", [*figures, *tables, words], claims)
