"""How close samples, the sketch and mini-batches come to the exact results."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from lidjax.data.dataset import Dataset
from lidjax.experiments.lid.common import GRAPHS
from lidjax.experiments.studies.cells import OVER_SEEDS, cell, display_name
from lidjax.experiments.studies.claims import Findings
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.kernels.neighbors import knn
from lidjax.kernels.prepared import prepare
from lidjax.kernels.reach.balls import ball_sizes
from lidjax.measures.estimate import Estimate
from lidjax.measures.lid import estimate_lid
from lidjax.measures.sampling import draw_nodes
from lidjax.measures.slid import slid, slid_from_balls
from lidjax.report.document import Table
from lidjax.runs.jobs import Row

_LARGE_GRAPHS = ("pubmed", "cs", "physics", "photo", "computers")
_MEASURES = {"flid": "FLID", "harmonic": "Harmonic FLID", "slid": "SLID"}
_SAMPLE_SIZES = [512, 4096]
_TOLERATED_ERROR = 2  # In percent.
_BATCH_SIZE = 512


def study(lab: Lab) -> Findings:
    """Measures the error of each approximation where the exact result is known."""
    tables = {
        "samples": _samples_table(lab),
        "sketch": _sketch_table(lab),
        "batches": _batches_table(lab),
    }
    return Findings("Samples, the sketch and mini-batches", list(tables.values()), exhibits=tables)


def _samples_table(lab: Lab) -> Table:
    draws = 5 * lab.budget["repeats"]
    sizes = [20] if lab.budget["tiny"] else _SAMPLE_SIZES
    rows = []
    for graph in _LARGE_GRAPHS:
        result = lab.measure(interval_coverage, graph, samples=sizes, draws=draws)
        row = [display_name(graph)]
        for key in _MEASURES:
            row.append(" / ".join(cell(100 * share) for share in result.get(key, len(sizes))))
        rows.append(row)
    listed_sizes = " / ".join(f"{size:,}" for size in sizes)
    caption = (
        f"The share in % of {draws:,} samples of {listed_sizes} nodes whose 95% interval contains "
        "the exact value."
    )
    return Table(["Graph", *_MEASURES.values()], rows, caption)


def _sketch_table(lab: Lab) -> Table:
    num_keys = lab.budget["hashes"]
    rows = []
    for graph in GRAPHS:
        result = lab.measure(sketch_errors, graph, hashes=num_keys)
        node_errors = 100 * abs(result.get("by_node", num_keys))
        graph_errors = 100 * abs(result.get("whole", num_keys))
        # Unlike a comparison, the step function keeps a missing result NaN.
        is_tolerated = np.heaviside(_TOLERATED_ERROR - graph_errors, 1)
        rows.append(
            [
                display_name(graph),
                cell(node_errors.mean(), 2),
                cell(node_errors.max(), 2),
                cell(np.quantile(graph_errors, 0.95), 2),
                cell(100 * is_tolerated.mean(), 0),
            ]
        )
    header = [
        "Graph",
        "Node error, mean over keys",
        "Node error, worst key",
        "Graph error, 95th percentile",
        f"Share of random keys with a graph error below {_TOLERATED_ERROR}%",
    ]
    caption = (
        f"The sketch's error in % of the exact SLID, over {num_keys} random keys. The node error "
        "is the median over the nodes, with 1,024 registers. The graph error is that of the "
        "graph's value, with 4,096. The sketch is exact if it has a register for each node."
    )
    return Table(header, rows, caption)


def _batches_table(lab: Lab) -> Table:
    def accuracy(fields: Row) -> np.ndarray:
        fields = {"model.hidden": lab.budget["hidden"], **fields}
        return lab.train("sage_mean", "pubmed", fields).test

    # An epoch in batches takes about 20 steps on PubMed, so both take about as many steps.
    full_epochs, batched_epochs = 2 * lab.budget["epochs"], lab.budget["epochs"] // 10
    full = accuracy({"train.epochs": full_epochs})
    batched = accuracy({"train.epochs": batched_epochs, "train.batch_size": _BATCH_SIZE})
    rows = [
        [f"The whole graph, {full_epochs} epochs", cell(full)],
        [f"Batches of {_BATCH_SIZE}, {batched_epochs} epochs", cell(batched)],
        ["Batches minus the whole graph", cell(batched - full)],
    ]
    return Table(["GraphSAGE on PubMed", "Test accuracy, %"], rows, OVER_SEEDS)


@job("beyond.approximations:coverage")
def interval_coverage(dataset: Dataset, samples: list[int], draws: int) -> Row:
    """For each measure and sample size, the share of intervals that contain the exact value."""
    # A sampled node's own value is exact, so one pass over all nodes serves every sample.
    distances = knn(dataset.features, 5, skip_copies=True).distances
    balls = ball_sizes(dataset.graph, 3)
    n = dataset.num_nodes
    estimators: dict[str, Callable[[jax.Array], Estimate]] = {
        "flid": lambda nodes: estimate_lid(distances[nodes], "mean", "equation", nodes, n),
        "harmonic": lambda nodes: estimate_lid(distances[nodes], "harmonic", "equation", nodes, n),
        "slid": lambda nodes: slid_from_balls(balls[nodes], "equation", nodes, n),
    }
    keys = jax.random.split(jax.random.key(0), draws)

    coverage: Row = {name: [] for name in estimators}
    for size in samples:
        drawn = [draw_nodes(key, np.ones(n, bool), size) for key in keys]
        for name, estimate in estimators.items():
            exact = float(estimate(jnp.arange(n)).value)
            low, high = np.transpose([estimate(nodes).interval for nodes in drawn])
            coverage[name].append(np.mean((low <= exact) & (exact <= high)))
    return coverage


@job("beyond.approximations:sketch_errors")
def sketch_errors(dataset: Dataset, hashes: int) -> Row:
    """For each of `hashes` random keys, the relative error for the median node and the graph."""
    graph = prepare(dataset.graph)
    exact = slid(graph)
    node_errors, graph_errors = [], []
    for key in jax.random.split(jax.random.key(0), hashes):
        coarse = slid(graph, method="sketch", key=key, registers=1024)
        fine = slid(graph, method="sketch", key=key, registers=4096)
        node_errors.append(np.nanmedian(abs(coarse.per_node / exact.per_node - 1)))
        graph_errors.append(fine.value / exact.value - 1)
    return {"by_node": node_errors, "whole": graph_errors}
