"""The RLID penalty of either sign, and a pull of each node's RLID toward a target."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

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
from lidjax.report.document import Table
from lidjax.runs import recipe
from lidjax.runs.runner import Config

_GRAPHS = ("cora", "citeseer", "chameleon_filtered")
_QUERIES, _AIM = 256, 2
_NOISY = "30% of the training and validation labels wrong"
_REGIMES: dict[str, Config] = {
    "Eight layers": {"model.layers": 8},
    "20 labels a class": {"data.split": "per_class"},
    _NOISY: {},
}
_PULLS = [{"model.level": level, "model.pull": w} for level, w in ((4, 0.1), (12, 0.01), (12, 0.1))]
_METHODS: dict[str, list[Config]] = {
    "Pull to a constant": [{"model.target": "constant", **pull} for pull in _PULLS],
    "Pull to FLID": [{"model.target": "flid", **pull} for pull in _PULLS],
    "Pull to SLID": [{"model.target": "slid", **pull} for pull in _PULLS],
    "Penalty": [{"train.rlid_weight": weight} for weight in (0.003, 0.03)],
    "Negative penalty": [{"train.rlid_weight": weight} for weight in (-0.003, -0.03)],
    "DropEdge": [{"model.drop_edge": rate} for rate in (0.2, 0.5)],
    "PairNorm": [{"model.norm": "pair"}],
}
_WORDS = (
    "The pull adds weight × mean((target / RLID − 1)²) to a GCN's loss, over 256 nodes a step. A "
    "target is a level of 4 or 12, times the node's FLID or SLID over its median, kept within a "
    "factor of 2. Each method has one to three settings, and each seed takes the one that its "
    "validation nodes favour."
)


def study(lab: Lab) -> Findings:
    tiny, tables, reached = lab.budget["tiny"], [], []
    graphs = _GRAPHS[: 1 if tiny else None]
    for regime in [_NOISY] if tiny else _REGIMES:
        plain = {graph: _trained(lab, graph, regime, {}).test for graph in graphs}
        rows = [["None, accuracy in %", *map(cell, plain.values())]]
        for method, settings in [*_METHODS.items()][1:2] if tiny else _METHODS.items():
            tuned = {
                g: best_on_validation(_trained(lab, g, regime, one) for one in settings)
                for g in graphs
            }
            gains = [tuned[graph].test - plain[graph] for graph in graphs]
            rows.append([method, *map(cell, gains)])
            met = [
                display_name(g)
                for g, (mean, low, _) in zip(graphs, map(interval_of_mean, gains), strict=True)
                if mean >= _AIM and low > 0
            ]
            reached += [[method, regime, ", ".join(met)]] if met else []
        caption = f"{regime}: points gained over none, on paired seeds. {OVER_SEEDS}"
        tables.append(Table(["Regulariser", *map(display_name, graphs)], rows, caption))
    aim = (
        f"The aim is a gain of {_AIM} points whose interval excludes zero, on all three graphs. "
        "Among so many comparisons, a lone one may be chance. "
        + ("Only these gain so much on any graph:" if reached else "None gains so much on any.")
    )
    summary = Table(["Regulariser", "Setting", "Graphs"], reached, aim) if reached else aim
    return Findings("Regularisers", [summary, _WORDS, *tables])


def _trained(lab: Lab, graph: str, regime: str, setting: Config) -> Runs:
    fields = {"model.hidden": lab.budget["hidden"], "train.epochs": lab.budget["epochs"]}
    fields |= {"train.rlid_queries": _QUERIES, **_REGIMES[regime], **setting}
    build, seeds = pulled if "model.target" in setting else None, range(lab.budget["paired_seeds"])
    if regime != _NOISY:
        return lab.train("gcn", graph, fields, seeds, build)
    each = (lab.train("gcn", f"{graph}|mislabelled=0.3,{s}", fields, [s], build) for s in seeds)
    return Runs([runs.rows[0] for runs in each])


class PulledGCN(GCN, kw_only=True):
    pull: float
    level: float

    def __call__(self, graph: Any, x: Any, *, train: bool = False, shares: Any = None) -> Output:
        output = super().__call__(graph, x, train=train)
        if not train:
            return output
        key = self.make_rng("dropout")  # After the dropout's own, which thus stays as it was.
        gap = gap_to_targets(output.representation, self.level * shares, key)
        return dataclasses.replace(output, logits=_also_lowering(output.logits, self.pull * gap))


@job("beyond.regularizers:pulled")
def pulled(dataset: Dataset, data: Config, model: Config) -> recipe.Recipe:
    fields = dict(model)
    target, rates = fields.pop("target"), {name: fields.pop(name) for name in ("pull", "level")}
    made = recipe.build(dataset, data, fields)
    values = np.ones(dataset.num_nodes, np.float32)
    if target != "constant":
        values = np.asarray(
            (lid(dataset.features) if target == "flid" else slid(dataset.graph)).per_node
        )
    shares = np.nan_to_num(values / np.nanmedian(values), nan=1).clip(0.5, 2)
    del fields["name"]
    module = PulledGCN(num_classes=made.model.num_classes, **fields, **rates)
    task = dataclasses.replace(made.task, inputs={"shares": jnp.asarray(shares)})
    return dataclasses.replace(made, model=module, task=task)


def gap_to_targets(h: Float[Array, "nodes width"], targets: Array, key: Array) -> Float[Array, ""]:
    """In terms of m = 1 / RLID, so that a near tie has no huge gradient."""
    nodes = jax.random.randint(key, (_QUERIES,), 0, len(h))
    m, complete = mean_log_ratio(knn(h, 5, queries=h[nodes], skip_copies=True).distances)
    return masked_mean(jnp.square(m * targets[nodes] - 1), complete)


@jax.custom_vjp
def _also_lowering(logits: Array, term: Array) -> Array:
    """The logits, with a gradient as if `term` were added to the loss."""
    return logits


_also_lowering.defvjp(lambda logits, term: (logits, None), lambda _, grad: (grad, jnp.float32(1)))
