"""Reads one argument of `load`, whether it is a name, a path or a Python object."""

import dataclasses
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from lidjax.data import formats
from lidjax.data.arrays import as_host_array
from lidjax.data.catalogue.named import BUILT_IN, canonical, load_named
from lidjax.data.dataset import Dataset
from lidjax.data.disk.files import about, parsing, read_text, suffix
from lidjax.data.formats.numpy_files import read_npy
from lidjax.data.graph import is_networkx
from lidjax.data.nodes import Ids, as_text
from lidjax.data.objects import from_object
from lidjax.data.part import Part, Request, counted
from lidjax.errors import InputError


def read_argument(given: Any, request: Request) -> Part:
    """Reads the source, the features or the labels, and puts its name on all that it says."""
    if request.role == "edges" and _is_name(given):
        given = load_named(given)
    if request.role == "edges" and isinstance(given, Dataset):
        return Part(given, "whole", origin=given.name)

    path = as_path(given)
    origin: str = "graph" if request.role == "edges" else request.role
    name = origin
    if path:
        origin = str(path)
        with about(origin):
            with parsing("a path"):
                name = path.resolve().name if path.exists() else name
            part = formats.read_file(path, request)
    else:
        with about(origin):
            part = _from_frame(given, request) if is_frame(given) else from_object(given, request)

    found = part.dataset
    readings = found.readings
    if (path or readings) and not isinstance(given, Dataset):
        readings = (f"{name}: {'; '.join([_contents(found, request), *readings])}.",)
    dataset = dataclasses.replace(
        found,
        name=f"{name} (own)" if canonical(name) in BUILT_IN else name,
        notes=tuple(f"{name}: {note}" if path else note for note in found.notes),
        readings=readings,
    )
    return dataclasses.replace(part, dataset=dataset, origin=origin)


def as_path(given: Any) -> Path | None:
    """The path that an argument is, or None if it is a Python object."""
    if not isinstance(given, str | os.PathLike):
        return None
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's own raises at an unknown user.)


def is_frame(given: Any) -> bool:
    """Whether it is a pandas table. A series indexed 0, 1, ... counts as an array."""
    if not hasattr(type(given), "iloc"):
        return False
    return given.ndim == 2 or bool(given.index.name) or given.index.tolist() != [*range(len(given))]


def is_table(given: Any) -> bool:
    """Whether an argument has columns that the options can name."""
    if (path := as_path(given)) is None:
        return is_frame(given)
    with about(path):
        return formats.format_of(path).is_table


def has_attributes(source: Any) -> bool:
    """Whether the source's nodes have attributes that the options can name."""
    if (path := as_path(source)) is None or _is_name(source):
        return is_networkx(source)
    with about(path):
        return formats.format_of(path).has_attributes


def read_ids(given: Any) -> Ids:
    """The ids of a matrix's rows, from a list, a .npy file or a file with one on each line."""
    from lidjax.data.tables.names import ID, fits

    path = as_path(given)
    with about(path or "ids"):
        ids = read_lines(path) if path else _as_flat_text(as_host_array(given))
        if path and suffix(path) != ".npy" and len(ids) and fits(ID, ids[0]):
            ids = ids[1:]
        distinct, counts = np.unique(ids, return_counts=True)
        if len(distinct) < len(ids):
            raise InputError(
                f"The id {distinct[counts.argmax()]!r} repeats. Give each row its own."
            )
    return ids


def read_lines(path: Path) -> Ids:
    """The lines of a text file that are not blank, or the items of a .npy file."""
    if suffix(path) == ".npy":
        return _as_flat_text(read_npy(path))
    lines = [line.strip().strip('"') for line in read_text(path).split("\n")]
    return as_text(np.array([line for line in lines if line], object))


def _as_flat_text(values: Any) -> Ids:
    if values.ndim != 1:
        raise InputError(f"The ids have shape {values.shape}. Give a flat list.")
    return as_text(values)


def _is_name(source: Any) -> bool:
    """A built-in name wins over a file or folder called the same, which "./cora" reaches."""
    if not isinstance(source, str) or not re.fullmatch(r"[\w +-]{0,100}", source):
        return False
    return canonical(source) in ("", *BUILT_IN) or not Path(source).exists()


def _from_frame(frame: Any, request: Request) -> Part:
    from lidjax.data import tables

    return tables.read_table(tables.from_frame(frame), request)


def _contents(dataset: Dataset, request: Request) -> str:
    """As in "6 nodes, 7 edges, 2 classes". Only what the request takes from the file is counted."""
    is_source = request.role == "edges"
    counts = [counted(dataset.num_nodes, "node" if is_source else "row")]
    if is_source and dataset.graph is not None:
        counts.append(counted(len(dataset.graph.senders), "stored edge"))
    if dataset.features is not None and request.role != "labels":
        counts.append(counted(dataset.features.shape[1], "feature"))
    if dataset.labels is not None and request.role != "features":
        noun = "class" if dataset.labels.ndim == 1 else "target"
        counts.append(counted(len(dataset.class_names), noun))
    return ", ".join(counts)
