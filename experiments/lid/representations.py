"""Figures 6 and 12: the RLID of the last hidden layer while the four models train."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from lidjax.experiments.lid import settings
from lidjax.experiments.lid.common import (
    CITATION_GRAPHS,
    CONVENTIONS,
    GRAPHS,
    LID_LABELS,
    RLID_KEYS,
)
from lidjax.experiments.lid.graphs import GraphMeasures
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_ratio
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.plots import line_figure
from lidjax.report.document import Block, Figure, Table

# RLIDs count as converged if the largest is less than this many times the smallest.
CONVERGED_RATIO = 1.5

_PAPER_EPOCHS = 200

CurveByModel = Mapping[str, Float[np.ndarray, "epochs seeds"]]


def study(lab: Lab) -> Findings:
    """Tests whether RLID ends far below FLID, and whether the models' RLIDs converge."""
    tables: list[Block] = []
    figures, claims = [], []
    for convention in CONVENTIONS:
        curves = {graph: _curves(lab, graph, convention) for graph in GRAPHS}
        flids = {graph: GraphMeasures(lab, graph).flid(convention) for graph in GRAPHS}
        tables.append(_final_rlids_table(curves, flids, convention))
        claims += _claims(curves, flids, convention)
        figures += [_figure(lab, graph, curves[graph], convention) for graph in lab.subset(GRAPHS)]
    return Findings("LID, Figures 6 and 12: RLID during training", [*tables, *figures], claims)


def _num_epochs(lab: Lab, graph: str) -> int:
    return min(_PAPER_EPOCHS, settings.max_epochs(lab, graph))


def _recorded_epochs(lab: Lab, graph: str) -> range:
    return range(0, _num_epochs(lab, graph) + 1, lab.budget["rlid_every"])


def _curves(lab: Lab, graph: str, convention: str) -> CurveByModel:
    """Each model's RLID at the recorded epochs. As in the paper, epoch 0 holds FLID."""
    no_early_stopping = {"train.epochs": _num_epochs(lab, graph), "train.patience": 0}
    num_rlids = len(_recorded_epochs(lab, graph)) - 1
    flid = GraphMeasures(lab, graph).flid(convention)
    curves = {}
    for model in lab.subset(settings.MODELS):
        runs = settings.train_tuned(lab, model, graph, no_early_stopping)
        rlids = runs.get(RLID_KEYS[convention], num_rlids)
        curves[display_name(model)] = np.insert(rlids, 0, flid, axis=1).T
    return curves


def _figure(lab: Lab, graph: str, curves: CurveByModel, convention: str) -> Figure:
    number = 6 if graph in CITATION_GRAPHS else 12
    return line_figure(
        f"rlid-{graph}-{convention}",
        f"Figure {number}. {display_name(graph)} ({LID_LABELS[convention]}).",
        _recorded_epochs(lab, graph),
        curves,
        x_label="Epoch",
        y_label="FLID at epoch 0, then RLID",
        log_y=True,
    )


def _final_rlids_table(
    curves: Mapping[str, CurveByModel], flids: Mapping[str, float], convention: str
) -> Table:
    rows = []
    for graph, by_model in curves.items():
        final_rlids = [cell(curve[-1], 2) for curve in by_model.values()]
        rows.append([display_name(graph), cell(flids[graph], 2), *final_rlids])
    caption = f"RLID at the last epoch ({LID_LABELS[convention]}). {OVER_SEEDS}"
    return Table(["Graph", "FLID", *curves[GRAPHS[0]]], rows, caption)


def _claims(
    curves: Mapping[str, CurveByModel], flids: Mapping[str, float], convention: str
) -> list[Claim]:
    final_rlids = np.array(  # [graphs, models]
        [[curve[-1].mean() for curve in by_model.values()] for by_model in curves.values()]
    )
    far_below = Claim(
        f"RLID is far below FLID ({convention})",
        "The models' mean final RLID divided by FLID, over the graphs",
        interval_of_ratio(final_rlids.mean(axis=1) / list(flids.values())),
        below=0.5,
    )
    converge = Claim(
        f"The models' RLIDs converge in the hidden layer, with their own scalings ({convention})",
        "The largest final RLID divided by the smallest, over the graphs",
        interval_of_ratio(final_rlids.max(axis=1) / final_rlids.min(axis=1)),
        below=CONVERGED_RATIO,
    )
    return [far_below, converge]
