"""Does a tuned penalty beat a GCN that gets as much tuning?

The paper does not say which distances its gradient flows through. `lid.penalty` lets it flow
through all. This study stops it at the reference neighbour, so that the penalty only pulls the
nearer neighbours in, or at those nearer ones, so that it only pushes the reference away.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from lidjax.data.dataset import Dataset
from lidjax.experiments.lid.common import FOLLOWUP_GRAPHS
from lidjax.experiments.lid.penalty import gain_claim, points_gained
from lidjax.experiments.lid.settings import config_fields
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab, Runs, best_on_validation
from lidjax.experiments.studies.registry import job
from lidjax.kernels.neighbors import knn
from lidjax.measures.estimate import masked_mean
from lidjax.measures.estimators import mean_log_ratio, reciprocal
from lidjax.models import GCN, Output
from lidjax.report.document import Table
from lidjax.runs.config.configuration import Config
from lidjax.runs.train import recipe

# Every arm tries three settings. The first weight decay is Kipf and Welling's.
_WEIGHT_DECAYS = (5e-4, 1e-4, 2e-5)
# On Cora's validation nodes, ten times the largest weight costs five points or more.
_PENALTY_WEIGHTS = {"pull": (1e-7, 1e-6, 1e-5), "push": (1e-4, 3e-4, 1e-3)}
_LABELS = {"pull": "pulling only", "push": "pushing only"}
_K = 4


def study(lab: Lab) -> Findings:
    """Compares each tuned penalty with the usual GCN, and with one whose weight decay is tuned."""
    graphs = FOLLOWUP_GRAPHS[: lab.budget["followup_graphs"]]
    by_decay = {g: [_train_plain(lab, g, decay) for decay in _WEIGHT_DECAYS] for g in graphs}
    baselines = {
        "the usual GCN": {graph: runs[0] for graph, runs in by_decay.items()},
        "tuned weight decay": {graph: best_on_validation(runs) for graph, runs in by_decay.items()},
    }
    rows = [
        [f"No penalty: {name}", *(cell(runs.test) for runs in baseline.values())]
        for name, baseline in baselines.items()
    ]

    claims = []
    for direction in ["pull"] if lab.budget["tiny"] else _PENALTY_WEIGHTS:
        label = _LABELS[direction]
        penalized = {graph: _train_tuned_penalty(lab, graph, direction) for graph in graphs}
        for name, baseline in baselines.items():
            gains = points_gained(penalized, baseline)
            rows.append([f"Penalty, {label}, minus {name}", *map(cell, gains.values())])
            claims.append(gain_claim(f"{label} and tuned, against {name}", gains))

    caption = (
        f"Test accuracy in %, and then points gained, over {lab.budget['followup_seeds']} paired "
        f"seeds. Each seed chooses among three settings on its validation nodes. {OVER_SEEDS}"
    )
    table = Table(["Model", *map(display_name, graphs)], rows, caption)
    title = "LID, Table 4: the penalty against an equally tuned baseline"
    return Findings(title, [table], claims, {"accuracy": table})


def _train_plain(lab: Lab, graph: str, weight_decay: float) -> Runs:
    fields = config_fields(lab, "gcn", graph) | {"train.weight_decay": weight_decay}
    return lab.train("gcn", graph, fields, range(lab.budget["followup_seeds"]))


def _train_tuned_penalty(lab: Lab, graph: str, direction: str) -> Runs:
    fields = config_fields(lab, "gcn", graph)
    fields |= {"model.direction": direction, "model.queries": lab.budget["rlid_queries"]}
    seeds = range(lab.budget["followup_seeds"])
    return best_on_validation(
        lab.train("gcn", graph, fields | {"model.penalty_weight": w}, seeds, build_penalized_gcn)
        for w in _PENALTY_WEIGHTS[direction]
    )


class PenalizedGCN(GCN, kw_only=True):
    """A GCN whose loss includes `one_sided_penalty` of its hidden layer.

    Attributes:
        penalty_weight: The weight of that term.
        direction: "pull" or "push".
        queries: The number of nodes that it samples. 0 is all.
    """

    penalty_weight: float
    direction: str
    queries: int

    def __call__(self, graph: Any, x: Any, *, train: bool = False) -> Output:
        output = super().__call__(graph, x, train=train)
        if not train:
            return output
        # This key is drawn last, so that the dropout masks are those of a plain GCN.
        key = self.make_rng("dropout")
        penalty = one_sided_penalty(output.representation, self.direction, self.queries, key)
        return dataclasses.replace(output, extra_loss=self.penalty_weight * penalty)


@job("lid.tuning:build_penalized_gcn")
def build_penalized_gcn(dataset: Dataset, data: Config, model: Config) -> recipe.Recipe:
    """As `recipe.build`, with the further model fields of `PenalizedGCN`."""
    fields = {name: value for name, value in model.items() if name != "name"}
    built = recipe.build(dataset, data, {"name": "gcn"})
    module = PenalizedGCN(num_classes=len(dataset.class_names), **fields)
    return dataclasses.replace(built, model=module)


def one_sided_penalty(
    h: Float[Array, "nodes width"], direction: str, num_queries: int, key: PRNGKeyArray
) -> Float[Array, ""]:
    """The harmonic RLID, 1 / mean(log(r_{k+1} / r_j)), with only part of its gradient.

    To "pull", the gradient flows through the r_j alone. To "push", it flows through r_{k+1} alone.
    """
    queries = h[jax.random.randint(key, (num_queries,), 0, len(h))] if num_queries else None
    distances = knn(h, _K + 1, queries=queries, skip_copies=True).distances
    nearer, reference = distances[:, :-1], distances[:, -1:]
    if direction == "pull":
        reference = jax.lax.stop_gradient(reference)
    else:
        nearer = jax.lax.stop_gradient(nearer)
    inverse_rlid, has_neighbors = mean_log_ratio(jnp.hstack([nearer, reference]))
    return reciprocal(masked_mean(inverse_rlid, has_neighbors), 0)
