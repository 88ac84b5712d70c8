"""Work shared among the devices of the mesh in force, as set by `jax.set_mesh`."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec


def every_device() -> contextlib.AbstractContextManager[Any]:
    """Puts a mesh in force over all devices, those of other processes too."""
    if jax.device_count() == 1:
        return contextlib.nullcontext()
    return jax.set_mesh(Mesh(np.array(jax.devices()), "devices"))


def count_shards() -> int:
    """The devices that share the work: 1 without a mesh, or inside work that is already shared."""
    mesh = jax.sharding.get_abstract_mesh()
    return 1 if mesh.empty or mesh.manual_axes else mesh.size


def shared_out(f: Callable[..., Any], items: Any, *whole: Any) -> Any:
    """`f(items, *whole)`, for an f that treats each item of the leading axis by itself."""
    if count_shards() == 1:
        return f(items, *whole)
    length = len(jax.tree.leaves(items)[0])
    padded = np.minimum(np.arange(length + -length % count_shards()), length - 1)
    results = on_shards(f, jax.tree.map(lambda leaf: jnp.asarray(leaf)[padded], items), *whole)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:length], results)


def on_shards(f: Callable[..., Any], items: Any, *whole: Any, add: bool = False) -> Any:
    """Applies f to each device's equal share of the leading axis of `items`.

    Every device gets all the results, stacked or, with `add`, added up.
    Any other array that f reads must be in `whole`, since JAX cannot index one from its closure.
    """
    if count_shards() == 1:
        return jax.tree.map(lambda leaf: leaf if add else leaf[None], f(items, *whole))
    mesh = jax.sharding.get_abstract_mesh()
    axes, combine = mesh.axis_names, jax.lax.psum if add else jax.lax.all_gather
    if mesh.explicit_axes:
        items = jax.sharding.reshard(items, PartitionSpec(mesh.explicit_axes))
    return jax.shard_map(
        lambda share, whole: combine(f(share, *whole), axes),
        in_specs=(PartitionSpec(axes), PartitionSpec()),
        out_specs=PartitionSpec(),
        check_vma=False,
    )(items, whole)


def is_leader() -> bool:
    """Of the processes of a cluster, only this one reads and writes the work folder."""
    return jax.process_index() == 0


def from_leader(tree: Any) -> Any:
    """The leader's values. Every process must call this, with arrays of the same shapes."""
    if jax.process_count() == 1:
        return tree
    from jax.experimental import multihost_utils

    own = jax.tree.map(np.asarray, tree)
    received = multihost_utils.broadcast_one_to_all(own)
    return jax.tree.map(lambda theirs, ours: theirs.astype(ours.dtype), received, own)
