"""The page that a measurement is written as: what each section holds, and in which order."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lidjax.measures.dimension import Dimension
from lidjax.measures.estimate import Estimate
from lidjax.measures.summary import Measures
from lidjax.report.comparison import comparison_blocks
from lidjax.report.document import (
    Block,
    Caution,
    Figure,
    Page,
    Section,
    Table,
    number,
    shortened,
)
from lidjax.report.figures import COLORS, legend_below
from lidjax.report.measurement_folder import TITLE_PREFIX
from lidjax.report.measurement_forecast import forecast_blocks, gain_by_class
from lidjax.report.overview import TERMS, applicable_keys, item_noun, summary_table
from lidjax.report.scales import Curve, curve_blocks
from lidjax.report.spread import extremes, measured_nodes, spread_blocks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NOTE_LENGTH = 1000
_PUBLISHED = (
    "These values follow the papers' tables, not their equations. Published FLID is taken on rows "
    "scaled to sum 1 and is about 1/(k−1) of a dimension, published SLID doubles its reach at "
    "each step, and smoothness counts self-loops. Compare them only with other published values."
)
_ABOUT_SIZE = {
    "flid": "k is how many nearest rows FLID looks at. A small k is more local, and more noisy. "
    "Where the curve is flat, the choice hardly matters.",
    "slid": "r is how many hops SLID looks at. SLID falls once neighbourhoods have filled their "
    "part of the graph, so compare graphs at the same r.",
}
_ABOUT_EXTREMES = {
    "flid": "A very high FLID means that the nearest rows are all about equally far. A very low "
    "one means that there is a near copy.",
    "slid": "A very high SLID marks a node on the fringe of a dense region. A very low one marks a "
    "hub, or a member of a small component.",
}
_EDGE_KEYS = (
    "feature_smoothness",
    "label_smoothness",
    "adjusted_homophily",
    "label_informativeness",
)


def measurement_page(
    measures: Measures, notes: Sequence[str], flid_by_k: Curve | None, slid_by_r: Curve | None
) -> Page:
    """The whole page. A section with nothing to show is left out."""
    summary: list[Block] = [summary_table(measures)]
    if measures.options.is_published:
        summary.append(Caution(_PUBLISHED))
    warnings: list[Block] = [Caution(shortened(note, _MAX_NOTE_LENGTH)) for note in notes]
    readings = [shortened(reading, _MAX_NOTE_LENGTH) for reading in measures.dataset.readings]

    sections = [
        Section("Forecast", forecast_blocks(measures)),
        Section("Summary", summary),
        Section("Warnings", warnings or ["There are none."]),
        Section("How the files were read", readings),
        Section("Dimension", _dimension_blocks(measures)),
        Section("Effective rank", _rank_blocks(measures)),
        Section("Features: FLID", _local_blocks("flid", measures.flid, flid_by_k, measures)),
        Section("Structure: SLID", _local_blocks("slid", measures.slid, slid_by_r, measures)),
        Section("What the edges add", _edge_blocks(measures)),
        Section("Beside the benchmark graphs", comparison_blocks(measures)),
    ]
    title = TITLE_PREFIX + shortened(measures.dataset.name)
    return Page(title, [section for section in sections if section.blocks])


def _explanation(key: str, measures: Measures) -> str:
    return TERMS[key].explanation.format(item=item_noun(measures.dataset))


def _local_blocks(
    key: str, estimate: Estimate | None, curve: Curve | None, measures: Measures
) -> list[Block]:
    """For FLID or SLID: its spread over the nodes, its curve, and the most unusual nodes."""
    if estimate is None or curve is None:
        return []
    name, values, nodes = TERMS[key].name, np.asarray(estimate.per_node), measured_nodes(measures)
    blocks = [_explanation(key, measures), *spread_blocks(name, values, nodes)]

    size_name = "k" if key == "flid" else "r"
    chosen_size = getattr(measures.options, size_name)
    if against_size := curve_blocks(name, size_name, chosen_size, curve, measures):
        blocks += [_ABOUT_SIZE[key], *against_size]
    unusual = extremes(name, values, nodes)
    if unusual.rows:
        blocks += [_ABOUT_EXTREMES[key], unusual]
    return blocks


def _edge_blocks(measures: Measures) -> list[Block]:
    blocks = gain_by_class(measures)
    for key in applicable_keys(measures):
        if key in _EDGE_KEYS:
            value = measures.summary[key]
            here = "undefined" if value is None else number(value)
            blocks.append(f"{_explanation(key, measures)} Here it is {here}.")
    return blocks


def _rank_blocks(measures: Measures) -> list[Block]:
    rank = measures.summary["effective_rank"]
    if rank is None:
        return []
    here = f"Here it is {number(rank)}"
    if size := measures.summary.get("effective_rank_sample"):
        here += f", in a random sample of {size:,} rows. That of all rows may be much higher"
    return [f"{_explanation('effective_rank', measures)} {here}."]


def _dimension_blocks(measures: Measures) -> list[Block]:
    dimension = measures.dimension
    if dimension is None or measures.summary["dimension"] is None:
        return []
    is_known = np.isfinite(np.asarray(dimension.curve))
    ks = np.asarray(dimension.ks)[is_known].tolist()
    curve = np.asarray(dimension.curve)[is_known].tolist()
    caption = (
        "The dimension, with its 95% interval as a band, and an uncorrected estimate at each "
        "scale. A flat curve means that the data has one dimension at every scale. Noise raises "
        "the curve at small scales. Borders and curvature move it at large ones, and lower all of "
        "it when the dimension is high."
    )
    draw = functools.partial(_draw_dimension, dimension, ks, curve)
    rows = [(str(k), number(value)) for k, value in zip(ks, curve, strict=True)]
    return [
        _explanation("dimension", measures),
        Figure("dimension-by-scale", caption, draw),
        Table(("Neighbours", "Uncorrected estimate"), rows, "The curve's values."),
    ]


def _draw_dimension(
    dimension: Dimension, ks: Sequence[int], curve: Sequence[float], axes: "Axes"
) -> None:
    value, (low, high) = float(dimension.value), np.asarray(dimension.interval)
    top = 1.15 * max(high if np.isfinite(high) else value, *curve)
    axes.axhspan(low, min(high, top), color=COLORS[1], alpha=0.2, linewidth=0)
    axes.axhline(value, color=COLORS[1], label=f"Dimension: {number(value)}")
    axes.plot(ks, curve, marker="o", markersize=4, color=COLORS[0], label="Uncorrected estimate")
    axes.set(xscale="log", xlabel="Scale, in neighbours (log scale)", ylabel="Dimension")
    axes.set_xticks(ks, [str(k) for k in ks])
    axes.set_ylim(0, top)
    legend_below(axes)
