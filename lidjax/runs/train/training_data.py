"""What a run keeps of its training data, and how other data is brought into line with that.

The edges and the features are not copied. The rest is, so that a run can predict without them.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, Shaped
from scipy import sparse

from lidjax.data.coding import category_key
from lidjax.data.dataset import Dataset, Features, Split
from lidjax.errors import InputError
from lidjax.runs.config.configuration import section
from lidjax.runs.store.fingerprints import dataset_hashes
from lidjax.runs.store.workfolder import WorkFolder, read_inputs, write_inputs
from lidjax.runs.train import edge_features
from lidjax.runs.train.preparation import Preparation

_MAX_NAMES_SHOWN = 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingData:
    """A run's record of its dataset.

    Attributes:
        node_ids: In the order of the labels, the embeddings and the splits.
        labels: As they were in training.
        class_names: The meaning of the model's outputs.
        num_features: The number of columns, which is 0 if there were no features.
        feature_names: Empty if the source named none.
        edge_feature_names: An item for each edge feature that the model got.
        feature_coding: The categories and medians by which the features' table was read.
        hashes: From `dataset_hashes`.
        preparation: The scaling, and what the model had computed from the data.
    """

    node_ids: Shaped[np.ndarray, "nodes"]
    labels: Shaped[np.ndarray, "nodes ..."]
    class_names: tuple[str, ...]
    num_features: int
    feature_names: tuple[str, ...]
    edge_feature_names: tuple[str, ...]
    feature_coding: Mapping[str, Any]
    hashes: Mapping[str, str]
    preparation: Preparation


def describe(dataset: Dataset, preparation: Preparation) -> TrainingData:
    """The record of a labelled dataset."""
    assert dataset.labels is not None
    return TrainingData(
        node_ids=dataset.node_ids,
        labels=dataset.labels,
        class_names=dataset.class_names,
        num_features=0 if dataset.features is None else dataset.features.shape[1],
        feature_names=dataset.feature_names,
        edge_feature_names=edge_features.column_names(dataset),
        feature_coding=dataset.feature_coding,
        hashes=dataset_hashes(dataset),
        preparation=preparation,
    )


def write_data(folder: WorkFolder, data: TrainingData) -> str:
    """Stores the record, and returns the checksum by which it is read again."""
    description = {
        "node_ids": data.node_ids.tolist(),
        "class_names": data.class_names,
        "num_features": data.num_features,
        "feature_names": data.feature_names,
        "edge_feature_names": data.edge_feature_names,
        "feature_coding": data.feature_coding,
        "hashes": data.hashes,
        "model_fields": data.preparation.model_fields,
    }
    arrays = {
        "description": np.frombuffer(json.dumps(description).encode(), np.uint8),
        "labels": data.labels,
        **{f"scales.{name}": scale for name, scale in data.preparation.scales.items()},
        **{f"embeddings.{name}": rows for name, rows in data.preparation.embeddings.items()},
    }
    return write_inputs(folder, arrays)


def read_data(folder: WorkFolder, checksum: str) -> TrainingData:
    arrays = read_inputs(folder, checksum)
    description = json.loads(arrays["description"].tobytes())
    return TrainingData(
        node_ids=np.array(description["node_ids"], np.dtypes.StringDType()),
        labels=arrays["labels"],
        class_names=tuple(description["class_names"]),
        num_features=description["num_features"],
        feature_names=tuple(description["feature_names"]),
        edge_feature_names=tuple(description.get("edge_feature_names", ())),
        feature_coding=description["feature_coding"],
        hashes=description["hashes"],
        preparation=Preparation(
            section(arrays, "scales"), section(arrays, "embeddings"), description["model_fields"]
        ),
    )


def write_split(folder: WorkFolder, split: Split, label_inputs: Mapping[str, Any]) -> str:
    """Stores a split, with what the model measured on its training labels."""
    arrays = {f"split.{part}": mask for part, mask in dataclasses.asdict(split).items()}
    arrays |= {f"label_inputs.{keyword}": value for keyword, value in label_inputs.items()}
    return write_inputs(folder, arrays)


def read_split(folder: WorkFolder, checksum: str) -> tuple[Split, dict[str, Any]]:
    arrays = read_inputs(folder, checksum)
    return Split(**section(arrays, "split")), section(arrays, "label_inputs")


def changed_parts(trained_on: TrainingData, dataset: Dataset) -> list[str]:
    """Which of the nodes, edges, features and labels differ from those of training."""
    before, now = trained_on.hashes, dataset_hashes(dataset)
    changed = [part for part in {**before, **now} if before.get(part) != now.get(part)]
    if "nodes" in changed:
        return ["nodes"]  # The other parts are then bound to differ.
    if "edges" in changed:
        return [part for part in changed if not part.startswith("edges'")]
    return changed


def training_rows(trained_on: TrainingData, dataset: Dataset) -> Int[np.ndarray, "nodes"]:
    """For each node of `dataset`, its row in the training data, or -1 if it is new."""
    row_of = {node: row for row, node in enumerate(trained_on.node_ids.tolist())}
    return np.array([row_of.get(node, -1) for node in dataset.node_ids.tolist()], np.int64)


def carried_labels(trained_on: TrainingData, rows: Int[np.ndarray, "nodes"]) -> np.ndarray:
    """The labels of training at these rows. Those of new nodes are unknown."""
    labels = trained_on.labels[rows]
    labels[rows < 0] = np.nan if labels.dtype.kind == "f" else -1
    return labels


def carried_split(split: Split, rows: Int[np.ndarray, "nodes"]) -> Split:
    """The split of training at these rows. New nodes are in no part."""
    return jax.tree.map(lambda mask: mask[rows] & (rows >= 0), split)


def coding_for_new_files(trained_on: TrainingData) -> dict[str, Any]:
    """The `feature_coding` with which `load` reads only the columns of training, and alike."""
    return {**trained_on.feature_coding, "names": trained_on.feature_names}


def matched_features(
    trained_on: TrainingData, dataset: Dataset
) -> tuple[Features | None, list[str]]:
    """The dataset's features with the columns of training, in their order, and notes on that."""
    x, wanted, given = dataset.features, trained_on.feature_names, dataset.feature_names
    if not trained_on.num_features:
        return None, [] if x is None else [
            "The run was trained without features, and ignores them."
        ]
    if x is None:
        raise InputError(
            f"The run was trained on {trained_on.num_features:,} features, but {dataset.name} has "
            "none. Give them with --features."
        )
    if wanted and given and wanted != given:
        return _columns_by_name(x, given, wanted)
    if x.shape[1] != trained_on.num_features:
        names = f" ({_listed(wanted)})" if wanted else ""
        raise InputError(
            f"The run was trained on {trained_on.num_features:,} features{names}, but "
            f"{dataset.name} has {x.shape[1]:,}. Give the same columns."
        )
    if wanted and not given:
        return x, [f"The features have no names, so they are taken to be {_listed(wanted)}."]
    if given and not wanted:
        return x, ["The run's features had no names, so these must be in the same order."]
    return x, []


