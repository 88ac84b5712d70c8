"""What a model does to its nodes, layer by layer."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lidjax.data.dataset import Split
from lidjax.data.graph import as_graph
from lidjax.errors import InputError
from lidjax.kernels.neighbors import knn
from lidjax.kernels.prepared import PreparedGraph, undirected_adjacency
from lidjax.measures.lid import check_enough_rows, estimate_lid
from lidjax.measures.slid import slid
from lidjax.models.edges import gcn_propagate
from lidjax.models.output import Hidden
from lidjax.trainer.forward import run_model
from lidjax.trainer.task import Task

_K = 4
_SLID_SAMPLE_SIZE = 512


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class View:
    """Four measures of each hidden layer H, without dropout. NaN means the layer has collapsed.

    Attributes:
        rlid: The harmonic RLID, at k = 4.
        energy: The Dirichlet energy tr(Hᵀ (I − Â) H) / ‖H‖², from 0 to 2. Â is that of `GCN`,
            without weights or direction.
        rank: The effective rank: exp of the entropy of the singular values, scaled to sum to 1.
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
    layers = _hidden_layers(model, variables, task, split)
    views = [_measure_layer(jnp.float32(h), task.graph) for h in layers]
    return jax.tree.map(lambda *values: jnp.stack(values), *views)


def _hidden_layers(model: nn.Module, variables: Any, task: Task, split: Split) -> list[Hidden]:
    submodule_outputs = []

    def record(call: Any, arguments: Any, keywords: Any, context: Any) -> Any:
        result = call(*arguments, **keywords)
        if context.method_name == "__call__" and len(context.module.path) == 1:
            submodule_outputs.append(getattr(result, "nodes", result))  # jraph returns a graph.
        return result

    with nn.intercept_methods(record):
        output, _ = run_model(model, variables, task, split, keep_sown=True)
    if sown_layers := output.sown.get("intermediates", {}).get("layers"):
        return list(sown_layers)
    by_node = [h for h in submodule_outputs if getattr(h, "shape", ())[:-1] == (task.num_nodes,)]
    return by_node or [output.representation]


@jax.jit
def _measure_layer(h: Hidden, graph: PreparedGraph) -> View:
    num_nodes = len(h)
    neighbors = knn(h, _K + 1, skip_copies=True)
    rlid = estimate_lid(neighbors.distances, "harmonic", "equation").value

    senders = np.repeat(np.arange(num_nodes), _K)
    receivers = neighbors.indices[:, :_K].ravel()
    receivers = jnp.where(receivers < num_nodes, receivers, senders)  # Missing ones become loops.
    knn_graph = as_graph((senders, receivers), num_nodes=num_nodes)

    h /= abs(h).max()  # The values of a deep layer can be too small to square.
    smoothed = gcn_propagate(undirected_adjacency(graph).matrix, h)
    energy = (h * (h - smoothed)).sum() / (h * h).sum()
    singular_values = jnp.linalg.svd(h, compute_uv=False)
    entropy = jax.scipy.special.entr(singular_values / singular_values.sum()).sum()
    return View(
        rlid=rlid,
        energy=jnp.maximum(energy, 0),
        rank=jnp.exp(entropy),
        slid=slid(knn_graph, sample=_SLID_SAMPLE_SIZE).value,
    )
