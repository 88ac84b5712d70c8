"""Table 2, and Figures 5 and 8 to 11: accuracy, and what it goes with."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from lidjax.experiments.lid import settings
from lidjax.experiments.lid.common import CATEGORIES, CONVENTIONS, GRAPHS, LID_NAMES, SLID_NAMES
from lidjax.experiments.lid.graphs import Profile, by_graph
from lidjax.experiments.studies import claims
from lidjax.experiments.studies.cells import BESIDE, OVER_SEEDS, beside, display_name
from lidjax.experiments.studies.claims import Claim, Findings, interval_text
from lidjax.experiments.studies.lab import Lab
from lidjax.report.document import Block, Figure, Table
from lidjax.report.figures import legend_below

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ByGraph = Mapping[str, float]

# Each property's figure in the paper, and how it is read.
_PROPERTIES: dict[str, tuple[int, Callable[[Profile, str], float], str]] = {
    **{f"FLID ({LID_NAMES[c]})": (5, Profile.flid, c) for c in CONVENTIONS},
    "FLID (equation, mean)": (5, Profile.flid, "mean"),
    "Nodes": (8, Profile.size, "nodes"),
    "Edges": (9, Profile.size, "edges"),
    "Degree": (10, Profile.size, "degree"),
    **{f"SLID ({SLID_NAMES[c]})": (11, Profile.slid, c) for c in CONVENTIONS},
}


def study(lab: Lab) -> Findings:
    models = lab.subset(settings.MODELS)
    scores = {g: {m: settings.tuned(lab, m, g).test for m in models} for g in GRAPHS}
    table = by_graph(
        lab,
        {model: display_name(model) for model in models},
        lambda graph, model: beside(scores[graph.graph][model], "lid 2", graph.graph, model),
        f"Table 2. Test accuracy in %, on 60/20/20 splits. {OVER_SEEDS} {BESIDE}",
    )
    by_model = {g: np.mean(list(scores[g].values()), axis=1) for g in GRAPHS}
    mean = {graph: values.mean() for graph, values in by_model.items()}

    rows, figures, judged = [], [], []
    for label, (number, read, kind) in _PROPERTIES.items():
        values = {graph: read(Profile(lab, graph), kind) for graph in GRAPHS}
        within = claims.interval_of_share(lower_is_easier(values, mean))
        across, *each = (
            claims.interval_of_rank_correlation(list(values.values()), accuracies)
            for accuracies in (list(mean.values()), *np.transpose(list(by_model.values())))
        )
        rows.append([label, *map(interval_text, (within, across, *each))])
        caption = f"Figure {number}. Accuracy, as the models' mean and range, against {label}."
        draw = functools.partial(_draw, label, values, by_model)
        figures.append(Figure(f"accuracy-{number}-{kind}", caption, draw))
        if number == 5 and kind in CONVENTIONS:
            easier = "Lower FLID is easier to learn, {} (" + kind + ")"
            pairs = "The share of a category's pairs in which it is"
            rho = "Spearman's ρ of FLID and the models' mean accuracy"
            judged.append(Claim(easier.format("within a category"), pairs, within, above=0.5))
            judged.append(Claim(easier.format("across categories"), rho, across, below=0))
    correlations = Table(
        [
            "Property",
            "Pairs where lower is easier",
            "ρ, mean of models",
            *map(display_name, models),
        ],
        rows,
        "The share of pairs of graphs within a category in which the lower value has the higher "
        "mean accuracy, and Spearman's ρ with accuracy over all twelve, with 95% intervals.",
    )
    blocks: list[Block] = [settings.WORDS, table, correlations, *figures[:2]]
    title = "LID, Table 2 and Figures 5 and 8 to 11: accuracy"
    return Findings(title, blocks, judged, figures[2:])


def lower_is_easier(values: ByGraph, accuracy: ByGraph) -> list[float]:
    """1 or 0 for each pair within a category. A pair of equal values says nothing."""
    pairs = (pair for graphs in CATEGORIES.values() for pair in itertools.combinations(graphs, 2))
    return [
        np.heaviside((values[a] - values[b]) * (accuracy[b] - accuracy[a]), 0)
        for a, b in pairs
        if values[a] != values[b]
    ]


def _draw(label: str, values: ByGraph, by_model: Mapping[str, np.ndarray], axes: "Axes") -> None:
    for (category, graphs), marker in zip(CATEGORIES.items(), "osD^v", strict=True):
        ordered = sorted(graphs, key=lambda graph: float(values[graph]))
        x, scores = [values[g] for g in ordered], np.array([by_model[g] for g in ordered])
        [line] = axes.plot(x, scores.mean(axis=1), marker=marker, markersize=4, label=category)
        axes.vlines(x, scores.min(axis=1), scores.max(axis=1), line.get_color(), alpha=0.5)
    axes.set(xlabel=label, ylabel="Test accuracy (%)")
    if np.isfinite(axes.dataLim.extents).all():
        axes.set_xscale("log")
    legend_below(axes, columns=3)
