"""Table 4: a GCN with and without the RLID penalty, on paired seeds."""

import numpy as np

from lidjax.experiments.lid.common import CITATIONS
from lidjax.experiments.lid.representations import CURVES
from lidjax.experiments.lid.settings import fields_of
from lidjax.experiments.studies.cells import BESIDE, OVER_SEEDS, beside, cell, display_name
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_mean
from lidjax.experiments.studies.lab import Lab, Runs, best_on_validation
from lidjax.measures.penalty import FORMS
from lidjax.report.document import Table

_NONE, _CHOSEN = "No penalty", "Chosen on validation"
_PAPERS = [("published", 1.0), ("equation", 1.0)]
# A smaller budget takes the first few. On these scaled features, a weight of 0.01 collapses a GCN.
_OTHERS = [(form, weight) for weight in (1e-4, 1e-5, 1e-3) for form in FORMS]


def study(lab: Lab) -> Findings:
    arms = {graph: _arms(lab, graph) for graph in CITATIONS}
    names, header = list(arms["cora"]), ["Penalty", *map(display_name, CITATIONS)]

    def accuracy(graph: str, name: str) -> str:
        if name == _NONE or name.endswith("weight 1"):
            column = "none" if name == _NONE else "penalty"
            return beside(arms[graph][name].test, "lid 4", graph, column)
        return cell(arms[graph][name].test)

    def gain(graph: str, name: str) -> np.ndarray:
        return arms[graph][name].test - arms[graph][_NONE].test

    def rlids(graph: str, name: str) -> str:
        return " / ".join(_typical(arms[graph][name].get(c, 1)) for c in CURVES.values())

    pairs = [_unscaled_pair(lab, graph) for graph in CITATIONS]
    unscaled_gains = [penalized - plain for plain, penalized in pairs]
    unscaled = zip((_NONE, names[1]), zip(*pairs, strict=True), strict=True)
    tables = [
        Table(
            header,
            [[name, *(accuracy(graph, name) for graph in CITATIONS)] for name in names],
            f"Table 4. Test accuracy in %. {OVER_SEEDS} {BESIDE} The last row takes, for each "
            "seed, the penalty above that its validation nodes favour.",
        ),
        Table(
            header,
            [[name, *(cell(gain(graph, name), 2) for graph in CITATIONS)] for name in names[1:]],
            "Points gained over no penalty, with the same split, initial weights and dropout.",
        ),
        Table(
            header,
            [[name, *(rlids(graph, name) for graph in CITATIONS)] for name in names],
            "Median RLID at the last epoch: published convention / equation, harmonic. A collapsed "
            "representation has none, and brackets count the seeds that do.",
        ),
        Table(
            header,
            [
                *([name, *map(cell, tests)] for name, tests in unscaled),
                ["Points gained", *(cell(points, 2) for points in unscaled_gains)],
            ],
            "The paper does not say how it scales the features. Above, each row sums to 1, as in "
            "Kipf and Welling's code. The penalty's gradient grows as the representation shrinks, "
            "so the scale could matter. Here they are unscaled.",
        ),
    ]
    judged = (*names[1 : 1 + len(_PAPERS)], _CHOSEN)
    gains = {name: [gain(graph, name) for graph in CITATIONS] for name in judged}
    claims = [
        Claim(
            f"The penalty raises accuracy ({name.lower()})",
            "Points gained, as the mean of three graphs, over the seeds",
            interval_of_mean(np.mean(points, axis=0)),
            above=0,
        )
        for name, points in (gains | {f"{names[1]}, unscaled features": unscaled_gains}).items()
    ]
    return Findings("LID, Table 4: the RLID penalty", tables, claims)


def _typical(rlids: np.ndarray) -> str:
    defined = rlids[np.isfinite(rlids)]
    median = cell(np.median(defined) if defined.size else np.nan, 2)
    return median if defined.size == rlids.size else f"{median} ({defined.size})"


def _unscaled_pair(lab: Lab, graph: str) -> tuple[np.ndarray, np.ndarray]:
    """Test accuracies without the penalty, and with the paper's."""
    fields, seeds = fields_of(lab, "gcn", graph), range(lab.budget["paired_seeds"])
    fields |= {"data.scaling": "none", "train.rlid_every": fields["train.epochs"]}
    penalty = dict(zip(("train.rlid_form", "train.rlid_weight"), _PAPERS[0], strict=True))
    plain, penalized = (lab.train("gcn", graph, f, seeds) for f in (fields, fields | penalty))
    return plain.test, penalized.test


def _arms(lab: Lab, graph: str) -> dict[str, Runs]:
    fields, seeds = fields_of(lab, "gcn", graph), range(lab.budget["paired_seeds"])
    fields["train.rlid_every"] = fields["train.epochs"]
    penalized = {
        f"{form.capitalize()}, weight {weight:g}": lab.train(
            "gcn", graph, fields | {"train.rlid_form": form, "train.rlid_weight": weight}, seeds
        )
        for form, weight in _PAPERS + _OTHERS[: lab.budget["penalties"]]
    }
    plain = lab.train("gcn", graph, fields, seeds)
    return {_NONE: plain, **penalized, _CHOSEN: best_on_validation(penalized.values())}
