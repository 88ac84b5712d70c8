"""How the measures depend on the size of the neighbourhood: FLID against k, SLID against r."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import numpy as np

from lidjax.kernels.prepared import prepare
from lidjax.kernels.reach.balls import balls
from lidjax.measures.lid import lid, neighbors_needed
from lidjax.measures.sampling import draw_nodes
from lidjax.measures.slid import slid_from_balls, slid_radii
from lidjax.measures.summary import SAMPLE, Measures, flid_rows
from lidjax.report.document import Block, Figure, Table, number, share
from lidjax.report.figures import GREY
from lidjax.report.overview import item_noun

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KS = (2, 4, 8, 12, 20)
_RS = (2, 3, 4, 5, 6)
# With more nodes the curves come from a sample, or they would cost more than the measurement.
_MAX_NODES_UNSAMPLED = 10_000


@dataclasses.dataclass(frozen=True)
class Curve:
    """A measure at several sizes of neighbourhood.

    Attributes:
        sizes: The values of k or of r.
        values: The measure at each size.
        num_valid: How many nodes have a value at each size.
        num_measured: How many nodes were measured: all of them, or a sample.
    """

    sizes: list[int]
    values: list[float]
    num_valid: list[int]
    num_measured: int


def flid_against_k(measures: Measures) -> Curve:
    """FLID at each k for which there are enough rows, from one more search."""
    options = measures.options
    candidates = sorted({*_KS, options.k}) if options.uses_k else [options.k]
    ks = [
        k
        for k in candidates
        if neighbors_needed(k, options.convention, options.estimator) < measures.dataset.num_nodes
    ]
    estimate = lid(
        flid_rows(measures.dataset, options),
        ks,
        metric=options.metric,
        estimator=options.estimator,
        convention=options.convention,
        sample=_sample_size(measures),
        recall=options.recall,
    )
    valid = np.asarray(estimate.valid)
    values = np.asarray(estimate.value).tolist()
    return Curve(ks, values, valid.sum(axis=1).tolist(), num_measured=valid.shape[1])


def slid_against_r(measures: Measures) -> Curve:
    """SLID at each r, from one more traversal of the graph."""
    options = measures.options
    graph = prepare(measures.graph, directed=options.directed)
    rs = sorted({*_RS, options.r})
    nodes = None
    if (sample_size := _sample_size(measures)) is not None:
        nodes = draw_nodes(None, np.ones(measures.dataset.num_nodes, bool), sample_size)

    radii = slid_radii(max(rs), 1, options.convention)
    sizes = np.asarray(balls(graph, radii, nodes=nodes, edge_mask=None, directed=options.directed))
    estimates = [slid_from_balls(sizes[:, :r], options.convention) for r in rs]
    values = [float(estimate.value) for estimate in estimates]
    num_valid = [int(np.count_nonzero(np.asarray(estimate.valid))) for estimate in estimates]
    return Curve(rs, values, num_valid, num_measured=len(sizes))


def curve_blocks(
    name: str, size_name: str, chosen_size: int, curve: Curve, measures: Measures
) -> list[Block]:
    """A figure and a table of a curve, or nothing if it has values at fewer than two sizes.

    Args:
        name: "FLID" or "SLID".
        size_name: "k" or "r".
        chosen_size: The size that the summary uses.
        curve: The measure at each size.
        measures: What the curve belongs to.
    """
    if np.count_nonzero(curve.num_valid) < 2:
        return []
    noun = item_noun(measures.dataset)
    title = f"{name} against {size_name}"
    if curve.num_measured < measures.dataset.num_nodes:
        title += f", on a random sample of {curve.num_measured:,} {noun}s"
    caption = f"{title}. The dotted line marks {size_name} = {chosen_size}, as in the summary."
    draw = functools.partial(_draw, name, size_name, chosen_size, curve)
    rows = [
        [str(size), number(value), share(num_valid, curve.num_measured)]
        for size, value, num_valid in zip(curve.sizes, curve.values, curve.num_valid, strict=True)
    ]
    return [
        Figure(f"{name}-against-{size_name}", caption, draw),
        Table([size_name, name, "Valid"], rows, f"{title}."),
    ]


def _sample_size(measures: Measures) -> int | None:
    """How many nodes a curve is computed from, or None for all."""
    if len(measures.nodes) > _MAX_NODES_UNSAMPLED:
        return SAMPLE
    return len(measures.nodes) if measures.is_sampled else None


def _draw(name: str, size_name: str, chosen_size: int, curve: Curve, axes: "Axes") -> None:
    positions = range(len(curve.sizes))  # Evenly spaced, so that a large size crowds no labels.
    axes.plot(positions, curve.values, marker="o", markersize=4)
    axes.axvline(curve.sizes.index(chosen_size), color=GREY, linestyle=":")
    axes.set_xticks(positions, [str(size) for size in curve.sizes])
    axes.set(xlabel=size_name, ylabel=name)
    axes.set_ylim(0, 1.1 * np.nanmax(curve.values))
