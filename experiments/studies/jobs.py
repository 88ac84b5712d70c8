"""Runs the studies' jobs: one measurement at a time, or a group of similar training runs."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lidjax.configs.classic import get_config
from lidjax.errors import InputError
from lidjax.experiments.studies.registry import function_named
from lidjax.experiments.studies.sources import load_source
from lidjax.runs.config.configuration import Config, flatten, section
from lidjax.runs.jobs import Context, Job, Row
from lidjax.runs.train import recipe
from lidjax.runs.train.experiment import fit_jobs

# Runs that differ only in these fields share one compiled program.
_TRACED_FIELDS = (
    "model.dropout",
    "model.drop_edge",
    "model.penalty_weight",
    "model.pull",
    "model.level",
    "train.learning_rate",
    "train.weight_decay",
    "train.rlid_weight",
)
_PLACEHOLDER = 0.5  # Stands in for a traced field. Any valid rate would do.
_DEFAULT_GROUP_SIZE = 256


def group_jobs(jobs: Iterable[Job], max_size: int) -> list[list[Job]]:
    """Groups of jobs that share a compiled program. A `max_size` of 0 takes the default.

    The groups of one dataset are adjacent, so that it is loaded only once.
    """
    by_source: dict[str, dict[str, list[Job]]] = collections.defaultdict(dict)
    for job in jobs:
        program = job.id if _is_measurement(job) else repr(_compiled_fields(job))
        by_source[job.spec["source"]].setdefault(program, []).append(job)

    size = max_size or _DEFAULT_GROUP_SIZE
    groups = []
    for by_program in by_source.values():
        for similar in by_program.values():
            groups += [similar[start : start + size] for start in range(0, len(similar), size)]
    return groups


def run(config: Config, jobs: Sequence[Job], context: Context) -> list[list[Row]]:
    """Runs one group, and returns one row for each job."""
    try:
        if _is_measurement(jobs[0]):
            rows = [_measure(job.spec) for job in jobs]
        else:
            rows = _train(config, jobs, context)
    except InputError as error:
        # An InputError would stop the whole run. A missing dataset should fail only its own jobs.
        raise RuntimeError(" ".join(str(error).split())) from error
    return [[row] for row in rows]


def _is_measurement(job: Job) -> bool:
    return "function" in job.spec


def _measure(spec: Config) -> Row:
    function = function_named(spec["function"])
    if spec["source"]:
        values = function(load_source(spec["source"]), **spec["arguments"])
    else:
        values = function(**spec["arguments"])
    row = {name: _to_json(value) for name, value in values.items()}
    return row | {"status": "ok"}


def _train(config: Config, jobs: Sequence[Job], context: Context) -> list[Row]:
    fields: Row = flatten(get_config(jobs[0].spec["model.name"]))
    fields["train.rlid_every"] = 0  # RLID is costly, so a study has to ask for it.
    fields |= _compiled_fields(jobs[0])

    build = function_named(fields["build"]) if "build" in fields else recipe.build
    dataset = load_source(fields["source"])
    built = build(dataset, section(fields, "data"), section(fields, "model"))
    traced = _traced_fields(jobs[0])
    wants_rlid = fields.get("best_rlid", False)
    results = fit_jobs(built, fields, traced, jobs, config, context, final_rlid=wants_rlid)

    score = fields.get("reported") or fields["train.score"]
    columns: dict[str, Any] = {
        "val": results.val[score],
        "test": results.test[score],
        "best_epoch": results.best_epoch,
        "at_epoch_limit": results.at_cap,
    }
    if wants_rlid:
        columns["best_rlid"] = results.rlid
    if every := fields["train.rlid_every"]:
        for name in ("rlid", "rlid_published"):
            columns[name] = results.curves[name][:, every - 1 :: every]

    rows = []
    for index, diverged in enumerate(results.diverged):
        row = {name: _to_json(column[index]) for name, column in columns.items()}
        rows.append(row | {"status": "diverged" if diverged else "ok"})
    return rows


def _traced_fields(job: Job) -> list[str]:
    """The job's nonzero rates. A rate of 0 is compiled in, which removes the work it controls.

    They are traced even if no other job varies them, so a result never depends on its group.
    """
    return [name for name, value in job.spec.items() if name in _TRACED_FIELDS and value != 0]


def _compiled_fields(job: Job) -> dict[str, Any]:
    """The job's fields, without the seed and the traced values."""
    return {**job.spec, **dict.fromkeys(_traced_fields(job), _PLACEHOLDER), "seed": None}


def _to_json(value: Any) -> Any:
    """Arrays become lists, floats keep five significant digits, and NaN becomes None."""
    array = np.asarray(value)
    if array.ndim > 0:
        return [_to_json(item) for item in array]
    if array.dtype.kind != "f":
        return array.item()
    return float(f"{array:.5g}") if np.isfinite(array) else None
