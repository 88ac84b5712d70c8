"""Every public kernel, measure and model, as a function of two dicts of arrays.

`own` differs from one run of a batch to the next, and its arrays may be sharded by row. `shared` is
the same for all runs. A subject returns a tuple, and its first item is the one to differentiate.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jraph
import numpy as np

import lidjax
from lidjax import models

RUNS, ROWS, COLUMNS, EDGES = 4, 32, 4, 72
K = 3


class Subject(NamedTuple):
    function: Callable
    has_gradient: bool = True
    model: nn.Module | None = None


def own_arrays():
    rng = np.random.default_rng(0)
    return {
        "x": rng.normal(size=(RUNS, ROWS, COLUMNS)).astype("f"),
        "labels": rng.integers(3, size=(RUNS, ROWS), dtype=np.int32),
        "mask": rng.random((RUNS, ROWS)) < 0.9,
        "segments": rng.integers(2, size=(RUNS, ROWS), dtype=np.int32),
        "weights": rng.uniform(0.5, 2, (RUNS, EDGES)).astype("f"),
        "senders": rng.integers(ROWS, size=(RUNS, EDGES), dtype=np.int32),
        "receivers": rng.integers(ROWS, size=(RUNS, EDGES), dtype=np.int32),
        "seed": np.arange(RUNS, dtype=np.int32),
    }


@functools.cache
def shared_arrays(name):
    """A batch of two graphs and one of padding, with a model's variables if it has any."""
    rng = np.random.default_rng(1)
    parts = [lidjax.as_graph(rng.integers(n, size=(2, 34)), num_nodes=n) for n in (16, 14)]
    batch = jraph.pad_with_graphs(jraph.batch_np(parts), ROWS, EDGES, 3)
    model, variables = SUBJECTS[name].model, {}
    if model is not None:
        inputs = {"labels": np.zeros(ROWS, np.int32)} if _reads_labels(model) else {}
        x = np.ones((ROWS, COLUMNS), "f")
        variables = jax.jit(lambda: model.init(jax.random.key(0), batch, x, **inputs))()
    shared = {"edges": batch, "graph": lidjax.prepare(batch), "variables": variables}
    return jax.tree.map(np.asarray, shared)


def _knn(shared, own):
    found = lidjax.knn(lidjax.index(own["x"], mask=own["mask"]), K, queries=own["x"] + 0.1)
    return found.distances, found.indices


def _knn_graph(shared, own):
    graph = lidjax.knn_graph(own["x"], K, segments=own["segments"], radius=1.5)
    return graph.edges, graph.senders, graph.receivers


def _lid(shared, own, **options):
    estimate = lidjax.lid(own["x"], K, mask=own["mask"], aggregate="harmonic", **options)
    return estimate.value, estimate.per_node, estimate.interval


def _penalty(shared, own, **options):
    key = jax.random.key(own["seed"])
    return (lidjax.rlid_penalty(own["x"], K, key=key, num_queries=20, **options),)


def _slid(shared, own, **options):
    estimate = lidjax.slid(shared["graph"], mask=own["mask"], per_graph=True, **options)
    return estimate.value, estimate.per_node


def _of_labels(measure):
    def function(shared, own):
        pooled = measure(shared["graph"], own["labels"], weights=own["weights"])
        return pooled, measure(shared["edges"], own["labels"], mask=own["mask"], per_graph=True)

    return Subject(function)


def _of_features(measure, has_gradient):
    def function(shared, own):
        per_graph = measure(shared["edges"], own["x"], mask=own["mask"], per_graph=True)
        return measure(shared["graph"], own["x"]), per_graph

    return Subject(function, has_gradient)


def _forecast(shared, own):
    """R² changes smoothly with rounding, where an accuracy may jump."""
    targets = own["x"].sum(axis=1) + own["labels"]
    found = lidjax.forecast(shared["graph"], own["x"], targets, task="regression")
    return found.scores["mlp"], found.scores["gcn"]


def _of_two_layers(measure):
    return Subject(lambda _, own: (measure(own["x"], own["x"] ** 3, K),), has_gradient=False)


def _cka_with_wide_rows(shared, own):
    wide = np.random.default_rng(2).normal(size=(len(own["x"]), 2 * ROWS)).astype("f")
    return (lidjax.cka(own["x"], wide),)


def _by_layer(shared, own):
    def penalty(rows):
        return lidjax.rlid_penalty(rows, K)

    tokens = own["x"].reshape(ROWS, 1, COLUMNS)
    return (lidjax.by_layer(penalty, {"layer": tokens}, pool="last")["layer"],)


def _reads_labels(model):
    return isinstance(model, models.CSGNN | models.LabelPropagation)


def _of_model(model):
    def function(shared, own):
        inputs = {"labels": own["labels"]} if _reads_labels(model) else {}
        options = {"train": True, "rngs": {"dropout": jax.random.key(own["seed"])}, **inputs}
        output = model.apply(shared["variables"], shared["graph"], own["x"], **options)
        return output.logits, output.representation

    return Subject(function, not isinstance(model, models.LabelPropagation), model)


