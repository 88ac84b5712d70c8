"""Do the RLID penalty, its negative, or a pull of RLID toward a target help where GCNs struggle?"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from lidjax.data.dataset import Dataset
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Findings, interval_of_mean
from lidjax.experiments.studies.lab import Lab, Runs, best_on_validation
from lidjax.experiments.studies.registry import job
from lidjax.kernels.neighbors import knn
from lidjax.measures.estimate import masked_mean
from lidjax.measures.estimators import mean_log_ratio
from lidjax.measures.lid import lid
from lidjax.measures.slid import slid
from lidjax.models import GCN, Output
from lidjax.report.document import Block, Table
from lidjax.runs.config.configuration import Config
from lidjax.runs.jobs import Row
from lidjax.runs.train import recipe

_GRAPHS = ("cora", "citeseer", "chameleon_filtered")
_NUM_QUERIES = 256
_K = 4
_USEFUL_GAIN = 2  # In points of accuracy.

_NOISY_LABELS = "30% of labels wrong"
_CONDITIONS: dict[str, Config] = {
    "Eight layers": {"model.layers": 8},
    "20 labels per class": {"data.split": "per_class"},
    _NOISY_LABELS: {},
}
_PULL_SETTINGS = [
    {"model.level": 4, "model.pull": 0.1},
    {"model.level": 12, "model.pull": 0.01},
    {"model.level": 12, "model.pull": 0.1},
]
# Each regulariser, and the settings that are tried for it.
_REGULARIZERS: dict[str, list[Config]] = {
    "Pull to a constant": [{"model.target": "constant", **pull} for pull in _PULL_SETTINGS],
    "Pull to FLID": [{"model.target": "flid", **pull} for pull in _PULL_SETTINGS],
    "Pull to SLID": [{"model.target": "slid", **pull} for pull in _PULL_SETTINGS],
    "Penalty": [{"train.rlid_weight": weight} for weight in (0.003, 0.03)],
    "Negative penalty": [{"train.rlid_weight": weight} for weight in (-0.003, -0.03)],
    "DropEdge": [{"model.drop_edge": rate} for rate in (0.2, 0.5)],
    "PairNorm": [{"model.norm": "pair"}],
}
_DESCRIPTION = (
    f"The pull adds weight × mean((target / RLID − 1)²) to a GCN's loss, over {_NUM_QUERIES} nodes "
    "per step. A node's target is 4 or 12, times its FLID or SLID divided by the median; that "
    "ratio is clipped to between 0.5 and 2. Each regulariser has one to three settings, and each "
    "seed takes the best on its validation nodes. Only training and validation labels are wrong."
)


def study(lab: Lab) -> Findings:
    """Compares each regulariser with none, under three hard conditions and on paired seeds."""
    graphs, conditions, regularizers = list(_GRAPHS), list(_CONDITIONS), list(_REGULARIZERS)
    if lab.budget["tiny"]:
        graphs, conditions, regularizers = ["cora"], [_NOISY_LABELS], ["Pull to FLID"]

    rows, useful = [], []
    for condition in conditions:
        baseline = {graph: _train(lab, graph, condition, {}).test for graph in graphs}
        rows.append([condition, "None (accuracy in %)", *map(cell, baseline.values())])
        for regularizer in regularizers:
            gains = {
                graph: _train_tuned(lab, graph, condition, regularizer).test - baseline[graph]
                for graph in graphs
            }
            rows.append(["", regularizer, *map(cell, gains.values())])
            useful += [f"{regularizer} on {g} ({condition.lower()})" for g in _useful_on(gains)]

    caption = f"Accuracy without a regulariser, and then the points gained by each. {OVER_SEEDS}"
    table = Table(["Condition", "Regulariser", *map(display_name, graphs)], rows, caption)
    blocks: list[Block] = [_summary(useful), _DESCRIPTION, table]
    return Findings("Regularisers", blocks, exhibits={"gains": table})


def _useful_on(gains: Mapping[str, np.ndarray]) -> list[str]:
    """The graphs where the gain is large enough to matter, and its interval excludes zero."""
    graphs = []
    for graph, points in gains.items():
        mean, low, _ = interval_of_mean(points)
        if mean >= _USEFUL_GAIN and low > 0:
            graphs.append(display_name(graph))
    return graphs


def _summary(useful: Sequence[str]) -> str:
    goal = (
        f"A useful regulariser would gain {_USEFUL_GAIN} points on all three graphs, with "
        "intervals that exclude zero."
    )
    if not useful:
        return f"{goal} None does so on any graph."
    return (
        f"{goal} Only these do so on any graph: {'; '.join(useful)}. Among so many comparisons, a "
        "single one may be chance."
    )


def _train_tuned(lab: Lab, graph: str, condition: str, regularizer: str) -> Runs:
    settings = _REGULARIZERS[regularizer]
    return best_on_validation(_train(lab, graph, condition, setting) for setting in settings)


def _train(lab: Lab, graph: str, condition: str, setting: Config) -> Runs:
    fields = {
        "model.hidden": lab.budget["hidden"],
        "train.epochs": lab.budget["epochs"],
        "train.rlid_queries": _NUM_QUERIES,
        **_CONDITIONS[condition],
        **setting,
    }
    build = build_pulled_gcn if "model.target" in setting else None
    seeds = range(lab.budget["paired_seeds"])
    if condition != _NOISY_LABELS:
        return lab.train("gcn", graph, fields, seeds, build)

    # Each seed has its own wrong labels, because they must spare that seed's test nodes.
    rows: list[Row] = []
    for seed in seeds:
        rows += lab.train("gcn", f"{graph}|mislabelled=0.3,{seed}", fields, [seed], build).rows
    return Runs(rows)


class PulledGCN(GCN, kw_only=True):
    """A GCN whose loss also pulls each node's RLID toward `level` times that node's `factors`.

    Attributes:
        pull: The weight of that term.
        level: The target RLID of the median node.
    """

    pull: float
    level: float

    def __call__(self, graph: Any, x: Any, *, train: bool = False, factors: Any = None) -> Output:
        output = super().__call__(graph, x, train=train)
        if not train:
            return output
        # This key is drawn last, so that the dropout masks are those of a plain GCN.
        key = self.make_rng("dropout")
        loss = self.pull * pull_loss(output.representation, self.level * factors, key)
        return dataclasses.replace(output, extra_loss=loss)


@job("beyond.regularizers:pulled")
def build_pulled_gcn(dataset: Dataset, data: Config, model: Config) -> recipe.Recipe:
    """As `recipe.build`, with the further model fields `target`, `pull` and `level`."""
    fields = dict(model)
    target, pull, level = fields.pop("target"), fields.pop("pull"), fields.pop("level")
    built = recipe.build(dataset, data, fields)
    del fields["name"]
    module = PulledGCN(num_classes=built.model.num_classes, pull=pull, level=level, **fields)
    task = dataclasses.replace(built.task, inputs={"factors": _target_factors(dataset, target)})
    return dataclasses.replace(built, model=module, task=task)


def _target_factors(dataset: Dataset, target: str) -> Float[Array, "nodes"]:
    if target == "constant":
        return jnp.ones(dataset.num_nodes, jnp.float32)
    estimate = lid(dataset.features) if target == "flid" else slid(dataset.graph)
    values = np.asarray(estimate.per_node)
    return jnp.asarray(np.nan_to_num(values / np.nanmedian(values), nan=1).clip(0.5, 2))


def pull_loss(
    h: Float[Array, "nodes width"], targets: Float[Array, "nodes"], key: PRNGKeyArray
) -> Float[Array, ""]:
    """mean((target / RLID - 1)²), over a random sample of the nodes."""
    nodes = jax.random.randint(key, (_NUM_QUERIES,), 0, len(h))
    distances = knn(h, _K + 1, queries=h[nodes], skip_copies=True).distances
    # Working with 1 / RLID avoids the huge gradient of RLID itself where distances nearly tie.
    inverse_rlid, has_neighbors = mean_log_ratio(distances)
    return masked_mean(jnp.square(inverse_rlid * targets[nodes] - 1), has_neighbors)
