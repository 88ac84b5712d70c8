"""Finds the features that give the labels away, with which any model would score too well."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Shaped

from lidjax.data.dataset import Dataset
from lidjax.data.part import listed
from lidjax.data.splits import is_labelled

_SAMPLE = 256  # Nodes on which every column is tried. The few that pass are then tried on all.
_LEAST_CORRELATION = 0.9999  # A target in other units, or rounded, has at least this.


class Leaks(NamedTuple):
    """The columns that are the labels under their own name, and notes on them and on doubts."""

    copies: list[str]
    notes: list[str]


def find_leaks(dataset: Dataset, label_names: Sequence[str]) -> Leaks:
    """A feature is a copy of the labels if both its name and its values say so."""
    columns = [_column_of(dataset, name) for name in dataset.feature_names]
    telling = {columns[j] if columns else str(j + 1) for j in _telling_features(dataset)}
    folded = {name.casefold() for name in label_names or ("label", "class", "target")}
    namesakes = {column for column in columns if column.casefold() in folded}
    copies = telling & namesakes if set(columns) - namesakes else set()

    remedy = "give --ignore-columns" if columns else "remove it"
    advice = f"If one is the target, {remedy}, or every score will be too good."
    findings = (
        (
            "Ignored as features, for holding the labels",
            copies,
            "--feature-columns overrides that.",
        ),
        ("These features give the labels away", telling - copies, advice),
        (
            "These features are named as the target",
            namesakes - telling if label_names else (),
            advice,
        ),
    )
    notes = [
        f"{finding}: {listed([repr(name) for name in sorted(names)])}. {rest}"
        for finding, names, rest in findings
        if names
    ]
    return Leaks(sorted(copies), notes)


def _column_of(dataset: Dataset, feature: str) -> str:
    """The column that a feature comes from: "town" for the one-hot feature "town=Oslo"."""
    coded = dataset.feature_coding.get("categories", {})
    return next((column for column in coded if feature.startswith(f"{column}=")), feature)


def _telling_features(dataset: Dataset) -> list[int]:
    """The columns of dense features that only repeat the labels, where those are known."""
    x, labels = dataset.features, dataset.labels
    if not isinstance(x, np.ndarray) or labels is None:
        return []
    if labels.ndim == 1:
        return _columns_that_pass(x, labels, np.flatnonzero(is_labelled(labels)))
    is_known = ~np.isnan(labels) if labels.dtype.kind == "f" else labels >= 0
    found = set()
    for target, known in zip(labels.T, is_known.T, strict=True):
        found.update(_columns_that_pass(x, target.astype(float), np.flatnonzero(known)))
    return sorted(found)


def _columns_that_pass(x: np.ndarray, target: np.ndarray, nodes: np.ndarray) -> list[int]:
    is_class = target.dtype.kind != "f"
    _, firsts = np.unique(target[nodes], return_index=True)
    if len(firsts) < 2 or len(nodes) < (len(firsts) + 2 if is_class else 4):
        return []  # Any column would pass.
    tells = _follows_the_class if is_class else _follows_the_target
    # With the extremes in it, the sample has at least two values of the target.
    sample = np.union1d(nodes[:: 1 + len(nodes) // _SAMPLE], nodes[firsts[[0, -1]]])
    columns = np.flatnonzero(tells(x[sample], target[sample]))
    return [int(j) for j in columns if tells(x[nodes, j][:, None], target[nodes])[0]]


def _follows_the_class(
    x: Float[np.ndarray, "nodes columns"], classes: Shaped[np.ndarray, "nodes"]
) -> Bool[np.ndarray, "columns"]:
    """Which columns have one value in each class, and not the same in all."""
    _, firsts, codes = np.unique(classes, return_index=True, return_inverse=True)
    return np.asarray((x == x[firsts[codes]]).all(axis=0) & (x != x[0]).any(axis=0))


def _follows_the_target(
    x: Float[np.ndarray, "nodes columns"], target: Float[np.ndarray, "nodes"]
) -> Bool[np.ndarray, "columns"]:
    centred, centred_target = x - x.mean(axis=0, dtype=float), target - target.mean()
    lengths = np.linalg.norm(centred, axis=0) * np.linalg.norm(centred_target)
    return np.asarray(np.abs(centred_target @ centred) > _LEAST_CORRELATION * lengths)
