"""How the measures depend on the size of the neighbourhood: FLID against k, SLID against r."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from lidjax.kernels.prepared import prepare
from lidjax.kernels.reach.balls import balls
from lidjax.measures.lid import lid_from_distances, neighbors_needed
from lidjax.measures.slid import slid_from_balls, slid_radii
from lidjax.measures.summary import Measurement
from lidjax.report.document import Block, Figure, Table, number, share
from lidjax.report.figures import GREY, legend_below

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KS = (2, 4, 8, 12, 20)
_RS = (2, 3, 4, 5, 6)
MOST_NEIGHBORS = max(_KS) + 1  # What `measure` must keep for the whole curve.

# Following every node for more hops would cost several times the measurement itself.
_MOST_FOLLOWED = 10_000
_SAMPLE = 4096


@dataclasses.dataclass(frozen=True)
class Trend:
    steps: Sequence[int]  # Values of k or of r.
    lines: Mapping[str, Sequence[float]]
    valid: Sequence[int]  # At each step, out of `nodes`.
    nodes: int


def scale_blocks(measurement: Measurement) -> list[Block]:
    """A figure and a table for each measure that has a value at two steps or more."""
    shown = []
    if measurement.flid is not None:
        shown.append(("FLID", "k", measurement.k, flid_against_k(measurement)))
    if measurement.slid is not None:
        shown.append(("SLID", "r", measurement.r, slid_against_r(measurement)))
    figures, tables = [], []
    for name, step, used, trend in shown:
        if np.count_nonzero(trend.valid) < 2:
            continue
        title = f"{name} against {step}"
        if trend.nodes < measurement.dataset.num_nodes:
            title += f", on a random sample of {trend.nodes:,} nodes"
        caption = f"{title}. The summary uses {step} = {used}, dotted."
        draw = functools.partial(_draw, name, step, used, trend)
        figures.append(Figure(f"{name}-against-{step}", caption, draw))
        tables.append(_table(step, trend, f"{title}."))
    return [*figures, *tables]


def flid_against_k(measurement: Measurement) -> Trend:
    """At each k for which the measurement kept enough distances."""
    distances, convention = np.asarray(measurement.distances), measurement.convention
    nodes, kept = distances.shape
    ks = [k for k in sorted({*_KS, measurement.k}) if neighbors_needed(k, convention) <= kept]
    lines, valid = jax.device_get(_flids(distances, tuple(ks), convention))
    return Trend(ks, lines, valid, nodes)


def slid_against_r(measurement: Measurement) -> Trend:
    """Exact on a small graph, and on a fixed sample of the nodes of a large one."""
    r, directed, total = measurement.r, measurement.directed, measurement.dataset.num_nodes
    graph = prepare(measurement.graph, directed=directed)
    rs = sorted({*_RS, r})
    if len(measurement.nodes) < total:
        nodes, batch = measurement.nodes, max(rs)
    elif total > _MOST_FOLLOWED:
        nodes, batch = np.random.default_rng(0).choice(total, _SAMPLE, replace=False), max(rs)
    else:
        nodes, batch = None, r  # With r radii at a time, the search is compiled already.
    radii = slid_radii(-(-max(rs) // batch) * batch, 1, measurement.convention)
    search = functools.partial(balls, graph, nodes=nodes, edge_mask=None, directed=directed)
    sizes = np.hstack([search(radii[i : i + batch]) for i in range(0, len(radii), batch)])
    values, valid = jax.device_get(_slids(sizes, tuple(rs), measurement.convention))
    return Trend(rs, {"SLID": values}, valid, len(sizes))


# Each curve is one program, since compiling a program a step would take seconds.
@functools.partial(jax.jit, static_argnums=(1, 2))
def _flids(
    distances: Float[Array, "nodes neighbors"], ks: Sequence[int], convention: str
) -> tuple[dict[str, list[Array]], list[Array]]:
    nearest = [distances[:, : neighbors_needed(k, convention)] for k in ks]
    estimates = [lid_from_distances(d, convention=convention) for d in nearest]
    lines = {"FLID": [estimate.value for estimate in estimates]}
    if convention == "equation":
        lines["Harmonic FLID"] = [
            lid_from_distances(d, aggregate="harmonic").value for d in nearest
        ]
    return lines, [estimate.valid.sum() for estimate in estimates]


@functools.partial(jax.jit, static_argnums=(1, 2))
def _slids(
    sizes: Int[Array, "nodes radii"], rs: Sequence[int], convention: str
) -> tuple[list[Array], list[Array]]:
    estimates = [slid_from_balls(sizes[:, :r], convention) for r in rs]
    return [e.value for e in estimates], [e.valid.sum() for e in estimates]


def _table(step: str, trend: Trend, caption: str) -> Table:
    rows = [
        [str(at), *map(number, values), share(valid, trend.nodes)]
        for at, valid, *values in zip(trend.steps, trend.valid, *trend.lines.values(), strict=True)
    ]
    return Table([step, *trend.lines, "Valid"], rows, caption)


def _draw(name: str, step: str, used: int, trend: Trend, axes: "Axes") -> None:
    places = range(len(trend.steps))  # Evenly spaced, so that a far step crowds no labels.
    for (label, values), marker in zip(trend.lines.items(), "os", strict=False):
        axes.plot(places, values, marker=marker, markersize=4, label=label)
    axes.axvline(trend.steps.index(used), color=GREY, linestyle=":")
    shares = [share(valid, trend.nodes) for valid in trend.valid]
    axes.set_xticks(places, [f"{at}\n{s}" for at, s in zip(trend.steps, shares, strict=True)])
    axes.set(xlabel=f"{step} (below it, the share of valid nodes)", ylabel=name)
    axes.set_ylim(0, 1.1 * np.nanmax(list(trend.lines.values())))
    if len(trend.lines) > 1:
        legend_below(axes)
