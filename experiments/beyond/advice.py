"""Rules that tell from the measures whether the graph helps, and how a model should use it."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from lidjax.data.dataset import Dataset
from lidjax.experiments.studies.cells import cell, display_name
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.kernels.prepared import prepare
from lidjax.measures.features import feature_smoothness
from lidjax.measures.labels import adjusted_homophily, label_informativeness, label_smoothness
from lidjax.report.advice import QUESTIONS, Rule
from lidjax.report.document import Table
from lidjax.report.overview import TERMS
from lidjax.runs.runner import Row

_FAMILIES = {
    "Citation": ("cora", "citeseer", "pubmed"),
    "Wikipedia": ("chameleon_filtered", "squirrel_filtered"),
    "WebKB": ("cornell", "texas", "wisconsin"),
    "Co-author": ("cs", "physics"),
    "Co-purchase": ("photo", "computers"),
    "Actor": ("actor",),
    "Minesweeper": ("minesweeper",),
    "Tolokers": ("tolokers",),
}
_TWO_CLASSES = ("minesweeper", "tolokers")
_PLANTED = list(itertools.product((0.05, 0.25, 0.45, 0.65, 0.9), (1, 4), (-1, 0, 1)))
_MEASURES = (
    "adjusted_homophily",
    "label_smoothness",
    "label_informativeness",
    "feature_smoothness",
)
_MODELS = ("mlp", "gcn", "sage_mean")
_MARGIN = 1  # A gain of more points than this counts as one.
# What each kind of rule may read, from the simplest on.
_KINDS = {"Always GraphSAGE": (), "Homophily alone": _MEASURES[:1], "Any one measure": _MEASURES}


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    family: str  # Empty for a synthetic graph.
    measures: dict[str, float]
    val: np.ndarray  # For each model.
    test: np.ndarray


def study(lab: Lab) -> Findings:
    cases = cases_of(lab)
    real = [case for case in cases if case.family]
    rows = [
        [display_name(c.name), *(cell(v, 2) for v in c.measures.values()), *map(cell, c.test)]
        for c in real
    ]
    header = ["Graph", *(TERMS[key].name for key in _MEASURES), *map(display_name, _MODELS)]
    caption = "Test accuracy in %, or ROC AUC with two classes, as the mean over the seeds. "
    caption += "Photo and Computers are standardised, since training on them as stored is erratic."
    graphs = Table(header, rows, caption)
    if not all(np.isfinite([*case.val, *case.measures.values()]).all() for case in cases):
        return Findings("Advice", [graphs])

    rows = []
    for kind, measures in _KINDS.items():
        said = {question: _left_out(cases, question, measures) for question in QUESTIONS}
        picks = np.where(said["helps"], np.where(said["apart"], 2, 1), 0)
        lost = [case.test.max() - case.test[pick] for case, pick in zip(real, picks, strict=True)]
        right = (
            f"{_right(real, question, said[question], 'test')} of {len(real)}" for question in said
        )
        rows.append([kind, *right, cell(lost)])
    record = Table(
        ["Rule", *QUESTIONS.values(), "Points lost"],
        rows,
        "Right answers on real graphs, each family being left out of the fit in turn, and the "
        "points lost to the best of the three models by following them, with a 95% interval over "
        "graphs.",
    )
    words = (
        f"The graph helps if GCN or GraphSAGE beats the MLP by over {_MARGIN} point, and own "
        "features should be kept apart if GraphSAGE so beats GCN. A rule is a threshold on one "
        f"measure, fitted to validation scores on the real graphs and on {len(cases) - len(real)} "
        "synthetic ones, which span λ_l and λ_f and together weigh as much as the real ones. "
        "`lidjax measure` uses the simplest kind that is within one answer of the best, on the "
        "left-out graphs' validation scores."
    )
    rows = [
        [QUESTIONS[question], rule.in_words()] for question, rule in chosen_rules(cases).items()
    ]
    return Findings("Advice", [words, record, Table(["Question", "The rule in use"], rows), graphs])


def cases_of(lab: Lab) -> list[Case]:
    def case(source: str, family: str) -> Case:
        fields = {"model.hidden": lab.budget["hidden"], "train.epochs": lab.budget["epochs"]}
        fields |= {"train.score": "roc_auc"} if source in _TWO_CLASSES else {}
        fields |= {"data.scaling": "standard"} if family == "Co-purchase" else {}
        runs = [lab.train(model, source, fields) for model in _MODELS]
        found = lab.measure(measures, source)
        scores = (np.mean([getattr(r, part) for r in runs], axis=1) for part in ("val", "test"))
        return Case(source, family, {key: found.get(key) for key in _MEASURES}, *scores)

    families = [*_FAMILIES.items()][: 3 if lab.budget["tiny"] else None]
    planted = ["synthetic|planted={},{},{}".format(*one) for one in lab.subset(_PLANTED)]
    return [case(g, family) for family, graphs in families for g in graphs] + [
        case(s, "") for s in planted
    ]


def chosen_rules(cases: Sequence[Case]) -> dict[str, Rule]:
    real, rules = [case for case in cases if case.family], {}
    for question in QUESTIONS:
        said = {read: _left_out(cases, question, read) for read in _KINDS.values()}
        right = {read: _right(real, question, answers, "val") for read, answers in said.items()}
        read = next(read for read in right if right[read] >= max(right.values()) - 1)
        tested = [_right(real, question, said[one], "test") for one in (read, ())]
        rules[question] = dataclasses.replace(
            _fitted(cases, question, read),
            right=tested[0],
            right_by_yes=tested[1],
            graphs=len(real),
        )
    return rules


@job("beyond.advice:measures")
def measures(dataset: Dataset) -> Row:
    graph = prepare(dataset.graph)
    of_labels = (adjusted_homophily, label_smoothness, label_informativeness)
    values = [
        *(f(graph, dataset.labels) for f in of_labels),
        feature_smoothness(graph, dataset.features),
    ]
    return dict(zip(_MEASURES, values, strict=True))


def _truth(scores: np.ndarray, question: str) -> bool:
    mlp, gcn, sage = scores
    return (max(gcn, sage) - mlp if question == "helps" else sage - gcn) > _MARGIN


def _right(real: Sequence[Case], question: str, answers: Sequence[bool], part: str) -> int:
    return int(np.equal([_truth(getattr(case, part), question) for case in real], answers).sum())


def _left_out(cases: Sequence[Case], question: str, read: Sequence[str]) -> list[bool]:
    def rule_without(family: str) -> Rule:
        return _fitted([case for case in cases if case.family != family], question, read)

    return [rule_without(case.family).says(case.measures) for case in cases if case.family]


def _fitted(cases: Sequence[Case], question: str, read: Sequence[str]) -> Rule:
    """The threshold with the most right answers. With nothing to read, it always says yes."""
    real = np.array([bool(case.family) for case in cases])
    weights = np.where(real, (~real).sum(), real.sum())
    truths = [_truth(case.val, question) for case in cases]
    rules = [Rule()]
    for measure in read:
        values = np.unique([case.measures[measure] for case in cases])
        cuts = dict.fromkeys(float(f"{cut:.2g}") for cut in (values[1:] + values[:-1]) / 2)
        rules += [Rule(measure, above, cut) for cut in cuts for above in (True, False)]
    return max(
        rules, key=lambda rule: weights @ np.equal([rule.says(c.measures) for c in cases], truths)
    )