def _columns_by_name(
    x: Features, given: tuple[str, ...], wanted: tuple[str, ...]
) -> tuple[Features, list[str]]:
    if len(set(given)) < len(given) or len(set(wanted)) < len(wanted):
        raise InputError(
            "Two features have the same name, so they cannot be matched by name. Give the columns "
            "of training, in the same order."
        )
    # A one-hot column is named "column=category". It is all zeros if no node has that category.
    categorical = {name.partition("=")[0] for name in given if "=" in name}
    place_of = {name: place for place, name in enumerate(given)}
    spelling_of = {_feature_key(name): name for name in given}
    wanted = tuple(
        name if name in place_of else spelling_of.get(_feature_key(name), name) for name in wanted
    )
    absent = [name for name in wanted if name not in place_of]
    if missing := [name for name in absent if name.partition("=")[0] not in categorical]:
        raise InputError(
            f"The run was trained on columns that these features lack: {_listed(missing)}. "
            "Add them. Their order does not matter."
        )
    if absent:
        x = sparse.hstack([sparse.csr_array(x), sparse.csr_array((x.shape[0], 1))], format="csr")
    matched = x[:, [place_of.get(name, len(given)) for name in wanted]]

    if extra := sorted(set(given) - set(wanted)):
        return matched, [
            f"The run was not trained on these columns, and ignores them: {_listed(extra)}."
        ]
    return matched, []


def _feature_key(name: str) -> tuple[str, str]:
    """The same for "zone=1" and "zone=1.0"."""
    column, _, category = name.partition("=")
    return column, category_key(category)


def _listed(names: Any) -> str:
    shown = ", ".join(map(repr, names[:_MAX_NAMES_SHOWN]))
    more = len(names) - _MAX_NAMES_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown
