"""One trainer for every model, and the runs that it stored. `init`, `step` and `fit` are pure."""

from lidjax.data.splits import per_class_split, random_split
from lidjax.runs.predict.prediction import Prediction
from lidjax.runs.predict.trained import Run, load_run
from lidjax.trainer.batches import predict
from lidjax.trainer.inside import View, look_inside
from lidjax.trainer.loop import fit
from lidjax.trainer.penalty import balance_gradients
from lidjax.trainer.result import Result
from lidjax.trainer.settings import Settings
from lidjax.trainer.step import State, init, step
from lidjax.trainer.task import Task, make_task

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
