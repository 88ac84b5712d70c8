"""The CS-GNN paper's graphs, and how its methods are trained."""

from collections.abc import Iterable
from typing import Any

from lidjax.experiments.studies.lab import Lab, Runs
from lidjax.runs.config.configuration import Config

# Width, dropout and weight decay, from the paper's Appendix E.
_GRAPH_SETTINGS = {
    "citeseer_linqs": (8, 0.2, 0.01),
    "cora_linqs": (8, 0.2, 0.01),
    "pubmed": (16, 0.3, 0.0),
    "computers": (32, 0.3, 0.0),
    "bgp_small": (32, 0.3, 0.0),
    "bgp": (32, 0.3, 0.0),
}
GRAPHS = tuple(_GRAPH_SETTINGS)
# The graphs for which we have the paper's features.
COMPARABLE_GRAPHS = ("citeseer_linqs", "cora_linqs", "pubmed", "computers")
BGP_FOOTNOTE = (
    "* We do not have BGP's 287 features, so it runs on seven structural ones. Its figures are not "
    "comparable with the paper's for any method that reads features."
)
SPLIT = {"data.train": 0.7, "data.val": 0.1}
PAPER_BATCH_SIZE = 512

_PAPER_FANOUT = 25
_PAPER_MAX_EPOCHS = 1000
_PAPER_GRAPHSAGE_EPOCHS = 10
_COLUMNS_PER_GAT_HEAD = 8


def train(
    lab: Lab,
    method: str,
    source: str,
    changes: Config | None = None,
    seeds: Iterable[int] | None = None,
) -> Runs:
    """Trains a method with the paper's settings. `changes` replaces some of a network's fields."""
    if method == "label_propagation":
        return lab.train(method, source, SPLIT, seeds)
    if method in ("graphwave", "struc2vec"):
        return _train_on_embedding(lab, method, source, seeds)
    fields = network_fields(lab, method, source, lab.budget["batch_size"])
    return lab.train(method, source, {**fields, **(changes or {})}, seeds)


def _train_on_embedding(lab: Lab, method: str, source: str, seeds: Iterable[int] | None) -> Runs:
    embedded = f"{source}|{method}"
    if method == "struc2vec":
        embedded += f"={lab.budget['struc2vec']}"
    fields = {
        **SPLIT,
        "train.learning_rate": 0.05,
        "train.stop_on": "loss",
        "train.epochs": min(500, lab.budget["epochs"]),
    }
    return lab.train("logistic", embedded, fields, seeds)


def network_fields(lab: Lab, method: str, source: str, batch_size: int) -> dict[str, Any]:
    """The train config's fields for a network. A `batch_size` of 0 takes the whole graph."""
    graph, _, change = source.partition("|")
    hidden, dropout, weight_decay = _GRAPH_SETTINGS[graph]
    hidden = min(hidden, lab.budget["hidden"])

    fields: dict[str, Any] = {
        **SPLIT,
        "train.learning_rate": 0.01,
        "train.weight_decay": weight_decay,
        "train.epochs": _max_epochs(lab, graph, is_changed=bool(change)),
        "train.patience": 100,
    }
    if batch_size:
        fields |= {"train.batch_size": batch_size, "train.fanout": _PAPER_FANOUT}
        if method.startswith("sage"):
            fields["train.epochs"] = _PAPER_GRAPHSAGE_EPOCHS

    if graph == "computers":
        if batch_size or method == "logistic":
            fields["data.scaling"] = "standard"  # As the authors' code does.
        else:
            # In the few steps of full-batch training, CS-GNN learns little from those features.
            fields["model.norm"] = "batch"

    if method != "logistic":
        fields |= {"model.hidden": hidden, "model.dropout": dropout}
    if method == "gat":
        fields["model.heads"] = max(hidden // _COLUMNS_PER_GAT_HEAD, 1)
    if method == "csgnn":
        fields["model.residual"] = True
        if change or graph.startswith("bgp"):
            fields["model.topology_hops"] = lab.budget["topology_hops"]
    return fields


def _max_epochs(lab: Lab, graph: str, is_changed: bool) -> int:
    """The paper's limit, lowered by the budget. Larger graphs get fewer epochs."""
    limit = min(_PAPER_MAX_EPOCHS, lab.budget["epochs"])
    if graph in ("citeseer_linqs", "cora_linqs"):
        return limit
    short = lab.budget["changed_epochs" if is_changed else "short_epochs"]
    return min(limit, 2 * short if graph == "pubmed" else short)
