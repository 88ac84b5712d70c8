"""How the LID paper's four models are trained: as their authors did, or else by a search."""

import itertools
from typing import Any

from lidjax.experiments.lid.common import CATEGORIES, CITATIONS
from lidjax.experiments.studies.lab import Lab, Runs, best_on_validation
from lidjax.runs.runner import Config

MODELS = ("gcn", "gat", "gcnii", "splinecnn")

_OWN: dict[str, Config] = {  # On Cora.
    "gcn": {"hidden": 16, "dropout": 0.5, "learning_rate": 0.01, "weight_decay": 5e-4},
    "gat": {"hidden": 64, "dropout": 0.6, "learning_rate": 0.005, "weight_decay": 5e-4},
    "gcnii": {"hidden": 64, "dropout": 0.5, "learning_rate": 0.01},
    "splinecnn": {"hidden": 16, "dropout": 0.5, "learning_rate": 0.01, "weight_decay": 5e-3},
}
_GCNII = {  # Layers, alpha, theta and weight decay, from Chen et al. (2020).
    "cora": (64, 0.2, 0.5, 1e-4),
    "citeseer": (64, 0.5, 0.5, 5e-6),
    "pubmed": (64, 0.1, 0.5, 5e-6),
    "chameleon": (8, 0.2, 1.5, 5e-4),
    "cornell_2020": (16, 0.5, 1.0, 1e-3),
    "texas": (32, 0.5, 1.5, 1e-4),
    "wisconsin": (16, 0.5, 1.0, 5e-4),
}
_PUBLISHED_FOR = {"gcn": CITATIONS, "gat": CITATIONS, "gcnii": _GCNII, "splinecnn": ("cora",)}
_LARGE = ("squirrel", "cs", "physics", "photo", "computers")
_SEARCH = [  # A smaller budget takes the first few.
    {"hidden": hidden, "learning_rate": rate, "dropout": dropout}
    for hidden, rate, dropout in itertools.product((64, 16), (0.01, 0.003, 0.03), (0.5, 0.2))
]

WORDS = (
    "GCN and GAT on the citation graphs, SplineCNN on Cora, and GCNII on the citation, WebKB and "
    "Chameleon graphs have their authors' settings. Elsewhere width, learning rate and dropout are "
    "searched, and each seed chooses on its own validation nodes. The features are then unscaled, "
    "but for Photo's and Computers', which are standardised since training on them is else erratic."
)


def tuned(lab: Lab, model: str, graph: str, changes: Config | None = None) -> Runs:
    recorded = {"train.rlid_every": lab.budget["rlid_every"]}
    searched = [{}] if graph in _PUBLISHED_FOR[model] else _SEARCH[: lab.budget["settings"]]
    settings = (
        fields_of(lab, model, graph, one) | recorded | {**(changes or {})} for one in searched
    )
    return best_on_validation(lab.train(model, graph, fields) for fields in settings)


def most_epochs(lab: Lab, graph: str) -> int:
    return min(lab.budget["epochs"], lab.budget["large_epochs" if graph in _LARGE else "epochs"])


def fields_of(lab: Lab, model: str, graph: str, searched: Config | None = None) -> dict[str, Any]:
    own = {**_OWN[model], **(searched or {}), "epochs": 200, "patience": 0}
    own["hidden"] = min(own["hidden"], lab.budget["hidden"])
    if model == "gat":
        own["heads"] = max(own["hidden"] // 8, 1)
        own["output_heads"] = own["heads"] if graph == "pubmed" else 1
    if model == "gcnii":
        layers, own["alpha"], own["theta"], own["weight_decay"] = _GCNII.get(graph, _GCNII["cora"])
        own["layers"] = min(layers, lab.budget["layers"])
        own |= {"epochs": 1500, "patience": 100} if lab.budget["epochs"] > 200 else {}
    own["epochs"] = min(own["epochs"], most_epochs(lab, graph))
    own["rlid_queries"] = lab.budget["rlid_queries"]
    trainer = ("learning_rate", "weight_decay", "epochs", "patience", "rlid_queries")
    fields = {f"{'train' if name in trainer else 'model'}.{name}": v for name, v in own.items()}
    scaling = "none" if searched or model == "splinecnn" else "rows"
    return fields | {"data.scaling": "standard" if graph in CATEGORIES["Co-purchase"] else scaling}
