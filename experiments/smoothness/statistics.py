"""Table 4, and the head of Table 2: the size and smoothness of the six graphs."""

import numpy as np

from lidjax.data.dataset import Dataset
from lidjax.data.transforms import structural_features
from lidjax.experiments.smoothness.settings import BGP_FOOTNOTE, GRAPHS
from lidjax.experiments.studies.cells import (
    PUBLISHED_IN_BRACKETS,
    cell_with_published,
    display_name,
)
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.experiments.studies.sources import undirected_edges
from lidjax.kernels.prepared import prepare
from lidjax.measures.edges.features import feature_smoothness
from lidjax.measures.edges.labels import label_smoothness
from lidjax.report.document import Table, number
from lidjax.runs.jobs import Row

# The rows that the paper has too, each with its label and its digits.
_PUBLISHED_ROWS = {
    "nodes": ("Nodes", 0),
    "edges": ("Edges", 0),
    "degree": ("Edges per node", 2),
    "features": ("Features", 0),
    "classes": ("Classes", 0),
    "feature_smoothness": ("100 λ_f, published convention", 4),
    "label_smoothness": ("λ_l, published convention", 4),
}
_EQUATION_ROWS = {"equation_features": "λ_f, Definition 3", "equation_labels": "λ_l, Definition 5"}


def study(lab: Lab) -> Findings:
    """Compares each graph's statistics with the paper's."""
    results = {graph: lab.measure(graph_statistics, graph) for graph in GRAPHS}
    rows = []
    for key, (label, digits) in _PUBLISHED_ROWS.items():
        cells = [
            cell_with_published(result.get(key), "cs-gnn 4", graph, key, digits)
            for graph, result in results.items()
        ]
        rows.append([label, *cells])
    for key, label in _EQUATION_ROWS.items():
        rows.append([label, *(number(float(result.get(key))) for result in results.values())])

    caption = (
        f"Table 4. {PUBLISHED_IN_BRACKETS} We count undirected edges without loops or repeats."
    )
    table = Table(["Statistic", *map(display_name, GRAPHS)], rows, caption)
    title = "CS-GNN, Table 4: the six graphs"
    return Findings(title, [table, BGP_FOOTNOTE], exhibits={"statistics": table})


@job("smoothness.statistics:describe")
def graph_statistics(dataset: Dataset) -> Row:
    """The graph's counts, and its smoothness in both conventions."""
    graph = prepare(dataset.graph)
    senders, _ = undirected_edges(dataset)
    features = dataset.features
    if features is None:
        features = structural_features(dataset.graph)
    return {
        "nodes": dataset.num_nodes,
        "edges": len(senders),
        "degree": len(senders) / dataset.num_nodes,
        "features": np.shape(features)[1],
        "classes": len(dataset.class_names),
        "feature_smoothness": 100 * feature_smoothness(graph, features, convention="published"),
        "label_smoothness": label_smoothness(graph, dataset.labels, convention="published"),
        "equation_features": feature_smoothness(graph, features),
        "equation_labels": label_smoothness(graph, dataset.labels),
    }
