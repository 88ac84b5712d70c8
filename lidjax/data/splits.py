"""Seeded splits of the labelled nodes. A node labelled -1 is in no part."""

import numpy as np
from jaxtyping import Int

from lidjax.data.dataset import Split
from lidjax.errors import InputError, check_count

_SURE = 30  # Of a class with so many nodes due in a part, chance leaves none once in 10¹³.


def random_split(
    labels: Int[np.ndarray, "nodes"],
    seed: int,
    *,
    train: float = 0.6,
    val: float = 0.2,
    test: float = 0.2,
) -> Split:
    """Uniform at random, in these shares."""
    if min(train, val, test) <= 0 or train + val + test > 1 + 1e-9:
        raise InputError(
            f"The shares of a split must be positive and add up to at most 1, "
            f"but train, val and test are {train}, {val} and {test}."
        )
    nodes = _shuffled(labels, seed)
    ends = np.round(np.cumsum([train, val, test]) * len(nodes)).astype(int)
    classes = np.unique(np.asarray(labels)[nodes], return_inverse=True)[1]
    if any(_lacks_a_class(part, np.bincount(classes)) for part in np.split(classes, ends)[:3]):
        # Labels drawn by NumPy from this very seed mirror the shuffle, as Minesweeper's do at 0.
        nodes = np.random.default_rng([seed, 2]).permutation(nodes)
    return _as_split(len(labels), *np.split(nodes, ends)[:3])


def per_class_split(
    labels: Int[np.ndarray, "nodes"], seed: int, *, train: int = 20, val: int = 30
) -> Split:
    """So many nodes of each class for training and for validation, and the rest for testing.

    A class that is too small fills the parts in that order.
    """
    check_count("The training nodes per class", train)
    check_count("The validation nodes per class", val)
    nodes = _shuffled(labels, seed)
    nodes = nodes[np.argsort(np.asarray(labels)[nodes], kind="stable")]
    classes = np.asarray(labels)[nodes]
    rank = np.arange(len(nodes)) - np.searchsorted(classes, classes)
    part = np.searchsorted([train, train + val], rank, side="right")
    return _as_split(len(labels), *(nodes[part == index] for index in range(3)))


def _shuffled(labels: np.ndarray, seed: int) -> np.ndarray:
    check_count("seed", seed, least=0)
    return np.random.default_rng(seed).permutation(np.flatnonzero(np.asarray(labels) >= 0))


def _lacks_a_class(part: np.ndarray, sizes: np.ndarray) -> bool:
    absent = np.bincount(part, minlength=len(sizes)) == 0
    return bool((sizes[absent] * len(part) >= _SURE * sizes.sum()).any())


def _as_split(num_nodes: int, *parts: np.ndarray) -> Split:
    if not all(map(len, parts)):
        sizes = ", ".join(str(len(part)) for part in parts)
        raise InputError(
            f"The split's train, val and test parts have {sizes} nodes, but each needs one. "
            "Label more nodes, or change the sizes of the parts."
        )
    return Split(*(np.isin(np.arange(num_nodes), part) for part in parts))