def _initialized(shared, own):
    """Each run has parameters and edges of its own."""
    graph = lidjax.prepare(lidjax.as_graph((own["senders"], own["receivers"]), num_nodes=ROWS))
    model = models.GCN(num_classes=3, hidden=8)
    output, _ = model.init_with_output(jax.random.key(own["seed"]), graph, own["x"])
    return output.logits, lidjax.slid(graph).value


class Pooling(nn.Module):
    @nn.compact
    def __call__(self, graph, x, *, train):
        h = nn.Dense(3)(jraph.segment_mean(x[graph.senders], graph.receivers, len(x)))
        graphs = jax.numpy.repeat(np.arange(3), graph.n_node, total_repeat_length=len(x))
        return models.Output(h + jraph.segment_mean(h, graphs, 3)[graphs], h)


class Outer(nn.Module):
    """A user's module that holds one of ours, whose `apply` is then never called."""

    @nn.compact
    def __call__(self, graph, x, *, train=False):
        return models.GCN(num_classes=3, hidden=8)(graph, x, train=train)


SMALL = {"num_classes": 3, "hidden": 8}

SUBJECTS = {
    "knn:index": Subject(_knn),
    "knn_graph": Subject(_knn_graph),
    "lid": Subject(_lid),
    "lid:tle": Subject(functools.partial(_lid, estimator="tle", metric="cosine")),
    "lid:segments": Subject(lambda s, own: _lid(s, own, segments=own["segments"])),
    "lid_from_distances": Subject(
        lambda _, own: (lidjax.lid_from_distances(abs(own["x"]), estimator="gride").value,)
    ),
    "rlid_penalty": Subject(_penalty),
    "rlid_penalty:segments": Subject(lambda s, own: _penalty(s, own, segments=own["segments"])),
    "dimension": Subject(lambda _, own: (lidjax.dimension(own["x"]).value,), False),
    "outlier_scores": Subject(lambda _, own: (lidjax.outlier_scores(own["x"], K, method="lof"),)),
    "neighborhood_overlap": _of_two_layers(lidjax.neighborhood_overlap),
    "information_imbalance": _of_two_layers(lidjax.information_imbalance),
    "cka": Subject(lambda _, own: (lidjax.cka(own["x"], own["x"] ** 3, mask=own["mask"]),)),
    "cka:wide": Subject(_cka_with_wide_rows),
    "by_layer": Subject(_by_layer),
    "spectrum": Subject(
        lambda _, own: tuple(vars(lidjax.spectrum(own["x"], mask=own["mask"])).values())
    ),
    "dirichlet_energy": Subject(
        lambda s, own: (lidjax.dirichlet_energy(s["graph"], own["x"], mask=own["mask"]),)
    ),
    "ball_sizes": Subject(
        lambda s, own: (lidjax.ball_sizes(s["edges"], 6, edge_mask=own["weights"] > 1),), False
    ),
    "slid": Subject(_slid, False),
    "slid:sketch": Subject(functools.partial(_slid, method="sketch"), False),
    "feature_smoothness": _of_features(lidjax.feature_smoothness, has_gradient=True),
    "information_gain": _of_features(lidjax.information_gain, has_gradient=False),
    "label_smoothness": _of_labels(lidjax.label_smoothness),
    "adjusted_homophily": _of_labels(lidjax.adjusted_homophily),
    "label_informativeness": _of_labels(lidjax.label_informativeness),
    "node_homophily": Subject(
        lambda s, own: (lidjax.node_homophily(s["graph"], own["labels"], mask=own["mask"]),), False
    ),
    "forecast": Subject(_forecast, False),
    "noise_power": Subject(
        lambda s, own: (lidjax.noise_power(s["graph"], own["weights"], mask=own["mask"]),)
    ),
    "GCN": _of_model(models.GCN(**SMALL, drop_edge=0.2)),
    "as_graph:prepare": Subject(_initialized),
    "GCN:submodule": _of_model(Outer()),
    "GAT": _of_model(models.GAT(**SMALL, heads=2)),
    "GCNII": _of_model(models.GCNII(**SMALL, layers=2)),
    "GraphSAGE": _of_model(models.GraphSAGE(**SMALL, aggregator="lstm", layers=1)),
    "SplineCNN": _of_model(models.SplineCNN(**SMALL)),
    "CSGNN": _of_model(models.CSGNN(**SMALL, layers=1)),
    "MLP": _of_model(models.MLP(**SMALL, norm="batch")),
    "LogisticRegression": _of_model(models.LogisticRegression(num_classes=3)),
    "LabelPropagation": _of_model(models.LabelPropagation(num_classes=3)),
    "wrap": _of_model(models.wrap(Pooling, num_classes=3)),
}
