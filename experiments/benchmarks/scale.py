"""Our own work at a large size, and at a tenth of it.

The graph has ten edges a node, a heavy-tailed degree, and 64 features.
"""

import functools

import jax
import numpy as np

import lidjax
from lidjax import measure
from lidjax.data.synthetic import manifold_graph
from lidjax.errors import check_choice
from lidjax.experiments.benchmarks import row_sets
from lidjax.experiments.benchmarks.timing import Call
from lidjax.measures.summary import SAMPLE


def work_on(divisor: int, work: str, nodes: str) -> Call:
    check_choice("work", work, _WORK)
    return _WORK[work](manifold_graph(int(nodes) // divisor, columns=64, degree=20, hubs=True))


def lid_of_manifold(divisor: int, rows: str, columns: str, dimension: str) -> Call:
    x = row_sets.manifold(str(int(rows) // divisor), columns, dimension)
    return lambda: lidjax.lid(x, aggregate="harmonic").value


def _measure(data: lidjax.Dataset) -> Call:
    """From the list of edges, so that building the layouts counts."""
    return lambda: measure(data, sample=SAMPLE).summary["slid"]


def _sketch(data: lidjax.Dataset) -> Call:
    graph = lidjax.prepare(data.graph)
    return lambda: lidjax.slid(graph, method="sketch").value


def _epoch(data: lidjax.Dataset) -> Call:
    """GraphSAGE in batches of 512: a pass over the training nodes, then an evaluation of all."""
    from lidjax.training import Settings, loop, make_task, random_split

    model = lidjax.models.GraphSAGE(num_classes=len(data.class_names))
    task = make_task(data.graph, data.features, data.labels)
    split = random_split(np.asarray(data.labels), 0)
    settings = Settings(epochs=1, batch_size=512)
    progress = jax.jit(functools.partial(loop.start, model, settings=settings))(
        task, split, jax.random.key(0)
    )
    advance = jax.jit(functools.partial(loop.advance, model, settings=settings, until=1))
    return lambda: advance(task, split, progress).best_score


_WORK = {"measure": _measure, "sketch": _sketch, "epoch": _epoch}
