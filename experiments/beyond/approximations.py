"""How near the paths for large graphs come to the exact ones."""

from collections.abc import Callable

import jax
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
from lidjax.measures.summary import SAMPLE
from lidjax.report.document import Table
from lidjax.runs.runner import Row

_SAMPLED = ("pubmed", "cs", "physics", "photo", "computers")
_MEASURES = {"flid": "FLID", "harmonic": "Harmonic FLID", "slid": "SLID"}


def study(lab: Lab) -> Findings:
    draws, hashes = 5 * lab.budget["repeats"], lab.budget["hashes"]
    samples = [20] if lab.budget["tiny"] else [512, SAMPLE]
    rows = []
    for graph in _SAMPLED:
        found = lab.measure(coverage, graph, samples=samples, draws=draws)
        shares = (100 * found.get(key, len(samples)) for key in _MEASURES)
        rows.append([display_name(graph), *(" / ".join(map(cell, share)) for share in shares)])
    sizes = " / ".join(f"{sample:,}" for sample in samples)
    caption = f"Of {draws:,} samples of {sizes} nodes, the % whose interval holds the exact value."
    covered = Table(["Graph", *_MEASURES.values()], rows, caption)

    rows = []
    for graph in GRAPHS:
        found = lab.measure(sketch_errors, graph, hashes=hashes)
        by_node, whole = (100 * abs(found.get(key, hashes)) for key in ("by_node", "whole"))
        numbers = (by_node.mean(), by_node.max(), np.quantile(whole, 0.95))
        within = 100 * np.heaviside(2 - whole, 1).mean()
        rows.append(
            [display_name(graph), *(cell(number, 2) for number in numbers), cell(within, 0)]
        )
    sketched = Table(
        [
            "Graph",
            "Node, mean key",
            "Node, worst key",
            "Graph, 95th percentile",
            "Keys within 2%, %",
        ],
        rows,
        f"The sketch's error in % of the exact SLID, over {hashes} keys: the median over the nodes "
        "at 1,024 registers, and the graph's value at 4,096. With a register for each node it is "
        "exact.",
    )

    epochs = lab.budget["epochs"]
    ways = {
        f"The whole graph, {2 * epochs} epochs": {"train.epochs": 2 * epochs},
        f"Batches of 512, {epochs // 10} epochs": {
            "train.epochs": epochs // 10,
            "train.batch_size": 512,
        },
    }
    hidden = {"model.hidden": lab.budget["hidden"]}
    scores = {way: lab.train("sage_mean", "pubmed", hidden | f).test for way, f in ways.items()}
    scores["Batches minus the whole"] = np.diff([*scores.values()], axis=0)[0]
    rows = [[way, cell(score)] for way, score in scores.items()]
    batched = Table(["GraphSAGE on PubMed", "Accuracy, %"], rows, f"Mini-batches. {OVER_SEEDS}")
    return Findings("Samples, the sketch and mini-batches", [covered, sketched, batched])


@job("beyond.approximations:coverage")
def coverage(dataset: Dataset, samples: list[int], draws: int) -> Row:
    """A sampled node's value is exact, so one pass over all nodes serves every sample."""
    distances = knn(dataset.features, 5, skip_copies=True).distances
    sizes, n = ball_sizes(dataset.graph, 3), dataset.num_nodes
    measures: dict[str, Callable[[jax.Array], Estimate]] = {
        "flid": lambda nodes: estimate_lid(distances[nodes], "mean", "equation", nodes, n),
        "harmonic": lambda nodes: estimate_lid(distances[nodes], "harmonic", "equation", nodes, n),
        "slid": lambda nodes: slid_from_balls(sizes[nodes], "equation", nodes, n),
    }
    keys = jax.random.split(jax.random.key(0), draws)
    drawn = [[draw_nodes(key, np.ones(n, bool), sample) for key in keys] for sample in samples]

    def share(measure: Callable[[jax.Array], Estimate], some: list[jax.Array]) -> float:
        exact = float(measure(jax.numpy.arange(n)).value)
        low, high = np.transpose([measure(nodes).interval for nodes in some])
        return np.mean((low <= exact) & (exact <= high))

    return {name: [share(measure, some) for some in drawn] for name, measure in measures.items()}


@job("beyond.approximations:sketch_errors")
def sketch_errors(dataset: Dataset, hashes: int) -> Row:
    graph, keys = prepare(dataset.graph), jax.random.split(jax.random.key(0), hashes)
    exact = slid(graph)
    usual = (slid(graph, method="sketch", key=key).per_node / exact.per_node for key in keys)
    fine = (slid(graph, method="sketch", key=key, registers=4096).value for key in keys)
    return {
        "by_node": [np.nanmedian(abs(ratios - 1)) for ratios in usual],
        "whole": [value / exact.value - 1 for value in fine],
    }
