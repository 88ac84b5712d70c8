"""Finds one trained run in a work folder, and reads what it stored."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from lidjax.data.catalogue.named import BUILT_IN, canonical
from lidjax.data.dataset import Dataset, Split
from lidjax.data.options import OPTIONS
from lidjax.errors import InputError, check_choice
from lidjax.report.ranking import SCORES, ranked_sweeps
from lidjax.runs import checkpoints, migrations, recipe, sweep, training_data
from lidjax.runs.configuration import Config, expand_home, section
from lidjax.runs.fingerprints import code_hash, file_hashes, job_id
from lidjax.runs.jobs import Row
from lidjax.runs.manifest import FILE_FIELDS
from lidjax.runs.training import choosing_score
from lidjax.runs.training_data import TrainingData
from lidjax.runs.workfolder import DamagedFileError, WorkFolder, read_record
from lidjax.training.batches import evaluate
from lidjax.training.settings import Settings
from lidjax.training.step import init
from lidjax.training.task import prepared_for

Where = Mapping[str, Any] | Literal["best"] | None

_PATH_FIELDS = (*FILE_FIELDS, "data.ids")
_READING_FIELDS = tuple(f"data.{option.name}" for option in OPTIONS)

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
    def setting(self) -> dict[str, Any]:
        """The values of the swept fields."""
        return {name: self.fields[name] for name in sweep.swept_fields(self.manifest["config"])}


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


def open_run(workdir: str | os.PathLike[str], seed: int | None, where: Where) -> SavedRun:
    """The one run that matches. Without a seed, it is the folder's first."""
    record = _with_defaults(_select(_finished_records(workdir), seed, where))
    notes = []
    if record.row["status"] != "ok":
        notes.append("This run diverged. Its parameters are those of its best epoch before that.")
    if "inputs" not in record.row:
        return _from_format_1(record, notes)

    inputs = record.row["inputs"]
    if inputs["code"] != code_hash(record.fields["model.name"]):
        notes.append(f"The code of {record.fields['model.name']} has changed since it was trained.")
    try:
        trained_on = training_data.read_data(record.folder, inputs["data"])
        split, label_inputs = training_data.read_split(record.folder, inputs["split"])
    except DamagedFileError as error:
        raise _with_remedy(error, record) from error
    return SavedRun(record, trained_on, split, label_inputs, tuple(notes))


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
        raise _with_remedy(error, record) from error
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
    unchanged = (fields for fields in found if _has_same_files(record, fields))
    return section(next(unchanged, found[0]), "data")


def load_training_data(saved: SavedRun) -> tuple[Dataset, list[str]]:
    """The run's dataset as it is now, and a note if it has changed."""
    coding = training_data.coding_for_new_files(saved.trained_on)
    dataset = recipe.load_dataset(locate_data(saved.record), feature_coding=coding)
    changed = training_data.changed_parts(saved.trained_on, dataset)
    if not changed:
        return dataset, []
    return dataset, [
        f"The data has changed since this run was trained, in its {' and its '.join(changed)}. "
        "The run keeps the split, the labels and the scaling that it was trained with."
    ]


def training_files(record: Record) -> set[str]:
    """Every file that may be part of the run's training data."""
    return {path for fields in _places_of_data(record) for path in _paths_in(fields).values()}


def read_manifest(workdir: str | os.PathLike[str]) -> dict[str, Any]:
    path = WorkFolder(expand_home(workdir)).manifest
    if not path.is_file():
        raise InputError(f"{workdir} is not a work folder: it has no {path.name}.")
    return read_record(path)


def confirmed_reading(folder: WorkFolder, config: Config) -> dict[str, Any]:
    """The reading options that `config` adds to a folder of format 1, which had none.

    They are refused unless a run that is read with them gives its stored score again.
    """
    given = {name: config[name] for name in _READING_FIELDS if config.get(name)}
    if not given or not folder.manifest.is_file():
        return {}
    manifest = read_record(folder.manifest)
    added = {name: value for name, value in given.items() if not manifest["config"].get(name)}
    old_runs = [
        record
        for record in _records_in(folder, manifest)
        if "parameters" in record.row and "inputs" not in record.row
    ]
    if not added or not old_runs or manifest["config"]["model.name"] != config["model.name"]:
        return {}
    record = _with_defaults(old_runs[0])
    remedy = "Give the reading that they were trained on, or choose another --workdir."
    failure = f"With {added}, the runs in {folder.path} do not give their stored score. {remedy}"
    try:
        reread = _from_format_1(dataclasses.replace(record, fields={**record.fields, **added}), [])
    except InputError as error:
        raise InputError(failure) from error
    if reread.notes:
        raise InputError(failure)
    return added


def _records_in(folder: WorkFolder, manifest: Config) -> list[Record]:
    jobs = {name: folder.finished(name) for name in manifest["jobs"]}
    return [
        Record(folder, manifest, name, job["spec"], row)
        for name, job in jobs.items()
        if job is not None
        for row in job["rows"]
    ]


def _finished_records(workdir: str | os.PathLike[str]) -> list[Record]:
    records = _records_in(WorkFolder(expand_home(workdir).absolute()), read_manifest(workdir))
    if not any("parameters" in record.row for record in records):
        raise InputError(f"{workdir} holds no trained run. Train one: lidjax run --config train")
    return records


