"""Four measures inside ever deeper models. Does any of them warn before accuracy falls?"""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence

import jax
import numpy as np
from jaxtyping import Bool, Float

from lidjax.configs import classic
from lidjax.data.dataset import Dataset
from lidjax.data.splits import random_split
from lidjax.experiments.studies.cells import display_name
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_rank_correlation
from lidjax.experiments.studies.lab import Lab, Values
from lidjax.experiments.studies.plots import line_figure
from lidjax.experiments.studies.registry import job
from lidjax.report.document import Block, Figure, Table
from lidjax.runs.jobs import Row
from lidjax.runs.train import recipe
from lidjax.trainer import loop
from lidjax.trainer.scores import accuracy
from lidjax.training import look_inside, predict

# With a dense head, every graph layer is a hidden one. GCNII always has such a head.
_MODEL_FIELDS: dict[str, Row] = {
    "gcn": {"head": True},
    "gat": {"head": True, "heads": 2},
    "gcnii": {},
}
_DEPTHS = (2, 4, 8, 16, 32)
_MEASURES = {"rlid": "RLID", "energy": "Dirichlet energy", "rank": "Effective rank", "slid": "SLID"}
_MEASURED_AT = (0, 0.1, 0.3, 1)  # As shares of the epochs.
_FALL_IN_POINTS = 3
_WARNING_FACTOR = 2
_DESCRIPTION = "Each model has the stated number of hidden graph layers, and then a dense layer."


@dataclasses.dataclass(frozen=True)
class _Results:
    """The results of `train_and_look_inside` for each model and depth."""

    by_model_and_depth: Mapping[tuple[str, int], Values]
    models: Sequence[str]
    depths: Sequence[int]
    epochs: Sequence[int]
    seeds: int

    def accuracy(self) -> dict[str, Float[np.ndarray, "depths seeds"]]:
        return {model: 100 * values for model, values in self._by_depth("test").items()}

    def last_layer(self, measure: str) -> dict[str, Float[np.ndarray, "depths epochs seeds"]]:
        return self._by_depth(measure, len(self.epochs))

    def deepest_by_layer(self, measure: str) -> dict[str, Float[np.ndarray, "layers seeds"]]:
        depth, key = self.depths[-1], f"{measure}_by_layer"
        return {
            display_name(model): self.by_model_and_depth[model, depth].get(key, depth, self.seeds)
            for model in self.models
        }

    def _by_depth(self, key: str, *shape: int) -> dict[str, np.ndarray]:
        arrays = {}
        for model in self.models:
            results = [self.by_model_and_depth[model, depth] for depth in self.depths]
            values = [result.get(key, *shape, self.seeds) for result in results]
            arrays[display_name(model)] = np.array(values)
        return arrays


def study(lab: Lab) -> Findings:
    """Trains three models at five depths on Cora, and measures their hidden layers."""
    models, depths = list(_MODEL_FIELDS), list(_DEPTHS)
    if lab.budget["tiny"]:
        models, depths = ["gcnii"], [2]
    epochs = [round(share * lab.budget["epochs"]) for share in _MEASURED_AT]
    options = {"hidden": lab.budget["hidden"], "epochs": epochs, "seeds": lab.budget["seeds"]}
    by_model_and_depth = {
        (model, depth): lab.measure(
            train_and_look_inside, "cora", model=model, depth=depth, **options
        )
        for model, depth in itertools.product(models, depths)
    }
    results = _Results(by_model_and_depth, models, depths, epochs, lab.budget["seeds"])

    warnings_table = _warnings_table(results)
    accuracy_figure = line_figure(
        "depth-accuracy",
        "Accuracy on Cora.",
        depths,
        results.accuracy(),
        x_label="Layers",
        y_label="Test accuracy (%)",
        log_x=True,
    )
    blocks: list[Block] = [_DESCRIPTION, warnings_table, accuracy_figure]
    for measure in _MEASURES:
        blocks += _figures(results, measure)
    claims = [_prediction_claim(results, measure) for measure in _MEASURES]
    return Findings("Over-smoothing", blocks, claims, {"warnings": warnings_table})


