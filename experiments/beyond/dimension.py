"""`lidjax.dimension` beside the plateau rule, on coarse grids, manifolds and real features."""

from lidjax.data.dataset import Dataset
from lidjax.experiments.beyond.manifolds import Points, points_on, with_columns
from lidjax.experiments.beyond.plateau import KS, plateau_estimate
from lidjax.experiments.lid.common import GRAPHS
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.measures.dimension import dimension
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
_FIRST_SEED = 100  # The plateau rule's constants were set on lower seeds.
_COLUMNS = 16


def study(lab: Lab) -> Findings:
    exhibits = {"known": _known_table(lab), "features": _features_table(lab)}
    return Findings("The dimension of grids and features", list(exhibits.values()), [], exhibits)


def _known_table(lab: Lab) -> Table:
    count, seeds = 300 if lab.budget["tiny"] else 20_000, lab.budget["seeds"]
    rows = []
    for name, d in lab.subset(_KNOWN):
        arguments = {"name": name, "d": d, "count": count, "seeds": seeds}
        calibrated = lab.measure(dimension_of_manifold, "", **arguments).get("value", seeds)
        plateau = lab.measure(plateau_of_manifold, "", **arguments)
        plain = plateau.get("first", seeds).mean()
        estimates = [cell(calibrated, 2), cell(plateau.get("value", seeds), 2), cell(plain, 2)]
        rows.append([name, str(d), *estimates])
    header = ["Points", "Truth", "lidjax.dimension", "Plateau rule", "Harmonic LID at k = 4"]
    caption = f"On {count:,} points. Grid N has N whole values in each column. {OVER_SEEDS}"
    return Table(header, rows, caption)


def _features_table(lab: Lab) -> Table:
    rows = []
    for graph in lab.subset(GRAPHS):
        calibrated = lab.measure(dimension_of_features, graph)
        low, high = (cell(end, 0) for end in calibrated.get("interval", 2))
        curve = lab.measure(plateau_of_features, graph).get("curve", len(KS))
        estimate = [cell(calibrated.get("value"), 0), f"{low} to {high}"]
        rows.append([display_name(graph), *estimate, *(cell(point, 0) for point in curve)])
    header = ["Graph", "lidjax.dimension", "Interval", *(f"k = {k}" for k in KS)]
    return Table(header, rows, "The benchmark graphs' features, with harmonic LID at each k.")


@job("beyond.dimension:calibrated_on_manifold")
def dimension_of_manifold(name: str, d: int, count: int, seeds: int) -> Row:
    return {"value": [dimension(x).value for x in _draws(name, d, count, seeds)]}


@job("beyond.dimension:calibrated_on_features")
def dimension_of_features(dataset: Dataset) -> Row:
    found = dimension(dataset.features)
    return {"value": found.value, "interval": found.interval}


@job("beyond.dimension:on_manifold")
def plateau_of_manifold(name: str, d: int, count: int, seeds: int) -> Row:
    rows = [plateau_estimate(x) for x in _draws(name, d, count, seeds)]
    return {key: [row[key] for row in rows] for key in ("value", "k", "level", "first")}


@job("beyond.dimension:on_features")
def plateau_of_features(dataset: Dataset) -> Row:
    return plateau_estimate(dataset.features)


def _draws(name: str, d: int, count: int, seeds: int) -> list[Points]:
    draws = (points_on(name, d, count, _FIRST_SEED + seed) for seed in range(seeds))
    return [with_columns(x, _COLUMNS) for x in draws]
