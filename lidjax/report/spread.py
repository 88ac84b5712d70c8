"""How a measure varies over the nodes: overall, by class, and at its extremes."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

from lidjax.data.dataset import Dataset
from lidjax.report.document import (
    MISSING,
    Block,
    Figure,
    Table,
    counted,
    number,
    share,
    shortened,
)
from lidjax.report.figures import COLORS, plot_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 12
_MOST_EXTREMES = 5  # At each end.
_BINS = 40
_BOX = {"whislo": 5, "q1": 25, "med": 50, "q3": 75, "whishi": 95}  # Percentiles.


def spread_blocks(name: str, values: Float[np.ndarray, "nodes"], dataset: Dataset) -> list[Block]:
    """`values` is NaN where a node is not valid. The blocks do not grow with the nodes."""
    valid = _known(values)
    if not len(valid):
        return [f"No node has a valid {name}. The warnings say why."]
    low, median, high = map(number, np.percentile(valid, [5, 50, 95]))
    caption = (
        f"{name} of the {counted(len(valid), 'valid node')} ({share(len(valid), len(values))}). "
        f"The median, dashed, is {median}, and nine in ten lie between {low} and {high}."
    )
    histogram = Figure(f"{name}-spread", caption, functools.partial(_histogram, name, valid))
    return [histogram, *_by_class(name, values, dataset)]


def extremes(
    name: str,
    values: Float[np.ndarray, "nodes"],
    dataset: Dataset,
    degrees: Int[np.ndarray, "nodes"] | None,
) -> Table:
    """The valid nodes with the highest and the lowest values, from the highest down."""
    order = np.argsort(-values, kind="stable")[: len(_known(values))]  # NaN sorts last.
    ranks = np.arange(len(order))
    ranks = ranks[(ranks < _MOST_EXTREMES) | (ranks >= len(order) - _MOST_EXTREMES)]
    nodes = order[ranks]
    columns = {
        "Rank": [f"{rank + 1:,}" for rank in ranks],
        "Node": [shortened(str(dataset.node_ids[node]), 40) for node in nodes],
        name: [number(values[node]) for node in nodes],
    }
    if dataset.labels is not None:
        names = (class_name(dataset, label) for label in dataset.labels[nodes])
        columns["Class"] = [shortened(name or MISSING, 40) for name in names]
    if degrees is not None:
        columns["Degree"] = [f"{degrees[node]:,}" for node in nodes]
    rows = list(zip(*columns.values(), strict=True))
    return Table(list(columns), rows, f"The highest and the lowest {name}.")


def class_name(dataset: Dataset, label: int) -> str | None:
    if label < 0:
        return None
    return dataset.class_names[label] if dataset.class_names else str(label)


def _by_class(name: str, values: np.ndarray, dataset: Dataset) -> list[Block]:
    if dataset.labels is None:
        return []
    labels, sizes = np.unique(dataset.labels[dataset.labels >= 0], return_counts=True)
    largest = labels[np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]]
    names = [class_name(dataset, label) or "" for label in largest]
    groups = [values[dataset.labels == label] for label in largest]
    valid = [_known(group) for group in groups]
    if not any(map(len, valid)):
        return []
    which = f"the {len(largest)} largest of {len(labels):,} classes"
    title = f"{name} in {which}" if len(largest) < len(labels) else f"{name} by class"
    rows = [
        [
            shortened(text, 40),
            f"{len(group):,}",
            share(len(known), len(group)),
            number(np.median(known) if len(known) else None),
        ]
        for text, group, known in zip(names, groups, valid, strict=True)
    ]
    caption = f"{title}. A box holds the middle half of the valid nodes, its whiskers nine in ten."
    return [
        Figure(f"{name}-by-class", caption, functools.partial(_boxes, name, names, valid)),
        Table(["Class", "Nodes", "Valid", f"Median {name}"], rows, f"{title}, largest first."),
    ]


def _known(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def _is_wide(values: np.ndarray) -> bool:
    """Whether a long tail would squeeze the bulk of the values into a corner of a linear axis."""
    return bool(values.max() > 20 * values.min())


def _histogram(name: str, values: np.ndarray, axes: "Axes") -> None:
    low, high = 0.99 * float(values.min()), 1.01 * float(values.max())  # Apart, if all are equal.
    edges = (np.geomspace if _is_wide(values) else np.linspace)(low, high, _BINS + 1)
    axes.stairs(np.histogram(values, edges)[0], edges, fill=True, color=COLORS[0], alpha=0.75)
    axes.axvline(np.median(values), color="black", linestyle="--", linewidth=1)
    axes.set_ylabel("Nodes")
    axes.locator_params(axis="y", integer=True)
    _value_axis(name, values, axes)


def _boxes(name: str, classes: Sequence[str], groups: Sequence[np.ndarray], axes: "Axes") -> None:
    drawn = [i for i, group in enumerate(groups) if len(group)]
    boxes = np.array([np.percentile(groups[i], list(_BOX.values())) for i in drawn])
    axes.bxp(
        [dict(zip(_BOX, box, strict=True)) for box in boxes],
        positions=drawn,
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
    axes.set_yticks(range(len(classes)), [plot_label(text, 18) for text in classes])
    axes.set(ylabel="Class", ylim=(len(classes) - 0.5, -0.5))
    axes.grid(visible=False, axis="y")
    _value_axis(name, boxes, axes)


def _value_axis(name: str, values: np.ndarray, axes: "Axes") -> None:
    if _is_wide(values):
        axes.set(xscale="log", xlabel=f"{name} (log scale)")
    else:
        axes.set_xlabel(name)
