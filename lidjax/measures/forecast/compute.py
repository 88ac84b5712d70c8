"""From checked inputs to a `Forecast`. It is one formula for NumPy and for JAX."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Int, Shaped

from lidjax.kernels.rows import Rows, stored
from lidjax.kernels.sparse import SparseMatrix
from lidjax.measures.forecast.folds import (
    NUM_FOLDS,
    Folds,
    constant_logits,
    draw_folds,
    held_out_logits,
    squared_error,
)
from lidjax.measures.forecast.inputs import Columns, Edges, split_features
from lidjax.measures.forecast.probes import Probes
from lidjax.measures.forecast.result import (
    KEYS,
    MISMATCH,
    MISMATCH_IF_FEW_COLUMNS,
    Forecast,
    half_width,
)
from lidjax.measures.forecast.scores import SCORES, Parts
from lidjax.measures.forecast.tasks import MIN_LABELS, TASKS, Outputs, Targets
from lidjax.measures.host import library_of

FEW_COLUMNS = 32  # Of more, the hidden layer reads so many leading components.

_LEADING_IF_SAMPLED = 128  # A sample's probes read these components alone.
_WIDTH_IF_FEW_COLUMNS, _WIDTH = 256, 128
_IMBALANCED = 2 / 3  # If one class has a greater share, a constant's accuracy is hard to beat.


class Data(NamedTuple):
    """A dataset. Its labels outside the mask are already unknown.

    Attributes:
        features: The degrees' statistics, if there are no others.
        labels: Class indices, or a column for each target.
        adjacency: None without a graph.
        degrees: The statistics of its degrees.
    """

    features: Rows
    labels: Shaped[Array, "nodes ..."]
    adjacency: SparseMatrix | None
    degrees: Columns | None


@dataclasses.dataclass(frozen=True)
class Settings:
    """The checked arguments of `forecast` that are compiled in."""

    task: str
    score: str | None
    num_outputs: int
    num_train_parts: int
    sample: int | None


def compute_forecast(data: Data, settings: Settings) -> Forecast:
    xp, task = library_of(data.labels), TASKS[settings.task]
    nodes = _fitted_nodes(data.labels, settings)
    targets = task.targets(data.labels[nodes], settings.num_outputs)
    labelled = _is_labelled(data.labels[nodes], settings).sum()
    is_readable = xp.isfinite(stored(data.features)).all()
    if settings.task == "classification":
        is_readable &= data.labels.max() < settings.num_outputs
    valid = is_readable & (labelled >= MIN_LABELS) & task.is_enough(targets)

    logits = {"constant": constant_logits(task, targets)}
    if xp is not np or valid:
        logits |= _fit_probes(data, nodes, targets, settings)
    predictions = {key: task.predictions(values) for key, values in logits.items()}
    score_index, parts = _scored(predictions, targets, settings)
    unknown = jax.tree.map(lambda part: part * np.nan, parts["constant"])
    parts = {key: _select(valid, parts.get(key, unknown), unknown) for key in KEYS[:-1]}
    parts["best"] = _best(*parts.values())
    gain = Parts(*map(xp.subtract, _best(parts["gcn"], parts["sage"]), parts["mlp"]))

    count = targets.is_labelled.sum().astype(np.float32)
    least = xp.where(score_index == list(SCORES).index("r2"), -np.inf, 0).astype(np.float32)
    mismatch = MISMATCH_IF_FEW_COLUMNS if data.features.shape[1] <= FEW_COLUMNS else MISMATCH
    values, errors, intervals = {}, {}, {}
    for key, part in (parts | {"gain": gain}).items():
        values[key] = part.credits.sum() / count
        # One more node is counted, so that a perfect score on few labels is not taken as sure.
        errors[key] = xp.sqrt((part.influences**2).sum() + 1) / count
        half = half_width(errors[key], 0 if key == "constant" else mismatch)
        intervals[key] = xp.stack([values[key] - half, values[key] + half])

    per_node = xp.where(targets.is_labelled, gain.credits, np.nan)
    return Forecast(
        scores={key: values[key] for key in KEYS},
        intervals={key: intervals[key].clip(least, 1) for key in KEYS},
        standard_errors=errors,
        gain=values["gain"],
        gain_interval=intervals["gain"],
        per_node=_replaced(xp.full(len(data.labels), np.nan, np.float32), nodes, per_node),
        per_class=gain.per_class,
        labelled=labelled,
        valid=valid,
        score_index=score_index,
        _is_readable=is_readable,
    )


def _fit_probes(data: Data, nodes: Any, targets: Targets, settings: Settings) -> dict[str, Outputs]:
    """The held-out logits of each probe."""
    task, folds = TASKS[settings.task], draw_folds(targets, settings.num_train_parts)
    if settings.sample is None:
        x = split_features(data.features, FEW_COLUMNS)
    else:  # The rest of the features would bring the whole graph into every step.
        x = dataclasses.replace(split_features(data.features, _LEADING_IF_SAMPLED), rest=None)
    is_small = data.features.shape[1] <= FEW_COLUMNS and settings.sample is None
    probes = Probes(_WIDTH_IF_FEW_COLUMNS if is_small else _WIDTH, nodes)

    def fit(kernel: Any) -> Outputs:
        return held_out_logits(kernel, task, targets, folds)

    mlp = fit(probes.mlp(x).kernel())
    if data.adjacency is None or data.degrees is None:
        return {"mlp": mlp}
    edges = Edges.of(data.adjacency)
    gcn, apart = fit(probes.gcn(x, edges).kernel()), fit(probes.sage(x, edges).kernel())

    # GraphSAGE can learn to ignore the neighbours, or to treat them like the node itself. A linear
    # probe cannot tie its weights so, and instead goes halfway to the probe that does.
    sage = apart
    for blend in ((apart + mlp) / 2, (apart + gcn) / 2):
        is_better = squared_error(task, blend, targets) < squared_error(task, sage, targets)
        sage = _select(is_better, blend, sage)

    labels = _training_labels(data.labels, nodes, folds, settings)
    alone = fit(probes.edges_kernel(split_features(data.degrees, FEW_COLUMNS), edges, labels))
    return {"edges": alone, "mlp": mlp, "gcn": gcn, "sage": sage}


def _scored(
    predictions: dict[str, Outputs], targets: Targets, settings: Settings
) -> tuple[Int[Array, ""], dict[str, Parts]]:
    """The index of the score, and its parts for each probe."""
    xp, names = library_of(targets.values), TASKS[settings.task].scores

    def by(name: str) -> tuple[Array, dict[str, Parts]]:
        parts = {key: SCORES[name](values, targets) for key, values in predictions.items()}
        return xp.asarray(list(SCORES).index(name)), parts

    if settings.score is not None or len(names) == 1:
        return by(settings.score or names[0])
    sizes = targets.values.sum(axis=1)
    needs_ranking = ((sizes > 0).sum() == 2) | (sizes.max() > _IMBALANCED * sizes.sum())
    if xp is np:
        return by("roc_auc" if needs_ranking else "accuracy")
    return jax.lax.cond(needs_ranking, lambda: by("roc_auc"), lambda: by("accuracy"))


def _best(best: Parts, *others: Parts) -> Parts:
    """The parts of the highest score. One that is NaN never replaces the first."""
    for other in others:
        best = _select(other.credits.sum() > best.credits.sum(), other, best)
    return best


def _select(condition: Bool[Array, ""], chosen: Any, other: Any) -> Any:
    return jax.tree.map(lambda a, b: library_of(a).where(condition, a, b), chosen, other)


def _is_labelled(labels: Array, settings: Settings) -> Bool[Array, "nodes"]:
    is_known = labels == labels if settings.task == "regression" else labels >= 0
    return is_known.reshape(len(labels), -1).any(axis=1)


def _fitted_nodes(labels: Array, settings: Settings) -> Int[Array, "sample"] | slice:
    """All nodes, or a random sample, which has unlabelled ones only if it must."""
    if settings.sample is None:
        return slice(None)
    chance = np.random.default_rng(4).random(len(labels), np.float32)
    order = library_of(labels).lexsort((chance, ~_is_labelled(labels, settings)))
    return order[: settings.sample]


def _training_labels(
    labels: Array, nodes: Any, folds: Folds, settings: Settings
) -> Iterator[Columns]:
    """What the edges' probe may read in each fold. That includes labels outside a sample."""
    targets = TASKS[settings.task].targets(labels, settings.num_outputs)
    centered = (targets.known * (targets.values - targets.mean(targets.values))).T
    parts = np.random.default_rng(5).integers(NUM_FOLDS, size=(len(labels), 1), dtype=np.int8)
    outside = centered * (parts < settings.num_train_parts)
    for train in folds.train:
        yield _replaced(outside, nodes, centered[nodes] * train.T)


def _replaced(array: Any, nodes: Any, values: Array) -> Array:
    """A copy with other values at these nodes."""
    if isinstance(array, jax.Array):
        return array.at[nodes].set(values)
    copy = array.copy()
    copy[nodes] = values
    return copy