def _select(records: list[Record], seed: int | None, where: Where) -> Record:
    if isinstance(where, str):
        check_choice("value of `where`", where, ["best"])
        where = _best_setting(records)
    if seed is None:
        seed = min(record.fields["seed"] for record in records)
    wanted = {"seed": seed, **(where or {})}
    matches = [
        record
        for record in records
        if "parameters" in record.row and wanted.items() <= {**record.fields, **record.row}.items()
    ]
    if len(matches) != 1:
        raise InputError(
            f"{len(matches)} trained runs in {records[0].folder.path} match {wanted}. Pick one by "
            "its seed, and by the swept columns of results.csv in `where` (or --where). "
            'where="best" takes the setting with the best validation score.'
        )
    return matches[0]


def _best_setting(records: list[Record]) -> Config:
    """The setting that the report marks as chosen."""
    config = records[0].manifest["config"]
    swept = sweep.swept_fields(config)
    if swept_data := [name for name in swept if name in FILE_FIELDS]:
        raise InputError(
            f"This sweep is over {swept_data[0]}, and scores on different data cannot be compared. "
            "Give the value of each swept field in `where` (or --where)."
        )
    rows = [{"dataset": "", "model": "", **record.fields, **record.row} for record in records]
    [ranked] = ranked_sweeps(rows, swept, SCORES[choosing_score(config)])
    return ranked[0].values


def _with_defaults(record: Record) -> Record:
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
    reading = {name: config[name] for name in _READING_FIELDS if name in config}
    return dataclasses.replace(record, fields=defaults | reading | dict(record.fields))


def _from_format_1(record: Record, notes: list[str]) -> SavedRun:
    """Format 1 stored no inputs. They are made again, from files that are provably the same."""
    data = locate_data(record)
    if not _has_same_files(record, {f"data.{name}": value for name, value in data.items()}):
        raise InputError(
            f"The data files have changed since the run in {record.folder.path} was trained. It is "
            "from an earlier lidjax, which stored neither its split nor its scaling. Restore the "
            "files, or train again."
        )
    try:
        dataset = recipe.load_dataset(data)
    except InputError as error:
        raise InputError(
            f"This run is from an earlier lidjax, which read its files by other rules. {error} "
            f"Leave the files as they are. Repeat its `lidjax run` with --workdir "
            f"{record.folder.path} and that option as a field, such as "
            "--config.data.label_column=2 for the second column. Finished runs are kept."
        ) from error
    made = recipe.build(dataset, data, section(record.fields, "model"))
    split = recipe.split_for(made.dataset, data, record.fields["seed"])
    label_inputs = recipe.label_inputs(made.dataset, section(record.fields, "model"), split)
    if not _repeats_its_score(record, made, split):
        notes = [
            *notes,
            "This run no longer gives the validation accuracy that it stored, so its data is not "
            "read as it was in training. Its split may be another too. Train it again.",
        ]
    trained_on = training_data.describe(made.dataset, made.preparation)
    return SavedRun(record, trained_on, split, label_inputs, tuple(notes))


def _repeats_its_score(record: Record, made: recipe.Recipe, split: Split) -> bool:
    """Unchanged files can still be read differently, once a reader has been corrected."""
    variables = restore_variables(record, made, split)
    settings = Settings(**section(record.fields, "train"))
    task = prepared_for(made.model, made.task)
    logits = jitted_evaluate(made.model, variables, task, split, settings).logits
    is_correct = np.asarray(logits).argmax(axis=1) == np.asarray(made.task.labels)
    # Rounding on another device may tip a node or two.
    tolerance = max(1.5 / split.val.sum(), 0.005)
    return abs(is_correct[split.val].mean() - (record.row["val_accuracy"] or 0)) <= tolerance


def _places_of_data(record: Record) -> Iterator[Config]:
    """The run's fields, once for each place where all of its files exist."""
    workdir = record.folder.path.resolve()
    launched_from = [workdir / path for path in record.manifest.get("launched_from", [])]
    # Format 1 did not record where it was launched, but that is most often above the work folder.
    starts = [*launched_from, Path.cwd(), workdir, *workdir.parents]
    latest_launch = {**record.fields, **record.manifest["config"], **record.setting}
    for fields, start in itertools.product((record.fields, latest_launch), starts):
        paths = {name: start / expand_home(path) for name, path in _paths_in(fields).items()}
        if all(map(os.path.exists, paths.values())):
            yield {**record.fields, **{name: str(path.resolve()) for name, path in paths.items()}}


def _paths_in(fields: Config) -> dict[str, str]:
    paths = {name: fields[name] for name in _PATH_FIELDS if fields.get(name)}
    if canonical(fields["data.source"]) in BUILT_IN:
        del paths["data.source"]
    return paths


def _has_same_files(record: Record, fields: Config) -> bool:
    """A job's id holds the hashes of its files."""
    base, seed = record.manifest["config"], record.fields["seed"]
    return job_id(base, record.setting, seed, file_hashes(fields)) == record.id


def _with_remedy(error: DamagedFileError, record: Record) -> InputError:
    return InputError(
        f"{error} Restore it from a copy. Or remove {record.folder.result(record.id)} and repeat "
        "the `lidjax run` command, which then trains this run again."
    )
