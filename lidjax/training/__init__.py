"""One trainer for every model. `init`, `step` and `fit` are pure."""

from lidjax.data.splits import per_class_split, random_split
from lidjax.training.batches import predict
from lidjax.training.checkpoints import Run, load_run
from lidjax.training.inside import View, look_inside
from lidjax.training.loop import Result, fit
from lidjax.training.settings import Settings
from lidjax.training.step import State, init, step
from lidjax.training.task import Task, make_task

__all__ = [
    "Result",
    "Run",
    "Settings",
    "State",
    "Task",
    "View",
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
