"""The studies of both papers: every table and figure, and a verdict on each claim."""

from lidjax.configs.papers import BUDGET
from lidjax.experiments.lid import (
    accuracy,
    convergence,
    depth,
    dropedge,
    geometric,
    graphs,
    penalty,
    powers,
    ranks,
    relative,
    representations,
    tuning,
)
from lidjax.experiments.smoothness import (
    ablation,
    baselines,
    batches,
    changes,
    methods,
    statistics,
    theorems,
)
from lidjax.experiments.studies.programme import Programme

PROGRAMME = Programme(
    "The two papers, reproduced",
    BUDGET,
    {
        "lid.ranks": ranks.study,
        "lid.geometric": geometric.study,
        "lid.graphs": graphs.study,
        "lid.accuracy": accuracy.study,
        "lid.depth": depth.study,
        "lid.representations": representations.study,
        "lid.convergence": convergence.study,
        "lid.dropedge": dropedge.study,
        "lid.powers": powers.study,
        "lid.penalty": penalty.study,
        "lid.tuning": tuning.study,
        "lid.relative": relative.study,
        "smoothness.statistics": statistics.study,
        "smoothness.methods": methods.study,
        "smoothness.baselines": baselines.study,
        "smoothness.batches": batches.study,
        "smoothness.changes": changes.study,
        "smoothness.theorems": theorems.study,
        "smoothness.ablation": ablation.study,
    },
)
groups, run, report = PROGRAMME.groups, PROGRAMME.run, PROGRAMME.report
