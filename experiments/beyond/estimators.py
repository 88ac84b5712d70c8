"""The bias of six estimators on manifolds of known dimension, and their intervals' coverage."""

from typing import Any

import jax
import numpy as np

from lidjax.experiments.beyond.manifolds import points_on
from lidjax.experiments.studies.cells import OVER_SEEDS, cell
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_mean
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.kernels.neighbors import knn
from lidjax.measures.estimate import Estimate
from lidjax.measures.lid import estimate_from_neighbors, neighbors_needed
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
_COVERAGE_MANIFOLDS = (("Swiss roll", 2), ("torus", 5), ("cube", 10))
_OPTIONS: dict[str, dict[str, Any]] = {
    "mle, harmonic": {"estimator": "mle", "aggregate": "harmonic"},
    "mle": {"estimator": "mle"},
    **{name: {"estimator": name} for name in ("mle_unbiased", "mom", "twonn", "gride", "tle")},
}
_KS = (4, 20)


def study(lab: Lab) -> Findings:
    names = lab.subset(_OPTIONS)
    exhibits = _bias_tables(lab, names)
    exhibits["coverage"], claim = _coverage_table(lab, names)
    return Findings("Estimators of LID", list(exhibits.values()), [claim], exhibits)


def _bias_tables(lab: Lab, names: list[str]) -> dict[str, Table]:
    seeds, tiny = lab.budget["seeds"], lab.budget["tiny"]
    count = 100 if tiny else 2500
    errors = {}
    for name, d in _MANIFOLDS[:1] if tiny else _MANIFOLDS:
        found = lab.measure(values, name=name, d=d, count=count, seeds=seeds, estimators=names)
        errors[f"{name}, {d}"] = 100 * (found.get("values", len(names), len(_KS), seeds) / d - 1)

    tables = {}
    for index, k in enumerate(_KS):
        rows = [[name, *map(cell, error[:, index])] for name, error in errors.items()]
        sizes = np.abs([error[:, index].mean(axis=1) for error in errors.values()])
        rows.append(["Mean size of the error", *map(cell, sizes.mean(axis=0))])
        caption = f"Error in % of the true dimension, at k = {k}, on {count:,} points. {OVER_SEEDS}"
        tables[f"bias-{k}"] = Table(["Manifold, dimension", *names], rows, caption)
    return tables


def _coverage_table(lab: Lab, names: list[str]) -> tuple[Table, Claim]:
    draws, tiny = lab.budget["repeats"], lab.budget["tiny"]
    count = 100 if tiny else 1000
    shares = {}
    for name, d in _COVERAGE_MANIFOLDS[:1] if tiny else _COVERAGE_MANIFOLDS:
        found = lab.measure(coverage, name=name, d=d, count=count, draws=draws, estimators=names)
        for k, share in zip(_KS, found.get("covered", len(names), len(_KS)).T, strict=True):
            shares[f"{name}, {d}, k = {k}"] = 100 * share

    rows = [[name, *(cell(one, 0) for one in share)] for name, share in shares.items()]
    caption = f"Of {draws} draws of {count:,} points, the % whose interval holds the draws' mean."
    covered = interval_of_mean([share.mean() for share in shares.values()])
    quantity = "Coverage in %, as the estimators' mean, over three manifolds and two values of k"
    claim = Claim("The intervals of lid cover about 95%", quantity, covered, above=93, below=97)
    return Table(["Manifold, dimension", *names], rows, caption), claim


@job("beyond.estimators:values")
def values(name: str, d: int, count: int, seeds: int, estimators: list[str]) -> Row:
    """[estimators, ks, seeds]"""
    found = _estimates(name, d, count, seeds, estimators)
    return {"values": found["value"]}


@job("beyond.estimators:coverage")
def coverage(name: str, d: int, count: int, draws: int, estimators: list[str]) -> Row:
    """[estimators, ks]"""
    found = _estimates(name, d, count, draws, estimators)
    expectation = found["value"].mean(axis=2, keepdims=True)
    low, high = np.moveaxis(found["interval"], -1, 0)
    return {"covered": ((low <= expectation) & (expectation <= high)).mean(axis=2)}


def _estimates(name: str, d: int, count: int, draws: int, estimators: list[str]) -> Row:
    """The values and intervals as [estimators, ks, draws, ...], from one search for each draw."""
    options = [_OPTIONS[estimator] for estimator in estimators]
    needed = max(neighbors_needed(max(_KS), "equation", one["estimator"]) for one in options)

    def of_draw(seed: int) -> list[list[Estimate]]:
        x = points_on(name, d, count, seed)
        found = knn(x, needed, skip_copies=True)
        return [[estimate_from_neighbors(x, found, k, **one) for k in _KS] for one in options]

    fields: dict[str, list] = {"value": [], "interval": []}
    for seed in range(draws):
        estimates = jax.device_get(of_draw(seed))
        for field, stored in fields.items():
            stored.append([[getattr(estimate, field) for estimate in row] for row in estimates])
    return {field: np.moveaxis(np.array(stored), 0, 2) for field, stored in fields.items()}
