"""The raw folders of the Open Graph Benchmark, for datasets of one graph."""

import dataclasses
import re
import warnings
from pathlib import Path

import numpy as np

from lidjax.data.dataset import Dataset, Split
from lidjax.data.disk.files import about, checked_size, parsing
from lidjax.data.limits import check_claimed_nodes
from lidjax.data.nodes import build
from lidjax.data.objects import EDGE_NOTE, labels_for_task
from lidjax.data.part import Request
from lidjax.errors import InputError

# These list each edge once, and OGB's own reader adds its reverse. No file says so.
_WITH_REVERSE_EDGES = ("proteins", "products", "ppa", "ppassoc", "collab", "ddi")


def read(folder: Path, request: Request) -> Dataset:
    """Takes the dataset's folder, or the raw/ in it."""
    raw = (folder / "raw" if (folder / "raw").is_dir() else folder).resolve()
    edges, sizes = _read_csv(raw, "edge", np.int64), _read_csv(raw, "num-node-list", np.int64)
    if edges is None or edges.shape[1] != 2:
        raise InputError(
            "The Open Graph Benchmark's raw layout has two columns in edge.csv.gz. "
            "If this is no such folder, give the path of the file of edges."
        )
    if sizes is not None and sizes.size > 1:
        raise InputError(f"It holds {sizes.size:,} graphs. Give a dataset of one graph.")
    num_nodes = None if sizes is None else int(sizes.item())
    features = _read_csv(raw, "node-feat", np.float64)
    if features is None:
        check_claimed_nodes(num_nodes or max(int(edges.max()), 0) + 1, edges.size)

    labels, notes = labels_for_task(_read_labels(raw), request.options.task)
    if any(raw.glob("edge-feat.csv*")):
        notes.append(EDGE_NOTE)
    name = re.sub("^ogb[nl][-_]|[-_](pyg|dgl)$", "", raw.parent.name.lower())
    has_reverse_edges = name in _WITH_REVERSE_EDGES
    if has_reverse_edges:
        edges = np.stack([edges, edges[:, ::-1]], axis=1).reshape(-1, 2)
    dataset = build(
        graph=edges.T,
        features=features,
        labels=labels,
        task=request.options.task,
        num_nodes=num_nodes,
        notes=notes,
        reading="each edge followed by its reverse, as in OGB's reader"
        if has_reverse_edges
        else "",
    )
    schemes = sorted(path for path in raw.parent.glob("split/*") if path.is_dir())
    splits = tuple(
        _read_split(scheme, dataset.num_nodes) for scheme in schemes if any(scheme.glob("*.csv*"))
    )
    return dataclasses.replace(dataset, splits=splits)


def _read_split(folder: Path, num_nodes: int) -> Split:
    masks = []
    for part in ("train", "valid", "test"):
        nodes = _read_csv(folder, part, np.int64)
        if nodes is None or nodes.min() < 0 or nodes.max() >= num_nodes:
            raise InputError(
                f"{folder / part}.csv.gz must list nodes from 0 to {num_nodes - 1:,}. "
                "Correct it, or remove that split."
            )
        masks.append(np.bincount(nodes.ravel(), minlength=num_nodes) > 0)
    return Split(*masks)


def _find(folder: Path, name: str) -> Path | None:
    paths = (folder / f"{name}.csv{ending}" for ending in (".gz", ""))
    return next(filter(Path.exists, paths), None)


def _read_csv(folder: Path, name: str, dtype: type) -> np.ndarray | None:
    if (path := _find(folder, name)) is None:
        return None
    with about(path.name), parsing("rows of numbers"), warnings.catch_warnings(action="error"):
        checked_size(path)
        return np.loadtxt(path, dtype, delimiter=",", ndmin=2, encoding="utf-8-sig")


def _read_labels(folder: Path) -> np.ndarray | None:
    """An empty cell or line is a missing label, and becomes NaN."""
    import pandas as pd

    if (path := _find(folder, "node-label")) is None:
        return None
    with about(path.name), parsing("rows of numbers"):
        checked_size(path)
        return pd.read_csv(path, header=None, dtype=float, skip_blank_lines=False).to_numpy()
