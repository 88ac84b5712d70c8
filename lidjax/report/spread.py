"""How a measure varies over the nodes: overall, by class, and at its extremes."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int, Shaped

from lidjax.measures.summary import Measures
from lidjax.report.diagnostics import degrees
from lidjax.report.document import MISSING, Block, Figure, Table, counted, number, share, shortened
from lidjax.report.figures import COLORS, plot_label
from lidjax.report.overview import item_noun

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CLASSES = 12
_NUM_EXTREMES = 5  # At each end.
_NUM_BINS = 40
_BOX_PERCENTILES = {"whislo": 5, "q1": 25, "med": 50, "q3": 75, "whishi": 95}
_MAX_LINEAR_COUNT_RATIO = 200  # A bar this many times lower than the tallest is hard to see.


@dataclasses.dataclass(frozen=True, kw_only=True)
class MeasuredNodes:
    """What reports show of the nodes that were measured, besides their values.

    Attributes:
        noun: "node" or "row".
        ids: The user's own ids.
        labels: Indices into `class_names`, with -1 for an unknown class.
        class_names: If it is empty, classes go by their numbers.
        degrees: None without a graph.
    """

    noun: str
    ids: Shaped[np.ndarray, "nodes"]
    labels: Int[np.ndarray, "nodes"] | None = None
    class_names: tuple[str, ...] = ()
    degrees: Int[np.ndarray, "nodes"] | None = None

    def class_name(self, label: int) -> str | None:
        if label < 0:
            return None
        return self.class_names[label] if self.class_names else str(label)


def measured_nodes(measures: Measures) -> MeasuredNodes:
    dataset, nodes = measures.dataset, measures.nodes
    return MeasuredNodes(
        noun=item_noun(dataset),
        ids=dataset.node_ids[nodes],
        labels=None if dataset.labels is None else dataset.labels[nodes],
        class_names=dataset.class_names,
        degrees=None if measures.graph is None else degrees(measures.graph)[nodes],
    )


def spread_blocks(
    name: str, values: Float[np.ndarray, "nodes"], nodes: MeasuredNodes
) -> list[Block]:
    """A histogram, and the spread in each class. `values` is NaN where a node is not valid."""
    valid_values = _finite(values)
    if not len(valid_values):
        return [f"No {nodes.noun} has a valid {name}. The warnings say why."]
    low, median, high = map(number, np.percentile(valid_values, [5, 50, 95]))
    num_valid = counted(len(valid_values), f"valid {nodes.noun}")
    caption = (
        f"{name} of the {num_valid} ({share(len(valid_values), len(values))}). The dashed line is "
        f"the median, {median}, and 90% of the values lie between {low} and {high}."
    )
    draw = functools.partial(_draw_histogram, name, valid_values, nodes.noun)
    return [Figure(f"{name}-spread", caption, draw), *_by_class(name, values, nodes)]


def extremes(name: str, values: Float[np.ndarray, "nodes"], nodes: MeasuredNodes) -> Table:
    """The valid nodes with the highest and the lowest values, from the highest down."""
    num_valid = len(_finite(values))
    descending = np.argsort(-values, kind="stable")[:num_valid]  # NaN sorts last.
    ranks = np.arange(num_valid)
    ranks = ranks[(ranks < _NUM_EXTREMES) | (ranks >= num_valid - _NUM_EXTREMES)]
    shown = descending[ranks]

    columns = {
        "Rank": [f"{rank + 1:,}" for rank in ranks],
        nodes.noun.capitalize(): [shortened(str(node_id), 40) for node_id in nodes.ids[shown]],
        name: [number(value) for value in values[shown]],
    }
    if nodes.labels is not None:
        class_names = [nodes.class_name(label) or MISSING for label in nodes.labels[shown]]
        columns["Class"] = [shortened(class_name, 40) for class_name in class_names]
    if nodes.degrees is not None:
        columns["Degree"] = [f"{degree:,}" for degree in nodes.degrees[shown]]
    rows = list(zip(*columns.values(), strict=True))
    return Table(list(columns), rows, f"The highest and the lowest {name}.")


def _by_class(name: str, values: np.ndarray, nodes: MeasuredNodes) -> list[Block]:
    if nodes.labels is None:
        return []
    labels, sizes = np.unique(nodes.labels[nodes.labels >= 0], return_counts=True)
    largest = labels[np.argsort(-sizes, kind="stable")[:_MAX_CLASSES]]
    class_names = [nodes.class_name(label) or "" for label in largest]
    groups = [values[nodes.labels == label] for label in largest]
    valid_groups = [_finite(group) for group in groups]
    if not any(map(len, valid_groups)):
        return []

    title = f"{name} by class"
    if len(largest) < len(labels):
        title = f"{name} in the {len(largest)} largest of {len(labels):,} classes"
    rows = []
    for class_name, group, valid in zip(class_names, groups, valid_groups, strict=True):
        median = number(np.median(valid) if len(valid) else None)
        valid_share = share(len(valid), len(group))
        rows.append([shortened(class_name, 40), f"{len(group):,}", valid_share, median])
    header = ["Class", f"{nodes.noun.capitalize()}s", "Valid", f"Median {name}"]
    caption = (
        f"{title}. A box holds the middle half of the values, with a line at the median. Its "
        "whiskers hold the middle 90%."
    )
    draw = functools.partial(_draw_boxes, name, class_names, valid_groups)
    return [
        Figure(f"{name}-by-class", caption, draw),
        Table(header, rows, f"{title}, largest first."),
    ]


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def _needs_log_axis(values: np.ndarray) -> bool:
    """Whether a long tail would squeeze most values into one end of a linear axis."""
    if values.min() <= 0:
        return False
    return bool(values.max() > 4 * np.median(values) or values.max() > 20 * values.min())


def _draw_histogram(name: str, values: np.ndarray, noun: str, axes: "Axes") -> None:
    # The margin keeps the bins from having no width when all values are equal.
    low, high = 0.99 * float(values.min()), 1.01 * float(values.max())
    spaced = np.geomspace if _needs_log_axis(values) else np.linspace
    counts, edges = np.histogram(values, spaced(low, high, _NUM_BINS + 1))
    axes.stairs(counts, edges, fill=True, color=COLORS[0], alpha=0.75)
    axes.axvline(np.median(values), color="black", linestyle="--", linewidth=1)
    _set_value_axis(name, values, axes)

    count_label = f"{noun.capitalize()}s"
    has_invisible_bars = counts.max() > _MAX_LINEAR_COUNT_RATIO * counts[counts > 0].min()
    if has_invisible_bars and _needs_log_axis(values):
        axes.set(yscale="log", ylabel=f"{count_label} (log scale)", ylim=(0.7, 1.5 * counts.max()))
    else:
        axes.set_ylabel(count_label)
        axes.locator_params(axis="y", integer=True)


def _draw_boxes(
    name: str, class_names: Sequence[str], groups: Sequence[np.ndarray], axes: "Axes"
) -> None:
    positions = [i for i, group in enumerate(groups) if len(group)]
    percentiles = list(_BOX_PERCENTILES.values())
    boxes = np.array([np.percentile(groups[i], percentiles) for i in positions])
    axes.bxp(
        [dict(zip(_BOX_PERCENTILES, box, strict=True)) for box in boxes],
        positions=positions,
        widths=0.6,
        orientation="horizontal",
        patch_artist=True,
        showcaps=False,
        showfliers=False,
        manage_ticks=False,
        boxprops={"facecolor": "#bfdcec", "edgecolor": COLORS[0]},
        whiskerprops={"color": COLORS[0]},
        medianprops={"color": "black"},
    )
    axes.set_yticks(range(len(class_names)), [plot_label(text, 18) for text in class_names])
    axes.set(ylabel="Class", ylim=(len(class_names) - 0.5, -0.5))
    axes.grid(visible=False, axis="y")
    _set_value_axis(name, boxes, axes)


def _set_value_axis(name: str, values: np.ndarray, axes: "Axes") -> None:
    if _needs_log_axis(values):
        axes.set(xscale="log", xlabel=f"{name} (log scale)")
    else:
        axes.set_xlabel(name)
