"""The RLID that a run reports, at its best epoch and along the way."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lidjax.kernels.backend import is_traced
from lidjax.kernels.neighbors import knn
from lidjax.measures.lid import estimate_lid
from lidjax.measures.lid_distances import lid_from_distances
from lidjax.measures.sampling import draw_nodes
from lidjax.models.output import Hidden
from lidjax.trainer.penalty import in_any_run
from lidjax.trainer.scores import Scalar
from lidjax.trainer.settings import Settings
from lidjax.trainer.step import State

RLID_NAMES = ("rlid", "rlid_published")

_K = 4
_MAX_EXACT_NODES = 100_000  # The exact search is quadratic, so a larger graph is sampled.
_SAMPLE_SIZE = 4096


def final_rlid(h: Hidden, key: PRNGKeyArray) -> Scalar:
    """Outside `jit`, this searches on the host."""
    if len(h) < _K + 2 or not (is_traced(h) or np.isfinite(h).all()):
        return jnp.float32(jnp.nan)
    sample_size = _SAMPLE_SIZE if len(h) > _MAX_EXACT_NODES else 0
    distances = _distances(h, sample_size, key)
    return jnp.float32(lid_from_distances(distances, aggregate="harmonic").value)


def recorded_rlids(h: Hidden, state: State, settings: Settings) -> dict[str, Scalar]:
    """This epoch's points of the RLID curves. They are NaN unless a measurement is due."""
    if not settings.rlid_every:
        return _not_measured()
    is_due = state.epoch % settings.rlid_every == 0
    rlids = jax.lax.cond(
        in_any_run(is_due), lambda: _measure(h, settings.rlid_queries, state.key), _not_measured
    )
    return optax.tree.where(is_due, rlids, _not_measured())


def fixed_sample(key: PRNGKeyArray, num_nodes: int, size: int) -> Int[Array, "size"] | None:
    """The same nodes at every epoch, so that a curve moves only with the model. None is all."""
    if not 0 < size < num_nodes:
        return None
    return draw_nodes(jax.random.fold_in(key, 2**31), np.ones(num_nodes, bool), max(size, 2))


def _measure(h: Hidden, sample_size: int, key: PRNGKeyArray) -> dict[str, Scalar]:
    """RLID in both conventions, from all nodes if `sample_size` is 0."""
    if len(h) < _K + 2:
        return _not_measured()
    distances = _distances(h, sample_size, key)
    return {
        "rlid": jnp.float32(estimate_lid(distances, "harmonic", "equation").value),
        "rlid_published": jnp.float32(estimate_lid(distances[:, :-1], "mean", "published").value),
    }


def _distances(h: Hidden, sample_size: int, key: PRNGKeyArray) -> Float[Array, "sample k+1"]:
    nodes = fixed_sample(key, len(h), sample_size)
    queries = None if nodes is None else h[nodes]
    return knn(h, _K + 1, queries=queries, skip_copies=True).distances


def _not_measured() -> dict[str, Scalar]:
    return dict.fromkeys(RLID_NAMES, jnp.float32(jnp.nan))
