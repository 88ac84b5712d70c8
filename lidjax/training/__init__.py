"""One trainer for every model. `init`, `step` and `fit` are pure."""

import importlib
from typing import Any

from lidjax.data.splits import per_class_split, random_split
from lidjax.training.batches import predict
from lidjax.training.inside import View, look_inside
from lidjax.training.loop import fit
from lidjax.training.penalty import balance_gradients
from lidjax.training.result import Result
from lidjax.training.settings import Settings
from lidjax.training.step import State, init, step
from lidjax.training.task import Task, make_task

__all__ = [
    "Prediction",
    "Result",
    "Run",
    "Settings",
    "State",
    "Task",
    "View",
    "balance_gradients",
    "fit",
    "init",
    "load_run",
    "look_inside",
    "make_task",
    "per_class_split",
    "predict",
    "random_split",
    "step",
]


def __getattr__(name: str) -> Any:
    """These read files, so they live in `lidjax.runs`, which itself imports the trainer."""
    if name in ("Prediction", "Run", "load_run"):
        return getattr(importlib.import_module("lidjax.runs.trained"), name)
    raise AttributeError(f"module 'lidjax.training' has no attribute {name!r}")
