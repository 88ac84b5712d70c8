"""Can a node's RLID find a model's errors, classes that it never saw, or wrong labels?"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float
from scipy import special, stats

from lidjax import training
from lidjax.configs import classic
from lidjax.data.dataset import Dataset, Split
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_mean
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.experiments.studies.sources import mislabel
from lidjax.measures.lid import lid
from lidjax.models import GCN, Output
from lidjax.report.document import Table
from lidjax.runs.jobs import Row

_GRAPHS = ("cora", "citeseer")
_K_VALUES = (4, 20)
_LAYERS = {"representation": "hidden layer", "logits": "outputs"}
_SHARE_MISLABELLED = 0.2

Scores = Float[np.ndarray, "nodes"]
Mask = Bool[np.ndarray, "nodes"]
Train = Callable[[np.ndarray, Split], Output]  # Trains a GCN on these labels.


@dataclasses.dataclass(frozen=True)
class Trial:
    """A trained model, and the nodes that a detector should find.

    Attributes:
        output: The model's output on all nodes.
        candidates: The nodes to search among.
        is_target: The nodes to find.
        usual_score: The score that people usually search by. Targets should score high.
    """

    output: Output
    candidates: Mask
    is_target: Mask
    usual_score: Scores


def _find_errors(dataset: Dataset, train: Train, seed: int) -> Trial:
    labels = np.asarray(dataset.labels)
    split = training.random_split(labels, seed)
    output = train(labels, split)
    is_wrong = np.asarray(output.logits).argmax(axis=1) != labels
    return Trial(output, np.asarray(split.test), is_wrong, _uncertainty(output))


def _find_unseen_class(dataset: Dataset, train: Train, seed: int) -> Trial:
    labels = np.asarray(dataset.labels)
    split = training.random_split(labels, seed)
    is_unseen = labels == seed % len(dataset.class_names)
    output = train(np.where(is_unseen, -1, labels), split)
    return Trial(output, np.asarray(split.test), is_unseen, _uncertainty(output))


def _find_wrong_labels(dataset: Dataset, train: Train, seed: int) -> Trial:
    labels = np.asarray(dataset.labels)
    split = training.random_split(labels, seed)
    noisy_labels = np.asarray(mislabel(dataset, _SHARE_MISLABELLED, seed).labels)
    output = train(noisy_labels, split)
    log_probabilities = special.log_softmax(np.asarray(output.logits), axis=1)
    loss = -log_probabilities[np.arange(len(labels)), noisy_labels]
    return Trial(output, np.asarray(split.train), noisy_labels != labels, loss)


def _uncertainty(output: Output) -> Scores:
    return -special.log_softmax(np.asarray(output.logits), axis=1).max(axis=1)


# Each task's label, the label of its usual score, and the function that sets it up.
_TASKS = {
    "errors": ("A model's errors", "softmax", _find_errors),
    "unseen": ("An unseen class", "softmax", _find_unseen_class),
    "noisy": ("Wrong labels", "loss", _find_wrong_labels),
}


def study(lab: Lab) -> Findings:
    """Compares RLID with the usual score on each task, by the area under the ROC curve."""
    graphs = _GRAPHS[:1] if lab.budget["tiny"] else _GRAPHS
    seeds = lab.budget["paired_seeds"]
    options = {"hidden": lab.budget["hidden"], "epochs": lab.budget["epochs"], "seeds": seeds}

    rows, claims = [], []
    for task, (label, usual_label, _) in _TASKS.items():
        leads = []
        for graph in graphs:
            result = lab.measure(detection_aucs, graph, task=task, **options)
            usual = 100 * result.get("usual", seeds)
            rlid = 100 * result.get("rlid", seeds, len(_LAYERS) * len(_K_VALUES)).T
            rows.append([label, display_name(graph), cell(usual), *map(cell, rlid)])
            # To be generous to RLID, take its best variant and direction on these very nodes.
            either_direction = np.vstack([rlid, 100 - rlid])
            leads.append(either_direction[either_direction.mean(axis=1).argmax()] - usual)
        claims.append(
            Claim(
                f"RLID finds {label.lower()} better than the {usual_label} does",
                "Points of AUC gained by the best RLID, as the mean of the graphs, over the seeds",
                interval_of_mean(np.mean(leads, axis=0)),
                above=0,
            )
        )

    header = ["To find", "Graph", "Softmax or loss"]
    header += [f"RLID, {layer}, k = {k}" for layer in _LAYERS.values() for k in _K_VALUES]
    caption = (
        f"ROC AUC in % of a GCN's scores, over {seeds} seeds. 50 is chance, and below it a low "
        f"RLID marks the nodes rather than a high one. {OVER_SEEDS}"
    )
    table = Table(header, rows, caption)
    return Findings("RLID as a detector", [table], claims, {"auc": table})


@job("beyond.detectors:detection_aucs")
def detection_aucs(dataset: Dataset, task: str, hidden: int, epochs: int, seeds: int) -> Row:
    """For each seed, the AUC of the usual score, and that of RLID by layer and k."""
    model = GCN(num_classes=len(dataset.class_names), hidden=hidden, **classic.model_fields("gcn"))
    clean_task = training.make_task(dataset.graph, dataset.features, dataset.labels, scaling="none")
    settings = classic.settings(epochs=epochs)
    _, _, set_up = _TASKS[task]

    def run(seed: int) -> Trial:
        def train(labels: np.ndarray, split: Split) -> Output:
            relabelled = dataclasses.replace(clean_task, labels=jnp.int32(labels))
            result = training.fit(model, relabelled, split, jax.random.key(seed), settings)
            return training.predict(model, result.variables, relabelled, split)

        return set_up(dataset, train, seed)

    row: Row = {"usual": [], "rlid": []}
    for trial in map(run, range(seeds)):
        rlids = [lid(getattr(trial.output, layer), _K_VALUES).per_node for layer in _LAYERS]
        is_target = trial.is_target[trial.candidates]
        row["usual"].append(roc_auc(trial.usual_score[trial.candidates], is_target))
        row["rlid"].append([roc_auc(s[trial.candidates], is_target) for s in np.vstack(rlids)])
    return row


def roc_auc(scores: Scores, is_target: Mask) -> float:
    """The chance that a target scores above another node. It is NaN without both kinds.

    A tie counts half. A score of NaN, as RLID has where distances tie, ranks highest.
    """
    if is_target.all() or not is_target.any():
        return np.nan
    scores = np.where(np.isnan(scores), np.inf, scores)
    targets, others = scores[is_target], scores[~is_target]
    return stats.mannwhitneyu(targets, others).statistic / (len(targets) * len(others))
