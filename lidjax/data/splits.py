"""Draws seeded splits of the labelled nodes, and checks the splits that a user gives."""

import itertools
from typing import Any

import numpy as np
from jaxtyping import Bool, Int, Shaped

from lidjax.data.arrays import as_host_array
from lidjax.data.dataset import Split
from lidjax.errors import InputError, check_count

PARTS = ("train", "val", "test")

# If a part should hold this many nodes of a class, chance leaves it none once in 10¹³ draws.
_EXPECTED_NODES_TO_BE_SURE = 30


def random_split(
    labels: Shaped[np.ndarray, "nodes ..."],
    seed: int,
    *,
    train: float = 0.6,
    val: float = 0.2,
    test: float = 0.2,
) -> Split:
    """Divides the labelled nodes uniformly at random.

    Args:
        labels: Classes, with -1 for unknown; real targets, [nodes] or [nodes, targets], with NaN
            for unknown; or [nodes, targets] of 0 and 1, with -1 for unknown. A flat array of
            whole numbers from -1 up counts as classes, even if it is of floats.
        seed: The same seed gives the same split.
        train: The share of the labelled nodes that is for training.
        val: The share for validation.
        test: The share for testing.

    >>> from lidjax.training import random_split
    >>> split = random_split([0, 1] * 5 + [-1], seed=0)
    >>> [int(mask.sum()) for mask in (split.train, split.val, split.test)]
    [6, 2, 2]
    """
    if min(train, val, test) <= 0 or train + val + test > 1 + 1e-9:
        raise InputError(
            f"The shares of a split must be positive and add up to at most 1, "
            f"but train, val and test are {train}, {val} and {test}."
        )
    labels = np.asarray(labels)
    nodes = _shuffle_labelled_nodes(labels, seed)
    ends = np.round(np.cumsum([train, val, test]) * len(nodes)).astype(int)
    if _are_classes(labels):
        classes = np.unique(labels[nodes], return_inverse=True)[1]
        class_sizes = np.bincount(classes)
        if any(_lacks_a_large_class(part, class_sizes) for part in np.split(classes, ends)[:3]):
            # Labels that NumPy drew from this very seed mirror the shuffle, as Minesweeper's do
            # at seed 0. Shuffle again with another stream.
            nodes = np.random.default_rng([seed, 2]).permutation(nodes)
    return _as_split(len(labels), *np.split(nodes, ends)[:3])


def per_class_split(
    labels: Int[np.ndarray, "nodes"], seed: int, *, train: int = 20, val: int = 30
) -> Split:
    """Draws a fixed number of each class for training and validation, and tests on the rest.

    A class that is too small fills the parts in that order.

    Args:
        labels: A class for each node, or -1 where it is unknown.
        seed: The same seed gives the same split.
        train: The number of training nodes in each class.
        val: The number of validation nodes in each class.

    >>> from lidjax.training import per_class_split
    >>> split = per_class_split([0, 1] * 5, seed=0, train=2, val=1)
    >>> [int(mask.sum()) for mask in (split.train, split.val, split.test)]
    [4, 2, 4]
    """
    check_count("The training nodes per class", train)
    check_count("The validation nodes per class", val)
    labels = np.asarray(labels)
    if not _are_classes(labels):
        raise InputError(
            "A split per class needs one class for each node, but these labels are real numbers "
            "or have several columns. Use a random split."
        )
    nodes = _shuffle_labelled_nodes(labels, seed)
    nodes = nodes[np.argsort(labels[nodes], kind="stable")]
    classes = labels[nodes]
    rank_in_class = np.arange(len(nodes)) - np.searchsorted(classes, classes)
    part = np.searchsorted([train, train + val], rank_in_class, side="right")
    return _as_split(len(labels), *(nodes[part == index] for index in range(3)))


def is_labelled(labels: Shaped[np.ndarray, "nodes ..."]) -> Bool[np.ndarray, "nodes"]:
    """Which nodes have a label, for any kind of labels that `random_split` takes."""
    labels = np.asarray(labels)
    are_real_targets = labels.dtype.kind == "f" and not _are_classes(labels)
    known = ~np.isnan(labels) if are_real_targets else labels >= 0
    return np.asarray(known.any(axis=tuple(range(1, labels.ndim))))


def as_mask(name: str, part: Any, num_nodes: int) -> Bool[np.ndarray, "nodes ..."]:
    """A part of a split, which is given as a mask or as the numbers of its nodes."""
    array = np.asarray(as_host_array(part))
    if array.shape[:1] == (num_nodes,) and np.isin(array, (0, 1)).all():
        return array != 0
    rule = f"{name} must hold True or False for each of the {num_nodes:,} nodes, or list some"
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{rule} by number, but is {array.dtype} of shape {array.shape}.")
    if len(unknown := array[(array < 0) | (array >= num_nodes)]):
        raise InputError(f"{rule} by their numbers from 0, but lists {unknown[0]}.")
    return np.isin(np.arange(num_nodes), array)


def check_disjoint(split: Split, ids: Shaped[np.ndarray, "nodes"] | None = None) -> None:
    """Refuses a node that is in two parts, by its id or else by its number."""
    for first, second in itertools.combinations(PARTS, 2):
        shared = np.flatnonzero(np.logical_and(getattr(split, first), getattr(split, second)))
        if len(shared):
            node = shared[0] if ids is None else repr(ids[shared[0]])
            others = f", as are {len(shared) - 1:,} more" if len(shared) > 1 else ""
            raise InputError(
                f"Node {node} is in two parts of the split, {first} and {second}{others}. "
                "Keep each node in at most one."
            )


def _are_classes(labels: np.ndarray) -> bool:
    if labels.ndim != 1 or labels.dtype.kind != "f":
        return labels.ndim == 1
    known = labels[~np.isnan(labels)]
    return bool(np.all((known == np.floor(known)) & (known >= -1)))


def _shuffle_labelled_nodes(labels: np.ndarray, seed: int) -> np.ndarray:
    check_count("seed", seed, least=0)
    return np.random.default_rng(seed).permutation(np.flatnonzero(is_labelled(labels)))


def _lacks_a_large_class(classes: np.ndarray, class_sizes: np.ndarray) -> bool:
    is_absent = np.bincount(classes, minlength=len(class_sizes)) == 0
    expected_times_total = class_sizes[is_absent] * len(classes)
    return bool((expected_times_total >= _EXPECTED_NODES_TO_BE_SURE * class_sizes.sum()).any())


def _as_split(num_nodes: int, *parts: np.ndarray) -> Split:
    if not all(map(len, parts)):
        sizes = ", ".join(str(len(part)) for part in parts)
        raise InputError(
            f"The split's train, val and test parts have {sizes} nodes, but each needs one. "
            "Label more nodes, or change the sizes of the parts."
        )
    return Split(*(np.isin(np.arange(num_nodes), part) for part in parts))
