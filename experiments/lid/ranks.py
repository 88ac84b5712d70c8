"""Figures 1 and 2: FLID of the features' best approximations of growing rank."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg, sparse

from lidjax.data.dataset import Dataset
from lidjax.errors import InputError
from lidjax.experiments.lid.common import CITATIONS, CONVENTIONS, LID_NAMES, lid_at, nearest
from lidjax.experiments.studies.cells import display_name
from lidjax.experiments.studies.claims import (
    Claim,
    Findings,
    interval_of_correlations,
    rank_correlation,
)
from lidjax.experiments.studies.lab import Lab, Values
from lidjax.experiments.studies.plots import lines
from lidjax.experiments.studies.registry import job
from lidjax.measures.summary import published_features
from lidjax.report.document import Figure
from lidjax.runs.runner import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RANKS = (2, 5, 10, 20, 50, 100, 200)
_DRAWN_RANKS = (5, 10, 50, 200)
_KS = (4, 8)


def study(lab: Lab) -> Findings:
    ranks = lab.subset(_RANKS)
    measured = {name: lab.measure(flid_by_rank, name, ranks=ranks) for name in CITATIONS}
    figures, claims = [], []
    for convention in CONVENTIONS:
        flids = {
            display_name(name): v.get(convention, len(ranks), 2) for name, v in measured.items()
        }
        for column, k in enumerate(_KS):
            caption = f"Figure 2. FLID at k = {k} ({LID_NAMES[convention]})."
            curves = {name: values[:, column] for name, values in flids.items()}
            name, labels = f"ranks-{convention}-{k}", ("Rank", "FLID")
            figures.append(lines(name, caption, ranks, curves, labels=labels, log="x"))
        rhos = [rank_correlation(ranks, curve) for values in flids.values() for curve in values.T]
        statement = f"FLID grows with rank ({convention})"
        quantity = "Spearman's ρ of rank and FLID, over the 6 curves"
        claims.append(Claim(statement, quantity, interval_of_correlations(rhos), above=0.5))
    maps = [
        Figure(
            f"tsne-{rank}",
            f"Figure 1. t-SNE of Cora's features at rank {rank}, coloured by class.",
            functools.partial(_draw, lab.measure(tsne, "cora", rank=rank)),
        )
        for rank in lab.subset(_DRAWN_RANKS)
    ]
    return Findings("LID, Figures 1 and 2: FLID and rank", figures, claims, maps)


@job("lid.ranks:flid_by_rank")
def flid_by_rank(dataset: Dataset, ranks: Sequence[int]) -> Row:
    def curves(x: Any, convention: str) -> list[list[Any]]:
        coordinates = leading_coordinates(x, max(ranks))
        searches = (nearest(coordinates[:, :rank], max(_KS)) for rank in ranks)
        return [[lid_at(distances, k, convention).value for k in _KS] for distances in searches]

    scaled = published_features(dataset.name, dataset.features)
    return {
        "published": curves(scaled, "published"),
        "equation": curves(dataset.features, "equation"),
    }


@job("lid.ranks:tsne")
def tsne(dataset: Dataset, rank: int) -> Row:
    try:
        from sklearn.manifold import TSNE
    except ImportError as error:
        raise InputError('t-SNE needs scikit-learn. Run: pip install ".[papers]"') from error
    places = TSNE(random_state=0).fit_transform(leading_coordinates(dataset.features, rank))
    x, y = np.round(499 * places / abs(places).max()).astype(int).T
    return {"x": x, "y": y, "labels": dataset.labels}


def leading_coordinates(x: Any, rank: int) -> np.ndarray:
    """U Σ of the truncated SVD, whose rows are as far apart as those of U Σ Vᵀ."""
    x = sparse.csr_array(x, dtype=np.float64)
    leading = (max(x.shape[1] - rank, 0), x.shape[1] - 1)
    vectors = linalg.eigh((x.T @ x).toarray(), subset_by_index=leading)[1]
    return (x @ vectors[:, ::-1]).astype(np.float32)


def _draw(points: Values, axes: "Axes") -> None:
    x, y, labels = (points.row.get(name, []) for name in ("x", "y", "labels"))
    axes.scatter(x, y, 4, labels, cmap="tab10", vmin=0, vmax=9, linewidths=0, rasterized=True)
    axes.set_axis_off()
