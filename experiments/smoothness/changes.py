"""Figure 1: accuracy on Computers as its smoothness is changed."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from lidjax.experiments.smoothness import settings
from lidjax.experiments.smoothness.statistics import graph_statistics
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import (
    Claim,
    Findings,
    interval_of_correlations,
    rank_correlation,
)
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.plots import line_figure
from lidjax.report.document import Figure, Table, number

_METHODS = ("mlp", "csgnn", "gat", "sage_mean", "gcn")
_WARNING = (
    "Dropping the edges between classes reads every label, including the test nodes', as in the "
    "paper. It shows the effect of λ_l, and must not be used to train a real model."
)


@dataclasses.dataclass(frozen=True)
class _Change:
    """A way to lower one of the two smoothness measures.

    Attributes:
        name: The change, as `sources.load_source` knows it.
        amounts: The arguments to try.
        x_label: What an amount is.
        key: The measure, in the result of `graph_statistics`.
        symbol: The measure, as the paper writes it.
        heading: The measure as it is stored, for the table.
        larger_helps: Whether the paper claims that a larger value helps GNNs.
    """

    name: str
    amounts: Sequence[float]
    x_label: str
    key: str
    symbol: str
    heading: str
    larger_helps: bool


_CHANGES = (
    _Change(
        name="broadcast",
        amounts=(1, 2, 4, 8, 16, 32, 64, 128, 256),
        x_label="Rounds of averaging over neighbours",
        key="feature_smoothness",
        symbol="λ_f",
        heading="100 λ_f",
        larger_helps=True,
    ),
    _Change(
        name="cut",
        amounts=(0, 0.33, 0.67, 1),
        x_label="Share of edges between classes dropped",
        key="label_smoothness",
        symbol="λ_l",
        heading="λ_l",
        larger_helps=False,
    ),
)


def study(lab: Lab) -> Findings:
    """Tests whether a larger λ_f and a smaller λ_l help GNNs."""
    parts = [_effect_of(lab, change) for change in _CHANGES]
    figures, tables, claims = zip(*parts, strict=True)
    blocks = [*figures, *tables, _WARNING]
    return Findings("CS-GNN, Figure 1: changing the smoothness", blocks, claims)


def _effect_of(lab: Lab, change: _Change) -> tuple[Figure, Table, Claim]:
    amounts = lab.subset(change.amounts)
    sources = [f"computers|{change.name}={amount}" for amount in amounts]
    smoothness = [lab.measure(graph_statistics, source).get(change.key) for source in sources]
    scores = {  # [amounts, seeds]
        method: np.array([settings.train(lab, method, source).test for source in sources])
        for method in lab.subset(_METHODS)
    }

    figure = line_figure(
        change.name,
        f"Figure 1. Lowering {change.symbol} on Computers.",
        amounts,
        {display_name(method): curve for method, curve in scores.items()},
        x_label=change.x_label,
        y_label="Micro-F1 (%)",
        log_x=min(amounts) > 0,
    )

    rows = []
    for index, amount in enumerate(amounts):
        score_cells = [cell(curve[index]) for curve in scores.values()]
        rows.append([f"{amount:g}", number(float(smoothness[index])), *score_cells])
    caption = f"Micro-F1 in %, and {change.heading} in the published convention. {OVER_SEEDS}"
    table = Table([change.x_label, change.heading, *map(display_name, scores)], rows, caption)

    gnn_scores = np.mean([curve for method, curve in scores.items() if method != "mlp"], axis=0)
    correlations = [rank_correlation(smoothness, one_seed) for one_seed in gnn_scores.T]
    interval = interval_of_correlations(correlations)
    quantity = f"Spearman's ρ of {change.symbol} and the GNNs' mean score, over the seeds"
    if change.larger_helps:
        claim = Claim(f"Larger {change.symbol} helps GNNs", quantity, interval, above=0)
    else:
        claim = Claim(f"Smaller {change.symbol} helps GNNs", quantity, interval, below=0)
    return figure, table, claim
