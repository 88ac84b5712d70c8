"""Figures 3 and 4: SLID of random geometric graphs of growing latent dimension."""

import functools
import itertools
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool
from scipy.spatial.distance import pdist
from scipy.special import gamma

from lidjax.experiments.lid.common import CONVENTIONS, SLID_NAMES, slids
from lidjax.experiments.studies.claims import (
    Claim,
    Findings,
    interval_of_correlations,
    rank_correlation,
)
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.plots import lines
from lidjax.experiments.studies.registry import job
from lidjax.kernels.prepared import prepare
from lidjax.report.document import Figure
from lidjax.report.figures import COLORS, GREY
from lidjax.runs.runner import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DIMENSIONS = range(1, 18)
_DRAWN = (1, 3, 7, 12, 17)
_CASES = [(r, 1, convention) for convention in CONVENTIONS for r in (3, 4)]


def study(lab: Lab) -> Findings:
    sizes, seeds = (60,) if lab.budget["tiny"] else (500, 1000), lab.budget["seeds"]
    shape = (len(_DIMENSIONS), seeds, len(_CASES))
    found = {
        f"p = {p}, n = {n}": lab.measure(by_dimension, n=n, p=p, seeds=seeds).get("slid", *shape)
        for n, p in itertools.product(sizes, (0.3, 0.5, 0.8))
    }
    figures = []
    rhos: dict[str, list[float]] = {convention: [] for convention in CONVENTIONS}
    for index, (r, _, convention) in enumerate(_CASES):
        curves = {label: values[..., index] for label, values in found.items()}
        name = f"geometric-{convention}-{r}"
        caption = f"Figure 4. SLID at r = {r} ({SLID_NAMES[convention]})."
        labels = ("Latent dimension", "SLID")
        figures.append(lines(name, caption, _DIMENSIONS, curves, labels=labels, log="y"))
        rhos[convention] += [rank_correlation(_DIMENSIONS, c.mean(1)) for c in curves.values()]
    quantity = "Spearman's ρ of dimension and SLID, over the curves"
    claims = [
        Claim(
            f"SLID grows with latent dimension ({name})",
            quantity,
            interval_of_correlations(r),
            above=0.5,
        )
        for name, r in rhos.items()
    ]
    drawings = [
        Figure(
            f"geometric-graph-{d}",
            f"Figure 3. The largest component at d = {d}, with p = 0.3 and n = {sizes[0]}.",
            functools.partial(_draw, sizes[0], d),
        )
        for d in lab.subset(_DRAWN)
    ]
    words = (
        "Points in the unit cube are joined within the radius of a ball of volume p. In many "
        "dimensions most of that ball lies outside the cube, so the graphs also grow sparser."
    )
    title = "LID, Figures 3 and 4: SLID and latent dimension"
    return Findings(title, [words, *figures], claims, drawings)


@job("lid.geometric:by_dimension")
def by_dimension(n: int, p: float, seeds: int) -> Row:
    """Each graph is a mask on the complete one, so that all share a program."""
    complete = prepare(np.triu_indices(n, 1))
    masks = ([joined(n, d, p, seed) for seed in range(seeds)] for d in _DIMENSIONS)
    return {"slid": [[slids(complete, _CASES, mask) for mask in some] for some in masks]}


def joined(n: int, dimension: int, p: float, seed: int) -> Bool[np.ndarray, "pairs"]:
    radius = (p * gamma(dimension / 2 + 1)) ** (1 / dimension) / np.sqrt(np.pi)
    return pdist(np.random.default_rng([seed, dimension]).random((n, dimension))) < radius


def _draw(n: int, dimension: int, axes: "Axes") -> None:
    import networkx as nx

    graph = nx.Graph(np.transpose(np.triu_indices(n, 1))[joined(n, dimension, 0.3, 0)].tolist())
    graph = graph.subgraph(max(nx.connected_components(graph), key=len))
    places = nx.spring_layout(graph, seed=0)
    width = min(20 / np.sqrt(len(graph.edges)), 0.6)
    edges = nx.draw_networkx_edges(graph, places, ax=axes, width=width, edge_color=GREY, alpha=0.4)
    edges.set_rasterized(True)
    nx.draw_networkx_nodes(graph, places, ax=axes, node_size=4, node_color=COLORS[0])
    axes.set_axis_off()
