"""Figures 6 and 12: RLID while the four models train."""

import numpy as np

from lidjax.experiments.lid import settings
from lidjax.experiments.lid.common import CITATIONS, CONVENTIONS, GRAPHS, LID_NAMES
from lidjax.experiments.lid.graphs import Profile
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_ratio
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.plots import lines
from lidjax.report.document import Table

CURVES = {"published": "rlid_published", "equation": "rlid"}


def study(lab: Lab) -> Findings:
    last = {graph: min(200, settings.most_epochs(lab, graph)) for graph in GRAPHS}
    epochs = {graph: range(0, last[graph] + 1, lab.budget["rlid_every"]) for graph in GRAPHS}
    unstopped = {graph: {"train.epochs": last[graph], "train.patience": 0} for graph in GRAPHS}
    models = lab.subset(settings.MODELS)
    runs = {g: {m: settings.tuned(lab, m, g, unstopped[g]) for m in models} for g in GRAPHS}

    def curve(graph: str, model: str, convention: str) -> np.ndarray:
        """[epochs, seeds], from FLID at epoch 0."""
        rlids = runs[graph][model].get(CURVES[convention], len(epochs[graph]) - 1)
        return np.insert(rlids, 0, Profile(lab, graph).flid(convention), axis=1).T

    figures = {
        (graph, convention): lines(
            f"rlid-{graph}-{convention}",
            f"Figure {6 if graph in CITATIONS else 12}. {display_name(graph)} ({LID_NAMES[convention]}).",
            epochs[graph],
            {display_name(model): curve(graph, model, convention) for model in models},
            labels=("Epoch", "FLID at epoch 0, then RLID"),
            log="y",
        )
        for graph in lab.subset(GRAPHS)
        for convention in CONVENTIONS
    }
    tables, claims = [], []
    for convention in CONVENTIONS:
        ends = {g: {m: curve(g, m, convention)[-1] for m in models} for g in GRAPHS}
        flids = {graph: Profile(lab, graph).flid(convention) for graph in GRAPHS}
        rows = [
            [display_name(g), *(cell(v, 2) for v in (flids[g], *ends[g].values()))] for g in GRAPHS
        ]
        caption = f"RLID at the last epoch ({LID_NAMES[convention]}). {OVER_SEEDS}"
        tables.append(Table(["Graph", "FLID", *map(display_name, models)], rows, caption))
        means = np.array([list(of_graph.values()) for of_graph in ends.values()]).mean(axis=2)
        claims += [
            Claim(
                f"RLID ≪ FLID ({convention})",
                "The models' mean last RLID over FLID, over the graphs",
                interval_of_ratio(means.mean(axis=1) / list(flids.values())),
                below=0.5,
            ),
            Claim(
                f"The four models' RLIDs converge ({convention})",
                "The greatest last RLID over the least, over the graphs",
                interval_of_ratio(means.max(axis=1) / means.min(axis=1)),
                below=1.5,
            ),
        ]
    main = [figure for (graph, _), figure in figures.items() if graph in CITATIONS]
    rest = [figure for (graph, _), figure in figures.items() if graph not in CITATIONS]
    return Findings("LID, Figures 6 and 12: RLID in training", [*tables, *main], claims, rest)
