"""What a trained run stored: its record, its parameters, and where its data is."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax

from lidjax.data.catalogue.named import BUILT_IN, canonical
from lidjax.data.dataset import Dataset, Split
from lidjax.data.options import OPTIONS
from lidjax.errors import InputError
from lidjax.runs.config import sweep
from lidjax.runs.config.configuration import Config, expand_home, section
from lidjax.runs.config.model_lists import by_model, model_names
from lidjax.runs.jobs import Row
from lidjax.runs.store import checkpoints, migrations
from lidjax.runs.store.fingerprints import file_hashes, job_id
from lidjax.runs.store.manifest import FILE_FIELDS, split_files
from lidjax.runs.store.workfolder import DamagedFileError, WorkFolder, read_record
from lidjax.runs.train import recipe, training_data
from lidjax.runs.train.training_data import TrainingData
from lidjax.trainer.batches import evaluate
from lidjax.trainer.step import init

_PATH_FIELDS = (*FILE_FIELDS, "data.ids")
READING_FIELDS = tuple(f"data.{option.name}" for option in OPTIONS)

jitted_evaluate = jax.jit(evaluate, static_argnums=0)


@dataclasses.dataclass(frozen=True)
class Record:
    """One finished training job of a work folder.

    Attributes:
        folder: The work folder.
        manifest: Its config.json.
        id: The job's id.
        fields: The job's `data`, `model` and `train` fields, and its seed.
        row: Its results, and where its parameters and inputs are.
    """

    folder: WorkFolder
    manifest: Config
    id: str
    fields: Config
    row: Row

    @property
    def config(self) -> Config:
        """The folder's config for this job's model."""
        return by_model(self.manifest["config"])[self.fields["model.name"]]

    @property
    def setting(self) -> dict[str, Any]:
        """The values of the swept fields."""
        return {name: self.fields[name] for name in sweep.swept_fields(self.config)}


@dataclasses.dataclass(frozen=True)
class SavedRun:
    """A run with all that it needs to predict, but for the graph and the features.

    Attributes:
        record: Its job.
        trained_on: What it kept of its data.
        split: Over the nodes of `trained_on`.
        label_inputs: What the model measured on its training labels, such as CS-GNN's λ_l.
        notes: Reasons to doubt its predictions.
    """

    record: Record
    trained_on: TrainingData
    split: Split
    label_inputs: Mapping[str, Any]
    notes: tuple[str, ...]


def restore_variables(record: Record, made: recipe.Recipe, split: Split) -> Any:
    """The run's flax variables, checked against the shapes that `made` needs."""
    like = jax.eval_shape(lambda: init(made.model, made.task, split, jax.random.key(0)).variables)
    group_id, index = record.row["parameters"]
    misfit = InputError(
        f"The stored parameters do not fit {record.fields['model.name']}. Either its code has "
        "changed since training, or it has parameters for each node and this graph has other nodes."
    )
    try:
        of_group = checkpoints.restore(record.folder.parameters(group_id), like)
    except DamagedFileError as error:
        raise with_remedy(error, record) from error
    except KeyError as error:
        raise misfit from error
    variables = jax.tree.map(lambda leaf: leaf[index], of_group)
    shapes = [[leaf.shape for leaf in jax.tree.leaves(tree)] for tree in (variables, like)]
    if shapes[0] != shapes[1]:
        raise misfit
    return variables


def locate_data(record: Record) -> dict[str, Any]:
    """The run's `data` fields, with paths that hold from any directory.

    Of the places where all of its files exist, one where they are unchanged comes first.
    """
    found = list(_places_of_data(record))
    if not found:
        paths = ", ".join(_paths_in(record.fields).values())
        raise InputError(
            f"Cannot find the run's training data ({paths}). Go to the folder that holds it, or "
            "give the data to predict on."
        )
    unchanged = (fields for fields in found if has_same_files(record, fields))
    return section(next(unchanged, found[0]), "data")


