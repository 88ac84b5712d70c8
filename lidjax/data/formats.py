"""Reads Matrix Market, GraphML and the raw folders of the Open Graph Benchmark."""

import dataclasses
import io
import re
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse

from lidjax.data.dataset import Dataset, Split
from lidjax.data.files import about, checked_size, open_bytes, parsing, read_text
from lidjax.data.limits import check_size
from lidjax.data.nodes import build
from lidjax.data.objects import EDGE_NOTE, from_networkx
from lidjax.errors import InputError


def read_matrix_market(path: Path) -> np.ndarray | sparse.coo_array:
    import scipy.io

    text = read_text(path).strip() + "\n"
    with parsing("Matrix Market"):
        rows, columns, entries, _, _, symmetry = scipy.io.mminfo(io.StringIO(text))
        check_size("nodes", rows)
        check_size("columns", columns)
        if entries > len(text) or (symmetry != "general" and rows != columns):
            raise InputError(
                f"It claims a {symmetry} {rows:,} × {columns:,} matrix of {entries:,} entries, "
                "which it cannot hold. The file is cut off or damaged: save or copy it again."
            )
        # SciPy would stop at a stray character without a word, and read 1,5 as 1.
        if stray := re.search(r"^(?![ \t]*%).*[^\s\d.eE+-].*", text, re.MULTILINE | re.ASCII):
            line = text.count("\n", 0, stray.start()) + 1
            raise InputError(
                f"Line {line} ({stray[0][:60]!r}) is not plain numbers. Write finite numbers, "
                "with decimal points, and spaces between them."
            )
        return scipy.io.mmread(io.StringIO(text), spmatrix=False)


def read_graphml(path: Path) -> Dataset:
    import networkx as nx

    checked_size(path)
    with parsing("GraphML"), open_bytes(path) as stream:
        graph = nx.read_graphml(stream)
    return from_networkx(graph)


def read_ogb(folder: Path) -> Dataset:
    """A node-classification dataset, from its folder or the raw/ in it."""
    raw = folder / "raw" if (folder / "raw").is_dir() else folder
    edges, sizes = _ogb_table(raw, "edge", np.int64), _ogb_table(raw, "num-node-list", np.int64)
    if edges is None or edges.shape[1] != 2:
        raise InputError(
            "A folder must be in the Open Graph Benchmark's raw layout, with two columns in "
            "edge.csv.gz. Otherwise give the path of the file of edges."
        )
    if sizes is not None and sizes.size > 1:
        raise InputError(f"It holds {sizes.size:,} graphs. Give a dataset of one graph.")
    labels = _ogb_table(raw, "node-label", np.float64)
    notes = [EDGE_NOTE] if any(raw.glob("edge-feat.csv*")) else []
    if labels is not None and labels.shape[1] > 1:
        labels, notes = None, [*notes, "The labels were ignored: each node has several."]
    dataset = build(
        graph=edges.T,
        features=_ogb_table(raw, "node-feat", np.float64),
        labels=labels,
        num_nodes=None if sizes is None else int(sizes.item()),
        notes=notes,
    )
    schemes = sorted(path for path in raw.resolve().parent.glob("split/*") if path.is_dir())
    splits = tuple(_ogb_split(scheme, dataset.num_nodes) for scheme in schemes)
    return dataclasses.replace(dataset, splits=splits)


def _ogb_split(folder: Path, num_nodes: int) -> Split:
    masks = []
    for part in ("train", "valid", "test"):
        nodes = _ogb_table(folder, part, np.int64)
        if nodes is None or nodes.min() < 0 or nodes.max() >= num_nodes:
            raise InputError(
                f"{folder / part}.csv.gz must list nodes from 0 to {num_nodes - 1:,}. "
                "Mend it, or remove that split."
            )
        masks.append(np.bincount(nodes.ravel(), minlength=num_nodes) > 0)
    return Split(*masks)


def _ogb_table(folder: Path, name: str, dtype: type) -> np.ndarray | None:
    paths = (folder / f"{name}.csv{ending}" for ending in (".gz", ""))
    if (path := next(filter(Path.exists, paths), None)) is None:
        return None
    with about(path.name), parsing("rows of numbers"), warnings.catch_warnings(action="error"):
        checked_size(path)
        return np.loadtxt(path, dtype, delimiter=",", ndmin=2, encoding="utf-8-sig")
