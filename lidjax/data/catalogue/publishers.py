"""Reads the formats in which the named datasets are published."""

import collections
import json
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from lidjax.data.catalogue.entries import Entry
from lidjax.data.dataset import Dataset, Split
from lidjax.data.disk.files import open_bytes
from lidjax.data.formats.numpy_files import pick, read_arrays, read_npz
from lidjax.data.nodes import as_splits, build
from lidjax.errors import InputError


def read_published(entry: Entry, paths: list[Path]) -> Dataset:
    """The dataset in `entry.files`, whose local copies are `paths`."""
    match entry.layout:
        case "planetoid":
            return _planetoid(*paths)
        case "geom_gcn":
            return _geom_gcn(paths[0], paths[1], entry.features)
        case "airports":
            return _airports(*paths)
        case "bgp" | "bgp_small":
            return _bgp(paths[0], paths[1], labelled_only=entry.layout == "bgp_small")
    if not isinstance(dataset := read_npz(paths[0]), Dataset):
        raise InputError("It holds no graph. Delete it, and load the dataset again.")
    return dataset


def read_splits(entry: Entry, paths: list[Path]) -> tuple[Split, ...]:
    """The splits in `entry.split_files`, whose local copies are `paths`."""
    if entry.layout == "planetoid":
        # The first 20 nodes a class are for training, and the next 500 for validation.
        node, num_train = np.arange(entry.nodes), 20 * entry.classes
        test = np.isin(node, np.loadtxt(paths[0], int))
        val = (num_train <= node) & (node < num_train + 500)
        return as_splits(node < num_train, val, test)
    ending = "mask" if entry.layout == "geom_gcn" else "masks"
    return tuple(
        split
        for arrays in map(read_arrays, paths)
        for split in as_splits(*(pick(arrays, f"{p}_{ending}") for p in ("train", "val", "test")))
    )


class _PlanetoidUnpickler(pickle.Unpickler):
    """Builds arrays, sparse matrices and lists of neighbours, and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        admitted = {
            "__builtin__.list": list,
            "collections.defaultdict": collections.defaultdict,
            # NumPy names the function that rebuilds an array when it is asked to pickle one.
            "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
            "numpy.dtype": np.dtype,
            "numpy.ndarray": np.ndarray,
            "scipy.sparse.csr.csr_matrix": sparse.csr_matrix,
        }
        if f"{module}.{name}" not in admitted:
            raise InputError(
                f"A file asks for {module}.{name}, which no Planetoid file needs. "
                "Delete it, and load the dataset again."
            )
        return admitted[f"{module}.{name}"]


def _unpickle(path: Path) -> Any:
    with open_bytes(path) as stream:
        return _PlanetoidUnpickler(stream, encoding="latin1").load()


def _planetoid(*paths: Path) -> Dataset:
    allx, ally, tx, ty, neighbors = map(_unpickle, paths[:-1])
    nodes = np.concatenate([np.arange(len(ally)), np.loadtxt(paths[-1], int)])
    # CiteSeer skips 15 nodes. They get a zero row and class 0, as in PyTorch Geometric.
    placement = sparse.csr_array((np.ones(len(nodes)), (nodes, np.arange(len(nodes)))))
    return build(
        graph=np.array([(u, v) for u, others in neighbors.items() for v in others]).T,
        features=placement @ sparse.vstack([allx, tx]),
        labels=(placement @ np.vstack([ally, ty])).argmax(axis=1),
    )


def _geom_gcn(edges: Path, nodes: Path, num_features: int) -> Dataset:
    with open_bytes(nodes) as stream:
        header, *lines = stream.read().decode().splitlines()
    rows = sorted((line.split("\t") for line in lines), key=lambda row: int(row[0]))
    features = np.zeros((len(rows), num_features), np.float32)
    for node, (_, listed, _) in enumerate(rows):
        values = np.fromstring(listed, int, sep=",")
        if "feature_amount" in header:  # Actor lists the columns that are set.
            features[node, values] = 1
        else:
            features[node] = values
    return build(
        graph=np.loadtxt(edges, int, skiprows=1).T,
        features=features,
        labels=[int(label) for _, _, label in rows],
    )


def _airports(edges: Path, labels: Path) -> Dataset:
    ids, classes = np.loadtxt(labels, int, skiprows=1).T
    order = ids.argsort()
    ends = order[np.searchsorted(ids, np.loadtxt(edges, int), sorter=order)]
    return build(graph=ends.T, labels=classes, ids=ids)


def _bgp(graph: Path, class_map: Path, labelled_only: bool) -> Dataset:
    """GraphSAGE's JSON layout, where a node marked both `val` and `test` has no label."""
    with open_bytes(graph) as graph_stream, open_bytes(class_map) as class_stream:
        node_link, class_of = json.load(graph_stream), json.load(class_stream)
    labels = np.full(len(node_link["nodes"]), np.nan)
    for node in node_link["nodes"]:
        if not (node["val"] and node["test"]):
            label = class_of[str(node["id"])]  # A class's number, or a one-hot list.
            labels[node["id"]] = np.argmax(label) if isinstance(label, list) else label
    ends = np.array([(link["source"], link["target"]) for link in node_link["links"]])
    kept = labels >= 0 if labelled_only else np.ones(len(labels), bool)
    renumbered = (kept.cumsum() - 1)[ends[kept[ends].all(axis=1)]]
    return build(graph=renumbered.T, labels=labels[kept])
