"""From the plain values of a training config to a model, its task and its split."""

import dataclasses
from typing import Any

import flax.linen as nn
import jraph
import numpy as np

from lidjax.data.catalogue.luo import luo_split
from lidjax.data.dataset import Dataset, Split
from lidjax.data.load import load
from lidjax.data.nodes import why_no_weights
from lidjax.data.options import OPTIONS
from lidjax.data.splits import is_labelled, per_class_split, random_split
from lidjax.errors import InputError, check_choice
from lidjax.models.base import needs_of
from lidjax.models.methods import find_method
from lidjax.runs.config.configuration import Config
from lidjax.runs.train import edge_features
from lidjax.runs.train.preparation import Preparation, prepare_inputs
from lidjax.trainer.task import Task, make_task

_SPLITS = ("random", "per_class", "own", "luo")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that training needs but a split and a key.

    Attributes:
        dataset: The data as it was read, less any edge features that the model cannot use.
        model: The flax module.
        task: The data as the model gets it.
        note: What must be said with every result.
        preparation: How the task was made from the dataset.
    """

    dataset: Dataset
    model: Any
    task: Task
    note: str
    preparation: Preparation = dataclasses.field(default_factory=Preparation)


def model_fields(method: str) -> dict[str, Any]:
    """What a config may set for this method or "package.module:Class", with the defaults."""
    return {"name": method, **find_method(method).defaults()}


def reading_options(data: Config) -> dict[str, Any]:
    """Those of a config's `data` fields that tell `load` how to read the files."""
    return {option.name: data[option.name] for option in OPTIONS if data.get(option.name)}


def without_split_files(data: Config) -> dict[str, Any]:
    """The `data` fields for a trained run, which keeps its split and needs no such files."""
    return {**data, "split_files": "", "split_column": ""} if data.get("split_files") else {**data}


def load_dataset(data: Config, **options: Any) -> Dataset:
    """The labelled dataset that a config's `data` fields describe. `options` go to `load`."""
    dataset = load(
        data["source"] or None,
        features=data["features"] or None,
        labels=data["labels"] or None,
        task=_task_kind(data),
        **reading_options(data),
        **options,
    )
    if dataset.labels is None or not is_labelled(dataset.labels).any():
        raise InputError(f"{dataset.name} has no labels. Give them with --config.data.labels=FILE.")
    return dataset


def build(
    dataset: Dataset, data: Config, model: Config, known: Preparation | None = None
) -> Recipe:
    """Prepares a dataset for a model, and builds that model.

    Args:
        dataset: With labels.
        data: The config's `data` fields.
        model: Its `model` fields. Any but the name may be left at their defaults.
        known: How a trained run prepared its own data, to prepare this data likewise.
    """
    name, num_outputs = model["name"], len(dataset.class_names)
    fields = model_fields(name) | dict(model)
    derived = find_method(name).derived(fields)
    needs = needs_of(build_model(fields, num_outputs))
    if dataset.graph is None and (needs.graph or derived.features or derived.inputs):
        raise InputError(f"{name} needs edges. Give them as data.source, or use mlp or logistic.")

    dataset, edge_notes = edge_features.for_model(dataset, name, needs)
    x, edge_values, inputs, preparation = prepare_inputs(
        dataset, data["scaling"], derived, known or Preparation()
    )
    graph = _weighted_graph(dataset) if needs.weighted else dataset.graph
    if graph is not None and edge_values is not None:
        graph = graph._replace(edges=edge_values)
    scaling = "auto" if data["scaling"] == "auto" and derived.features is None else "none"
    task = make_task(graph, x, dataset.labels, kind=_task_kind(data), scaling=scaling, **inputs)

    notes = [*dataset.notes, *edge_notes]
    if dataset.features is None and needs.features and derived.features is None:
        notes.append(f"{dataset.name} has no features, so this ran on structural features.")
    if dataset.edge_weights is not None and "weighted" in fields and not needs.weighted:
        notes.append("The edges' weights are ignored. Set model.weighted to use them.")
    module = build_model(fields | dict(preparation.model_fields), num_outputs)
    return Recipe(dataset, module, task, " ".join(notes), preparation)


def build_model(model: Config, num_outputs: int) -> nn.Module:
    """The module that a config's `model` fields describe."""
    fields = {name: _hashable(value) for name, value in model.items() if name != "name"}
    return find_method(model["name"]).build(num_outputs, fields)


def split_for(dataset: Dataset, data: Config, seed: int) -> Split:
    """The split that this seed trains on."""
    check_choice("data.split", data["split"], _SPLITS)
    labels: Any = dataset.labels
    given = [name for name in ("split_column", "split_files") if data.get(name)]
    if given and data["split"] not in ("random", "own"):
        raise InputError(
            f"Both data.{given[0]} and data.split={data['split']} give a split. Leave one out."
        )
    if data["split"] == "random" and not given:
        return random_split(labels, seed, train=data["train"], val=data["val"], test=data["test"])
    if data["split"] == "per_class":
        return per_class_split(
            labels, seed, train=data["train_per_class"], val=data["val_per_class"]
        )
    if data["split"] == "luo":
        return luo_split(data["source"], dataset)
    if not dataset.splits:
        raise InputError(
            f"{dataset.name} has no splits of its own here. Name a column of train, val and test "
            "in data.split_column or files of ids in data.split_files, or use data.split=random."
        )
    return dataset.splits[seed % len(dataset.splits)]


def label_inputs(dataset: Dataset, model: Config, split: Split) -> dict[str, Any]:
    """The model's inputs that stand in for these training labels on another graph."""
    measures = find_method(model["name"]).derived(model).from_labels
    if not measures:
        return {}
    labels: Any = dataset.labels
    training_labels = np.where(split.train, labels.T, -1).T
    return {name: measure(dataset.graph, training_labels) for name, measure in measures.items()}


def _task_kind(data: Config) -> str:
    return data.get("task", "classification")


def _weighted_graph(dataset: Dataset) -> jraph.GraphsTuple:
    if dataset.graph is None or dataset.edge_weights is None:
        raise InputError(
            f"model.weighted is set, but {dataset.name} has no edge weights. "
            + (why_no_weights(dataset) or "Name their column in the option weight_column.")
        )
    return dataset.graph._replace(edges=dataset.edge_weights)


def _hashable(value: Any) -> Any:
    """A config holds a tuple as a list, which jit cannot take as part of a static model."""
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
