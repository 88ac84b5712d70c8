"""Four measures inside ever deeper models. Does any warn before accuracy falls?"""

import dataclasses
import functools
import itertools

import jax
import numpy as np

from lidjax.data.dataset import Dataset
from lidjax.data.splits import random_split
from lidjax.experiments.studies.cells import cell, display_name
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_rank_correlation
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.plots import lines
from lidjax.experiments.studies.registry import job
from lidjax.report.document import Table
from lidjax.runs import recipe
from lidjax.runs.runner import Row
from lidjax.training import Settings, look_inside, loop
from lidjax.training.batches import predict
from lidjax.training.scores import accuracy

_MODELS: dict[str, Row] = {"gcn": {"head": True}, "gat": {"head": True, "heads": 2}, "gcnii": {}}
_DEPTHS = (2, 4, 8, 16, 32)
_MEASURES = {"rlid": "RLID", "energy": "Dirichlet energy", "rank": "Effective rank", "slid": "SLID"}
_LOOKS = (0, 0.1, 0.3, 1)  # Shares of the epochs.
_FALL, _ALARM = 3, 2  # In points of accuracy, and as a factor on a measure.


def study(lab: Lab) -> Findings:
    tiny, seeds = lab.budget["tiny"], lab.budget["seeds"]
    models, depths = (("gcnii",), _DEPTHS[:1]) if tiny else (tuple(_MODELS), _DEPTHS)
    epochs = [round(share * lab.budget["epochs"]) for share in _LOOKS]
    options = {"hidden": lab.budget["hidden"], "epochs": epochs, "seeds": seeds}
    found = {
        (model, depth): lab.measure(watch, "cora", model=model, depth=depth, **options)
        for model, depth in itertools.product(models, depths)
    }

    def by_depth(model: str, key: str, *shape: int) -> np.ndarray:
        return np.array([found[model, depth].get(key, *shape, seeds) for depth in depths])

    scores = {model: 100 * by_depth(model, "test") for model in models}
    labels = ("Layers", "Test accuracy (%)")
    curves = {display_name(model): values for model, values in scores.items()}
    figures = [lines("depth-accuracy", "Accuracy on Cora.", depths, curves, labels=labels, log="x")]
    rows = [["Accuracy falls", *(_first(depths, _fallen(scores[model])) for model in models)]]
    claims, appendix = [], []
    for key, name in _MEASURES.items():
        last = {model: by_depth(model, key, len(epochs)) for model in models}
        log = "y" * (key == "energy")
        curves = {display_name(model): values[:, -1] for model, values in last.items()}
        caption = f"{name} of the last hidden layer, after {epochs[-1]} epochs."
        figures.append(
            lines(f"depth-{key}", caption, depths, curves, labels=("Layers", name), log="x" + log)
        )
        for look, when in ((0, "untrained"), (-1, "trained")):
            alarms = (_first(depths, _moved(last[model][:, look])) for model in models)
            rows.append([f"{name}, {when}", *alarms])
        untrained = np.concatenate([values[:, 0].mean(axis=1) for values in last.values()])
        rho = interval_of_rank_correlation(
            untrained, np.concatenate([s.mean(1) for s in scores.values()])
        )
        quantity = "Spearman's ρ with the later accuracy, over models and depths"
        claims.append(Claim(f"{name} before training foretells accuracy", quantity, rho, above=0))

        deepest = depths[-1]
        inside = {
            display_name(m): found[m, deepest].get(f"{key}_by_layer", deepest, seeds)
            for m in models
        }
        in_time = {display_name(model): values[-1] for model, values in last.items()}
        caption = f"{name} in the trained models of {deepest} layers."
        layers = range(1, deepest + 1)
        by_layer = lines(f"layer-{key}", caption, layers, inside, labels=("Layer", name), log=log)
        caption = f"{name} of the last of {deepest} layers, in training."
        appendix += [
            by_layer,
            lines(f"epoch-{key}", caption, epochs, in_time, labels=("Epoch", name), log=log),
        ]
    alarms_table = Table(
        ["The least depth at which", *map(display_name, models)],
        rows,
        f"Accuracy falls when it is {_FALL} points below its best at a lesser depth. A measure "
        f"warns when, in the last hidden layer, it has moved by a factor of {_ALARM} from its "
        f"value at {depths[0]} layers. A useful warning comes before the fall, and never without "
        "one.",
    )
    words = "Each model has the stated number of graph layers, all hidden, and then a dense one."
    return Findings("Over-smoothing", [words, alarms_table, *figures], claims, appendix)


@job("beyond.oversmoothing:watch")
def watch(
    dataset: Dataset, model: str, depth: int, hidden: int, epochs: list[int], seeds: int
) -> Row:
    fields = {"name": model, "layers": depth, "hidden": hidden, "dropout": 0.2}
    made = recipe.build(dataset, {"scaling": "none"}, fields | _MODELS[model])
    settings = Settings(epochs=epochs[-1], patience=0)
    start, advance = (
        jax.jit(functools.partial(f, made.model, settings=settings))
        for f in (loop.start, loop.advance)
    )
    outputs = jax.jit(functools.partial(predict, made.model))

    def one_seed(seed: int) -> Row:
        split, views = random_split(np.asarray(dataset.labels), seed), []
        progress = start(made.task, split, jax.random.key(seed))
        for epoch in epochs:
            progress = advance(made.task, split, progress, until=epoch)
            views.append(
                dataclasses.asdict(
                    look_inside(made.model, progress.state.variables, made.task, split)
                )
            )
        logits = outputs(progress.best_variables, made.task, split).logits
        return {
            "test": accuracy(logits, made.task.labels, split.test),
            **{key: [view[key][-1] for view in views] for key in _MEASURES},
            **{f"{key}_by_layer": views[-1][key] for key in _MEASURES},
        }

    rows = [one_seed(seed) for seed in range(seeds)]
    return {key: np.stack([row[key] for row in rows], axis=-1) for key in rows[0]}


def _fallen(scores: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(scores.mean(axis=1)) - scores.mean(axis=1) > _FALL


def _moved(values: np.ndarray) -> np.ndarray:
    """A layer that has collapsed has no value, which is a warning too."""
    return ~(abs(np.log(values.mean(axis=1) / values[0].mean())) < np.log(_ALARM))


def _first(depths: tuple[int, ...], flags: np.ndarray) -> str:
    return cell(depths[flags.argmax()], 0) if flags.any() else "never"
