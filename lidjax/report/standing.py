"""Where a graph stands among the benchmark graphs."""

import csv
import functools
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any, TypeAlias

from lidjax.measures.summary import Measurement
from lidjax.report.document import Block, Figure, Table, number, share, shortened
from lidjax.report.figures import COLORS, plot_label
from lidjax.report.overview import TERMS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Summary: TypeAlias = Mapping[str, Any]  # As `Measurement.summary`.

_K, _R = 4, 3  # Those of benchmarks.csv, which is undirected and in the equation convention.
_WITHOUT_CONVENTION = ("adjusted_homophily", "label_informativeness")
_MOST_DRAWN = 2


def benchmarks() -> dict[str, Summary]:
    """The summary of each benchmark graph at the default settings."""
    text = resources.files("lidjax.report").joinpath("benchmarks.csv").read_text("utf-8")
    return {
        row["dataset"]: {key: float(value) for key, value in row.items() if key != "dataset"}
        for row in csv.DictReader(text.splitlines())
    }


def standing_blocks(measurement: Measurement) -> list[Block]:
    """Compares only the measures that were taken in the same way as the benchmarks'."""
    name, summary = measurement.dataset.name, measurement.summary
    known = [key for key in TERMS if summary[key] is not None]
    keys = [key for key in known if _is_comparable(measurement, key)]
    blocks: list[Block] = []
    if left_out := [TERMS[key].name for key in known if key not in keys]:
        blocks.append(
            f"Not compared: {', '.join(left_out)}. The benchmarks were measured undirected and in "
            f"the equation convention, with k = {_K} and r = {_R}. Values from other settings are "
            "on another scale, so measure with the defaults to compare them."
        )
    if not keys:
        return blocks
    if "flid" in keys or "slid" in keys:
        blocks.append("The share of valid nodes follows each average, in brackets.")
    others = {other: values for other, values in benchmarks().items() if other != name}
    graphs = [(name, summary), *others.items()]
    figures = [
        Figure(f"{key}-benchmarks", _caption(key), functools.partial(_bars, key, graphs))
        for key in [key for key in keys if key != "flid"][:_MOST_DRAWN]
    ]
    return [*blocks, _ranks(keys, summary, others), *figures, _values(keys, graphs)]


def _is_comparable(measurement: Measurement, key: str) -> bool:
    if measurement.convention != "equation":
        return key in _WITHOUT_CONVENTION
    if key == "slid":
        return measurement.r == _R and not measurement.directed
    return measurement.k == _K or not key.startswith("flid")


def _ranks(keys: Sequence[str], summary: Summary, others: Mapping[str, Summary]) -> Table:
    def row(key: str) -> list[str]:
        gaps = {name: summary[key] - values[key] for name, values in others.items()}
        below = sum(gap > 1e-4 * abs(summary[key]) for gap in gaps.values())  # Past rounding.
        closest = min(gaps, key=lambda name: abs(gaps[name]))
        return [TERMS[key].name, _value(key, summary), f"{below} of {len(gaps)}", closest]

    header = ["Measure", "This data", "Higher than", "Closest"]
    caption = "Against citation, web, co-author and co-purchase graphs."
    return Table(header, [row(key) for key in keys], caption)


def _values(keys: Sequence[str], graphs: Sequence[tuple[str, Summary]]) -> Table:
    rows = [
        [shortened(name, 24), *(_value(key, values) for key in keys)] for name, values in graphs
    ]
    header = ["Graph", *(TERMS[key].name for key in keys)]
    return Table(header, rows, "This data, then the benchmarks.")


def _value(key: str, summary: Summary) -> str:
    valid = summary.get(f"{key.removesuffix('_harmonic')}_valid")
    return number(summary[key]) + ("" if valid is None else f" ({share(valid, summary['nodes'])})")


def _caption(key: str) -> str:
    return f"{TERMS[key].name} of this data, in orange, and of the benchmark graphs."


def _bars(key: str, graphs: Sequence[tuple[str, Summary]], axes: "Axes") -> None:
    ranked = sorted(graphs, key=lambda graph: graph[1][key])
    colors = [COLORS[1] if graph is graphs[0] else "#b8c4cf" for graph in ranked]
    bars = axes.barh(range(len(ranked)), [values[key] for _, values in ranked], color=colors)
    axes.bar_label(bars, [_value(key, values) for _, values in ranked], padding=3, fontsize=8)
    axes.set_yticks(range(len(ranked)), [plot_label(name, 14) for name, _ in ranked])
    axes.set_xlabel(TERMS[key].name)
    axes.margins(x=0.4, y=0.02)
    axes.grid(visible=False)
