"""From the plain values of a training config to a model, its task and its split."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lidjax import models
from lidjax.data import transforms
from lidjax.data.cache import cached
from lidjax.data.dataset import Dataset, Features, Split
from lidjax.data.load import load
from lidjax.data.splits import per_class_split, random_split
from lidjax.errors import InputError, check_choice
from lidjax.measures.features import feature_smoothness
from lidjax.models.base import Model
from lidjax.training.task import Task, make_task

Fields = Mapping[str, Any]

# Each method's module, and the fields that its name fixes.
METHODS: dict[str, tuple[type[Model], Fields]] = {
    "gcn": (models.GCN, {}),
    "gat": (models.GAT, {}),
    "gcnii": (models.GCNII, {}),
    "splinecnn": (models.SplineCNN, {}),
    "csgnn": (models.CSGNN, {}),
    "sage_gcn": (models.GraphSAGE, {"aggregator": "gcn"}),
    "sage_mean": (models.GraphSAGE, {"aggregator": "mean"}),
    "sage_lstm": (models.GraphSAGE, {"aggregator": "lstm"}),
    "sage_pool": (models.GraphSAGE, {"aggregator": "pool"}),
    "mlp": (models.MLP, {}),
    "logistic": (models.LogisticRegression, {}),
    "label_propagation": (models.LabelPropagation, {}),
    "graphwave": (models.LogisticRegression, {}),
    "struc2vec": (models.LogisticRegression, {}),
}
_EMBEDDINGS: dict[str, Callable[[Any], np.ndarray]] = {
    "graphwave": models.graphwave,
    "struc2vec": models.struc2vec,
}
_SCALINGS: dict[str, Callable[[Features], Features]] = {
    "none": lambda x: x,
    "rows": transforms.rows_summing_to_one,
    "standard": transforms.standardized,
}
_FROM_THE_DATA = ("num_classes", "feature_smoothness")
# CS-GNN's ingredients that are inputs of the module, not fields of it.
_CSGNN_SWITCHES = {"topology": True, "topology_hops": 2, "narrow_context": True}


@dataclasses.dataclass(frozen=True)
class Recipe:
    dataset: Dataset
    model: Model
    task: Task
    note: str  # What must be said with every result.


def model_fields(method: str) -> dict[str, Any]:
    """What a config may set for this method, with the defaults."""
    check_choice("model", method, METHODS)
    module, fixed = METHODS[method]
    hidden = (*_FROM_THE_DATA, *fixed, "name", "parent")
    fields = {f.name: f.default for f in dataclasses.fields(module) if f.name not in hidden}
    return {"name": method, **fields, **(_CSGNN_SWITCHES if method == "csgnn" else {})}


def load_dataset(data: Fields) -> Dataset:
    source, features, labels = (data[part] or None for part in ("source", "features", "labels"))
    dataset = load(source, features=features, labels=labels)
    if dataset.labels is None or not (dataset.labels >= 0).any():
        raise InputError(f"{dataset.name} has no labels. Give them with --config.data.labels=FILE.")
    return dataset


def build(dataset: Dataset, data: Fields, model: Fields) -> Recipe:
    fields = {**model_fields(model["name"]), **model}
    method = fields.pop("name")
    module, fixed = METHODS[method]
    if dataset.graph is None and method not in ("mlp", "logistic"):
        raise InputError(f"{method} needs edges. Give them as data.source, or use mlp or logistic.")
    check_choice("data.scaling", data["scaling"], _SCALINGS)

    notes, inputs = list(dataset.notes), {}
    if method in _EMBEDDINGS:
        x = _embedding(method, _EMBEDDINGS[method], dataset)
    elif dataset.features is None:
        x = transforms.structural_features(dataset.graph)
        if method != "label_propagation":
            notes.append(f"{dataset.name} has no features, so this ran on structural features.")
    else:
        x = _SCALINGS[data["scaling"]](dataset.features)
    if method == "csgnn":
        hops = fields.pop("topology_hops")
        if fields.pop("topology"):
            describe = functools.partial(models.topology_features, hops=hops)
            topology = _embedding(f"topology-{hops}", describe, dataset)
            lengths = np.linalg.norm(topology, axis=1, keepdims=True)
            inputs["topology"] = topology / np.where(lengths > 0, lengths, 1)
        if fields.pop("narrow_context"):
            smoothness = feature_smoothness(dataset.graph, x, convention="published")
            fields["feature_smoothness"] = float(np.nan_to_num(smoothness))
    instance = module(num_classes=len(dataset.class_names), **fields, **fixed)
    task = make_task(dataset.graph, x, dataset.labels, **inputs)
    return Recipe(dataset, instance, task, " ".join(notes))


def split_for(dataset: Dataset, data: Fields, seed: int) -> Split:
    check_choice("data.split", data["split"], ("random", "per_class", "own"))
    labels: Any = dataset.labels
    if data["split"] == "random":
        return random_split(labels, seed, train=data["train"], val=data["val"], test=data["test"])
    if data["split"] == "per_class":
        return per_class_split(
            labels, seed, train=data["train_per_class"], val=data["val_per_class"]
        )
    if not dataset.splits:
        raise InputError(f"{dataset.name} has no splits of its own here. Use data.split=random.")
    return dataset.splits[seed % len(dataset.splits)]


def _embedding(name: str, embed: Callable[[Any], np.ndarray], dataset: Dataset) -> Features:
    adjacency = transforms.simple_adjacency(dataset.graph)
    content = (adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int64))
    return transforms.standardized(cached(f"{name}-v1", content, lambda: embed(dataset.graph)))
