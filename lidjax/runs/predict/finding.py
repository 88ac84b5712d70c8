"""Finds one trained run in a work folder, and opens it."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from lidjax.errors import InputError, check_choice
from lidjax.report.training.ranking import SCORES, ranked_models, ranked_sweeps
from lidjax.runs.config import sweep
from lidjax.runs.config.configuration import Config, expand_home
from lidjax.runs.config.model_lists import by_model
from lidjax.runs.jobs import Row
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
    """Among the runs that `where` leaves, the best setting is taken. Without it, none is chosen."""
    wanted: dict[str, Any] = {}
    if isinstance(where, str):
        check_choice("value of `where`", where, ["best"])
    elif where:
        wanted = dict(where)
    if "model" in wanted:
        check_choice("model", wanted["model"], by_model(records[0].manifest["config"]))
    candidates = _matching(records, wanted)
    if where and candidates:
        wanted |= _best_setting(candidates)
    if seed is None:
        seed = min(record.fields["seed"] for record in records)
    wanted = {"seed": seed, **wanted}
    matches = [record for record in _matching(records, wanted) if "parameters" in record.row]
    if len(matches) != 1:
        raise InputError(
            f"{len(matches)} trained runs in {records[0].folder.path} match {wanted}. Pick one by "
            "its seed, and by the model and the swept columns of results.csv in `where` (or "
            '--where). where="best" takes the one with the best validation score.'
        )
    return matches[0]


def _matching(records: list[Record], wanted: Config) -> list[Record]:
    return [record for record in records if wanted.items() <= _columns(record).items()]


def _columns(record: Record) -> Row:
    return {"model": record.fields["model.name"], **record.fields, **record.row}


def _best_setting(records: list[Record]) -> Config:
    """The model and the setting that the report puts first among these."""
    config = records[0].manifest["config"]
    for name in FILE_FIELDS:
        if len({record.setting.get(name) for record in records}) > 1:
            raise InputError(
                f"This sweep is over {name}, and scores on different data cannot be compared. "
                "Give its value in `where` (or --where)."
            )
    rows = [
        {"dataset": "", "model": record.fields["model.name"], "seed": record.fields["seed"]}
        | record.setting
        | record.row
        for record in records
    ]
    score = SCORES[choosing_score(config)]
    best, *_ = ranked_models(ranked_sweeps(rows, sweep.swept_fields(config), score), score)
    return {"model": best.model, **best.values}
