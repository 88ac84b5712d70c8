"""What the study measures on each task, besides training the models."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from lidjax import training
from lidjax.configs import train
from lidjax.data.dataset import Dataset
from lidjax.experiments.beyond.forecast.cases import MODELS
from lidjax.experiments.studies.registry import job
from lidjax.measures.edges.features import feature_smoothness
from lidjax.measures.edges.labels import adjusted_homophily, label_informativeness, label_smoothness
from lidjax.measures.forecast import Forecast, forecast
from lidjax.measures.forecast.of_dataset import TRAIN_SHARE
from lidjax.measures.lid import lid
from lidjax.measures.slid import slid
from lidjax.runs.jobs import Row
from lidjax.runs.train import recipe

_SAMPLE = 1000  # For FLID and SLID.


@job("beyond.forecast:forecasts")
def forecasts(dataset: Dataset, task: str, score: str, few_labels: bool, splits: int) -> Row:
    """The three models' scores and the gain, and their standard errors.

    There is a row for the training labels of each seed's split. A last one is from all labels, as
    in `lidjax measure`, or with few labels from one more split.
    """
    labels: Any = dataset.labels
    draw = training.per_class_split if few_labels else training.random_split
    options: list[dict[str, Any]] = [{"mask": draw(labels, s).train} for s in range(splits + 1)]
    if not few_labels:
        options[-1] = {"train_share": TRAIN_SHARE}
    found = [
        forecast(dataset.graph, dataset.features, labels, task=task, score=score, **option)
        for option in options
    ]
    return {
        "values": [[*(one.scores[key] for key in MODELS), one.gain] for one in found],
        "errors": [[one.standard_errors[key] for key in (*MODELS, "gain")] for one in found],
    }


@job("beyond.forecast:usual_measures")
def usual_measures(dataset: Dataset) -> Row:
    """The measures that others take to predict accuracy. They read all labels."""
    graph, x, labels = dataset.graph, dataset.features, dataset.labels
    sample = _SAMPLE if dataset.num_nodes > _SAMPLE else None
    return {
        "adjusted_homophily": adjusted_homophily(graph, labels),
        "label_informativeness": label_informativeness(graph, labels),
        "feature_smoothness": np.nan if x is None else feature_smoothness(graph, x),
        "label_smoothness": label_smoothness(graph, labels),
        "flid": np.nan if x is None else lid(x, sample=sample).value,
        "slid": slid(graph, sample=sample).value,
    }


@job("beyond.forecast:cpu_seconds")
def cpu_seconds(dataset: Dataset, epochs: int) -> Row:
    """Of a forecast, and of training the three models on one seed: at first, and once compiled."""
    split = training.random_split(np.asarray(dataset.labels), 0)

    def run_forecast() -> Forecast:
        return forecast(dataset.graph, dataset.features, dataset.labels, mask=split.train)

    seconds = {"forecast": _cpu_time(run_forecast), "first": 0.0, "compiled": 0.0}
    for method in MODELS.values():
        config = train.get_config(method)
        built = recipe.build(dataset, config.data.to_dict(), config.model.to_dict())
        arguments = built.model, built.task, split, jax.random.key(0)
        for run in ("first", "compiled"):
            seconds[run] += _cpu_time(training.fit, *arguments, training.Settings(epochs=epochs))
    return seconds


def _cpu_time(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.process_time()
    jax.block_until_ready(function(*arguments))
    return time.process_time() - start
