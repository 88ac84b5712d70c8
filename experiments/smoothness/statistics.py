"""Table 4, and the head of Table 2: the six graphs' sizes and smoothness."""

import numpy as np

from lidjax.data.dataset import Dataset
from lidjax.data.transforms import structural_features
from lidjax.experiments.smoothness.settings import BGP, GRAPHS
from lidjax.experiments.studies.cells import BESIDE, beside, display_name
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.experiments.studies.sources import distinct_edges
from lidjax.kernels.prepared import prepare
from lidjax.measures.features import feature_smoothness
from lidjax.measures.labels import label_smoothness
from lidjax.report.document import Table, number
from lidjax.runs.runner import Row

_ROWS = {
    "nodes": ("Nodes", 0),
    "edges": ("Edges", 0),
    "degree": ("Edges a node", 2),
    "features": ("Features", 0),
    "classes": ("Classes", 0),
    "feature_smoothness": ("100 λ_f, published convention", 4),
    "label_smoothness": ("λ_l, published convention", 4),
}
_BY_EQUATION = {"equation_features": "λ_f, Definition 3", "equation_labels": "λ_l, Definition 5"}


def study(lab: Lab) -> Findings:
    found = {graph: lab.measure(describe, graph) for graph in GRAPHS}
    rows = [
        [label, *(beside(v.get(key), "cs-gnn 4", graph, key, digits) for graph, v in found.items())]
        for key, (label, digits) in _ROWS.items()
    ]
    rows += [
        [label, *(number(float(values.get(key))) for values in found.values())]
        for key, label in _BY_EQUATION.items()
    ]
    caption = f"Table 4. {BESIDE} Our edges are undirected, without loops or repeats."
    table = Table(["", *map(display_name, GRAPHS)], rows, caption)
    return Findings("CS-GNN, Table 4: the six graphs", [table, BGP])


@job("smoothness.statistics:describe")
def describe(dataset: Dataset) -> Row:
    graph, labels, edges = prepare(dataset.graph), dataset.labels, len(distinct_edges(dataset)[0])
    x = structural_features(dataset.graph) if dataset.features is None else dataset.features
    return {
        "nodes": dataset.num_nodes,
        "edges": edges,
        "degree": edges / dataset.num_nodes,
        "features": np.shape(x)[1],
        "classes": len(dataset.class_names),
        "feature_smoothness": 100 * feature_smoothness(graph, x, convention="published"),
        "label_smoothness": label_smoothness(graph, labels, convention="published"),
        "equation_features": feature_smoothness(graph, x),
        "equation_labels": label_smoothness(graph, labels),
    }