def load_training_data(saved: SavedRun) -> tuple[Dataset, list[str]]:
    """The run's dataset as it is now, and a note if it has changed."""
    coding = training_data.coding_for_new_files(saved.trained_on)
    data = recipe.without_split_files(locate_data(saved.record))
    if not saved.trained_on.edge_feature_names:
        data["edge_features"] = ""
    dataset = recipe.load_dataset(data, feature_coding=coding)
    changed = training_data.changed_parts(saved.trained_on, dataset)
    if not changed:
        return dataset, []
    return dataset, [
        f"The data has changed since this run was trained, in its {' and its '.join(changed)}. "
        "The run keeps the split, the labels and the scaling that it was trained with."
    ]


def training_files(record: Record) -> set[str]:
    """Every file that may be part of the run's training data."""
    files = {path for fields in _places_of_data(record) for path in _paths_in(fields).values()}
    of_split = itertools.product(_launch_folders(record), split_files(record.fields))
    return files | {str(start / expand_home(path)) for start, path in of_split}


def read_manifest(workdir: str | os.PathLike[str]) -> dict[str, Any]:
    path = WorkFolder(expand_home(workdir)).manifest
    if not path.is_file():
        raise InputError(f"{workdir} is not a work folder: it has no {path.name}.")
    return read_record(path)


def records_in(folder: WorkFolder, manifest: Config) -> list[Record]:
    jobs = {name: folder.finished(name) for name in manifest["jobs"]}
    return [
        Record(folder, manifest, name, job["spec"], row)
        for name, job in jobs.items()
        if job is not None
        for row in job["rows"]
    ]


def with_defaults(record: Record) -> Record:
    """Adds the fields that did not exist yet when the run was trained."""
    try:
        defaults = migrations.older_defaults(record.fields["model.name"])
    except InputError as error:
        # A work folder may come from anyone, so it never decides where code is imported from.
        launched_from = record.manifest.get("launched_from", [])
        folders = [path for path in launched_from if Path(path).is_absolute()]
        hint = f" The run was launched from {folders[0]}." if folders else ""
        raise InputError(
            f"{error}{hint} Go to the module's folder, or add that to PYTHONPATH."
        ) from error
    config = record.manifest["config"]
    reading = {name: config[name] for name in READING_FIELDS if name in config}
    return dataclasses.replace(record, fields=defaults | reading | dict(record.fields))


def _launch_folders(record: Record) -> list[Path]:
    """Where the run's relative paths may start."""
    workdir = record.folder.path.resolve()
    launched_from = [workdir / path for path in record.manifest.get("launched_from", [])]
    # Format 1 did not record where it was launched, but that is most often above the work folder.
    return [*launched_from, Path.cwd(), workdir, *workdir.parents]


def _places_of_data(record: Record) -> Iterator[Config]:
    """The run's fields, once for each place where all of its files exist."""
    latest_launch = {**record.fields, **record.config, **record.setting}
    for fields, start in itertools.product((record.fields, latest_launch), _launch_folders(record)):
        paths = {name: start / expand_home(path) for name, path in _paths_in(fields).items()}
        if all(map(os.path.exists, paths.values())):
            yield {**record.fields, **{name: str(path.resolve()) for name, path in paths.items()}}


def _paths_in(fields: Config) -> dict[str, str]:
    paths = {name: fields[name] for name in _PATH_FIELDS if fields.get(name)}
    if canonical(fields["data.source"]) in BUILT_IN:
        del paths["data.source"]
    return paths


def has_same_files(record: Record, fields: Config) -> bool:
    """A job's id holds the hashes of its files."""
    is_first = (
        model_names(record.manifest["config"]["model.name"])[0] == record.config["model.name"]
    )
    seed, files = record.fields["seed"], file_hashes(fields)
    return job_id(record.config, record.setting, seed, files, is_first) == record.id


def with_remedy(error: DamagedFileError, record: Record) -> InputError:
    return InputError(
        f"{error} Restore it from a copy. Or remove {record.folder.result(record.id)} and repeat "
        "the `lidjax run` command, which then trains this run again."
    )
