"""What a model does to its nodes, layer by layer: for one state, or all through training."""

import dataclasses
import itertools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, Shaped

from lidjax.data.dataset import Split
from lidjax.data.graph import as_graph
from lidjax.errors import InputError
from lidjax.kernels.neighbors import Neighbors, knn
from lidjax.kernels.prepared import PreparedGraph
from lidjax.measures.edges.energy import dirichlet_energy
from lidjax.measures.lid import check_enough_rows, estimate_lid
from lidjax.measures.slid import slid
from lidjax.measures.spectrum import effective_rank
from lidjax.models.output import Hidden, Output
from lidjax.trainer.batches import evaluate
from lidjax.trainer.checks import as_masks
from lidjax.trainer.forward import run_model
from lidjax.trainer.penalty import in_any_run
from lidjax.trainer.rlid import fixed_sample
from lidjax.trainer.scores import Scalar
from lidjax.trainer.settings import Settings
from lidjax.trainer.step import State
from lidjax.trainer.task import Task

Recording = dict[str, Shaped[Array, "times ..."]]  # As `Result.inside`.

_K = 4
_SLID_SAMPLE_SIZE = 512
_SAMPLE_SIZE = 256  # Of the nodes that training measures.
_NODES_PER_QUERY = 4  # RLID takes fewer of those, since searching a collapsed layer is slow.
_RECORDED = ("rlid", "rank", "energy")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class View:
    """Four measures of each hidden layer H, without dropout. NaN means the layer has collapsed.

    Attributes:
        rlid: The harmonic RLID, at k = 4.
        energy: The `dirichlet_energy`, from 0 to 2.
        rank: The effective rank, as in `spectrum`.
        slid: The SLID of the graph that joins each row to its 4 nearest, from 512 sampled nodes.

    >>> import numpy as np
    >>> from lidjax import training
    >>> view = training.View(*np.array([[5.1, 3.2], [0.4, 0.1], [9.0, 4.5], [1.2, 0.9]]))
    >>> view.energy.tolist()  # One value for each layer, as `look_inside` gives them.
    [0.4, 0.1]
    """

    rlid: Float[Array, "layers"]
    energy: Float[Array, "layers"]
    rank: Float[Array, "layers"]
    slid: Float[Array, "layers"]


def look_inside(model: nn.Module, variables: Any, task: Task, split: Split) -> View:
    """Measures each hidden layer of a model, on the whole graph at once.

    The layers are the arrays that the model sows as `self.sow("intermediates", "layers", h)`, as
    the built-in models do. If it sows none, they are what its direct submodules return, in the
    order of their calls.

    Args:
        model, variables, task, split: As in `predict`. The task must have a graph.

    >>> import jax, lidjax
    >>> from lidjax import models, training
    >>> data = lidjax.load("synthetic")
    >>> task = training.make_task(data.graph, data.features, data.labels)
    >>> model, split = models.GCN(num_classes=4, layers=4), training.random_split(data.labels, 0)
    >>> def view(key):
    ...     variables = training.init(model, task, split, key).variables
    ...     return training.look_inside(model, variables, task, split)
    >>> jax.eval_shape(view, jax.random.key(0)).rlid.shape  # Three of the four layers are hidden.
    (3,)
    """
    if task.graph is None:
        raise InputError("The Dirichlet energy needs a graph. Give one to make_task.")
    check_enough_rows(task.features, _K, _K + 1, None)
    layers = _hidden_layers(model, variables, task, as_masks(split, task.num_nodes))
    views = [_view_of_layer(h, task.graph) for h in layers]
    return jax.tree.map(lambda *values: jnp.stack(values), *views)


def empty_recording(
    model: nn.Module, state: State, task: Task, split: Split, settings: Settings
) -> Recording:
    """Room for all that `settings.inside_every` asks for. It is empty if that is 0."""
    if not settings.inside_every:
        return {}
    layers = jax.eval_shape(lambda: _layers_in_training(model, state, task, split, settings))
    num_times = _count_measurements(settings.epochs, settings.inside_every)
    blank = jnp.full((num_times, len(layers)), jnp.nan, jnp.float32)
    return {"epochs": jnp.zeros(num_times, jnp.int32), **dict.fromkeys(_RECORDED, blank)}


