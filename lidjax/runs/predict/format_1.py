"""Runs of format 1, which stored neither their split nor their scaling."""

import dataclasses
from typing import Any

import numpy as np

from lidjax.data.dataset import Split
from lidjax.errors import InputError
from lidjax.runs.config.configuration import Config, section
from lidjax.runs.predict.saved import (
    READING_FIELDS,
    Record,
    SavedRun,
    has_same_files,
    jitted_evaluate,
    locate_data,
    records_in,
    restore_variables,
    with_defaults,
)
from lidjax.runs.store.workfolder import WorkFolder, read_record
from lidjax.runs.train import recipe, training_data
from lidjax.trainer.settings import Settings
from lidjax.trainer.task import prepared_for


def reopened(record: Record, notes: list[str]) -> SavedRun:
    """Format 1 stored no inputs. They are made again, from files that are provably the same."""
    data = locate_data(record)
    if not has_same_files(record, {f"data.{name}": value for name, value in data.items()}):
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


def confirmed_reading(folder: WorkFolder, config: Config) -> dict[str, Any]:
    """The reading options that `config` adds to a folder of format 1, which had none.

    They are refused unless a run that is read with them gives its stored score again.
    """
    given = {name: config[name] for name in READING_FIELDS if config.get(name)}
    if not given or not folder.manifest.is_file():
        return {}
    manifest = read_record(folder.manifest)
    added = {name: value for name, value in given.items() if not manifest["config"].get(name)}
    old_runs = [
        record
        for record in records_in(folder, manifest)
        if "parameters" in record.row and "inputs" not in record.row
    ]
    if not added or not old_runs or manifest["config"]["model.name"] != config["model.name"]:
        return {}
    record = with_defaults(old_runs[0])
    remedy = "Give the reading that they were trained on, or choose another --workdir."
    failure = f"With {added}, the runs in {folder.path} do not give their stored score. {remedy}"
    try:
        reread = reopened(dataclasses.replace(record, fields={**record.fields, **added}), [])
    except InputError as error:
        raise InputError(failure) from error
    if reread.notes:
        raise InputError(failure)
    return added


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
