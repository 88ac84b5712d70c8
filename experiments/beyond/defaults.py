"""Does a run with no setting changed match a ridge regression on what the model reads?

python launch.py --config configs/beyond.py --config.studies=defaults --workdir runs/defaults
"""

import jax.numpy as jnp
import numpy as np

from lidjax.configs import train
from lidjax.data.catalogue import CATALOGUE
from lidjax.data.dataset import Dataset
from lidjax.data.splits import random_split
from lidjax.experiments.beyond.probes import probe_inputs, ridge_scores
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.report.document import Table
from lidjax.runs.config.configuration import Config, flatten, section_of
from lidjax.runs.jobs import Row
from lidjax.trainer.scores import SCORES

_GRAPHS = (
    *("texas", "cornell", "wisconsin", "chameleon_filtered", "squirrel_filtered", "chameleon"),
    *("cora", "citeseer", "squirrel", "actor", "photo", "minesweeper", "tolokers", "computers"),
    *("cs", "pubmed"),
)
_METHODS = ("mlp", "gcn", "sage_mean")
_SMALL_GRAPH = 1000  # With fewer nodes, scores vary so much that it gets more seeds and more room.
_SEEDS_IF_SMALL = 10
_ALLOWED_LOSS, _ALLOWED_LOSS_IF_SMALL = 2, 5


def study(lab: Lab) -> Findings:
    methods, rows, misses = lab.subset(_METHODS), [], []
    for graph in lab.subset(_GRAPHS):
        is_small = CATALOGUE[graph].nodes < _SMALL_GRAPH and not lab.budget["tiny"]
        seeds = max(lab.budget["seeds"], _SEEDS_IF_SMALL * is_small)
        score = "roc_auc" if CATALOGUE[graph].classes == 2 else "accuracy"
        probes = lab.measure(probe_test_scores, graph, score=score, seeds=seeds)

        row = [display_name(graph) + " (AUC)" * (score == "roc_auc")]
        for method in methods:
            runs = lab.train(method, graph, default_fields(lab, method, score), range(seeds))
            leads = runs.test - 100 * probes.get(method, seeds)
            row += [cell(runs.test.mean()), cell(leads)]
            if leads.mean() < -(_ALLOWED_LOSS_IF_SMALL if is_small else _ALLOWED_LOSS):
                misses.append(f"{display_name(method)} on {display_name(graph)}")
        rows.append(row)

    header = ["Graph", *(title for m in methods for title in (display_name(m), "Less its probe"))]
    caption = (
        f"Mean test scores in %, over {lab.budget['seeds']} seeds, or {_SEEDS_IF_SMALL} under "
        f"{_SMALL_GRAPH:,} nodes. {OVER_SEEDS} More than {_ALLOWED_LOSS} points behind, or "
        f"{_ALLOWED_LOSS_IF_SMALL} on the small graphs: {', '.join(misses) or 'none'}."
    )
    table = Table(header, rows, caption)
    return Findings("The default recipe", [], exhibits={"scores": table}, headline=[table])


def default_fields(lab: Lab, method: str, score: str) -> Config:
    """Today's defaults by name, so that a result is not taken for that of later ones."""
    defaults = flatten(train.get_config(method))
    fields = {name: v for name, v in defaults.items() if section_of(name) in ("model", "train")}
    del fields["train.inside_every"]  # It changes no result.
    fields |= {"data.scaling": defaults["data.scaling"], "train.rlid_every": 0, "reported": score}
    return fields | {"train.epochs": lab.budget["epochs"]} if lab.budget["tiny"] else fields


@job("beyond.defaults:probe_test_scores")
def probe_test_scores(dataset: Dataset, score: str, seeds: int) -> Row:
    """For each method and seed, its probe's score on the test nodes of that seed's split."""
    labels = np.asarray(dataset.labels)
    splits = [random_split(labels, seed) for seed in range(seeds)]
    return {
        method: [
            SCORES[score](ridge_scores(h, labels, split.train), jnp.asarray(labels), split.test)
            for split in splits
        ]
        for method, h in probe_inputs(dataset).items()
    }
