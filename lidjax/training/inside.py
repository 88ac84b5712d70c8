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
from lidjax.models.base import Hidden, smoothed
from lidjax.training.task import Task, model_arguments

_K = 4
_SLID_SAMPLE = 512


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class View:
    """Of each hidden layer H, without dropout. A value is NaN where the layer has collapsed."""

    rlid: Float[Array, "layers"]  # Harmonic, k = 4.
    energy: Float[Array, "layers"]  # Dirichlet's: tr(Hᵀ (I − Â) H) / ‖H‖², from 0 to 2.
    rank: Float[Array, "layers"]  # Effective: exp of the entropy of the singular values' shares.
    slid: Float[Array, "layers"]  # Of the graph that joins each row to its 4 nearest, on 512 nodes.


def look_inside(model: nn.Module, variables: Any, task: Task, split: Split) -> View:
    """Four measures of each hidden layer, on the whole graph at once.

    The layers are the arrays that the model sows as `self.sow("intermediates", "layers", h)`, as
    ours do. Otherwise they are what its direct submodules return, in the order of their calls.
    """
    if task.graph is None:
        raise InputError("The Dirichlet energy needs a graph. Give one to make_task.")
    check_enough_rows(task.features, _K, _K + 1, None)
    views = [_view(jnp.float32(h), task.graph) for h in _layers(model, variables, task, split)]
    return jax.tree.map(lambda *values: jnp.stack(values), *views)


def _layers(model: nn.Module, variables: Any, task: Task, split: Split) -> list[Hidden]:
    returned = []

    def keep(call: Any, arguments: Any, keywords: Any, context: Any) -> Any:
        result = call(*arguments, **keywords)
        if context.method_name == "__call__" and len(context.module.path) == 1:
            returned.append(getattr(result, "nodes", result))  # A jraph layer returns a graph.
        return result

    arguments, keywords = model_arguments(model, task, split)
    with nn.intercept_methods(keep):
        output, sown = model.apply(
            variables, *arguments, train=False, mutable="intermediates", **keywords
        )
    layers = sown.get("intermediates", {}).get("layers") or [
        h for h in returned if getattr(h, "shape", ())[:-1] == task.labels.shape
    ]
    return list(layers) or [output.representation]


@jax.jit
def _view(h: Hidden, graph: PreparedGraph) -> View:
    found, n = knn(h, _K + 1, skip_copies=True), len(h)
    rlid = estimate_lid(found.distances, "harmonic", "equation").value

    senders, receivers = np.repeat(np.arange(n), _K), found.indices[:, :_K].ravel()
    nearest = as_graph((senders, jnp.where(receivers < n, receivers, senders)), num_nodes=n)

    h /= abs(h).max()  # A deep layer can be too small to square.
    energy = (h * (h - smoothed(undirected_adjacency(graph).matrix, h))).sum() / (h * h).sum()
    singular = jnp.linalg.svd(h, compute_uv=False)
    rank = jnp.exp(jax.scipy.special.entr(singular / singular.sum()).sum())
    return View(rlid, jnp.maximum(energy, 0), rank, slid(nearest, sample=_SLID_SAMPLE).value)
