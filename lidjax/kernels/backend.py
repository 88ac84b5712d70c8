"""Block sizes and methods for each kind of device. They change speed and memory, not results."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@dataclasses.dataclass(frozen=True)
class Blocks:
    """How much work the kernels take on at once.

    Attributes:
        scores: Pairs of a query and a row that the compiled search holds at once.
        queries: The most queries in one block of that search.
        group: Rows whose scores are summed up by their maximum.
        spare: Rows beyond k that a query measures: itself, and any that rounding may displace.
        ranked: The most items that one `top_k` ranks. A GPU is slow on long lists.
        doubtful: Queries that are searched again together, when rounding leaves them in doubt.
        page: Groups that such a query reads in one step.
        pruned_rows: From so many rows and queries on, the compiled search tries to prune.
        plans_on_host: Whether a plain call takes one of the host's methods.
        tile: Rows that share one bound on the host: a power of two, and at least 32.
        visitors: Queries that visit a tile together.
        visited: Pairs in one step of such visits.
        met: Pairs in one step of the compiled tiles, or of the host's search of all pairs. On a
            CPU they fit in one core's cache.
        measured: Values of the rows that one step measures.
        columns: Feature columns that are made dense at once.
        gathered: Numbers that are gathered along edges at once.
        runs: The most training runs in one group.
        side_by_side: Whether a group's runs are vectorised, or trained each by itself.
        search_gb: A host array whose search would need more memory is read in pieces.
        sources: Nodes whose heat wavelets are computed together.
        tensor_cores: Whether the search screens pairs by TF32 products before it measures them.
        scatters: Whether a sparse product scatters its terms, and so may hold them all at once.
        max_sparse_density: A matrix with a larger share of non-zeros is multiplied as a dense one.
    """

    scores: int
    queries: int
    group: int
    spare: int
    ranked: int
    doubtful: int
    page: int
    pruned_rows: int
    plans_on_host: bool
    tile: int
    visitors: int
    visited: int
    met: int
    measured: int
    columns: int
    gathered: int
    runs: int
    side_by_side: bool
    search_gb: float
    sources: int
    tensor_cores: bool
    scatters: bool
    max_sparse_density: float


# A CPU wants blocks that stay in its cache; an accelerator wants few, large launches.
_CPU = Blocks(
    scores=2**23,
    queries=128,
    group=32,
    spare=4,
    ranked=2**31,
    doubtful=4,
    page=8,
    pruned_rows=3 * 2**13,
    plans_on_host=True,
    tile=256,
    visitors=64,
    visited=2**18,
    met=2**16,
    measured=2**16,
    columns=64,
    gathered=2**17,
    runs=10,
    side_by_side=False,
    search_gb=1.5,
    sources=32,
    tensor_cores=False,
    scatters=False,
    max_sparse_density=0.2,
)
_ACCELERATOR = Blocks(
    scores=2**27,
    queries=4096,
    group=128,
    spare=8,
    ranked=256,
    doubtful=256,
    page=8,
    pruned_rows=2**17,
    plans_on_host=False,
    tile=1024,
    visitors=256,
    visited=2**23,
    met=2**26,
    measured=2**25,
    columns=256,
    gathered=2**27,
    runs=256,
    side_by_side=True,
    search_gb=8.0,
    sources=256,
    tensor_cores=False,
    scatters=True,
    max_sparse_density=0.05,  # The dense matrix then takes at most four times the memory.
)
_TF32_GPU = dataclasses.replace(_ACCELERATOR, tensor_cores=True)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def blocks() -> Blocks:
    """The settings for JAX's default device."""
    if on_cpu():
        return _CPU
    return _TF32_GPU if _supports_tf32(jax.local_devices()[0]) else _ACCELERATOR


def _supports_tf32(device: Any) -> bool:
    """NVIDIA's GPUs do from compute capability 8.0 on. On older ones, asking for it is an error."""
    major_version = str(getattr(device, "compute_capability", "")).partition(".")[0]
    return major_version.isdigit() and int(major_version) >= 8


def loop_instead_of_vmap_on_cpu(compute: Callable[[], Any]) -> Any:
    """`compute()`. A CPU is faster on one run at a time, so there a `vmap` becomes a loop."""
    if blocks().side_by_side:
        return compute()
    # Any value in the closure may be batched. Tracing lists them all, as constants.
    traced, shapes = jax.make_jaxpr(compute, return_shape=True)()
    in_turn = jax.custom_batching.sequential_vmap(lambda c: jax.core.eval_jaxpr(traced.jaxpr, c))
    return jax.tree.unflatten(jax.tree.structure(shapes), in_turn(traced.consts))


def symmetric_eigenvalues(matrix: Float[Array, "size size"]) -> Float[Array, "size"]:
    """`eigvalsh` of one matrix, which on a CPU stays one matrix at a time under `vmap`.

    There a batched call waits for XLA's other threads, so two at once can wait forever.
    """
    return loop_instead_of_vmap_on_cpu(lambda: jnp.linalg.eigvalsh(matrix))


def is_traced(*trees: Any) -> bool:
    """Whether any value is unknown to Python, as under `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))