def with_this_epoch(
    recording: Recording,
    model: nn.Module,
    state: State,
    task: Task,
    split: Split,
    settings: Settings,
) -> Recording:
    """Adds the measurements of the epoch that has just ended, if they are due."""
    if not settings.inside_every:
        return recording

    def extended() -> Recording:
        # A forward pass of its own leaves the compiled training, and so its rounding, as it is.
        layers = _layers_in_training(model, state, task, split, settings)
        nodes = fixed_sample(state.key, task.num_nodes, _SAMPLE_SIZE)
        measured = {"epochs": state.epoch, **_measure_layers(layers, task.graph, nodes)}
        row = _count_measurements(state.epoch, settings.inside_every) - 1
        return {name: rows.at[row].set(measured[name]) for name, rows in recording.items()}

    is_due = (state.epoch == 1) | (state.epoch % settings.inside_every == 0)
    if_due = jax.lax.cond(in_any_run(is_due), extended, lambda: recording)
    return optax.tree.where(is_due, if_due, recording)


def _count_measurements(epochs: Any, every: int) -> Any:
    """How many are taken in so many epochs: one after the first, and one at each multiple."""
    return epochs // every + (every > 1)


def _layers_in_training(
    model: nn.Module, state: State, task: Task, split: Split, settings: Settings
) -> list[Hidden]:
    """A graph that needs mini-batches for training needs them here too."""
    if not settings.batch_size or not settings.fanout:
        return _hidden_layers(model, state.variables, task, split)
    output = evaluate(model, state.variables, task, split, settings, keep_sown=True)
    return _sown_layers(output, task) or [output.representation]


def _hidden_layers(model: nn.Module, variables: Any, task: Task, split: Split) -> list[Hidden]:
    submodule_outputs = []

    def record(call: Any, arguments: Any, keywords: Any, context: Any) -> Any:
        result = call(*arguments, **keywords)
        if context.method_name == "__call__" and len(context.module.path) == 1:
            submodule_outputs.append(getattr(result, "nodes", result))  # jraph returns a graph.
        return result

    with nn.intercept_methods(record):
        output, _ = run_model(model, variables, task, split, keep_sown=True)
    by_node = [h for h in submodule_outputs if getattr(h, "shape", ())[:-1] == (task.num_nodes,)]
    return _sown_layers(output, task) or by_node or [output.representation]


def _sown_layers(output: Output, task: Task) -> list[Hidden]:
    layers = jax.tree.leaves(output.sown.get("intermediates", {}).get("layers"))
    if shapes := [h.shape for h in layers if h.shape[:1] != (task.num_nodes,)]:
        raise InputError(
            f'What a model sows as "layers" needs a row for each of the {task.num_nodes:,} nodes, '
            f"but has shape {shapes[0]}. Sow it under another name."
        )
    return [h.reshape(len(h), -1) for h in layers]


def _measure_layers(
    layers: list[Hidden], graph: PreparedGraph | None, nodes: Int[Array, "sample"] | None
) -> dict[str, Float[Array, "layers"]]:
    """Layers of one width share a loop, so that a deep model compiles as fast as a shallow one."""

    def measure(h: Hidden) -> dict[str, Scalar]:
        return _measure_layer(h, graph, nodes)[0]

    stacks = [jnp.stack(list(alike)) for _, alike in itertools.groupby(layers, jnp.shape)]
    measured = [jax.lax.map(measure, stack) for stack in stacks]
    return {name: jnp.concatenate([part[name] for part in measured]) for name in _RECORDED}


def _measure_layer(
    h: Hidden, graph: PreparedGraph | None, nodes: Int[Array, "sample"] | None
) -> tuple[dict[str, Scalar], Neighbors | None]:
    """The measures, and the neighbours behind the RLID. That and the rank are of `nodes` alone."""
    h = jnp.float32(h)
    measures = dict.fromkeys(_RECORDED, jnp.float32(jnp.nan))
    measures["rank"] = effective_rank(h if nodes is None else h[nodes])
    if graph is not None:
        measures["energy"] = dirichlet_energy(graph, h)
    neighbors = None
    if len(h) >= _K + 2:
        queries = None if nodes is None else h[nodes[::_NODES_PER_QUERY]]
        neighbors = knn(h, _K + 1, queries=queries, skip_copies=True)
        measures["rlid"] = estimate_lid(neighbors.distances, "harmonic", "equation").value
    return jax.tree.map(jnp.float32, measures), neighbors


@jax.jit
def _view_of_layer(h: Hidden, graph: PreparedGraph) -> View:
    measures, neighbors = _measure_layer(h, graph, None)
    assert neighbors is not None
    num_nodes = len(h)
    senders = np.repeat(np.arange(num_nodes), _K)
    receivers = neighbors.indices[:, :_K].ravel()
    receivers = jnp.where(receivers < num_nodes, receivers, senders)  # Missing ones become loops.
    knn_graph = as_graph((senders, receivers), num_nodes=num_nodes)
    measures["rank"] = jnp.where(measures["rank"] > 0, measures["rank"], jnp.nan)
    return View(**measures, slid=slid(knn_graph, sample=_SLID_SAMPLE_SIZE).value)
