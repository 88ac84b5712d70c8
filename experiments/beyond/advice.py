"""Can a threshold on one measure choose between an MLP, a GCN and GraphSAGE?

Two questions decide: whether the graph helps at all, and whether a node's own features should be
kept apart from its neighbours', as GraphSAGE does and a GCN does not.
"""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from lidjax.data.dataset import Dataset
from lidjax.experiments.studies.cells import cell, display_name
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.kernels.prepared import prepare
from lidjax.measures.edges.features import feature_smoothness
from lidjax.measures.edges.labels import adjusted_homophily, label_informativeness, label_smoothness
from lidjax.report.document import Block, Table
from lidjax.runs.jobs import Row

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
_TWO_CLASS_GRAPHS = ("minesweeper", "tolokers")
_SYNTHETIC_SOURCES = [
    f"synthetic|planted={homophily},{noise},{rounds}"
    for homophily, noise, rounds in itertools.product(
        (0.05, 0.25, 0.45, 0.65, 0.9), (1, 4), (-1, 0, 1)
    )
]
_MODELS = ("mlp", "gcn", "sage_mean")
_MEASURES = (
    "adjusted_homophily",
    "label_smoothness",
    "label_informativeness",
    "feature_smoothness",
)
_QUESTIONS = {"helps": "Will the graph beat an MLP?", "apart": "Keep own features apart?"}
# Each kind of rule, and the measures that it may use.
_RULE_KINDS = {
    "Always GraphSAGE": (),
    "Homophily alone": ("adjusted_homophily",),
    "Any one measure": _MEASURES,
}
_MIN_GAIN = 1  # In points. A model beats another only if it gains more than this.
_TITLE = "Choosing a model from the measures"


@dataclasses.dataclass(frozen=True)
class Case:
    """One graph's measures and scores.

    Attributes:
        source: The graph.
        family: Its family of related graphs, or None if it is synthetic.
        measures: The value of each measure.
        val: The mean validation score of the MLP, the GCN and GraphSAGE.
        test: Their mean test scores.
    """

    source: str
    family: str | None
    measures: Mapping[str, float]
    val: Float[np.ndarray, "3"]
    test: Float[np.ndarray, "3"]


@dataclasses.dataclass(frozen=True)
class Rule:
    """Answers a question by a threshold on one measure.

    Attributes:
        measure: The measure to read. With None, the answer is always yes.
        yes_above: Whether the answer is yes above the threshold, or at and below it.
        threshold: The value at which the answer changes.
    """

    measure: str | None = None
    yes_above: bool = True
    threshold: float = 0.0

    def answer(self, case: Case) -> bool:
        """The rule's answer for this graph."""
        if self.measure is None:
            return True
        return bool(case.measures[self.measure] > self.threshold) == self.yes_above


def study(lab: Lab) -> Findings:
    """Fits each kind of rule, and scores it on families of graphs that it has not seen."""
    cases = _cases(lab)
    real_cases = [case for case in cases if case.family]
    graphs_table = _graphs_table(real_cases)
    if not all(np.isfinite([*case.val, *case.measures.values()]).all() for case in cases):
        return Findings(_TITLE, [graphs_table])

    description = (
        f"The graph helps if the GCN or GraphSAGE beats the MLP by more than {_MIN_GAIN} point. A "
        "node's own features should be kept apart if GraphSAGE beats the GCN by as much. A rule is "
        "a threshold on one measure. It is fitted to validation scores on the real graphs and on "
        f"{len(cases) - len(real_cases)} synthetic ones, which span λ_l and λ_f and together weigh "
        "as much as the real ones."
    )
    rows = [[kind, *_record(cases, measures)] for kind, measures in _RULE_KINDS.items()]
    caption = (
        "Correct answers on real graphs, with each family of graphs left out of the fit in turn. "
        "Then the points that following the answers loses to the best of the three models, with a "
        "95% interval over the graphs."
    )
    record_table = Table(["Rule", *_QUESTIONS.values(), "Points lost"], rows, caption)
    blocks: list[Block] = [description, record_table, graphs_table]
    return Findings(_TITLE, blocks, exhibits={"record": record_table})


