"""The CS-GNN paper's graphs, and how its methods are trained."""

from typing import Any

from lidjax.experiments.studies.lab import Lab, Runs
from lidjax.runs.runner import Config

GRAPHS = {  # Width, dropout and weight decay, from the paper's Appendix E.
    "citeseer_linqs": (8, 0.2, 0.01),
    "cora_linqs": (8, 0.2, 0.01),
    "pubmed": (16, 0.3, 0.0),
    "computers": (32, 0.3, 0.0),
    "bgp_small": (32, 0.3, 0.0),
    "bgp": (32, 0.3, 0.0),
}
COMPARABLE = tuple(GRAPHS)[:4]
BGP = (
    "* BGP's 287 features are not at hand, so it runs on seven structural ones. Wherever features "
    "are read, its figures are not comparable with the paper's."
)
_SPLIT = {"data.train": 0.7, "data.val": 0.1}


def graphs(lab: Lab) -> list[str]:
    return list(GRAPHS)[:: 5 if lab.budget["tiny"] else 1]


def trained(lab: Lab, method: str, source: str, changes: Config | None = None) -> Runs:
    graph, changed, _ = source.partition("|")
    if method == "label_propagation":
        return lab.train(method, source, _SPLIT)
    if method in ("graphwave", "struc2vec"):
        options = f"={lab.budget['struc2vec']}" if method == "struc2vec" else ""
        head = {"train.learning_rate": 0.05, "train.stop_on": "loss"}
        head |= {"train.epochs": min(500, lab.budget["epochs"])}
        return lab.train("logistic", f"{source}|{method}{options}", _SPLIT | head)

    hidden, dropout, decay = GRAPHS[graph]
    hidden, batch = min(hidden, lab.budget["hidden"]), lab.budget["batch_size"]
    short = lab.budget["changed_epochs" if changed else "short_epochs"]
    most = lab.budget["epochs"] if "linqs" in graph else short * (2 if graph == "pubmed" else 1)
    fields: dict[str, Any] = {
        **_SPLIT,
        "train.learning_rate": 0.01,
        "train.weight_decay": decay,
        "train.epochs": 10 if batch and "sage" in method else min(1000, most, lab.budget["epochs"]),
        "train.patience": 100,
    }
    if batch:
        fields |= {"train.batch_size": batch, "train.fanout": 25}
    if graph == "computers" and (batch or method == "logistic"):  # As the authors' code does.
        fields["data.scaling"] = "standard"
    elif graph == "computers":  # In few steps, CS-GNN learns little from standardised features.
        fields["model.norm"] = "batch"
    if method != "logistic":
        fields |= {"model.hidden": hidden, "model.dropout": dropout}
    if method == "gat":
        fields["model.heads"] = max(hidden // 8, 1)
    if method == "csgnn":
        fields["model.residual"] = True
        if changed or graph.startswith("bgp"):
            fields["model.topology_hops"] = lab.budget["topology_hops"]
    return lab.train(method, source, fields | {**(changes or {})})
