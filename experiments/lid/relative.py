"""The penalty at weight 1, with the weight read as a ratio of gradient norms.

This reading is ours, and not the paper's. With `rlid_relative`, the penalty's gradient is as large
as the task's at every step, where otherwise it can be hundreds of times as large.
"""

import numpy as np

from lidjax.experiments.lid.common import FOLLOWUP_GRAPHS, SCALING_LABELS
from lidjax.experiments.lid.penalty import gain_claim, points_gained
from lidjax.experiments.lid.settings import config_fields
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab, Runs
from lidjax.report.document import Table
from lidjax.runs.configuration import Config

_PENALTY = {"train.rlid_relative": True, "train.rlid_weight": 1.0}


def study(lab: Lab) -> Findings:
    """Compares accuracy and RLID with and without the relative penalty, on paired seeds."""
    graphs = FOLLOWUP_GRAPHS[: lab.budget["followup_graphs"]]
    rows, claims = [], []
    for scaling, label in SCALING_LABELS.items():
        fields = {"data.scaling": scaling}
        baseline = {graph: _train(lab, graph, fields) for graph in graphs}
        penalized = {graph: _train(lab, graph, fields | _PENALTY) for graph in graphs}
        gains = points_gained(penalized, baseline)
        claims.append(gain_claim(f"our relative reading of weight 1, {label}", gains))
        for graph in graphs:
            accuracy = [cell(baseline[graph].test), cell(gains[graph])]
            rlids = [cell(_final_rlid(runs[graph])) for runs in (baseline, penalized)]
            rows.append([label.capitalize(), display_name(graph), *accuracy, *rlids])

    header = ["Features", "Graph", "Accuracy without, %", "Points gained"]
    header += ["RLID without", "RLID with"]
    caption = (
        f"A GCN without and with the relative penalty at weight 1, over "
        f"{lab.budget['followup_seeds']} paired seeds. RLID is that of the last epoch (equation, "
        f"harmonic mean). {OVER_SEEDS}"
    )
    table = Table(header, rows, caption)
    return Findings("LID, Table 4: the relative penalty", [table], claims, {"effect": table})


def _train(lab: Lab, graph: str, changes: Config) -> Runs:
    fields = {**config_fields(lab, "gcn", graph), **changes}
    fields["train.rlid_every"] = fields["train.epochs"]  # Record only the final RLID.
    return lab.train("gcn", graph, fields, range(lab.budget["followup_seeds"]))


def _final_rlid(runs: Runs) -> np.ndarray:
    return runs.get("rlid", 1)
