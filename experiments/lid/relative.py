"""The penalty with its weight read as a ratio of gradient norms, which is `rlid_relative`.

This reading is ours, and not the paper's. The study asks whether one such weight is safe on every
graph, and whether the paper's weight of 1 raises accuracy when it is read so.
"""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lidjax.experiments.lid.common import FOLLOWUP_GRAPHS, SCALING_LABELS
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_mean_of_groups
from lidjax.experiments.studies.lab import Lab, Runs
from lidjax.report.document import Table

_SAFE_WEIGHT = 0.5  # Chosen in trial runs, on the validation nodes of other splits.
_PAPER_WEIGHT = 1.0
_WIDTH = 64  # The trainer's default.
_NARROW_WIDTH = 16  # Kipf and Welling's, which the other studies use.
_EPOCHS = 200
_LARGE_GRAPHS = ("pubmed", "photo")


@dataclasses.dataclass(frozen=True)
class _Comparison:
    """A GCN without and with the penalty, on the same seeds."""

    plain: Runs
    penalized: Runs

    @property
    def points_gained(self) -> np.ndarray:
        return self.penalized.test - self.plain.test

    @property
    def rlid_fall(self) -> np.ndarray:
        """In percent."""
        return 100 * (1 - self.penalized.get("best_rlid") / self.plain.get("best_rlid"))


def study(lab: Lab) -> Findings:
    """Compares accuracy and RLID with and without the relative penalty, on paired seeds."""
    safe = _compare_all(lab, FOLLOWUP_GRAPHS, _SAFE_WEIGHT)
    paper = _compare_all(lab, FOLLOWUP_GRAPHS[: lab.budget["followup_graphs"]], _PAPER_WEIGHT)
    narrow = {
        weight: _compare(lab, "cora", "rows", weight, _NARROW_WIDTH)
        for weight in (_SAFE_WEIGHT, _PAPER_WEIGHT)
    }
    tables = {
        "effect": _table_by_graph(safe, _SAFE_WEIGHT),
        "paper": _table_by_graph(paper, _PAPER_WEIGHT),
        "narrow": _table(
            ["Weight"],
            {(f"{weight:g}",): comparison for weight, comparison in narrow.items()},
            f"A GCN of width {_NARROW_WIDTH} on Cora, with rows summing to 1.",
        ),
    }
    claims = [_gain_claim(paper, scaling) for scaling in SCALING_LABELS]
    return Findings("LID, Table 4: the relative penalty", list(tables.values()), claims, tables)


def _compare_all(
    lab: Lab, graphs: Sequence[str], weight: float
) -> dict[tuple[str, str], _Comparison]:
    return {
        (scaling, graph): _compare(lab, graph, scaling, weight, _WIDTH)
        for scaling, graph in itertools.product(SCALING_LABELS, lab.subset(graphs))
    }


def _compare(lab: Lab, graph: str, scaling: str, weight: float, width: int) -> _Comparison:
    """Trains with the trainer's defaults, apart from these settings."""
    seeds = range(lab.budget["large_seeds" if graph in _LARGE_GRAPHS else "followup_seeds"])
    plain = {
        "data.scaling": scaling,
        "model.hidden": lab.budget["hidden"] if lab.budget["tiny"] else width,
        "train.epochs": min(_EPOCHS, lab.budget["epochs"]),
        "best_rlid": True,
    }
    penalized = plain | {"train.rlid_relative": True, "train.rlid_weight": weight}
    return _Comparison(*(lab.train("gcn", graph, fields, seeds) for fields in (plain, penalized)))


def _gain_claim(comparisons: Mapping[tuple[str, str], _Comparison], scaling: str) -> Claim:
    gains = [
        comparison.points_gained
        for (its_scaling, _), comparison in comparisons.items()
        if its_scaling == scaling
    ]
    reading = f"weight 1 in our relative reading, not the paper's; {SCALING_LABELS[scaling]}"
    return Claim(
        f"The penalty raises accuracy ({reading})",
        f"Points gained, as the mean of {len(gains)} graphs, over each graph's seeds",
        interval_of_mean_of_groups(gains),
        above=0,
    )


def _table_by_graph(comparisons: Mapping[tuple[str, str], _Comparison], weight: float) -> Table:
    labelled = {
        (SCALING_LABELS[scaling].capitalize(), display_name(graph)): comparison
        for (scaling, graph), comparison in comparisons.items()
    }
    caption = f"A GCN of width {_WIDTH}, with the relative penalty at weight {weight:g}."
    return _table(["Features", "Graph"], labelled, caption)


def _table(
    label_header: Sequence[str], comparisons: Mapping[Any, _Comparison], caption: str
) -> Table:
    """A row for each comparison. Its key holds the row's first cells."""
    rows = [
        [
            *labels,
            str(len(comparison.plain.rows)),
            cell(comparison.plain.test),
            cell(comparison.points_gained),
            cell(comparison.plain.get("best_rlid")),
            cell(comparison.rlid_fall, 0),
        ]
        for labels, comparison in comparisons.items()
    ]
    header = [*label_header, "Seeds", "Test accuracy without, %", "Points gained"]
    header += ["RLID without", "Fall in RLID, %"]
    caption += (
        " Accuracy and RLID (equation, harmonic mean) are those of the epoch that is best on "
        f"validation. {OVER_SEEDS}"
    )
    return Table(header, rows, caption)