@job("beyond.oversmoothing:watch")
def train_and_look_inside(
    dataset: Dataset, model: str, depth: int, hidden: int, epochs: list[int], seeds: int
) -> Row:
    """Test accuracy, each measure of the last layer at `epochs`, and of every layer at the end.

    The last axis of every value is the seed.
    """
    fields = {
        "name": model,
        "input_dropout": True,
        "layers": depth,
        "hidden": hidden,
        "dropout": 0.2,
    }
    built = recipe.build(dataset, {"scaling": "none"}, fields | _MODEL_FIELDS[model])
    module, task = built.model, built.task
    settings = classic.settings(epochs=epochs[-1], patience=0)
    start = jax.jit(functools.partial(loop.start, module, settings=settings))
    advance = jax.jit(functools.partial(loop.advance, module, settings=settings))
    jitted_predict = jax.jit(functools.partial(predict, module))

    def run(seed: int) -> Row:
        split = random_split(np.asarray(dataset.labels), seed)
        progress = start(task, split, jax.random.key(seed))
        views = []
        for epoch in epochs:
            progress = advance(task, split, progress, until=epoch)
            views.append(look_inside(module, progress.state.variables, task, split))

        logits = jitted_predict(progress.best_variables, task, split).logits
        row: Row = {"test": accuracy(logits, task.labels, split.test)}
        for measure in _MEASURES:
            row[measure] = [getattr(view, measure)[-1] for view in views]
            row[f"{measure}_by_layer"] = getattr(views[-1], measure)
        return row

    rows = [run(seed) for seed in range(seeds)]
    return {key: np.stack([row[key] for row in rows], axis=-1) for key in rows[0]}


def _figures(results: _Results, measure: str) -> list[Figure]:
    """The measure against the model's depth, against the layer, and against the epoch."""
    label, last_layer = _MEASURES[measure], results.last_layer(measure)
    deepest = results.depths[-1]
    figure = functools.partial(line_figure, y_label=label, log_y=measure == "energy")
    by_depth = figure(
        f"depth-{measure}",
        f"{label} of the last hidden layer, after {results.epochs[-1]} epochs.",
        results.depths,
        {model: values[:, -1] for model, values in last_layer.items()},
        x_label="Layers",
        log_x=True,
    )
    by_layer = figure(
        f"layer-{measure}",
        f"{label} of each layer, in the trained models of {deepest} layers.",
        range(1, deepest + 1),
        results.deepest_by_layer(measure),
        x_label="Layer",
    )
    by_epoch = figure(
        f"epoch-{measure}",
        f"{label} of the last of {deepest} layers, during training.",
        results.epochs,
        {model: values[-1] for model, values in last_layer.items()},
        x_label="Epoch",
    )
    return [by_depth, by_layer, by_epoch]


def _prediction_claim(results: _Results, measure: str) -> Claim:
    untrained = [values[:, 0].mean(axis=1) for values in results.last_layer(measure).values()]
    accuracies = [scores.mean(axis=1) for scores in results.accuracy().values()]
    return Claim(
        f"{_MEASURES[measure]} before training predicts accuracy",
        "Spearman's ρ with the accuracy after training, over models and depths",
        interval_of_rank_correlation(np.concatenate(untrained), np.concatenate(accuracies)),
        above=0,
    )


def _warnings_table(results: _Results) -> Table:
    def first_depth(flags: np.ndarray) -> str:
        return str(results.depths[int(flags.argmax())]) if flags.any() else "never"

    accuracies = results.accuracy()
    rows = [["Accuracy falls", *(first_depth(_has_fallen(s)) for s in accuracies.values())]]
    for measure, label in _MEASURES.items():
        by_model = results.last_layer(measure).values()
        for epoch_index, stage in ((0, "untrained"), (-1, "trained")):
            cells = [first_depth(_warns(values[:, epoch_index])) for values in by_model]
            rows.append([f"{label} warns, {stage}", *cells])
    caption = (
        f"Accuracy falls when it is {_FALL_IN_POINTS} points below that of the best shallower "
        f"model. A measure warns when its value in the last hidden layer differs by a factor of "
        f"{_WARNING_FACTOR} from its value at {results.depths[0]} layers. A useful warning comes "
        "before the fall, and never without one."
    )
    return Table(["The smallest depth at which", *accuracies], rows, caption)


def _has_fallen(scores: Float[np.ndarray, "depths seeds"]) -> Bool[np.ndarray, "depths"]:
    means = scores.mean(axis=1)
    return np.maximum.accumulate(means) - means > _FALL_IN_POINTS


def _warns(values: Float[np.ndarray, "depths seeds"]) -> Bool[np.ndarray, "depths"]:
    means = values.mean(axis=1)
    is_steady = abs(np.log(means / means[0])) < np.log(_WARNING_FACTOR)
    return ~is_steady  # A collapsed layer has the value NaN, which counts as a warning.
