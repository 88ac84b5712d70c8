"""Checks an array of labels, and brings it to the form that its task takes."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Shaped
from scipy import sparse

from lidjax.data.limits import check_size
from lidjax.errors import InputError

_UNKNOWN = frozenset({"", "-1", "-1.0"})
MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "?", "-")  # In any letter case.
PLACEHOLDERS = (*MISSING, "unknown", "unk", "unlabeled", "unlabelled", "missing", "<na>")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_PLUS_ONE = frozenset({"1", "+1", "1.0", "+1.0"})
_SIGNED_NOTE = "The labels are only -1 and 1, so -1 was read as a class, not as unknown."
REGRESSION_HINT = 'To train on a quantity, set the task to regression (task="regression").'


class Labels(NamedTuple):
    """`Dataset.labels`, `Dataset.class_names`, and notes on what was assumed."""

    values: Shaped[np.ndarray, "nodes ..."]
    names: tuple[str, ...]
    notes: tuple[str, ...] = ()


def as_labels(
    values: np.ndarray | sparse.sparray,
    ids: Shaped[np.ndarray, "nodes"],
    names: Sequence[str],
    task: str,
) -> Labels:
    """Classes are numbered from 0 without gaps. Any other task gets a column for each target.

    Args:
        values: One label, or one row, for each node.
        ids: The nodes' ids, for messages.
        names: The names of the numbered classes or of the columns, if the source has any.
        task: One of `TASKS`.
    """
    if task != "classification":
        return _as_targets(values, ids, names, task)
    if values.shape[1:] not in ((), (1,)):
        return _number_classes(_from_one_hot(values, ids), ids, names)
    flat = (values if isinstance(values, np.ndarray) else values.toarray()).ravel()
    if flat.dtype.kind in "biuf":
        return _number_classes(flat, ids, names)
    return _text_classes([_as_text(value) for value in flat.tolist()])


def are_classes(values: np.ndarray | sparse.sparray) -> bool:
    """Whether an array of numbers gives each node at most one class."""
    if values.ndim > 2:
        return False
    if values.shape[1:] not in ((), (1,)):
        return not _not_one_hot(sparse.coo_array(values.astype(float))).any()
    return sparse.issparse(values) or values.dtype.kind != "f" or not _is_fraction(values).any()


def _number_classes(values: np.ndarray, ids: np.ndarray, names: Sequence[str]) -> Labels:
    if (is_fraction := _is_fraction(values)).any():
        node = is_fraction.argmax()
        raise InputError(
            f"Node {ids[node]!r} has the label {values[node]}. "
            f"Labels are classes: give whole numbers or text. {REGRESSION_HINT}"
        )
    is_signed = np.unique(values[values == values]).tolist() == [-1, 1]  # NaN differs from itself.
    is_known = values >= (-1 if is_signed else 0)
    classes, codes = np.unique(values[is_known], return_inverse=True)
    labels = np.full(len(values), -1, np.int64)
    labels[is_known] = codes
    is_named = all(0 <= number < len(names) for number in classes)
    class_names = [names[int(number)] if is_named else str(int(number)) for number in classes]
    return Labels(labels, tuple(class_names), (_SIGNED_NOTE,) if is_signed else ())


def _text_classes(text: list[str]) -> Labels:
    given = set(text) - {""}
    placeholders = sorted(label for label in given if label.lower() in PLACEHOLDERS)
    others = given.difference(placeholders)
    if len(others) > 1 and all(map(_NUMBER.fullmatch, others)):  # Among words, it may be a class.
        given, advice = others, "was read as no label. If it is a class, give it a number."
    else:
        advice = "was read as a class. Leave an unknown label empty."
    notes = [f"{label!r} {advice}" for label in placeholders]
    is_signed = len(given) == 2 and bool(given & _UNKNOWN) and bool(given & _PLUS_ONE)
    if is_signed:
        names = sorted(given, key=float)
    else:
        # Whole numbers come first and in their own order, so that "10" follows "9".
        names = sorted(given - _UNKNOWN, key=lambda s: (len(s) if s.isdigit() else np.inf, s))
    code_of = {name: code for code, name in enumerate(names)}
    labels = np.array([code_of.get(label, -1) for label in text], np.int64)
    return Labels(labels, tuple(names), (*notes, _SIGNED_NOTE) if is_signed else tuple(notes))


def _is_fraction(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return np.zeros(values.shape, bool)
    return np.isposinf(values) | (values > np.floor(values))


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    is_missing = not isinstance(value, str) and str(value) in ("None", "nan", "<NA>")
    return "" if is_missing else str(value)


def _from_one_hot(values: np.ndarray | sparse.sparray, ids: np.ndarray) -> np.ndarray:
    """The column that is set in each row, or NaN if none is."""
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(f"The labels have shape {values.shape}. Give one class for each node.")
    entries = sparse.coo_array(values.astype(float))
    if (is_bad := _not_one_hot(entries)).any():
        raise InputError(
            f"The labels are a matrix, but the row of node {ids[entries.row[is_bad.argmax()]]!r} "
            "is not one-hot. Give one class for each node, or set the task to multilabel or "
            "regression."
        )
    classes = np.full(len(ids), np.nan)
    classes[entries.row] = entries.col
    return classes


def _not_one_hot(entries: sparse.coo_array) -> np.ndarray:
    return (entries.data != 1) | (np.bincount(entries.row)[entries.row] > 1)


def _as_targets(
    values: np.ndarray | sparse.sparray, ids: np.ndarray, names: Sequence[str], task: str
) -> Labels:
    check_size("values", int(np.prod(values.shape)))
    dense = values if isinstance(values, np.ndarray) else values.toarray()
    try:
        targets = dense.astype(np.float64).reshape(len(ids), -1)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The task {task} needs numbers as labels, but these are {values.dtype}. "
            "Give numbers, or set the task to classification."
        ) from error
    if task == "regression":
        is_bad, allowed = np.isinf(targets), "a finite number, or NaN if it is unknown"
    else:
        targets = np.where(np.isnan(targets), -1, targets)
        is_bad, allowed = ~np.isin(targets, (-1, 0, 1)), "0 or 1, or -1 if it is unknown"
    if is_bad.any():
        node, column = np.argwhere(is_bad)[0]
        raise InputError(
            f"Node {ids[node]!r} has the label {targets[node, column]:g}. "
            f"For the task {task}, each label is {allowed}."
        )
    if len(names) != targets.shape[1]:
        names = [str(column) for column in range(targets.shape[1])]
    return Labels(targets if task == "regression" else targets.astype(np.int32), tuple(names))
