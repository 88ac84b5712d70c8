"""Finds one trained run in a work folder, and opens it."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from lidjax.errors import InputError, check_choice
from lidjax.report.ranking import SCORES, ranked_sweeps
from lidjax.runs.config import sweep
from lidjax.runs.config.configuration import Config, expand_home
from lidjax.runs.predict import format_1
from lidjax.runs.predict.saved import (
    Record,
    SavedRun,
    read_manifest,
    records_in,
    with_defaults,
    with_remedy,
)
from lidjax.runs.store.fingerprints import code_hash
from lidjax.runs.store.manifest import FILE_FIELDS
from lidjax.runs.store.workfolder import DamagedFileError, WorkFolder
from lidjax.runs.train import training_data
from lidjax.runs.train.experiment import choosing_score

Where = Mapping[str, Any] | Literal["best"] | None


def open_run(workdir: str | os.PathLike[str], seed: int | None, where: Where) -> SavedRun:
    """The one run that matches. Without a seed, it is the folder's first."""
    record = with_defaults(_select(_finished_records(workdir), seed, where))
    notes = []
    if record.row["status"] != "ok":
        notes.append("This run diverged. Its parameters are those of its best epoch before that.")
    if "inputs" not in record.row:
        return format_1.reopened(record, notes)

    inputs = record.row["inputs"]
    if inputs["code"] != code_hash(record.fields["model.name"]):
        notes.append(f"The code of {record.fields['model.name']} has changed since it was trained.")
    try:
        trained_on = training_data.read_data(record.folder, inputs["data"])
        split, label_inputs = training_data.read_split(record.folder, inputs["split"])
    except DamagedFileError as error:
        raise with_remedy(error, record) from error
    return SavedRun(record, trained_on, split, label_inputs, tuple(notes))


def _finished_records(workdir: str | os.PathLike[str]) -> list[Record]:
    records = records_in(WorkFolder(expand_home(workdir).absolute()), read_manifest(workdir))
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
