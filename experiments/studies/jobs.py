"""Runs what the studies asked for: one measurement, or training runs that share a program."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lidjax.configs.train import get_config
from lidjax.errors import InputError
from lidjax.experiments.studies.registry import function_named
from lidjax.experiments.studies.sources import load_source
from lidjax.experiments.train import fit_jobs
from lidjax.runs import recipe
from lidjax.runs.checkpoints import section
from lidjax.runs.configuration import flatten
from lidjax.runs.runner import Config, Context, Job, Row

_RATES = ("dropout", "drop_edge", "pull", "level", "learning_rate", "weight_decay", "rlid_weight")
_MOST_RUNS = 256


def grouped(jobs: Iterable[Job], most: int) -> list[list[Job]]:
    """Those on one dataset follow each other, so that it is made once."""
    by_source: dict[str, dict[str, list[Job]]] = {}
    for job in jobs:
        program = job.id if "function" in job.spec else repr(_shared_fields(job))
        by_source.setdefault(job.spec["source"], {}).setdefault(program, []).append(job)
    alike = [group for programs in by_source.values() for group in programs.values()]
    size = most or _MOST_RUNS
    return [group[i : i + size] for group in alike for i in range(0, len(group), size)]


def run(config: Config, jobs: Sequence[Job], context: Context) -> list[list[Row]]:
    try:
        if "function" in jobs[0].spec:
            return [[_measure(job.spec)] for job in jobs]
        return [[row] for row in _train(config, jobs, context)]
    except InputError as error:  # A dataset or an extra that is lacking costs only its own jobs.
        raise RuntimeError(" ".join(str(error).split())) from error


def _measure(spec: Config) -> Row:
    dataset = [load_source(spec["source"])] if spec["source"] else []
    found = function_named(spec["function"])(*dataset, **spec["arguments"])
    return {**{name: _plain(value) for name, value in found.items()}, "status": "ok"}


def _train(config: Config, jobs: Sequence[Job], context: Context) -> list[Row]:
    shared = _shared_fields(jobs[0])
    fields: Row = flatten(get_config(shared["model.name"])) | {"train.rlid_every": 0} | shared
    build = function_named(fields["build"]) if "build" in fields else recipe.build
    made = build(load_source(fields["source"]), section(fields, "data"), section(fields, "model"))
    results = fit_jobs(made, fields, _rates(jobs[0]), jobs, config, context, final_rlid=False)
    score, every = fields["train.score"], fields["train.rlid_every"]
    columns = {"val": results.val[score], "test": results.test[score]}
    if every:
        names = ("rlid", "rlid_published")
        columns |= {name: results.curves[name][:, every - 1 :: every] for name in names}
    return [
        {name: _plain(column[index]) for name, column in columns.items()}
        | {"status": "diverged" if diverged else "ok"}
        for index, diverged in enumerate(results.diverged)
    ]


def _rates(job: Job) -> list[str]:
    """All but zeros are traced, so that a result cannot depend on what else its group holds."""
    return [name for name, v in job.spec.items() if name.rpartition(".")[2] in _RATES and v]


def _shared_fields(job: Job) -> dict[str, Any]:
    """The same for all runs of one program. Any number can hold a traced rate's place."""
    return {**job.spec, **dict.fromkeys(_rates(job), 0.5), "seed": None}


def _plain(value: Any) -> Any:
    """For JSON: whole numbers as they are, others to five digits, and None for NaN."""
    array = np.asarray(value)
    if array.ndim:
        return [_plain(item) for item in array]
    if array.dtype.kind != "f":
        return array.item()
    return float(f"{array:.5g}") if np.isfinite(array) else None
