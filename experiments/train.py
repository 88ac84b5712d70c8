"""Trains one method over seeds and swept settings. A job is one run."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lidjax.configs.train import get_config
from lidjax.data.cache import content_hash
from lidjax.errors import InputError, check_choice, check_count
from lidjax.kernels.backend import blocks
from lidjax.report.document import Page
from lidjax.report.training import training_sections
from lidjax.runs import checkpoints, recipe, sweep
from lidjax.runs.checkpoints import section
from lidjax.runs.configuration import SWEEPS, flatten
from lidjax.runs.group import Runs, bytes_of_a_run, even_share, fit_group
from lidjax.runs.runner import Config, Context, Job, Row
from lidjax.training.loop import Result, check_split
from lidjax.training.scores import SCORES
from lidjax.training.settings import Settings, check_settings

_SECTIONS = ("data", "model", "train")


def groups(config: Config) -> list[list[Job]]:
    """Runs that share a model shape, in groups of one size."""
    known = flatten(get_config(config["model.name"]))
    for name in config:  # A config file can set any name, a mistyped one too.
        if name.split(".")[0] not in SWEEPS:
            check_choice("config field", name, known)
    check_count("seeds", config["seeds"])
    check_count("first_seed", config["first_seed"], least=0)
    check_count("run.group_size", config["run.group_size"], least=0)
    base = {name: value for name, value in config.items() if name.split(".")[0] in _SECTIONS}
    sweepable = {name: value for name, value in base.items() if name != "model.name"}
    seeds, rates = (
        range(config["first_seed"], config["first_seed"] + config["seeds"]),
        _rates(config),
    )

    shapes: dict[tuple, dict[tuple, dict[str, Any]]] = {}
    for setting in sweep.settings(config, sweepable):
        _check_rates(base | setting)
        shape = tuple((name, value) for name, value in setting.items() if name not in rates)
        shapes.setdefault(shape, {})[tuple(setting.items())] = setting  # Two draws may be equal.

    grouped = []
    for shape, settings in shapes.items():
        fields = base | dict(shape)
        files = _file_hashes(fields)
        made = _recipe(fields, files)
        name = made.dataset.name
        jobs = [_job(base, s, seed, name, files) for s in settings.values() for seed in seeds]
        split = recipe.split_for(made.dataset, section(fields, "data"), seeds[0])
        check_split(made.task, split, made.model.num_classes)
        # This traces the model, so that one that cannot run is refused before anything is written.
        bytes_of_a_run(made.model, made.task, split, Settings(**section(fields, "train")))
        size = even_share(len(jobs), config["run.group_size"] or blocks().runs)
        grouped += [jobs[start : start + size] for start in range(0, len(jobs), size)]
    return grouped


def run(config: Config, jobs: Sequence[Job], context: Context) -> list[list[Row]]:
    # Swept rates are traced, so every group of one shape finds the same compiled program.
    fields = {**jobs[0].spec, **{name: config[name] for name in _rates(config)}}
    made = _recipe(fields, _file_hashes(fields))
    results = fit_jobs(made, fields, _rates(config), jobs, config, context)
    checkpoints.save(context.folder.parameters(context.group_id), results.variables)
    return [
        [{**_row(results, index), "note": made.note, "parameters": [context.group_id, index]}]
        for index in range(len(jobs))
    ]


def fit_jobs(
    made: recipe.Recipe,
    fields: Config,
    traced: Sequence[str],
    jobs: Sequence[Job],
    config: Config,
    context: Context,
    final_rlid: bool = True,
) -> Result:
    """Trains jobs that differ from `fields` only in their seeds and in the `traced` fields."""
    rates = {name: np.array([job.spec[name] for job in jobs], "f") for name in traced}
    seeds = [job.spec["seed"] for job in jobs]
    splits = [recipe.split_for(made.dataset, section(fields, "data"), seed) for seed in seeds]
    runs = Runs(
        keys=np.stack([jax.random.PRNGKey(seed) for seed in seeds]),
        splits=jax.tree.map(lambda *masks: np.stack(masks), *splits),
        model_rates=section(rates, "model"),
        train_rates=section(rates, "train"),
    )
    return fit_group(
        made.model,
        made.task,
        Settings(**section(fields, "train")),
        runs,
        folder=context.folder.checkpoints(context.group_id),
        memory_gb=config["run.memory_gb"],
        checkpoint_seconds=config["run.checkpoint_seconds"],
        on_progress=context.on_progress,
        final_rlid=final_rlid,
    )


def report(config: Config, rows: Sequence[Row]) -> Page:
    sections = training_sections(
        rows, swept=sweep.swept_fields(config), score=config["train.score"]
    )
    return Page(f"Training {config['model.name']}", sections)


def _job(base: Config, setting: Config, seed: int, dataset: str, files: list[str]) -> Job:
    changed = sorted((name, value) for name, value in setting.items() if value != base[name])
    columns = {"dataset": dataset, "model": base["model.name"], "seed": seed, **setting}
    return Job(content_hash(changed, seed, files), {**base, **setting, "seed": seed}, columns)


def _rates(config: Config) -> list[str]:
    """The swept fields that leave every shape as it is."""
    swept = (name for name in sweep.swept_fields(config) if not name.startswith("data."))
    return [name for name in swept if isinstance(config.get(name), float)]


def _check_rates(fields: Config) -> None:
    """Once traced, they are past checking."""
    check_settings(Settings(**section(fields, "train")))
    for name in ("model.dropout", "model.drop_edge"):
        if not 0 <= fields.get(name, 0) < 1:
            raise InputError(f"{name} must lie in [0, 1), but is {fields[name]}.")


def _recipe(fields: Config, files: list[str]) -> recipe.Recipe:
    data, model = (tuple(section(fields, name).items()) for name in ("data", "model"))
    return _cached_recipe(data, model, tuple(files))


@functools.lru_cache(maxsize=1)
def _cached_recipe(data: tuple, model: tuple, files: tuple[str, ...]) -> recipe.Recipe:
    return recipe.build(recipe.load_dataset(dict(data)), dict(data), dict(model))


def _file_hashes(fields: Config) -> list[str]:
    """So that results from two versions of a user's files never share a table."""
    hashes = []
    for part in ("source", "features", "labels"):
        if (path := Path(fields[f"data.{part}"]).expanduser()).is_file():
            with path.open("rb") as stream:
                hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return hashes


def _row(results: Result, index: int) -> Row:
    result = jax.tree.map(lambda leaf: leaf[index], dataclasses.replace(results, variables=None))
    parts = {"val": result.val, "test": result.test}
    return {
        **{f"{part}_{name}": _number(parts[part][name]) for name in SCORES for part in parts},
        "best_epoch": int(result.best_epoch),
        "epochs": int(result.epochs),
        "rlid": _number(result.rlid),
        "status": "diverged" if result.diverged else "ok",
        "curves": {n: list(map(_number, c[: result.epochs])) for n, c in result.curves.items()},
    }


def _number(value: np.floating) -> float | None:
    return float(str(value)) if math.isfinite(value) else None  # str keeps float32's few digits.
