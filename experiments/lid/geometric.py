"""Figures 3 and 4: the SLID of random geometric graphs of growing latent dimension."""

import functools
import itertools
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool
from scipy.spatial.distance import pdist
from scipy.special import gamma

from lidjax.experiments.lid.common import CONVENTIONS, SLID_LABELS, SlidSetting, slid_values
from lidjax.experiments.studies.claims import (
    Claim,
    Findings,
    interval_of_correlations,
    rank_correlation,
)
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.plots import line_figure
from lidjax.experiments.studies.registry import job
from lidjax.kernels.prepared import prepare
from lidjax.report.document import Figure
from lidjax.report.figures import COLORS, GREY
from lidjax.runs.jobs import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DIMENSIONS = range(1, 18)
_BALL_VOLUMES = (0.3, 0.5, 0.8)
_SETTINGS = [SlidSetting(r, 1, convention) for convention in CONVENTIONS for r in (3, 4)]
_DRAWN_DIMENSIONS = (1, 3, 7, 12, 17)
_DRAWN_VOLUME = 0.3
_DESCRIPTION = (
    "Each graph has n random points in the unit cube, joined within the radius of a ball of volume "
    "p. In many dimensions most of that ball lies outside the cube, so the graphs also get sparser."
)


def study(lab: Lab) -> Findings:
    """Tests whether SLID grows with the dimension of the space that the nodes lie in."""
    sizes = (60,) if lab.budget["tiny"] else (500, 1000)
    seeds = lab.budget["seeds"]
    slids = {}
    for n, p in itertools.product(sizes, _BALL_VOLUMES):
        result = lab.measure(slid_by_dimension, n=n, p=p, seeds=seeds)
        slids[f"p = {p}, n = {n}"] = result.get("slid", len(_DIMENSIONS), seeds, len(_SETTINGS))

    figures = []
    correlations: dict[str, list[float]] = {convention: [] for convention in CONVENTIONS}
    for index, (r, _, convention) in enumerate(_SETTINGS):
        curves = {label: values[..., index] for label, values in slids.items()}
        for curve in curves.values():
            correlations[convention].append(rank_correlation(_DIMENSIONS, curve.mean(axis=1)))
        figures.append(
            line_figure(
                f"geometric-{convention}-{r}",
                f"Figure 4. SLID at r = {r} ({SLID_LABELS[convention]}).",
                _DIMENSIONS,
                curves,
                x_label="Latent dimension",
                y_label="SLID",
                log_y=True,
            )
        )
    for dimension in lab.subset(_DRAWN_DIMENSIONS):
        caption = (
            f"Figure 3. The largest component in dimension {dimension}, "
            f"with p = {_DRAWN_VOLUME} and n = {sizes[0]}."
        )
        draw = functools.partial(_draw_graph, sizes[0], dimension)
        figures.append(Figure(f"geometric-graph-{dimension}", caption, draw))

    claims = [
        Claim(
            f"SLID grows with latent dimension ({convention})",
            f"Spearman's ρ of dimension and SLID, over {len(values)} curves",
            interval_of_correlations(values),
            above=0.5,
        )
        for convention, values in correlations.items()
    ]
    title = "LID, Figures 3 and 4: SLID and latent dimension"
    return Findings(title, [_DESCRIPTION, *figures], claims)


@job("lid.geometric:by_dimension")
def slid_by_dimension(n: int, p: float, seeds: int) -> Row:
    """SLID by dimension, seed and setting."""
    # Each graph is a mask on the edges of the complete graph, so that all share one program.
    complete_graph = prepare(np.triu_indices(n, 1))
    slids = []
    for dimension in _DIMENSIONS:
        masks = (geometric_edge_mask(n, dimension, p, seed) for seed in range(seeds))
        slids.append([slid_values(complete_graph, _SETTINGS, mask) for mask in masks])
    return {"slid": slids}


def geometric_edge_mask(n: int, dimension: int, p: float, seed: int) -> Bool[np.ndarray, "pairs"]:
    """Which pairs of n random points lie within the radius of a ball of volume p."""
    radius = (p * gamma(dimension / 2 + 1)) ** (1 / dimension) / np.sqrt(np.pi)
    points = np.random.default_rng([seed, dimension]).random((n, dimension))
    return pdist(points) < radius


def _draw_graph(n: int, dimension: int, axes: "Axes") -> None:
    import networkx as nx

    pairs = np.transpose(np.triu_indices(n, 1))
    graph = nx.Graph(pairs[geometric_edge_mask(n, dimension, _DRAWN_VOLUME, seed=0)].tolist())
    graph = graph.subgraph(max(nx.connected_components(graph), key=len))
    layout = nx.spring_layout(graph, seed=0)
    width = min(20 / np.sqrt(len(graph.edges)), 0.6)
    edges = nx.draw_networkx_edges(graph, layout, ax=axes, width=width, edge_color=GREY, alpha=0.4)
    edges.set_rasterized(True)
    nx.draw_networkx_nodes(graph, layout, ax=axes, node_size=4, node_color=COLORS[0])
    axes.set_axis_off()
