"""Applies a trained run to its own graph, to a grown one or to a new one."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Shaped

from lidjax.data.dataset import Dataset, Split
from lidjax.data.load import load
from lidjax.errors import InputError
from lidjax.models.base import needs_of
from lidjax.models.methods import find_method
from lidjax.models.needs import Needs
from lidjax.runs.config.configuration import section
from lidjax.runs.predict.saved import SavedRun, jitted_evaluate, locate_data, restore_variables
from lidjax.runs.store.fingerprints import dataset_hashes
from lidjax.runs.train import edge_features, recipe, training_data
from lidjax.runs.train.preparation import Preparation
from lidjax.trainer.checks import check_model
from lidjax.trainer.kinds import KINDS
from lidjax.trainer.settings import Settings
from lidjax.trainer.targets import with_mean
from lidjax.trainer.task import prepared_for


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    """What a trained run says about each node of a dataset, in the order of `node_ids`.

    Attributes:
        node_ids: The dataset's own ids, as text.
        class_names: The name of each class or target, in the order of the columns below.
        predicted: For classification, the name of each node's class. For regression, its value in
            the labels' units, or [nodes, targets] values if there are several. For a multi-label
            task, [nodes, targets] of True and False.
        probabilities: [nodes, classes]. None for regression.
        logits: The model's outputs.
        embeddings: The model's representation: its last hidden layer.
        notes: What was ignored or assumed, and any reason to doubt the result.

    >>> import numpy as np
    >>> from lidjax.training import Prediction
    >>> logits = np.array([[2.0, 0.0], [0.0, 1.0]])
    >>> found = Prediction(
    ...     node_ids=np.array(["ann", "bob"]), class_names=("cat", "dog"),
    ...     predicted=np.array(["cat", "dog"]), probabilities=None, logits=logits, embeddings=logits
    ... )
    >>> found.by_id()
    {'ann': 'cat', 'bob': 'dog'}
    """

    node_ids: Shaped[np.ndarray, "nodes"]
    class_names: tuple[str, ...]
    predicted: Shaped[np.ndarray, "nodes ..."]
    probabilities: Float[np.ndarray, "nodes classes"] | None
    logits: Float[np.ndarray, "nodes classes"]
    embeddings: Float[np.ndarray, "nodes width"]
    notes: tuple[str, ...] = ()

    def by_id(self) -> dict[str, Any]:
        """`predicted` as plain Python values, under each node's id."""
        return dict(zip(self.node_ids.tolist(), self.predicted.tolist(), strict=True))


