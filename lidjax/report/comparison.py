"""Compares a graph's measures with those of the benchmark graphs."""

import csv
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any, TypeAlias

from lidjax.measures.options import Options
from lidjax.measures.summary import Measures
from lidjax.report.document import Block, Figure, Table, number, share, shortened
from lidjax.report.figures import COLORS, plot_label
from lidjax.report.overview import TERMS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Summary: TypeAlias = Mapping[str, Any]
NamedSummary: TypeAlias = tuple[str, Summary]

# The measures that are compared, and the options that change each one's scale. The benchmarks
# were measured with the default options.
_OPTIONS_THAT_MATTER = {
    "flid": ("k", "convention", "metric", "estimator", "scaling", "recall"),
    "slid": ("r", "convention", "directed"),
    "feature_smoothness": ("convention", "scaling", "weighted"),
    "label_smoothness": ("convention", "weighted"),
    "adjusted_homophily": ("weighted",),
    "label_informativeness": ("weighted",),
}
_MAX_FIGURES = 2
_ROUNDING = 1e-4  # The stored values have six digits, and a graph is not higher than itself.


def benchmarks() -> dict[str, Summary]:
    """The summary of each benchmark graph, by name."""
    text = resources.files("lidjax.report").joinpath("benchmarks.csv").read_text("utf-8")
    return {
        row["dataset"]: {key: float(value) for key, value in row.items() if key != "dataset"}
        for row in csv.DictReader(text.splitlines())
    }


def comparison_blocks(measures: Measures) -> list[Block]:
    """Compares the measures that were taken in the same way as the benchmarks'."""
    if measures.graph is None:
        return []
    name, summary = measures.dataset.name, measures.summary
    defined = [key for key in _OPTIONS_THAT_MATTER if summary[key] is not None]
    keys = [key for key in defined if _is_comparable(key, measures.options)]

    blocks: list[Block] = []
    if left_out := [TERMS[key].name for key in defined if key not in keys]:
        blocks.append(
            f"Not compared: {', '.join(left_out)}. The benchmarks were measured with the default "
            "options, and other options give values on another scale."
        )
    if not keys:
        return blocks
    if "flid" in keys or "slid" in keys:
        blocks.append("In this section, brackets hold the share of nodes that have a value.")

    others = {other: values for other, values in benchmarks().items() if other != name}
    graphs = [(name, summary), *others.items()]
    figures = [_figure(key, graphs) for key in keys[:_MAX_FIGURES]]
    return [*blocks, _rank_table(keys, summary, others), *figures, _value_table(keys, graphs)]


def _is_comparable(key: str, options: Options) -> bool:
    used, default = dataclasses.asdict(options), dataclasses.asdict(Options())
    return all(used[name] == default[name] for name in _OPTIONS_THAT_MATTER[key])


def _rank_table(keys: Sequence[str], summary: Summary, others: Mapping[str, Summary]) -> Table:
    def row(key: str) -> list[str]:
        gaps = {name: summary[key] - values[key] for name, values in others.items()}
        num_lower = sum(gap > _ROUNDING * abs(summary[key]) for gap in gaps.values())
        closest = min(gaps, key=lambda name: abs(gaps[name]))
        return [TERMS[key].name, _cell(key, summary), f"{num_lower} of {len(gaps)}", closest]

    header = ["Measure", "This graph", "Higher than", "Closest"]
    caption = "The benchmarks are citation, web, co-author and co-purchase graphs."
    return Table(header, [row(key) for key in keys], caption)


def _value_table(keys: Sequence[str], graphs: Sequence[NamedSummary]) -> Table:
    header = ["Graph", *(TERMS[key].name for key in keys)]
    rows = [[shortened(name, 24), *(_cell(key, values) for key in keys)] for name, values in graphs]
    return Table(header, rows, "This graph, then the benchmarks.")


def _cell(key: str, summary: Summary) -> str:
    """The value, with the share of valid nodes for a measure that has one."""
    num_valid = summary.get(f"{key}_valid")
    if num_valid is None:
        return number(summary[key])
    return f"{number(summary[key])} ({share(num_valid, summary['nodes'])})"


def _figure(key: str, graphs: Sequence[NamedSummary]) -> Figure:
    caption = f"{TERMS[key].name} of this graph, in orange, and of the benchmark graphs."
    return Figure(f"{key}-benchmarks", caption, functools.partial(_draw_bars, key, graphs))


def _draw_bars(key: str, graphs: Sequence[NamedSummary], axes: "Axes") -> None:
    """A bar for each graph. The first is the user's own."""
    ranked = sorted(graphs, key=lambda graph: graph[1][key])
    colors = [COLORS[1] if graph is graphs[0] else "#b8c4cf" for graph in ranked]
    bars = axes.barh(range(len(ranked)), [values[key] for _, values in ranked], color=colors)
    axes.bar_label(bars, [_cell(key, values) for _, values in ranked], padding=3, fontsize=8)
    axes.set_yticks(range(len(ranked)), [plot_label(name, 14) for name, _ in ranked])
    axes.set_xlabel(TERMS[key].name)
    axes.margins(x=0.4, y=0.02)
    axes.grid(visible=False)
