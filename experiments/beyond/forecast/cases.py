"""The tasks on which the forecast is tried, by family."""

import dataclasses

from lidjax.data.catalogue import CATALOGUE
from lidjax.experiments.beyond.defaults import default_fields
from lidjax.experiments.studies.cells import display_name
from lidjax.experiments.studies.lab import Lab, Runs
from lidjax.measures.forecast.compute import FEW_COLUMNS

MODELS = {"mlp": "mlp", "gcn": "gcn", "sage": "sage_mean"}  # By their keys in a forecast.
_SEEDS_IF_NOISY = 10


@dataclasses.dataclass(frozen=True)
class Case:
    """One task.

    Attributes:
        name: For the tables.
        family: Tasks that share their data, or the way it was made.
        source: As `load_source` reads it.
        score: The score that is compared.
        task: The kind of labels.
        few_labels: Train on 20 nodes of each class, and not on 60% of the nodes.
        is_noisy: Whether its scores vary so much that it gets more seeds.
        few_columns: Whether the models read at most `FEW_COLUMNS` features.
    """

    name: str
    family: str
    source: str
    score: str = "accuracy"
    task: str = "classification"
    few_labels: bool = False
    is_noisy: bool = False
    few_columns: bool = True

    def seeds(self, lab: Lab) -> int:
        if self.is_noisy and not lab.budget["tiny"]:
            return max(lab.budget["seeds"], _SEEDS_IF_NOISY)
        return lab.budget["seeds"]

    def train(self, lab: Lab, method: str) -> Runs:
        """For a graph of the study `defaults`, these are the very runs of that study."""
        fields = dict(default_fields(lab, method, self.score))
        if self.task != "classification":
            fields["data.task"] = self.task
        if self.few_labels:
            fields["data.split"] = "per_class"
        return lab.train(method, self.source, fields, range(self.seeds(lab)))


def name_of(graph: str) -> str:
    """It tells apart the versions of one graph."""
    return _NAMES.get(graph, display_name(graph))


def _published(family: str, *graphs: str) -> list[Case]:
    cases = []
    for graph in graphs:
        entry = CATALOGUE[graph]
        score = "roc_auc" if entry.classes == 2 else "accuracy"
        name = name_of(graph)
        is_noisy, few = entry.nodes < 1000, entry.features <= FEW_COLUMNS
        cases.append(Case(name, family, graph, score, is_noisy=is_noisy, few_columns=few))
    return cases


def _changed(family: str, graph: str, change: str, *shares: float) -> list[Case]:
    [original] = _published(family, graph)
    return [
        dataclasses.replace(
            original,
            name=f"{original.name}, {share:.0%} {change}",
            source=f"{graph}|{change}={share}",
        )
        for share in shares
    ]


def _few_labels(family: str, graph: str) -> Case:
    [original] = _published(family, graph)
    return dataclasses.replace(original, name=f"{original.name}, 20 a class", few_labels=True)


def _blocks(homophily: float, columns: int, separation: float) -> Case:
    name = f"Blocks, homophily {homophily}, {columns} columns, separation {separation}"
    source = f"synthetic|planted={homophily},0,0|gaussian={columns},{separation}"
    return Case(name, "Blocks", source, is_noisy=True, few_columns=columns <= FEW_COLUMNS)


def _taught(task: str, score: str, from_edges: float) -> Case:
    name = f"Teacher, {task}, {from_edges:.0%} from edges"
    source = f'synthetic|gaussian=16,0|taught="{task}",{from_edges}'
    return Case(name, "Teachers", source, score, task, is_noisy=True)


def _table(name: str, score: str, task: str = "classification") -> Case:
    source = f'synthetic|table="{name}","{task}"'
    return Case(display_name(name), "Tables", source, score, task, is_noisy=True)


_NAMES = {
    "cora_linqs": "Cora, LINQS",
    "citeseer_linqs": "CiteSeer, LINQS",
    "airports_brazil": "Airports, Brazil",
    "airports_europe": "Airports, Europe",
    "airports_usa": "Airports, USA",
}

PUBLISHED = (
    *_published("Citations", "cora", "citeseer", "pubmed", "cora_linqs", "citeseer_linqs"),
    *_published("WebKB", "texas", "cornell", "wisconsin", "cornell_2020"),
    *_published("Wikipedia", "chameleon", "squirrel", "chameleon_filtered", "squirrel_filtered"),
    *_published("Actor", "actor"),
    *_published("Amazon", "photo", "computers"),
    *_published("Minesweeper", "minesweeper"),
    *_published("Tolokers", "tolokers"),
    *_published("Airports", "airports_brazil", "airports_europe", "airports_usa"),
    *_published("Coauthors", "cs"),
)
CHANGED = (
    *_changed("Citations", "cora", "rewired", 0.3, 0.6, 1),
    *_changed("Citations", "cora", "noisy", 0.5, 1),
    *_changed("Wikipedia", "chameleon", "rewired", 0.5),
    *_changed("Wikipedia", "chameleon", "noisy", 1),
    _few_labels("Citations", "cora"),
    _few_labels("Citations", "citeseer"),
    _few_labels("Airports", "airports_usa"),
)
MADE_UP = (
    *(_blocks(homophily, 16, 1.5) for homophily in (0, 0.25, 0.5)),
    *(_blocks(homophily, 200, 1.5) for homophily in (0, 0.6)),
    *(_taught("classification", "accuracy", from_edges) for from_edges in (0, 0.5)),
    *(_taught("regression", "r2", from_edges) for from_edges in (0, 0.5)),
    _taught("multilabel", "roc_auc", 0.5),
    _table("digits", "accuracy"),
    _table("breast_cancer", "roc_auc"),
    _table("diabetes", "r2", "regression"),
)
UNSEEN = tuple(
    Case(
        f"{family.capitalize()}, {name} {setting}",
        family.capitalize(),
        f'synthetic|unseen="{family}",{setting}',
        "roc_auc" if family == "contagion" else "accuracy",
        is_noisy=True,
        few_columns=family in ("checkerboard", "contagion"),
    )
    for family, name, settings in (
        ("checkerboard", "noise", (0.05, 0.3)),
        ("topics", "homophily", (0.1, 0.5)),
        ("chain", "noise", (2.5,)),
        ("contagion", "spread", (1,)),
    )
    for setting in settings
)
CASES = (*PUBLISHED, *CHANGED, *MADE_UP, *UNSEEN)
# No task of these families was forecast until the probes were settled.
LEFT_OUT = ("Coauthors", "Checkerboard", "Topics", "Chain", "Contagion")
