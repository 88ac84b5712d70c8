"""A split that is given apart from the nodes' tables: in files of its own, or as arrays."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool

from lidjax.data import formats
from lidjax.data.arguments import as_path, read_lines
from lidjax.data.arrays import as_host_array
from lidjax.data.dataset import Dataset, Split
from lidjax.data.disk.files import about
from lidjax.data.nodes import Ids, as_text, numbered
from lidjax.data.options import Options
from lidjax.data.part import Request, counted, listed
from lidjax.data.splits import PARTS, as_mask, check_disjoint
from lidjax.errors import InputError

RowOf = Mapping[str, int]  # From a node's id to its row.

_HEADER = r".*ids?|(?:train(?:ing)?|val(?:id|idation)?|dev|test(?:ing)?)(?:nodes|idx|index|set)?"


def with_split_files(dataset: Dataset, options: Options) -> Dataset:
    """Takes the split from three files of ids, or from one table of ids and parts."""
    paths = [Path(str(as_path(name))) for name in options.split_files]
    row_of = _rows_by_id(dataset)
    request = Request("labels", dataclasses.replace(options, no_ids=()), row_of)
    if len(paths) == 1:
        with about(paths[0]):
            splits = _splits_in_table(paths[0], request, row_of)
    else:
        masks = []
        for path in paths:
            with about(path):
                masks.append(_mask_of_ids(_listed_ids(path, request), row_of))
        splits = (Split(*masks),)
    names = ", ".join(path.name for path in paths)
    files = (*dataset.files, *(path.resolve() for path in paths))
    return _with_splits(dataclasses.replace(dataset, files=files), splits, names)


def with_split(dataset: Dataset, given: Any) -> Dataset:
    """Takes the split from Python. Each part is a mask, row numbers, or ids as text."""
    if isinstance(given, Split):
        given = [getattr(given, part) for part in PARTS]
    elif isinstance(given, Mapping):
        given = {"val" if name == "valid" else name: part for name, part in given.items()}  # OGB's.
        given = [given[part] for part in PARTS] if given.keys() == set(PARTS) else []
    if not isinstance(given, list | tuple) or len(given) != len(PARTS):
        raise InputError(
            "split must have the parts train, val and test: as a lidjax.Split, a dict or a tuple. "
            "For files, give split_files."
        )
    masks, notes = [], []
    for name, part in zip(PARTS, map(as_host_array, given), strict=True):
        if part.dtype.kind in "OUT" and part.ndim == 1:
            with about(f"split's {name}"):
                masks.append(_mask_of_ids(as_text(part), _rows_by_id(dataset)))
            continue
        masks.append(as_mask(name, part, dataset.num_nodes))
        if not np.array_equal(dataset.node_ids, numbered(dataset.num_nodes)):
            notes = ["The split was read in the order of `node_ids`. To name ids, give text."]
    dataset = dataclasses.replace(dataset, notes=(*dataset.notes, *notes))
    return _with_splits(dataset, (Split(*masks),), "split")


def _with_splits(dataset: Dataset, splits: Sequence[Split], origin: str) -> Dataset:
    """These take the place of any that the dataset had."""
    with about(origin):
        for split in splits:
            check_disjoint(split, dataset.node_ids)
            if empty := [part for part in PARTS if not getattr(split, part).any()]:
                raise InputError(f"No node is in {' or '.join(empty)}. Give each part some.")
    train, val, test = (int(getattr(splits[0], part).sum()) for part in PARTS)
    reading = f"a split of {train:,} training, {val:,} validation and {test:,} test nodes"
    if num_unused := dataset.num_nodes - train - val - test:
        reading += f"; {counted(num_unused, 'node')} in no part"
    if len(splits) > 1:
        reading += f"; {counted(len(splits) - 1, 'more split')}"
    readings = (*dataset.readings, f"{origin}: {reading}.")
    return dataclasses.replace(dataset, splits=tuple(splits), split_columns=(), readings=readings)


def _splits_in_table(path: Path, request: Request, row_of: RowOf) -> tuple[Split, ...]:
    from lidjax.data.tables.ids import read_unique_ids
    from lidjax.data.tables.splits import find_split_columns, required_splits

    table = formats.read_table_file(path, request)
    id_column = _id_column(table, request, find_split_columns(table, request))
    ids = read_unique_ids(table, id_column, "edges")
    assert ids is not None
    splits = required_splits(table, request, id_column, ids)
    _mask_of_ids(ids, row_of)  # An id in no part must be known too.
    return jax.tree.map(lambda mask: _mask_of_ids(ids[mask], row_of), splits)


def _listed_ids(path: Path, request: Request) -> Ids:
    """From a file with an id on each line, or from the column of ids in a table."""
    import pyarrow as pa

    from lidjax.data.tables import cells, ids, names

    if formats.format_of(path) in (formats.FORMATS["text"], formats.FORMATS["numpy"]):
        lines = [line.rstrip(",;\t") for line in read_lines(path).tolist()]
        if not any(re.search("[,;\t]", line) for line in lines if line not in request.known_ids):
            if lines and lines[0] not in request.known_ids and names.fits(_HEADER, lines[0]):
                lines = lines[1:]
            return ids.to_numpy(cells.as_whole_numbers(pa.array(lines))) if lines else as_text([])
    table = formats.read_table_file(path, request)
    return ids.to_numpy(ids.read_ids(table, _id_column(table, request, [])))


def _id_column(table: Any, request: Request, taken: list[int]) -> int:
    from lidjax.data.tables.ids import find_id_column
    from lidjax.data.tables.names import INDEX_NAMES

    has_row_numbers = bool(table.names) and table.names[0] in INDEX_NAMES
    if has_row_numbers and table.num_columns - len(taken) == 2:  # As pandas saves a series.
        return table.others([0, *taken])[0]
    return find_id_column(table, request, taken) or 0


def _rows_by_id(dataset: Dataset) -> RowOf:
    return {node: row for row, node in enumerate(dataset.node_ids.tolist())}


def _mask_of_ids(ids: Ids, row_of: RowOf) -> Bool[np.ndarray, "nodes"]:
    if unknown := [repr(node) for node in ids.tolist() if node not in row_of]:
        raise InputError(
            f"The data has no node {listed(unknown)}. Write the ids as in the other files, such as "
            f"{next(iter(row_of))!r}, or remove these."
        )
    mask = np.zeros(len(row_of), bool)
    mask[[row_of[node] for node in ids.tolist()]] = True
    return mask
