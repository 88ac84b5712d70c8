"""Table 2, and Figures 5 and 8 to 11: accuracy, and the properties of a graph that predict it."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lidjax.experiments.lid import settings
from lidjax.experiments.lid.common import CATEGORIES, CONVENTIONS, GRAPHS, LID_LABELS, SLID_LABELS
from lidjax.experiments.lid.graphs import GraphMeasures, table_by_graph
from lidjax.experiments.studies.cells import (
    OVER_SEEDS,
    PUBLISHED_IN_BRACKETS,
    cell_with_published,
    display_name,
)
from lidjax.experiments.studies.claims import (
    Claim,
    Findings,
    interval_of_rank_correlation,
    interval_of_share,
    interval_text,
)
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.plots import MARKERS, has_data
from lidjax.report.document import Block, Figure, Table
from lidjax.report.figures import legend_below

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ByGraph = Mapping[str, float]
ByGraphAndModel = Mapping[str, np.ndarray]


class _Property(NamedTuple):
    """A property of a graph, which is `method(graph, argument)`, and its figure in the paper."""

    label: str
    figure_number: int
    method: Callable[[GraphMeasures, str], float]
    argument: str

    def by_graph(self, lab: Lab) -> ByGraph:
        return {graph: self.method(GraphMeasures(lab, graph), self.argument) for graph in GRAPHS}


_FLIDS = [_Property(f"FLID ({LID_LABELS[c]})", 5, GraphMeasures.flid, c) for c in CONVENTIONS]
_PROPERTIES = [
    *_FLIDS,
    _Property("FLID (equation, mean)", 5, GraphMeasures.flid, "mean"),
    _Property("Nodes", 8, GraphMeasures.size, "nodes"),
    _Property("Edges", 9, GraphMeasures.size, "edges"),
    _Property("Degree", 10, GraphMeasures.size, "degree"),
    *(_Property(f"SLID ({SLID_LABELS[c]})", 11, GraphMeasures.slid, c) for c in CONVENTIONS),
]


def study(lab: Lab) -> Findings:
    """Trains four models on twelve graphs, and tests whether a lower FLID is easier to learn."""
    models = lab.subset(settings.MODELS)
    scores = {
        graph: {model: settings.train_tuned(lab, model, graph).test for model in models}
        for graph in GRAPHS
    }

    def score_cell(graph: GraphMeasures, model: str) -> str:
        return cell_with_published(scores[graph.name][model], "lid 2", graph.name, model)

    caption = f"Table 2. Test accuracy in %, on 60/20/20 splits. {OVER_SEEDS} "
    headings = {model: display_name(model) for model in models}
    table = table_by_graph(lab, headings, score_cell, caption + PUBLISHED_IN_BRACKETS)

    accuracies = {graph: np.mean(list(scores[graph].values()), axis=1) for graph in GRAPHS}
    blocks: list[Block] = [settings.DESCRIPTION, table, _correlations(lab, models, accuracies)]
    blocks += [_figure(lab, graph_property, accuracies) for graph_property in _PROPERTIES]
    title = "LID, Table 2 and Figures 5 and 8 to 11: accuracy"
    return Findings(title, blocks, _claims(lab, accuracies), {"accuracy": table})


def lower_is_easier(values: ByGraph, accuracy: ByGraph) -> list[float]:
    """For each pair of graphs in a category, 1 if the lower value has the higher accuracy, else 0.

    Pairs with equal values are left out, and a missing result gives NaN.
    """
    outcomes = []
    for graphs in CATEGORIES.values():
        for a, b in itertools.combinations(graphs, 2):
            if values[a] != values[b]:
                agreement = (values[a] - values[b]) * (accuracy[b] - accuracy[a])
                outcomes.append(np.heaviside(agreement, 0))
    return outcomes


def _mean_over_models(accuracies: ByGraphAndModel) -> ByGraph:
    return {graph: by_model.mean() for graph, by_model in accuracies.items()}


def _claims(lab: Lab, accuracies: ByGraphAndModel) -> list[Claim]:
    mean_accuracy = _mean_over_models(accuracies)
    claims = []
    for flid in _FLIDS:
        values = flid.by_graph(lab)
        within = Claim(
            f"Lower FLID is easier to learn, within a category ({flid.argument})",
            "Share of the pairs in a category where lower FLID has the higher accuracy",
            interval_of_share(lower_is_easier(values, mean_accuracy)),
            above=0.5,
        )
        across = Claim(
            f"Lower FLID is easier to learn, across categories ({flid.argument})",
            "Spearman's ρ of FLID and the models' mean accuracy",
            interval_of_rank_correlation(list(values.values()), list(mean_accuracy.values())),
            below=0,
        )
        claims += [within, across]
    return claims


def _correlations(lab: Lab, models: Sequence[str], accuracies: ByGraphAndModel) -> Table:
    mean_accuracy = _mean_over_models(accuracies)
    accuracy_by_model = np.transpose(list(accuracies.values()))
    rows = []
    for graph_property in _PROPERTIES:
        values = graph_property.by_graph(lab)
        intervals = [interval_of_share(lower_is_easier(values, mean_accuracy))]
        for accuracy in (list(mean_accuracy.values()), *accuracy_by_model):
            intervals.append(interval_of_rank_correlation(list(values.values()), accuracy))
        rows.append([graph_property.label, *map(interval_text, intervals)])

    header = ["Property", "Share of pairs where lower is easier", "ρ, mean of the models"]
    header += [f"ρ, {display_name(model)}" for model in models]
    caption = (
        "Among pairs of graphs in one category, the share where the lower value has the higher "
        "mean accuracy. Then Spearman's ρ with accuracy, over all twelve graphs. Brackets give 95% "
        "intervals."
    )
    return Table(header, rows, caption)


def _figure(lab: Lab, graph_property: _Property, accuracies: ByGraphAndModel) -> Figure:
    label, number = graph_property.label, graph_property.figure_number
    caption = (
        f"Figure {number}. Accuracy against {label}. A point is the mean of the models on one "
        "graph, and its bar is their range."
    )
    draw = functools.partial(_draw, label, graph_property.by_graph(lab), accuracies)
    return Figure(f"accuracy-{number}-{graph_property.argument}", caption, draw)


def _draw(label: str, values: ByGraph, accuracies: ByGraphAndModel, axes: "Axes") -> None:
    for (category, graphs), marker in zip(CATEGORIES.items(), MARKERS, strict=False):
        ordered = sorted(graphs, key=lambda graph: float(values[graph]))
        x = [values[graph] for graph in ordered]
        scores = np.array([accuracies[graph] for graph in ordered])
        [line] = axes.plot(x, scores.mean(axis=1), marker=marker, markersize=4, label=category)
        axes.vlines(x, scores.min(axis=1), scores.max(axis=1), line.get_color(), alpha=0.5)
    axes.set(xlabel=label, ylabel="Test accuracy (%)")
    if has_data(axes):
        axes.set_xscale("log")
    legend_below(axes, columns=3)
