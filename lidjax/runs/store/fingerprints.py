"""Hashes that tell whether a run's files, data or code have changed."""

import ast
import hashlib
import inspect
import textwrap

import numpy as np
from jaxtyping import Int
from scipy import sparse

from lidjax.data.dataset import Dataset
from lidjax.data.disk.cache import content_hash
from lidjax.models.methods import import_object
from lidjax.runs.config.configuration import Config, expand_home
from lidjax.runs.store.manifest import FILE_FIELDS, is_file

_ROWS_HASHED_AT_ONCE = 2**14


def job_id(base: Config, setting: Config, seed: int, files: list[str], is_first: bool) -> str:
    """A training job's id. Stored results are found by it, so its formula must never change.

    Args:
        base: The config of the job's model.
        setting: The values of the swept fields. Only those that differ from `base` count.
        seed: The run's seed.
        files: From `file_hashes`.
        is_first: Whether the model is the folder's first. Only the others' names count, so that
            adding one to a folder changes no id.
    """
    changed = sorted((name, value) for name, value in setting.items() if value != base[name])
    added_model = () if is_first else (base["model.name"],)
    return content_hash(changed, seed, files, *added_model)


def file_hashes(fields: Config) -> list[str]:
    """The SHA-256 of each data file that a config names."""
    hashes = []
    for name in FILE_FIELDS:
        if is_file(fields[name]):
            with expand_home(fields[name]).open("rb") as stream:
                hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return hashes


def code_hash(name: str) -> str:
    """Of the class or function "package.module:name", apart from its comments and layout.

    It is empty for a built-in name, and for code without a source file.
    """
    if ":" not in name:
        return ""
    try:
        source = textwrap.dedent(inspect.getsource(import_object(name)))
        return content_hash(ast.unparse(ast.parse(source)))
    except (OSError, TypeError, SyntaxError):
        return ""


def dataset_hashes(dataset: Dataset) -> dict[str, str]:
    """A hash of each part that the dataset has, whatever the order of its rows and columns."""
    by_id = np.argsort(dataset.node_ids)
    hashes = {"nodes": content_hash(dataset.node_ids[by_id])}
    if dataset.graph is not None:
        hashes |= _edge_hashes(dataset, by_id)
    if dataset.features is not None:
        hashes["features"] = _feature_hash(dataset, by_id)
    if dataset.labels is not None:
        hashes["labels"] = content_hash(dataset.class_names, dataset.labels[by_id].astype("f"))
    return hashes


def _edge_hashes(dataset: Dataset, by_id: Int[np.ndarray, "nodes"]) -> dict[str, str]:
    assert dataset.graph is not None
    rank = np.argsort(by_id).astype(np.int64)
    senders, receivers = rank[dataset.graph.senders], rank[dataset.graph.receivers]
    pairs = np.minimum(senders, receivers) * len(rank) + np.maximum(senders, receivers)
    arrows = senders * len(rank) + receivers
    weights = np.ones(len(arrows), "f") if dataset.edge_weights is None else dataset.edge_weights
    order = np.lexsort((weights, arrows))
    hashes = {
        "edges": content_hash(np.unique(pairs[senders != receivers])),
        "edges' directions or weights": content_hash(arrows[order], weights[order]),
    }
    if (features := dataset.edge_features) is not None:
        order = np.lexsort((*features.T, arrows))
        hashes["edges' features"] = content_hash(features[order])
    return hashes


def _feature_hash(dataset: Dataset, by_id: Int[np.ndarray, "nodes"]) -> str:
    assert dataset.features is not None
    names = dataset.feature_names
    hashes = []
    for start in range(0, len(by_id), _ROWS_HASHED_AT_ONCE):
        rows = dataset.features[by_id[start : start + _ROWS_HASHED_AT_ONCE]].astype(np.float32)
        if names:
            rows = rows[:, np.argsort(names, kind="stable")]
        if sparse.issparse(rows):
            stored = sparse.csr_array(rows).sorted_indices()
            places = (stored.indptr.astype(np.int64), stored.indices.astype(np.int64))
            hashes.append(content_hash(*places, stored.data))
        else:
            hashes.append(content_hash(rows))
    return content_hash(sorted(names), hashes)
