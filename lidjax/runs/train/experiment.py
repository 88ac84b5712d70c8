"""The experiment "train": methods over seeds and swept settings. A job is one run."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from lidjax.errors import InputError, check_choice
from lidjax.kernels.backend import blocks
from lidjax.kernels.sharding import is_leader
from lidjax.models.methods import find_method, import_object
from lidjax.report.document import Page
from lidjax.report.fonts import prepare_small_font
from lidjax.report.training import training_sections
from lidjax.runs.config import sweep
from lidjax.runs.config.configuration import Config, section, section_of
from lidjax.runs.config.model_lists import by_model
from lidjax.runs.jobs import Context, Job, Row
from lidjax.runs.store import checkpoints
from lidjax.runs.store.fingerprints import code_hash, file_hashes, job_id
from lidjax.runs.train import checks, recipe, tensorboard, training_data
from lidjax.runs.train.group import Program, Runs, Status, even_share, fit_group
from lidjax.runs.train.loader import Loader
from lidjax.runs.train.optimizers import find_optimizer
from lidjax.trainer.collapse import likely_cause
from lidjax.trainer.kinds import KINDS
from lidjax.trainer.result import Result
from lidjax.trainer.settings import Settings
from lidjax.trainer.task import prepared_for

_SECTIONS_OF_A_RUN = ("data", "model", "train", "optimizer", "loss")
_NEVER_SWEPT = ("model.name", "data.task")  # They decide which fields and which scores exist.


def groups(config: Config) -> list[list[Job]]:
    """The config's runs, model by model, in groups of one size that share a compiled program."""
    configs, loader = list(by_model(config).values()), Loader()
    for own in configs:
        checks.check_config(own)
    choosing_score(config)
    return [group for own in configs for group in _groups_of_model(own, loader, own is configs[0])]


def run(config: Config, jobs: Sequence[Job], context: Context) -> list[list[Row]]:
    """Trains one group, and stores its parameters and inputs."""
    config = by_model(config)[jobs[0].spec["model.name"]]
    traced = _traced_fields(config)
    # With the config's own values in place of the traced ones, all groups share one program.
    fields = {**jobs[0].spec, **{name: config[name] for name in traced}}
    loader: Loader = jobs[0].loader
    if loader.fingerprint(fields) != jobs[0].fingerprint:
        raise InputError("The data has changed while the sweep ran. Restore it, and start again.")
    made = loader.recipe(fields)
    results = fit_jobs(made, fields, traced, jobs, config, context)
    if not is_leader():
        return [[] for _ in jobs]

    folder = context.folder
    checkpoints.save(folder.parameters(context.group_id), results.variables)
    data = training_data.write_data(folder, training_data.describe(made.dataset, made.preparation))
    rows = []
    for index, job in enumerate(jobs):
        split = recipe.split_for(made.dataset, section(fields, "data"), job.spec["seed"])
        label_inputs = recipe.label_inputs(made.dataset, section(fields, "model"), split)
        inputs = {
            "data": data,
            "split": training_data.write_split(folder, split, label_inputs),
            "code": code_hash(fields["model.name"]),
        }
        stored = {"parameters": [context.group_id, index], "inputs": inputs}
        rows.append([{**_row(results, index, job.spec), "note": made.note, **stored}])
    return rows


def report(config: Config, rows: Sequence[Row]) -> Page:
    configs = by_model(config)
    weights = [{**configs[row["model"]], **row}["train.rlid_weight"] for row in rows]
    sections = training_sections(
        rows, swept=sweep.swept_fields(config), score=choosing_score(config), penalized=any(weights)
    )
    return Page(f"Training {', '.join(configs)}", sections)


def describe_inputs(jobs: Sequence[Job]) -> list[str]:
    """How the files were read. A sweep over the data describes only the last of it."""
    dataset = jobs[-1].loader.dataset(jobs[-1].spec)
    return [f"read {sentence}" for sentence in dataset.readings]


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
    rates = {name: np.array([job.spec[name] for job in jobs], np.float32) for name in traced}
    seeds = [job.spec["seed"] for job in jobs]
    splits = [recipe.split_for(made.dataset, section(fields, "data"), seed) for seed in seeds]
    runs = Runs(
        keys=np.stack([jax.random.PRNGKey(seed) for seed in seeds]),
        splits=jax.tree.map(lambda *masks: np.stack(masks), *splits),
        model_rates=section(rates, "model"),
        train_rates=section(rates, "train"),
    )
    is_small = made.dataset.num_nodes <= config.get("run.quick_compile_nodes", 0)
    with _progress_reporter(fields["train.epochs"], jobs, config, context) as on_progress:
        return fit_group(
            dataclasses.replace(_program(made, fields), quick_compile=is_small),
            prepared_for(made.model, made.task),
            runs,
            folder=context.folder.checkpoints(context.group_id),
            memory_gb=config["run.memory_gb"],
            checkpoint_seconds=config["run.checkpoint_seconds"],
            on_progress=on_progress,
            final_rlid=final_rlid,
            while_compiling=_load_libraries,
        )


def choosing_score(config: Config) -> str:
    """The score by which a config's epochs, settings and models are chosen."""
    kind = config.get("data.task", "classification")
    check_choice("data.task", kind, [name for name in KINDS if KINDS[name].scores])
    scores = {str(KINDS[kind].choosing_score(c["train.score"])) for c in by_model(config).values()}
    if len(scores) > 1:
        raise InputError("The models must be compared by one score. Set train.score for them all.")
    return scores.pop()


