"""Refuses a training config that cannot run, before anything is written."""

import contextlib
import inspect
import os
from pathlib import Path
from typing import Any

import jax

from lidjax.data.dataset import Split
from lidjax.errors import InputError, check_choice, check_count
from lidjax.models.methods import import_object
from lidjax.runs.config.configuration import (
    SWEEPS,
    Config,
    explaining_errors_of,
    of_type,
    section,
    section_of,
    training_defaults,
)
from lidjax.runs.train import tensorboard
from lidjax.runs.train.group import Program
from lidjax.trainer.batches import evaluate
from lidjax.trainer.checks import check_model, checked_split
from lidjax.trainer.inside import empty_recording
from lidjax.trainer.settings import Settings, check_settings
from lidjax.trainer.step import init, step
from lidjax.trainer.task import Task

CODE_FIELDS = ("model.name", "optimizer", "loss")  # Each may be a "package.module:name".

_MAX_FIRST_SEED = 4_000_000_000  # From 2³², seeds would share their keys with smaller ones.


def check_config(config: Config) -> None:
    """Checks the names and the counts. A config file can set any name, a mistyped one too."""
    method = config["model.name"]
    defaults = training_defaults(method)
    for name, value in config.items():
        if section_of(name) in SWEEPS:
            continue
        if name not in defaults and section_of(name) == "model" and ":" in method:
            raise InputError(
                f"{method} has no field {name.removeprefix('model.')!r}. To get its own fields in "
                f'a config file, start from train.get_config("{method}").'
            )
        check_choice("config field", name, defaults)
        if section_of(name) == "run":
            of_type(name, value, defaults[name])
    check_count("seeds", config["seeds"])
    check_count("first_seed", config["first_seed"], least=0, most=_MAX_FIRST_SEED)
    check_count("run.group_size", config["run.group_size"], least=0)
    if config.get("run.tensorboard"):
        tensorboard.check_installed()


def check_rates(fields: Config) -> None:
    """Validates the rates before jit traces them."""
    check_settings(Settings(**section(fields, "train")))
    for name in ("model.dropout", "model.drop_edge"):
        rate = fields.get(name)
        if isinstance(rate, int | float) and not 0 <= rate < 1:
            raise InputError(f"{name} must lie in [0, 1), but is {rate}.")


def check_run(program: Program, task: Task, split: Split, fields: Config) -> None:
    """Traces one epoch, which shows a fault in the model, and sizes that cannot fit in memory."""
    check_model(program.model, task)
    checked_split(task, split, getattr(program.model, "num_classes", None))
    own_code = [fields[name] for name in CODE_FIELDS if ":" in fields[name]]
    has_own_code = bool(own_code) or program.optimizer is not None

    def one_epoch(task: Task, split: Split) -> Any:
        model, settings = program.model, program.settings
        optimizer = program.optimizer and program.optimizer(settings)
        state = init(model, task, split, jax.random.key(0), optimizer=optimizer)
        if has_own_code:  # Tracing a step takes time, so built-in code is spared it.
            step(model, state, task, split, settings, optimizer=optimizer, loss=program.loss)
        recording = empty_recording(model, state, task, split, settings)
        return state, recording, evaluate(model, state.variables, task, split, settings)

    explanation: Any = contextlib.nullcontext()
    if has_own_code:
        name = f"Training with {' and '.join(own_code) or fields['optimizer']}"
        explanation = explaining_errors_of(name, *_source_files(own_code))
    with explanation:
        shapes = jax.eval_shape(one_epoch, task, split)
    _check_memory(sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes)))


def _source_files(names: list[str]) -> list[Path]:
    modules = [inspect.getmodule(import_object(name)) for name in names]
    return [Path(file) for module in modules if (file := getattr(module, "__file__", None))]


def _check_memory(needed_bytes: int) -> None:
    """Linux would grant too much memory, and then kill the process without a word."""
    if not hasattr(os, "sysconf") or jax.default_backend() != "cpu":
        return
    available_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed_bytes > available_bytes:
        raise InputError(
            f"One run needs at least {needed_bytes / 1e9:,.0f} GB of memory, but this machine has "
            f"{available_bytes / 1e9:,.0f} GB. Lower model.hidden or model.layers."
        )
