"""How the LID paper's four models are trained: with their authors' settings, or else by search."""

import itertools
from typing import Any

from lidjax.experiments.lid.common import CATEGORIES, CITATION_GRAPHS
from lidjax.experiments.studies.lab import Lab, Runs, best_on_validation
from lidjax.runs.config.configuration import Config

MODELS = ("gcn", "gat", "gcnii", "splinecnn")

DESCRIPTION = (
    "GCN and GAT on the citation graphs, SplineCNN on Cora, and GCNII on the citation, WebKB and "
    "Chameleon graphs use their authors' settings. Elsewhere we search the width, the learning "
    "rate and the dropout on unscaled features, and each seed chooses on its own validation nodes. "
    "The features of Photo and Computers are standardised, because training is otherwise erratic."
)

# Each model's authors' settings for Cora: width, dropout, learning rate and weight decay.
_CORA_SETTINGS = {
    "gcn": (16, 0.5, 0.01, 5e-4),
    "gat": (64, 0.6, 0.005, 5e-4),
    "gcnii": (64, 0.5, 0.01, 1e-4),
    "splinecnn": (16, 0.5, 0.01, 5e-3),
}
# Layers, alpha, theta and weight decay, from Chen et al. (2020).
_GCNII_SETTINGS = {
    "cora": (64, 0.2, 0.5, 1e-4),
    "citeseer": (64, 0.5, 0.5, 5e-6),
    "pubmed": (64, 0.1, 0.5, 5e-6),
    "chameleon": (8, 0.2, 1.5, 5e-4),
    "cornell_2020": (16, 0.5, 1.0, 1e-3),
    "texas": (32, 0.5, 1.5, 1e-4),
    "wisconsin": (16, 0.5, 1.0, 5e-4),
}
_GCNII_EPOCHS = {"train.epochs": 1500, "train.patience": 100}
_GRAPHS_WITH_PUBLISHED_SETTINGS = {
    "gcn": CITATION_GRAPHS,
    "gat": CITATION_GRAPHS,
    "gcnii": tuple(_GCNII_SETTINGS),
    "splinecnn": ("cora",),
}
_LARGE_GRAPHS = ("squirrel", "cs", "physics", "photo", "computers")
# A smaller budget tries only the first few.
_SEARCH_GRID = [
    {"model.hidden": hidden, "train.learning_rate": learning_rate, "model.dropout": dropout}
    for hidden, learning_rate, dropout in itertools.product(
        (64, 16), (0.01, 0.003, 0.03), (0.5, 0.2)
    )
]
_USUAL_EPOCHS = 200
_COLUMNS_PER_GAT_HEAD = 8


def train_tuned(lab: Lab, model: str, graph: str, changes: Config | None = None) -> Runs:
    """Trains with the published settings if there are any, and otherwise searches for the best."""
    if graph in _GRAPHS_WITH_PUBLISHED_SETTINGS[model]:
        candidates = [config_fields(lab, model, graph)]
    else:
        grid = _SEARCH_GRID[: lab.budget["settings"]]
        candidates = [config_fields(lab, model, graph, searched) for searched in grid]
    common = {"train.rlid_every": lab.budget["rlid_every"], **(changes or {})}
    return best_on_validation(lab.train(model, graph, fields | common) for fields in candidates)


def max_epochs(lab: Lab, graph: str) -> int:
    """The most epochs that the budget allows on this graph."""
    if graph in _LARGE_GRAPHS:
        return min(lab.budget["epochs"], lab.budget["large_epochs"])
    return lab.budget["epochs"]


def config_fields(
    lab: Lab, model: str, graph: str, searched: Config | None = None
) -> dict[str, Any]:
    """The train config's fields for a model on a graph, reduced to the budget.

    `searched` is a point of the search grid, and replaces the authors' values.
    """
    hidden, dropout, learning_rate, weight_decay = _CORA_SETTINGS[model]
    fields: dict[str, Any] = {
        "model.hidden": hidden,
        "model.dropout": dropout,
        "train.learning_rate": learning_rate,
        "train.weight_decay": weight_decay,
        "train.epochs": _USUAL_EPOCHS,
        "train.patience": 0,
        "train.rlid_queries": lab.budget["rlid_queries"],
        **(searched or {}),
    }
    fields["model.hidden"] = min(fields["model.hidden"], lab.budget["hidden"])
    if model == "gat":
        heads = max(fields["model.hidden"] // _COLUMNS_PER_GAT_HEAD, 1)
        fields["model.heads"] = heads
        fields["model.output_heads"] = heads if graph == "pubmed" else 1
    if model == "gcnii":
        fields |= _gcnii_fields(lab, graph)
    fields["train.epochs"] = min(fields["train.epochs"], max_epochs(lab, graph))

    if graph in CATEGORIES["Co-purchase"]:
        fields["data.scaling"] = "standard"
    elif searched or model == "splinecnn":
        fields["data.scaling"] = "none"
    else:
        fields["data.scaling"] = "rows"
    return fields


def published_gcnii_size(graph: str) -> dict[str, Any]:
    """The fields of GCNII that a budget reduces, at their authors' values for this graph."""
    hidden, layers = _CORA_SETTINGS["gcnii"][0], _GCNII_SETTINGS[graph][0]
    return {"model.hidden": hidden, "model.layers": layers, **_GCNII_EPOCHS}


def _gcnii_fields(lab: Lab, graph: str) -> dict[str, Any]:
    layers, alpha, theta, weight_decay = _GCNII_SETTINGS.get(graph, _GCNII_SETTINGS["cora"])
    fields = {
        "model.layers": min(layers, lab.budget["layers"]),
        "model.alpha": alpha,
        "model.theta": theta,
        "train.weight_decay": weight_decay,
    }
    if lab.budget["epochs"] > _USUAL_EPOCHS:  # Its authors train for longer, with early stopping.
        fields |= _GCNII_EPOCHS
    return fields
