"""Figures 1 and 2: the FLID of low-rank approximations of the features."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg, sparse

from lidjax.data.dataset import Dataset
from lidjax.errors import InputError
from lidjax.experiments.lid.common import (
    CITATION_GRAPHS,
    CONVENTIONS,
    LID_LABELS,
    lid_from_distances,
    neighbor_distances,
)
from lidjax.experiments.studies.cells import display_name
from lidjax.experiments.studies.claims import (
    Claim,
    Findings,
    interval_of_correlations,
    rank_correlation,
)
from lidjax.experiments.studies.lab import Lab, Values, is_missing
from lidjax.experiments.studies.plots import line_figure
from lidjax.experiments.studies.registry import job
from lidjax.measures.summary import published_features
from lidjax.report.document import Figure
from lidjax.runs.jobs import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RANKS = (2, 5, 10, 20, 50, 100, 200)
_TSNE_RANKS = (5, 10, 50, 200)
_K_VALUES = (4, 8)


def study(lab: Lab) -> Findings:
    """Tests whether FLID grows with the rank of the features."""
    ranks = lab.subset(_RANKS)
    results = {graph: lab.measure(flid_by_rank, graph, ranks=ranks) for graph in CITATION_GRAPHS}

    figures, claims = [], []
    for convention in CONVENTIONS:
        correlations = []
        for column, k in enumerate(_K_VALUES):
            curves = {
                display_name(graph): result.get(convention, len(ranks), len(_K_VALUES))[:, column]
                for graph, result in results.items()
            }
            correlations += [rank_correlation(ranks, curve) for curve in curves.values()]
            name = f"ranks-{convention}-{k}"
            caption = f"Figure 2. FLID at k = {k} ({LID_LABELS[convention]})."
            figures.append(
                line_figure(
                    name, caption, ranks, curves, x_label="Rank", y_label="FLID", log_x=True
                )
            )
        statement = f"FLID grows with rank ({convention})"
        quantity = f"Spearman's ρ of rank and FLID, over {len(correlations)} curves"
        claims.append(Claim(statement, quantity, interval_of_correlations(correlations), above=0.5))

    for rank in lab.subset(_TSNE_RANKS):
        points = lab.measure(tsne_points, "cora", rank=rank)
        caption = f"Figure 1. t-SNE of Cora's features at rank {rank}, coloured by class."
        figures.append(Figure(f"tsne-{rank}", caption, functools.partial(_draw_points, points)))
    return Findings("LID, Figures 1 and 2: FLID and rank", figures, claims)


@job("lid.ranks:flid_by_rank")
def flid_by_rank(dataset: Dataset, ranks: Sequence[int]) -> Row:
    """For each convention, FLID by rank and by k."""

    def flids(features: Any, convention: str) -> list[list[Any]]:
        coordinates = leading_coordinates(features, max(ranks))
        by_rank = []
        for rank in ranks:
            distances = neighbor_distances(coordinates[:, :rank], max(_K_VALUES))
            by_rank.append([lid_from_distances(distances, k, convention).value for k in _K_VALUES])
        return by_rank

    return {
        "published": flids(published_features(dataset.name, dataset.features), "published"),
        "equation": flids(dataset.features, "equation"),
    }


@job("lid.ranks:tsne")
def tsne_points(dataset: Dataset, rank: int) -> Row:
    """The t-SNE map of the features at this rank."""
    try:
        from sklearn.manifold import TSNE
    except ImportError as error:
        raise InputError('t-SNE needs scikit-learn. Run: pip install ".[papers]"') from error
    points = TSNE(random_state=0).fit_transform(leading_coordinates(dataset.features, rank))
    # Three digits are enough for a picture, and keep the stored result small.
    x, y = np.round(499 * points / abs(points).max()).astype(int).T
    return {"x": x, "y": y, "labels": dataset.labels}


def leading_coordinates(x: Any, rank: int) -> np.ndarray:
    """U Σ of the truncated SVD. Its rows are as far apart as those of the approximation U Σ Vᵀ."""
    x = sparse.csr_array(x, dtype=np.float64)
    num_columns = x.shape[1]
    largest = (max(num_columns - rank, 0), num_columns - 1)
    _, vectors = linalg.eigh((x.T @ x).toarray(), subset_by_index=largest)
    return (x @ vectors[:, ::-1]).astype(np.float32)


def _draw_points(points: Values, axes: "Axes") -> None:
    axes.set_axis_off()
    if is_missing(points.row):
        return
    x, y, labels = points.row["x"], points.row["y"], points.row["labels"]
    axes.scatter(x, y, s=4, c=labels, cmap="tab10", vmin=0, vmax=9, linewidths=0, rasterized=True)
