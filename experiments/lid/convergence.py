"""Do the four models end with the same RLID? The paper can be read in two ways.

Its text measures the last hidden layer, while Eq. 5 and the caption of Figure 6 measure the
outputs. This study measures both, and gives all models the same scaling of the features.
"""

import functools
import itertools
from typing import Any

import jax
import numpy as np

from lidjax import training
from lidjax.configs import classic
from lidjax.data.dataset import Dataset, Split
from lidjax.experiments.lid import settings
from lidjax.experiments.lid.common import FOLLOWUP_GRAPHS, SCALING_LABELS
from lidjax.experiments.lid.representations import CONVERGED_RATIO
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_ratio
from lidjax.experiments.studies.lab import Lab, Values
from lidjax.experiments.studies.registry import job
from lidjax.measures.lid import lid
from lidjax.models import Output
from lidjax.report.document import Table
from lidjax.runs.config.configuration import Config, section
from lidjax.runs.jobs import Row
from lidjax.runs.train import recipe

_LAYERS = {"hidden": "hidden layer", "outputs": "outputs"}
_PAPER_EPOCHS = 200
_MAX_MEASURED_NODES = 4096


def study(lab: Lab) -> Findings:
    """Tests the claim of convergence at each layer and with each scaling."""
    graphs = FOLLOWUP_GRAPHS[: lab.budget["followup_graphs"]]
    models, seeds = lab.subset(settings.MODELS), lab.budget["seeds"]

    def by_graph_and_model(key: str, scaling: str) -> np.ndarray:
        return np.array(  # [graphs, models, seeds]
            [[_request(lab, m, g, scaling).get(key, seeds) for m in models] for g in graphs]
        )

    rows, claims = [], []
    for layer, scaling in itertools.product(_LAYERS, SCALING_LABELS):
        reading = f"{_LAYERS[layer]}, {SCALING_LABELS[scaling]}"
        rlids = by_graph_and_model(layer, scaling)
        for graph, by_model in zip(graphs, rlids, strict=True):
            means = by_model.mean(axis=1)
            cells = [cell(values) for values in by_model]
            factor = cell(means.max() / means.min(), 2)
            rows.append([reading.capitalize(), display_name(graph), *cells, factor])

        ratios = rlids.max(axis=1) / rlids.min(axis=1)
        ratio_by_seed = np.exp(np.log(ratios).mean(axis=0))
        claims.append(
            Claim(
                f"The models' RLIDs converge ({reading})",
                f"The largest final RLID divided by the smallest, as the mean of {len(graphs)} "
                "graphs, over the seeds",
                interval_of_ratio(ratio_by_seed),
                below=CONVERGED_RATIO,
            )
        )
    model_names = [display_name(model) for model in models]
    caption = f"RLID at the last epoch (equation, harmonic mean). {OVER_SEEDS}"
    rlid_table = Table(["Reading", "Graph", *model_names, "Largest / smallest"], rows, caption)

    rows = []
    for scaling, label in SCALING_LABELS.items():
        for graph, by_model in zip(graphs, by_graph_and_model("test", scaling), strict=True):
            rows.append([label.capitalize(), display_name(graph), *map(cell, 100 * by_model)])
    caption = f"Test accuracy in % of the same runs, at the last epoch. {OVER_SEEDS}"
    accuracy_table = Table(["Features", "Graph", *model_names], rows, caption)

    title = "LID, Figure 6: do the models' RLIDs converge?"
    return Findings(title, [rlid_table, accuracy_table], claims, {"rlid": rlid_table})


def _request(lab: Lab, model: str, graph: str, scaling: str) -> Values:
    fields = settings.config_fields(lab, model, graph)
    fields |= {"model.name": model, "data.scaling": scaling}
    fields["train.epochs"] = min(fields["train.epochs"], _PAPER_EPOCHS)
    return lab.measure(final_rlids, graph, fields=fields, seeds=lab.budget["seeds"])


@job("lid.convergence:final_rlids")
def final_rlids(dataset: Dataset, fields: Config, seeds: int) -> Row:
    """For each seed, the RLID of the hidden layer and of the outputs, and the test accuracy."""
    model_fields = classic.model_fields(fields["model.name"]) | section(fields, "model")
    built = recipe.build(dataset, section(fields, "data"), model_fields)
    train_settings = classic.settings(**section(fields, "train"))
    labels = np.asarray(dataset.labels)
    sample = _MAX_MEASURED_NODES if dataset.num_nodes > _MAX_MEASURED_NODES else None

    row: Row = {"hidden": [], "outputs": [], "test": []}
    for seed in range(seeds):
        split = training.random_split(labels, seed)
        output = _train(built.model, built.task, split, jax.random.key(seed), train_settings)
        row["hidden"].append(lid(output.representation, aggregate="harmonic", sample=sample).value)
        row["outputs"].append(lid(output.logits, aggregate="harmonic", sample=sample).value)
        is_correct = np.asarray(output.logits).argmax(axis=1) == labels
        row["test"].append(is_correct[split.test].mean())
    return row


@functools.partial(jax.jit, static_argnames="model")
def _train(
    model: Any, task: training.Task, split: Split, key: jax.Array, options: training.Settings
) -> Output:
    """The model's output after the last epoch. `fit` would return the best epoch instead."""
    state = training.init(model, task, split, key)
    state = jax.lax.fori_loop(
        0, options.epochs, lambda _, state: training.step(model, state, task, split, options), state
    )
    return training.predict(model, state.variables, task, split)