def _groups_of_model(config: Config, loader: Loader, is_first: bool) -> list[list[Job]]:
    base = {name: value for name, value in config.items() if section_of(name) in _SECTIONS_OF_A_RUN}
    sweepable = {name: value for name, value in base.items() if name not in _NEVER_SWEPT}
    traced = _traced_fields(config)

    # Settings are keyed by their values, since two random draws may be equal.
    by_shape: dict[tuple, dict[tuple, Config]] = {}
    for setting in sweep.settings(config, sweepable):
        checks.check_rates(base | setting)
        choosing_score(base | setting)
        shape = tuple(item for item in setting.items() if item[0] not in traced)
        by_shape.setdefault(shape, {})[tuple(setting.items())] = setting

    seeds = range(config["first_seed"], config["first_seed"] + config["seeds"])
    all_groups = []
    for shape, settings in by_shape.items():
        jobs = _jobs_of_one_shape(loader, base, dict(shape), [*settings.values()], seeds, is_first)
        size = even_share(len(jobs), config["run.group_size"] or blocks().runs)
        all_groups += [jobs[start : start + size] for start in range(0, len(jobs), size)]
    return all_groups


def _jobs_of_one_shape(
    loader: Loader,
    base: Config,
    shape: Config,
    settings: Sequence[Config],
    seeds: range,
    is_first: bool,
) -> list[Job]:
    fields = {**base, **shape}
    made = loader.recipe(fields)
    split = recipe.split_for(made.dataset, section(fields, "data"), seeds[0])
    checks.check_run(_program(made, fields), made.task, split, fields)

    files, fingerprint = file_hashes(fields), loader.fingerprint(fields)
    names = {"dataset": made.dataset.name, "model": base["model.name"]}
    return [
        Job(
            id=job_id(base, setting, seed, files, is_first),
            spec={**base, **setting, "seed": seed},
            columns={**names, "seed": seed, **setting},
            fingerprint=fingerprint,
            loader=loader,
        )
        for setting in settings
        for seed in seeds
    ]


def _load_libraries() -> None:
    """Those that will measure, save and report the runs. Together they take over a second."""
    with contextlib.suppress(Exception):  # A broken one must not cost the runs. It shows when used.
        import jinja2  # noqa: F401
        import matplotlib.backends.backend_pdf
        import matplotlib.backends.backend_svg
        import matplotlib.style  # noqa: F401
        import orbax.checkpoint  # noqa: F401
        import scipy.spatial  # noqa: F401

        prepare_small_font()


def _traced_fields(config: Config) -> list[str]:
    """The swept rates. They change no shape, so one compiled program serves all their values."""
    sections = ("train", "model") if find_method(config["model.name"]).traceable else ("train",)
    return [
        name
        for name in sweep.swept_fields(config)
        if section_of(name) in sections and isinstance(config.get(name), float)
    ]


def _program(made: recipe.Recipe, fields: Config) -> Program:
    loss = import_object(fields["loss"]) if fields["loss"] else None
    settings = Settings(**section(fields, "train"))
    return Program(made.model, settings, find_optimizer(fields["optimizer"]), loss)


@contextlib.contextmanager
def _progress_reporter(
    max_epochs: int, jobs: Sequence[Job], config: Config, context: Context
) -> Iterator[Callable[[Status], None]]:
    """A function that moves the progress bar, and adds the new epochs to any TensorBoard logs."""
    logged_jobs = jobs if config.get("run.tensorboard") and is_leader() else []
    with contextlib.ExitStack() as stack:
        logs = [stack.enter_context(tensorboard.open_log(context.folder, j)) for j in logged_jobs]

        def on_progress(status: Status) -> None:
            context.on_progress(status.epochs.max() / max_epochs)
            for index, extend_log in enumerate(logs):
                num_epochs = status.epochs[index]
                extend_log({name: rows[index, :num_epochs] for name, rows in status.curves.items()})

        yield on_progress


def _row(results: Result, index: int, fields: Config) -> Row:
    kind, settings = KINDS[fields["data.task"]], Settings(**section(fields, "train"))
    result: Any = jax.tree.map(
        lambda leaf: leaf[index], dataclasses.replace(results, variables=None)
    )
    row: Row = {}
    for score in kind.scores:
        row[f"val_{score}"] = _json_number(result.val[score])
        row[f"test_{score}"] = _json_number(result.test[score])
    curves = {name: curve[: result.epochs] for name, curve in result.curves.items()}
    if result.inside:
        row["inside"] = _measurements_taken(result.inside)
    cause = likely_cause(result, kind, settings, section(fields, "model"), fields["data.scaling"])
    return row | {
        "best_epoch": int(result.best_epoch),
        "epochs": int(result.epochs),
        "rlid": _json_number(result.rlid),
        "status": "diverged" if result.diverged else "ok",
        "collapsed": bool(result.collapsed),
        "collapse_cause": cause if result.collapsed else "",
        "at_cap": bool(result.at_cap),
        "curves": {name: list(map(_json_number, curve)) for name, curve in curves.items()},
    }


def _measurements_taken(inside: dict[str, np.ndarray]) -> dict[str, list[Any]]:
    """`Result.inside` as plain values, up to where the run stopped."""
    is_taken = inside["epochs"] > 0
    by_layer = {
        name: [list(map(_json_number, layers)) for layers in values[is_taken]]
        for name, values in inside.items()
        if name != "epochs"
    }
    return {"epochs": inside["epochs"][is_taken].tolist(), **by_layer}


def _json_number(value: np.floating) -> float | None:
    """Going through `str` keeps a float32 to its few digits."""
    return float(str(value)) if math.isfinite(value) else None
