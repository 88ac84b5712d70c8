"""The six estimators on manifolds of known dimension, and the coverage of their intervals."""

from typing import Any

import jax
import numpy as np

from lidjax.experiments.beyond.manifolds import points_on
from lidjax.experiments.studies.cells import OVER_SEEDS, cell
from lidjax.experiments.studies.claims import Claim, Findings, of_mean
from lidjax.experiments.studies.lab import Lab
from lidjax.measures.lid import lid
from lidjax.report.document import Table
from lidjax.runs.runner import Row

_MANIFOLDS = (
    ("helix", 1),
    ("Swiss roll", 2),
    ("Möbius band", 2),
    ("nonlinear", 4),
    ("torus", 5),
    ("nonlinear", 8),
    ("sphere", 10),
    ("cube", 10),
    ("Gaussian", 20),
    ("cube", 20),
)
_REDRAWN = (("Swiss roll", 2), ("torus", 5), ("cube", 10))
_ESTIMATORS: dict[str, Any] = {
    "mle, harmonic": {"aggregate": "harmonic"},
    "mle": {},
    **{name: {"estimator": name} for name in ("mle_unbiased", "mom", "twonn", "gride", "tle")},
}
_KS = (4, 20)


def study(lab: Lab) -> Findings:
    seeds, repeats = lab.budget["seeds"], lab.budget["repeats"]
    count, names = 100 if lab.budget["tiny"] else 2500, lab.few(_ESTIMATORS)
    errors = {}
    for name, d in lab.few(_MANIFOLDS)[: 1 if lab.budget["tiny"] else None]:
        found = lab.measured(values, name=name, d=d, count=count, seeds=seeds, estimators=names)
        errors[f"{name}, {d}"] = 100 * (found.get("values", len(names), len(_KS), seeds) / d - 1)
    tables = []
    for index, k in enumerate(_KS):
        rows = [[name, *map(cell, error[:, index])] for name, error in errors.items()]
        overall = np.abs([error[:, index].mean(axis=1) for error in errors.values()]).mean(axis=0)
        rows.append(["Mean size of the error", *map(cell, overall)])
        caption = f"Error in % of the true dimension, at k = {k}, on {count:,} points. {OVER_SEEDS}"
        tables.append(Table(["Manifold, dimension", *names], rows, caption))

    count, shares = min(count, 1000), {}
    for name, d in _REDRAWN[: 1 if lab.budget["tiny"] else None]:
        found = lab.measured(coverage, name=name, d=d, count=count, draws=repeats, estimators=names)
        for k, share in zip(_KS, found.get("covered", len(names), len(_KS)).T, strict=True):
            shares[f"{name}, {d}, k = {k}"] = 100 * share
    rows = [[name, *(cell(one, 0) for one in share)] for name, share in shares.items()]
    caption = (
        f"Of {repeats} draws of {count:,} points, the % whose interval holds the mean of all "
        "draws. It is for the estimator's expectation, and knows nothing of the errors above."
    )
    tables.append(Table(["Manifold, dimension", *names], rows, caption))
    covered = of_mean([share.mean() for share in shares.values()])
    quantity = "Coverage in %, as the estimators' mean, over the rows of the last table"
    claim = Claim("The intervals cover about 95%", quantity, covered, above=92, below=98)
    return Findings("Estimators of LID", tables, [claim])


def values(name: str, d: int, count: int, seeds: int, estimators: list[str]) -> Row:
    draws = [_padded(points_on(name, d, count, seed)) for seed in range(seeds)]
    found = [[lid(x, _KS, **_ESTIMATORS[e]).value for x in draws] for e in estimators]
    return {"values": np.swapaxes(found, 1, 2)}


def coverage(name: str, d: int, count: int, draws: int, estimators: list[str]) -> Row:
    points = [_padded(points_on(name, d, count, seed)) for seed in range(draws)]

    def shares(estimator: str) -> np.ndarray:
        found = jax.device_get([lid(x, _KS, **_ESTIMATORS[estimator]) for x in points])
        mean = np.mean([estimate.value for estimate in found], axis=0)
        low, high = np.moveaxis(np.array([estimate.interval for estimate in found]), 2, 0)
        return ((low <= mean) & (mean <= high)).mean(axis=0)

    return {"covered": [shares(estimator) for estimator in estimators]}


def _padded(x: np.ndarray) -> np.ndarray:
    """Columns of zeros change no distance, and let all manifolds share compiled programs."""
    return np.pad(x, ((0, 0), (0, 20 - x.shape[1])))
