"""Our own work at a large size, and at a tenth of it.

The graph has ten edges a node, a heavy-tailed degree, and 64 features.
"""

import functools
from typing import Any

import jax
import numpy as np

import lidjax
from lidjax import measure
from lidjax.data.synthetic import manifold_graph
from lidjax.errors import check_choice
from lidjax.experiments.benchmarks import row_sets
from lidjax.experiments.benchmarks.timing import Call
from lidjax.measures.summary import SAMPLE

BATCH_SIZE, FANOUT = 512, 10


def large_graph(num_nodes: int) -> lidjax.Dataset:
    return manifold_graph(num_nodes, columns=64, degree=20, hubs=True)


def our_batches(nodes: str) -> Call:
    """A pass of GraphSAGE over the training nodes, in mini-batches. The answer is its mean loss."""
    from lidjax.training import init, step

    model, task, split, settings = _graphsage_in_batches(large_graph(int(nodes)))
    state = jax.jit(functools.partial(init, model))(task, split, jax.random.key(0))
    one_pass = jax.jit(functools.partial(step, model, settings=settings))
    return lambda: one_pass(state, task, split).loss


def work_on(divisor: int, work: str, nodes: str) -> Call:
    check_choice("work", work, _WORK)
    return _WORK[work](large_graph(int(nodes) // divisor))


def lid_of_manifold(divisor: int, rows: str, columns: str, dimension: str) -> Call:
    x = row_sets.manifold(str(int(rows) // divisor), columns, dimension)
    return lambda: lidjax.lid(x, aggregate="harmonic").value


def _measure(data: lidjax.Dataset) -> Call:
    """From the list of edges, so that building the layouts counts."""
    return lambda: measure(data, sample=SAMPLE, forecast=False).summary["slid"]


def _sketch(data: lidjax.Dataset) -> Call:
    graph = lidjax.prepare(data.graph)
    return lambda: lidjax.slid(graph, method="sketch").value


def _epoch(data: lidjax.Dataset) -> Call:
    """A pass over the training nodes in mini-batches, then an evaluation of all nodes."""
    from lidjax.trainer import loop

    model, task, split, settings = _graphsage_in_batches(data)
    start = jax.jit(functools.partial(loop.start, model, settings=settings))
    advance = jax.jit(functools.partial(loop.advance, model, settings=settings, until=1))
    progress = start(task, split, jax.random.key(0))
    return lambda: advance(task, split, progress).best_score


def _graphsage_in_batches(data: lidjax.Dataset) -> tuple[Any, Any, lidjax.Split, Any]:
    """The model, the task, the split and the settings."""
    from lidjax.configs import classic
    from lidjax.training import make_task, random_split

    model = lidjax.models.GraphSAGE(
        num_classes=len(data.class_names), **classic.model_fields("sage_mean")
    )
    task = make_task(data.graph, data.features, data.labels, scaling="none")
    split = random_split(np.asarray(data.labels), 0)
    return model, task, split, classic.settings(epochs=1, batch_size=BATCH_SIZE, fanout=FANOUT)


_WORK = {"measure": _measure, "sketch": _sketch, "epoch": _epoch}