@job("beyond.advice:measures")
def measure_graph(dataset: Dataset) -> Row:
    """The measures that a rule may read."""
    graph = prepare(dataset.graph)
    return {
        "adjusted_homophily": adjusted_homophily(graph, dataset.labels),
        "label_smoothness": label_smoothness(graph, dataset.labels),
        "label_informativeness": label_informativeness(graph, dataset.labels),
        "feature_smoothness": feature_smoothness(graph, dataset.features),
    }


def fit_rule(cases: Sequence[Case], question: str, measures: Sequence[str]) -> Rule:
    """The rule with the most correct answers, judged by validation scores."""
    candidates = [Rule()]
    for measure in measures:
        values = np.unique([case.measures[measure] for case in cases])
        midpoints = (values[1:] + values[:-1]) / 2
        thresholds = dict.fromkeys(float(f"{midpoint:.2g}") for midpoint in midpoints)
        for threshold in thresholds:
            candidates += [Rule(measure, True, threshold), Rule(measure, False, threshold)]

    # The real graphs together weigh as much as the synthetic ones.
    is_real = np.array([case.family is not None for case in cases])
    weights = np.where(is_real, (~is_real).sum(), is_real.sum())
    truths = [_true_answer(case.val, question) for case in cases]

    def weighted_correct(rule: Rule) -> float:
        return weights @ np.equal([rule.answer(case) for case in cases], truths)

    return max(candidates, key=weighted_correct)


def _cases(lab: Lab) -> list[Case]:
    families = list(_FAMILIES)[:3] if lab.budget["tiny"] else list(_FAMILIES)
    cases = [_case(lab, graph, family) for family in families for graph in _FAMILIES[family]]
    return cases + [_case(lab, source, None) for source in lab.subset(_SYNTHETIC_SOURCES)]


def _case(lab: Lab, source: str, family: str | None) -> Case:
    fields = {"model.hidden": lab.budget["hidden"], "train.epochs": lab.budget["epochs"]}
    if source in _TWO_CLASS_GRAPHS:
        fields["train.score"] = "roc_auc"
    if family == "Co-purchase":
        fields["data.scaling"] = "standard"
    runs = [lab.train(model, source, fields) for model in _MODELS]
    measures = lab.measure(measure_graph, source)
    return Case(
        source,
        family,
        measures={key: measures.get(key) for key in _MEASURES},
        val=np.array([model_runs.val.mean() for model_runs in runs]),
        test=np.array([model_runs.test.mean() for model_runs in runs]),
    )


def _true_answer(scores: np.ndarray, question: str) -> bool:
    mlp, gcn, sage = scores
    gain = max(gcn, sage) - mlp if question == "helps" else sage - gcn
    return gain > _MIN_GAIN


def _held_out_answers(cases: Sequence[Case], question: str, measures: Sequence[str]) -> list[bool]:
    """The answer for each real graph, by a rule that was fitted without its family."""
    rules = {}
    for family in {case.family for case in cases if case.family}:
        others = [case for case in cases if case.family != family]
        rules[family] = fit_rule(others, question, measures)
    return [rules[case.family].answer(case) for case in cases if case.family]


def _record(cases: Sequence[Case], measures: Sequence[str]) -> list[str]:
    """Cells for the correct answers to each question, and for the points lost."""
    real_cases = [case for case in cases if case.family]
    answers = {question: _held_out_answers(cases, question, measures) for question in _QUESTIONS}

    cells = []
    for question in _QUESTIONS:
        truths = [_true_answer(case.test, question) for case in real_cases]
        cells.append(f"{np.equal(answers[question], truths).sum()} of {len(real_cases)}")

    points_lost = []
    for case, helps, apart in zip(real_cases, answers["helps"], answers["apart"], strict=True):
        mlp, gcn, sage = case.test
        gnn = sage if apart else gcn
        points_lost.append(case.test.max() - (gnn if helps else mlp))
    return [*cells, cell(points_lost)]


def _graphs_table(cases: Sequence[Case]) -> Table:
    rows = []
    for case in cases:
        measure_cells = [cell(value, 2) for value in case.measures.values()]
        rows.append([display_name(case.source), *measure_cells, *map(cell, case.test)])
    caption = (
        "Test accuracy in %, or ROC AUC with two classes, as the mean over the seeds. The features "
        "of Photo and Computers are standardised, because training is otherwise erratic."
    )
    return Table(["Graph", *map(display_name, (*_MEASURES, *_MODELS))], rows, caption)
