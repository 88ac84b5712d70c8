"""Loads a dataset by name: from graphs/ in the data folder, or else from its publisher's files."""

import dataclasses
from pathlib import Path

import numpy as np
from scipy import sparse

from lidjax.data.catalogue.download import data_folder, fetch, find
from lidjax.data.catalogue.entries import CATALOGUE, Entry
from lidjax.data.catalogue.publishers import read_published, read_splits
from lidjax.data.dataset import Dataset
from lidjax.data.disk.files import about, parsing
from lidjax.data.formats.numpy_files import read_npy, read_npz
from lidjax.data.graph import as_graph
from lidjax.data.nodes import build
from lidjax.errors import InputError, check_choice

BUILT_IN = ("synthetic", *CATALOGUE)


def load_named(name: str) -> Dataset:
    """A built-in dataset, or one in graphs/. Letter case does not matter, and "-" is "_"."""
    name = canonical(name)
    if name == "synthetic":
        from lidjax.data.synthetic import manifold_graph

        return manifold_graph()
    local, entry = _local_graphs(), CATALOGUE.get(name)
    check_choice("dataset", name, dict.fromkeys([*BUILT_IN, *local]))
    dataset = _read_local(local[name], entry) if name in local else _read_raw(CATALOGUE[name])
    if name in ("bgp", "bgp_small") and dataset.features is None:
        dataset = _with_bgp_features(dataset, name)
    return dataclasses.replace(dataset, name=name, readings=())


def canonical(name: str) -> str:
    """A dataset's name as the catalogue spells it."""
    return name.lower().replace("-", "_")


def _local_graphs() -> dict[str, Path]:
    # In reverse order, x.npz comes after x_structure.npz, and so takes its place.
    paths = sorted((data_folder() / "graphs").glob("*.npz"), reverse=True)
    return {canonical(path.stem).removesuffix("_structure"): path for path in paths}


def _read_local(path: Path, entry: Entry | None) -> Dataset:
    """Takes the publisher's splits too if their files are there, but never downloads them."""
    with about(path):
        if not isinstance(dataset := read_npz(path), Dataset):
            raise InputError("It holds no graph. Save it in the gnn-benchmark layout.")
    dataset = dataclasses.replace(dataset, files=(path.resolve(),))
    if entry is None or entry.nodes != dataset.num_nodes:
        return dataset
    found = list(filter(None, map(find, entry.split_files)))
    if not found or len(found) < len(entry.split_files):
        return dataset
    with about(found[0].parent), parsing("the published splits"):
        splits = read_splits(entry, found)
    files = (*dataset.files, *(file.resolve() for file in found))
    return dataclasses.replace(dataset, splits=splits, files=files)


def _read_raw(entry: Entry) -> Dataset:
    """Gives the form of the files in graphs/: sorted edges, each once, and sparse features."""
    files = list(dict.fromkeys(entry.files + entry.split_files))
    path_of = dict(zip(files, fetch(files), strict=True))
    paths = [path_of[file] for file in entry.files]
    with about(", ".join(map(str, paths))), parsing("the published dataset"):
        dataset = read_published(entry, paths)
        splits = read_splits(entry, [path_of[file] for file in entry.split_files])
        assert dataset.graph is not None
        ends = dataset.graph.senders, dataset.graph.receivers
        adjacency = sparse.csr_array((np.ones(len(ends[0])), ends), (dataset.num_nodes,) * 2)
        _check_counts(dataset, adjacency, entry)
    features = None if dataset.features is None else sparse.csr_array(dataset.features, dtype="f4")
    return dataclasses.replace(
        dataset,
        graph=as_graph(adjacency),
        edge_weights=None,
        features=features,
        splits=splits,
        files=tuple(path.resolve() for path in path_of.values()),
    )


def _check_counts(dataset: Dataset, adjacency: sparse.csr_array, entry: Entry) -> None:
    counts = {
        "nodes": dataset.num_nodes,
        "edges": sparse.triu(adjacency + adjacency.T, k=1).nnz,
        "classes": len(dataset.class_names),
    }
    if dataset.features is not None:
        counts["features"] = dataset.features.shape[1]
    for what, count in counts.items():
        if count != getattr(entry, what):
            raise InputError(
                f"Found {count:,} {what}, where the published dataset has "
                f"{getattr(entry, what):,}. Delete this copy, and load the dataset again."
            )


def _with_bgp_features(dataset: Dataset, name: str) -> Dataset:
    path, entry = data_folder() / "raw" / "bgp" / "as-feats.npy", CATALOGUE[name]
    if not path.is_file():
        note = (
            f"BGP's {entry.features} features are missing, so results use its structure alone. "
            f"Get as-feats.npy from {entry.files[0].url}, and put it in raw/bgp in the data folder."
        )
        return dataclasses.replace(dataset, notes=(*dataset.notes, note))
    if name == "bgp_small":  # The labelled nodes of the whole graph, in the same order.
        whole = load_named("bgp")
        assert whole.features is not None and whole.labels is not None
        return dataclasses.replace(dataset, features=whole.features[whole.labels >= 0])
    with about(path):
        features = build(features=read_npy(path), num_nodes=dataset.num_nodes).features
    return dataclasses.replace(dataset, features=features, files=(*dataset.files, path.resolve()))
