"""Theorems 1 and 4, by simulation."""

import numpy as np
from scipy import sparse

from lidjax.data.dataset import Dataset
from lidjax.data.transforms import simple_adjacency
from lidjax.experiments.smoothness.settings import COMPARABLE
from lidjax.experiments.studies.cells import cell, display_name
from lidjax.experiments.studies.claims import (
    Claim,
    Findings,
    interval_of_correlations,
    interval_of_mean,
    rank_correlation,
)
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.plots import lines
from lidjax.experiments.studies.registry import job
from lidjax.experiments.studies.sources import broadcast
from lidjax.kernels.prepared import prepare
from lidjax.measures.features import feature_smoothness, information_gain
from lidjax.measures.noise import noise_power
from lidjax.report.document import Table
from lidjax.runs.runner import Row

_AGGREGATORS = {"mean": "Mean", "gcn": "GCN's weights", "max": "Pooling", "sum": "Sum"}
_ROUNDS = (0, 1, 2, 4, 8, 16, 32)
_DRAWS = 256


def study(lab: Lab) -> Findings:
    noises = {display_name(graph): lab.measure(noise, graph) for graph in COMPARABLE}
    rows = [
        [label, *(" / ".join(cell(v, 3) for v in found.get(key, 2)) for found in noises.values())]
        for key, label in _AGGREGATORS.items()
    ]
    powers = Table(
        ["Aggregator", *noises],
        rows,
        "Theorem 1. The mean noise power of a surrounding, under noise of variance 1: over "
        f"{_DRAWS} draws / by the theorem. Pooling picks the neighbour with the greatest clean "
        "signal.",
    )
    ratios = [np.divide(*found.get(key, 2)) for found in noises.values() for key in _AGGREGATORS]

    gains = {display_name(graph): lab.measure(gain, graph) for graph in COMPARABLE}
    size, steps = len(_ROUNDS), [1 + rounds for rounds in _ROUNDS]
    curves = {key: {g: v.get(key, size) for g, v in gains.items()} for key in ("lambda", "gain")}
    figures = [
        lines(f"theorem-{key}", caption, steps, curves[key], labels=("1 + rounds", label), log="xy")
        for key, label, caption in (
            ("lambda", "λ_f", "Theorem 4. λ_f by Definition 3, as features are broadcast."),
            ("gain", "KL (nats a column)", "The information gain of the same features."),
        )
    ]
    rhos = [rank_correlation(curves["lambda"][g], curves["gain"][g]) for g in gains]
    flat = np.max([found.get("flat") for found in gains.values()])
    words = f"With constant features, where λ_f is 0, the greatest gain is {cell(flat, 6)}."
    claims = [
        Claim(
            "Theorem 1: noise power is Σ a² σ²",
            "Simulated over predicted, over graphs and aggregators",
            interval_of_mean(ratios),
            above=0.95,
            below=1.05,
        ),
        Claim(
            "Theorem 4: information gain grows with λ_f",
            "Spearman's ρ as features are broadcast, over the graphs",
            interval_of_correlations(rhos),
            above=0.5,
        ),
    ]
    return Findings("CS-GNN, Theorems 1 and 4", [powers, *figures, words], claims)


@job("smoothness.theorems:noise")
def noise(dataset: Dataset) -> Row:
    adjacency, rng = simple_adjacency(dataset.graph), np.random.default_rng(0)
    degrees, draws = adjacency.sum(axis=1), rng.normal(size=(dataset.num_nodes, _DRAWS))
    scale = sparse.diags_array(1 / np.sqrt(degrees + 1))
    strongest = adjacency.multiply(1 + rng.random(dataset.num_nodes)).argmax(axis=1)
    surroundings = {
        "mean": adjacency @ draws / np.maximum(degrees, 1)[:, None],
        "gcn": scale @ adjacency @ scale @ draws,
        "max": draws[strongest] * (degrees > 0)[:, None],
        "sum": adjacency @ draws,
    }
    return {
        name: [np.mean(values**2), np.mean(noise_power(dataset.graph, name))]
        for name, values in surroundings.items()
    }


@job("smoothness.theorems:gain")
def gain(dataset: Dataset) -> Row:
    graph, found = prepare(dataset.graph), []
    for more in np.diff([0, *_ROUNDS]):
        dataset = broadcast(dataset, more)
        found.append([f(graph, dataset.features) for f in (feature_smoothness, information_gain)])
    smoothness, gains = np.transpose(found)
    flat = information_gain(graph, np.ones((dataset.num_nodes, 1)))
    return {"lambda": smoothness, "gain": gains, "flat": flat}
