"""The recommended dimension, on coarse grids, smooth manifolds and real features."""

import numpy as np

from lidjax.data.dataset import Dataset
from lidjax.experiments.beyond.manifolds import points_on
from lidjax.experiments.lid.common import GRAPHS
from lidjax.experiments.studies.cells import cell, shown
from lidjax.experiments.studies.claims import Findings, interval_text
from lidjax.experiments.studies.lab import Lab
from lidjax.measures.dimension.plateau_rule import KS, recommended_dimension
from lidjax.report.document import Table
from lidjax.runs.runner import Row

_KNOWN = (
    *((f"grid {side}", 2) for side in (50, 150, 400)),
    *((f"grid {side}", 4) for side in (8, 12, 20)),
    *((f"grid {side}", 6) for side in (5, 6, 10)),
    ("helix", 1),
    ("Swiss roll", 2),
    ("nonlinear", 4),
    ("torus", 5),
    ("cube", 6),
    ("nonlinear", 8),
    ("sphere", 10),
    ("Gaussian", 10),
    ("cube", 10),
)
_FIRST_SEED = 100  # The rule's constants were set on lower ones.


def study(lab: Lab) -> Findings:
    count, seeds, rows = 300 if lab.budget["tiny"] else 20_000, lab.budget["seeds"], []
    for name, d in lab.few(_KNOWN):
        found = lab.measured(on_manifold, name=name, d=d, count=count, seeds=seeds)
        values, ks, level, first = (
            found.get(key, seeds) for key in ("value", "k", "level", "first")
        )
        worst = 100 * (values / d - 1)[np.argmax(abs(values - d))]
        chosen = ", ".join(cell(k, 0) for k in np.unique(ks))
        rows.append(
            [
                name,
                str(d),
                cell(values, 2),
                cell(worst),
                chosen,
                _said(level),
                cell(first.mean(), 2),
            ]
        )
    known = Table(
        ["Points", "Dimension", "Estimate", "Worst error, %", "k", "Level", "At k = 4"],
        rows,
        f"On {count:,} points, over {seeds} seeds. Grid N has N whole values in each column.",
    )
    rows = []
    for graph in lab.few(GRAPHS):
        found = lab.measured(on_features, graph)
        interval = interval_text((found.get("value"), *found.get("interval", 2)))
        curve = map(cell, found.get("curve", len(KS)))
        rows.append(
            [shown(graph), interval, cell(found.get("k"), 0), _said(found.get("level")), *curve]
        )
    header = ["Graph", "Estimate", "k", "Level", *(f"k = {k}" for k in KS)]
    real = Table(header, rows, "On the benchmark graphs' features, with the whole curve.")
    return Findings("The recommended dimension", [known, real])


def on_manifold(name: str, d: int, count: int, seeds: int) -> Row:
    draws = (points_on(name, d, count, _FIRST_SEED + seed) for seed in range(seeds))
    rows = [_row(np.pad(x, ((0, 0), (0, 16 - x.shape[1])))) for x in draws]
    return {key: [row[key] for row in rows] for key in ("value", "k", "level", "first")}


def on_features(dataset: Dataset) -> Row:
    return _row(dataset.features)


def _row(x: object) -> Row:
    found = recommended_dimension(x)
    assert found is not None
    curve = [found.curve.get(k, np.nan) for k in KS]
    return vars(found) | {"curve": curve, "first": curve[0]}


def _said(level: np.ndarray) -> str:
    return {0: "no", 1: "yes"}.get(level.mean(), "in part" if np.isfinite(level).all() else "–")
