"""Table 4: a GCN with and without the RLID penalty, on paired seeds."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from lidjax.experiments.lid.common import CITATION_GRAPHS, RLID_KEYS
from lidjax.experiments.lid.settings import config_fields
from lidjax.experiments.studies.cells import (
    OVER_SEEDS,
    PUBLISHED_IN_BRACKETS,
    cell,
    cell_with_published,
    display_name,
)
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_mean
from lidjax.experiments.studies.lab import Lab, Runs, best_on_validation
from lidjax.report.document import Table
from lidjax.runs.config.configuration import Config

# Each penalty is a form and a weight. The paper's can be read in either convention.
_PAPER_PENALTIES = [("published", 1.0), ("equation", 1.0)]
# A smaller budget tries only the first few. With rows scaled, even 0.01 can collapse a GCN.
_WEAK_PENALTIES = [
    (form, weight)
    for weight in (1e-4, 1e-5, 1e-3)
    for form in ("harmonic", "equation", "published", "log")
]
_NO_PENALTY = "No penalty"
_CHOSEN = "Form and weight chosen on validation"

RunsByGraph = Mapping[str, Runs]


def study(lab: Lab) -> Findings:
    """Tests whether the penalty raises accuracy, at the paper's weight and at smaller ones."""
    baseline = _train(lab, {})
    penalties = _PAPER_PENALTIES + _WEAK_PENALTIES[: lab.budget["penalties"]]
    penalized = {_label(*penalty): _train(lab, _fields(*penalty)) for penalty in penalties}
    penalized[_CHOSEN] = {
        graph: best_on_validation(runs[graph] for runs in penalized.values())
        for graph in CITATION_GRAPHS
    }
    arms = {_NO_PENALTY: baseline, **penalized}
    gains = {label: points_gained(runs, baseline) for label, runs in penalized.items()}
    paper_labels = [_label(*penalty) for penalty in _PAPER_PENALTIES]

    def accuracy_cell(label: str, graph: str) -> str:
        scores = arms[label][graph].test
        if label == _NO_PENALTY:
            return cell_with_published(scores, "lid 4", graph, "none")
        if label in paper_labels:
            return cell_with_published(scores, "lid 4", graph, "penalty")
        return cell(scores)

    def rlid_cell(label: str, graph: str) -> str:
        return " / ".join(_median_cell(arms[label][graph].get(k, 1)) for k in RLID_KEYS.values())

    accuracy_table = _table(
        arms,
        accuracy_cell,
        f"Table 4. Test accuracy in %. {OVER_SEEDS} {PUBLISHED_IN_BRACKETS} In the last row, each "
        "seed takes the penalty with the best validation accuracy.",
    )
    gains_table = _table(
        gains,
        lambda label, graph: cell(gains[label][graph], 2),
        "Points gained over no penalty, with the same split, initial weights and dropout.",
    )
    rlid_table = _table(
        arms,
        rlid_cell,
        "Median RLID at the last epoch: published convention / equation, harmonic mean. A "
        "collapsed representation has no RLID. Brackets count the seeds that did not collapse.",
    )
    unscaled_table, unscaled_claim = _with_unscaled_features(lab)

    claims = [gain_claim(label.lower(), gains[label]) for label in (*paper_labels, _CHOSEN)]
    return Findings(
        "LID, Table 4: the RLID penalty",
        [accuracy_table, gains_table, rlid_table, unscaled_table],
        [*claims, unscaled_claim],
        {"accuracy": accuracy_table},
    )


def points_gained(runs: RunsByGraph, baseline: RunsByGraph) -> dict[str, np.ndarray]:
    """For each graph and seed, the test accuracy of `runs` minus that of `baseline`."""
    return {graph: runs[graph].test - baseline[graph].test for graph in runs}


def gain_claim(condition: str, gains: Mapping[str, np.ndarray]) -> Claim:
    """The claim that the penalty raises accuracy, judged on the result of `points_gained`."""
    return Claim(
        f"The penalty raises accuracy ({condition})",
        f"Points gained, as the mean of {len(gains)} graphs, over the seeds",
        interval_of_mean(np.mean(list(gains.values()), axis=0)),
        above=0,
    )


def _with_unscaled_features(lab: Lab) -> tuple[Table, Claim]:
    unscaled, penalty = {"data.scaling": "none"}, _PAPER_PENALTIES[0]
    baseline = _train(lab, unscaled)
    penalized = _train(lab, unscaled | _fields(*penalty))
    gains = points_gained(penalized, baseline)

    cells = {
        _NO_PENALTY: {graph: cell(runs.test) for graph, runs in baseline.items()},
        _label(*penalty): {graph: cell(runs.test) for graph, runs in penalized.items()},
        "Points gained": {graph: cell(points, 2) for graph, points in gains.items()},
    }
    table = _table(
        cells,
        lambda label, graph: cells[label][graph],
        "Test accuracy in % with unscaled features. The paper does not say how it scales them. In "
        "the tables above each row sums to 1, as in Kipf and Welling's code. The scale could "
        "matter, because the penalty's gradient grows as the representation shrinks.",
    )
    return table, gain_claim(f"{_label(*penalty).lower()}, unscaled features", gains)


def _train(lab: Lab, changes: Config) -> RunsByGraph:
    seeds = range(lab.budget["paired_seeds"])
    runs = {}
    for graph in CITATION_GRAPHS:
        fields = config_fields(lab, "gcn", graph)
        fields["train.rlid_every"] = fields["train.epochs"]  # Record only the final RLID.
        runs[graph] = lab.train("gcn", graph, {**fields, **changes}, seeds)
    return runs


def _fields(form: str, weight: float) -> dict[str, object]:
    return {"train.rlid_form": form, "train.rlid_weight": weight}


def _label(form: str, weight: float) -> str:
    return f"{form.capitalize()}, weight {weight:g}"


def _table(labels: Iterable[str], make_cell: Callable[[str, str], str], caption: str) -> Table:
    rows = [[label, *(make_cell(label, graph) for graph in CITATION_GRAPHS)] for label in labels]
    return Table(["Penalty", *map(display_name, CITATION_GRAPHS)], rows, caption)


def _median_cell(rlids: np.ndarray) -> str:
    """The median of the finite values, with their count if some are not finite."""
    finite = rlids[np.isfinite(rlids)]
    median = cell(np.median(finite) if finite.size else np.nan, 2)
    return median if finite.size == rlids.size else f"{median} ({finite.size})"
