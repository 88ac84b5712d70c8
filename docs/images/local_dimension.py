"""Draws the README's picture: python docs/images/local_dimension.py"""

from pathlib import Path

import matplotlib.figure
import networkx as nx
import numpy as np
from matplotlib import colors, ticker

import lidjax


def curve_sheet_and_ball(rng: np.random.Generator) -> np.ndarray:
    """Points in three columns, from shapes of dimension 1, 2 and 3."""
    angle = rng.uniform(0, 6 * np.pi, 500)
    curve = np.c_[0.5 * np.cos(angle) - 2.4, 0.5 * np.sin(angle), angle / (3 * np.pi) - 1]
    u, v = rng.uniform(-1, 1, (2, 2000))
    sheet = np.c_[u, v, 0.6 * (u**2 - v**2)]
    cube = rng.uniform(-1, 1, (5000, 3))
    ball = cube[np.linalg.norm(cube, axis=1) < 1] + np.array([2.8, 0, 0])
    return np.vstack([curve, sheet, ball])


def main() -> None:
    figure = matplotlib.figure.Figure(figsize=(10, 3), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))

    points = curve_sheet_and_ball(np.random.default_rng(0))
    dimensions = np.asarray(lidjax.lid(points, k=40).per_node)
    far_to_near = np.argsort(-points[:, 1])
    x, y, z = points[far_to_near].T
    dots = left.scatter(x + 0.25 * y, z + 0.35 * y, 5, dimensions[far_to_near], vmin=0.8, vmax=3.2)
    left.set_title("The dimension around each point: lidjax.lid")
    figure.colorbar(dots, ticks=[1, 2, 3], shrink=0.7)

    graph = nx.barabasi_albert_graph(120, 1, seed=2)
    nx.add_path(graph, [119, *range(120, 130)])
    slid = np.asarray(lidjax.slid(graph).per_node)
    layout = nx.kamada_kawai_layout(graph)
    nx.draw_networkx_edges(graph, layout, ax=right, edge_color="#b8c4cf")
    x, y = np.array([layout[node] for node in sorted(graph)]).T
    dots = right.scatter(x, y, 22, slid, norm=colors.LogNorm(), zorder=2)
    right.set_title("How fast each neighbourhood grows: lidjax.slid")
    figure.colorbar(dots, ticks=[1, 2, 4], format="{x:g}", shrink=0.7).ax.yaxis.set_minor_locator(
        ticker.NullLocator()
    )

    for axes in (left, right):
        axes.set_axis_off()
    left.set_aspect("equal", adjustable="datalim")
    figure.savefig(Path(__file__).with_name("local-dimension.png"), dpi=130)


if __name__ == "__main__":
    main()
