"""Theorems 1 and 4, checked by simulation."""

import numpy as np
from scipy import sparse

from lidjax.data.dataset import Dataset
from lidjax.data.transforms import simple_adjacency
from lidjax.experiments.smoothness.settings import COMPARABLE_GRAPHS
from lidjax.experiments.studies.cells import cell, display_name
from lidjax.experiments.studies.claims import (
    Claim,
    Findings,
    interval_of_correlations,
    interval_of_mean,
    rank_correlation,
)
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.plots import line_figure
from lidjax.experiments.studies.registry import job
from lidjax.experiments.studies.sources import broadcast
from lidjax.kernels.prepared import prepare
from lidjax.measures.edges.features import feature_smoothness, information_gain
from lidjax.measures.edges.noise import noise_power
from lidjax.report.document import Block, Figure, Table
from lidjax.runs.jobs import Row

_AGGREGATORS = {"mean": "Mean", "gcn": "GCN's weights", "max": "Pooling", "sum": "Sum"}
_BROADCAST_ROUNDS = (0, 1, 2, 4, 8, 16, 32)
_NOISE_DRAWS = 256


def study(lab: Lab) -> Findings:
    """Tests the predicted noise power, and whether information gain grows with λ_f."""
    noise_table, noise_claim = _theorem_1(lab)
    gain_blocks, gain_claim = _theorem_4(lab)
    return Findings(
        "CS-GNN, Theorems 1 and 4",
        [noise_table, *gain_blocks],
        [noise_claim, gain_claim],
        {"noise": noise_table},
    )


def _theorem_1(lab: Lab) -> tuple[Table, Claim]:
    results = [lab.measure(simulate_noise, graph) for graph in COMPARABLE_GRAPHS]
    rows, ratios = [], []
    for aggregator, label in _AGGREGATORS.items():
        row = [label]
        for result in results:
            simulated, predicted = result.get(aggregator, 2)
            row.append(f"{cell(simulated, 3)} / {cell(predicted, 3)}")
            ratios.append(simulated / predicted)
        rows.append(row)

    caption = (
        "Theorem 1. The mean noise power after aggregating neighbours whose noise has variance 1: "
        f"simulated over {_NOISE_DRAWS} draws / predicted. Pooling picks the neighbour with the "
        "largest clean signal."
    )
    claim = Claim(
        "Theorem 1: noise power is Σ a² σ²",
        "Simulated divided by predicted, over graphs and aggregators",
        interval_of_mean(ratios),
        above=0.95,
        below=1.05,
    )
    return Table(["Aggregator", *map(display_name, COMPARABLE_GRAPHS)], rows, caption), claim


def _theorem_4(lab: Lab) -> tuple[list[Block], Claim]:
    results = {display_name(g): lab.measure(gain_by_rounds, g) for g in COMPARABLE_GRAPHS}

    def curves(key: str) -> dict[str, np.ndarray]:
        return {graph: result.get(key, len(_BROADCAST_ROUNDS)) for graph, result in results.items()}

    def figure(key: str, y_label: str, caption: str) -> Figure:
        return line_figure(
            f"theorem-{key}",
            caption,
            [1 + rounds for rounds in _BROADCAST_ROUNDS],  # A log axis cannot show 0.
            curves(key),
            x_label="1 + rounds of averaging",
            y_label=y_label,
            log_x=True,
            log_y=True,
        )

    constant_gain = np.max([result.get("flat") for result in results.values()])
    blocks: list[Block] = [
        figure("lambda", "λ_f", "Theorem 4. λ_f by Definition 3, as features are averaged."),
        figure("gain", "KL (nats per column)", "The information gain of the same features."),
        f"With constant features, where λ_f is 0, the largest gain is {cell(constant_gain, 6)}.",
    ]
    smoothness, gains = curves("lambda"), curves("gain")
    claim = Claim(
        "Theorem 4: information gain grows with λ_f",
        "Spearman's ρ as features are averaged over neighbours, over the graphs",
        interval_of_correlations([rank_correlation(smoothness[g], gains[g]) for g in results]),
        above=0.5,
    )
    return blocks, claim


@job("smoothness.theorems:noise")
def simulate_noise(dataset: Dataset) -> Row:
    """For each aggregator, the simulated and the predicted mean noise power."""
    adjacency = simple_adjacency(dataset.graph)
    degrees = adjacency.sum(axis=1)
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(dataset.num_nodes, _NOISE_DRAWS))
    clean_signal = 1 + rng.random(dataset.num_nodes)

    gcn_scale = sparse.diags_array(1 / np.sqrt(degrees + 1))
    strongest_neighbor = adjacency.multiply(clean_signal).argmax(axis=1)
    aggregated = {
        "mean": adjacency @ noise / np.maximum(degrees, 1)[:, None],
        "gcn": gcn_scale @ adjacency @ gcn_scale @ noise,
        "max": noise[strongest_neighbor] * (degrees > 0)[:, None],
        "sum": adjacency @ noise,
    }
    return {
        aggregator: [np.mean(values**2), np.mean(noise_power(dataset.graph, aggregator))]
        for aggregator, values in aggregated.items()
    }


@job("smoothness.theorems:gain")
def gain_by_rounds(dataset: Dataset) -> Row:
    """λ_f and information gain after each number of rounds, and the gain of constant features."""
    graph = prepare(dataset.graph)
    smoothness, gains = [], []
    for further_rounds in np.diff([0, *_BROADCAST_ROUNDS]):
        dataset = broadcast(dataset, further_rounds)
        smoothness.append(feature_smoothness(graph, dataset.features))
        gains.append(information_gain(graph, dataset.features))
    constant_gain = information_gain(graph, np.ones((dataset.num_nodes, 1)))
    return {"lambda": smoothness, "gain": gains, "flat": constant_gain}