def _likeliest_classes(logits: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    return np.array(names, np.dtypes.StringDType())[logits.argmax(axis=1)]


def _target_values(logits: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    return logits[:, 0] if len(names) == 1 else logits


def _likely_labels(logits: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    return logits > 0


_PREDICTED_BY_TASK = {
    "classification": _likeliest_classes,
    "regression": _target_values,
    "multilabel": _likely_labels,
}


def predict(saved: SavedRun, dataset: Dataset, variables: Any = None) -> Prediction:
    """The run's prediction for every node, with its stored variables unless others are given."""
    made, split, notes = prepare_as_in_training(saved, dataset)
    if variables is None:
        variables = restore_variables(saved.record, made, split)
    settings = Settings(**section(saved.record.fields, "train"))
    task = dataclasses.replace(made.task, inputs={**made.task.inputs, **saved.label_inputs})
    task = prepared_for(made.model, task)
    check_model(made.model, task)
    output = jitted_evaluate(made.model, variables, task, split, settings)
    output = jax.device_get(with_mean(output, task, variables))
    if not np.isfinite(output.logits).all():
        raise InputError(
            "The model's output is not finite. Check that the features have the units of training."
        )
    class_names, to_probabilities = saved.trained_on.class_names, KINDS[task.kind].probabilities
    return Prediction(
        node_ids=dataset.node_ids,
        class_names=class_names,
        predicted=_PREDICTED_BY_TASK[task.kind](output.logits, class_names),
        probabilities=np.asarray(to_probabilities(output.logits)) if to_probabilities else None,
        logits=output.logits,
        embeddings=output.representation,
        notes=(*saved.notes, *notes),
    )


def prepare_as_in_training(
    saved: SavedRun, dataset: Dataset
) -> tuple[recipe.Recipe, Split, list[str]]:
    """The run's model and task on this dataset, its split over these nodes, and notes.

    The dataset's own labels are never used. A model that reads labels gets those that it was
    trained on, by node id.
    """
    fields, trained_on = saved.record.fields, saved.trained_on
    rows = training_data.training_rows(trained_on, dataset)
    split = training_data.carried_split(saved.split, rows)
    features = None
    notes: list[str] = []
    if _reads_features(saved):
        features, notes = training_data.matched_features(trained_on, dataset)
        if dataset.feature_coding != trained_on.feature_coding and trained_on.feature_coding:
            notes.append(
                "These features were not read with the categories and medians of training. To use "
                "those, give Run.predict the files, not a dataset."
            )
    elif not _needs(saved).features:
        notes = [_note_on_spread_labels(fields["model.name"], dataset, split)]

    if dataset.graph is None and _reads_graph(saved):
        raise InputError(f"The run needs edges, but {dataset.name} has none. Give a graph too.")
    dataset, edge_notes = edge_features.matched(dataset, trained_on.edge_feature_names)
    matched = dataclasses.replace(
        dataset,
        graph=dataset.graph if "edges" in trained_on.hashes else None,
        features=features,
        labels=training_data.carried_labels(trained_on, rows),
        class_names=trained_on.class_names,
    )
    preparation = _preparation_for(saved, dataset, rows)
    made = recipe.build(matched, section(fields, "data"), section(fields, "model"), preparation)
    return made, split, notes + edge_notes


def load_as_in_training(saved: SavedRun, source: Any, features: Any, **options: Any) -> Dataset:
    """Reads new data with the run's reading options. A part that is not given is the run's own.

    Args:
        saved: The run.
        source: As for `load`, or None.
        features: Likewise.
        **options: Reading options of `load`, which take the place of the run's.
    """
    data = section(saved.record.fields, "data")
    inherited = recipe.reading_options(data)
    # New features need not hold labels, and the ids of the old matrix's rows are not theirs.
    of_old_features = {name: inherited.pop(name, None) for name in ("label_column", "ids")}
    for name in ("split_column", "split_files"):  # The run keeps its split.
        inherited.pop(name, None)
    if not saved.trained_on.edge_feature_names:  # Then new edges need none.
        inherited.pop("edge_features", None)
    coding = training_data.coding_for_new_files(saved.trained_on)
    inherited |= {"feature_coding": coding, "task": data["task"]}

    notes = []
    if source is None and _reads_graph(saved):
        source = locate_data(saved.record)["source"]
        notes.append("No graph was given, so the run's own is used.")
    dataset = load(source, features=features, **inherited | options)
    if dataset.features is None and data["features"] and _reads_features(saved):
        located = locate_data(saved.record)
        inherited["ids"] = located["ids"]
        if not data["labels"]:
            inherited["label_column"] = of_old_features["label_column"]
        dataset = load(source, features=located["features"], **inherited | options)
        notes.append(f"No features were given, so the run's own are used: {located['features']}.")
    return dataclasses.replace(dataset, notes=(*dataset.notes, *notes))


def _note_on_spread_labels(method: str, dataset: Dataset, split: Split) -> str:
    """For a model that has nothing to go on but its training labels."""
    if not split.train.any():
        raise InputError(
            f"{method} only spreads the labels of its training nodes, and {dataset.name} has none "
            "of their ids. Give a graph that includes them."
        )
    return (
        f"{method} spreads the labels of its {split.train.sum():,} training nodes in "
        f"{dataset.name}, which it finds by id. Those ids must still mean the same nodes."
    )


def _preparation_for(saved: SavedRun, dataset: Dataset, rows: np.ndarray) -> Preparation:
    """The run's preparation, with its embeddings only if the graph is the one they describe."""
    preparation, hashes = saved.trained_on.preparation, saved.trained_on.hashes
    if not preparation.embeddings:
        return preparation
    new_hashes = dataset_hashes(dataclasses.replace(dataset, features=None, labels=None))
    if all(new_hashes.get(part) == hashes[part] for part in ("nodes", "edges")):
        embeddings = {name: values[rows] for name, values in preparation.embeddings.items()}
        return dataclasses.replace(preparation, embeddings=embeddings)
    if _embedding_as_features(saved):
        raise InputError(
            f"{saved.record.fields['model.name']} embeds one whole graph, and its embeddings of "
            "two graphs cannot be compared. Train it on the new graph."
        )
    return dataclasses.replace(preparation, embeddings={})


def _needs(saved: SavedRun) -> Needs:
    fields = section(saved.record.fields, "model")
    return needs_of(recipe.build_model(fields, len(saved.trained_on.class_names)))


def _embedding_as_features(saved: SavedRun) -> bool:
    fields = section(saved.record.fields, "model")
    return find_method(fields["name"]).derived(fields).features is not None


def _reads_features(saved: SavedRun) -> bool:
    return _needs(saved).features and not _embedding_as_features(saved)


def _reads_graph(saved: SavedRun) -> bool:
    if "edges" not in saved.trained_on.hashes:
        return False
    has_own_features = _reads_features(saved) and saved.trained_on.num_features > 0
    return _needs(saved).hops != 0 or not has_own_features
