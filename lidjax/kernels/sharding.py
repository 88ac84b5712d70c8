"""Meshes of devices: entry points that take any, and work shared over the one in force."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec
from scipy import sparse

from lidjax.kernels.backend import is_traced
from lidjax.kernels.per_device import per_device, varying_axes

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_NO_MESH = AbstractMesh((), ())


def on_any_mesh(f: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes an entry point of a function that was written with no mesh in mind.

    Inside it, no axis is explicit and no value varies over the axes of a `shard_map`.
    """

    @functools.wraps(f)
    def on_each_device(*args: Any, **kwargs: Any) -> Any:
        if not jax.sharding.get_abstract_mesh().manual_axes:
            return f(*args, **kwargs)
        leaves, structure = _flatten((args, kwargs))
        if not any(map(varying_axes, leaves)):
            return f(*args, **kwargs)

        def of_traced(traced: dict[int, Any]) -> Any:
            args, kwargs = structure.unflatten(traced.get(*item) for item in enumerate(leaves))
            return f(*args, **kwargs)

        return per_device(of_traced, {i: leaf for i, leaf in enumerate(leaves) if is_traced(leaf)})

    return with_automatic_axes(on_each_device)


def with_automatic_axes(f: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Leaves the sharding within f to the compiler, where JAX would ask for it at every gather.

    A result that is as long as a sharded argument has its first axis sharded alike.
    """

    @functools.wraps(f)
    def entry(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = _flatten((args, kwargs))
        in_force = jax.sharding.get_abstract_mesh()
        explicit = [leaf for leaf in leaves if _mesh_of(leaf).explicit_axes]
        if not (explicit or in_force.explicit_axes):
            return f(*args, **kwargs)

        mesh = _mesh_of(explicit[0]) if in_force.empty else in_force
        automatic = _made_automatic(mesh)
        leaves = [_on_mesh(leaf, mesh) for leaf in leaves]
        is_plain = in_force.empty and not is_traced(leaves)
        with contextlib.nullcontext() if is_plain else jax.sharding.use_abstract_mesh(automatic):
            args, kwargs = structure.unflatten(_to_automatic(leaf, automatic) for leaf in leaves)
            results = f(*args, **kwargs)
        row_axes = {len(leaf): jax.typeof(leaf).sharding.spec[0] for leaf in explicit if leaf.ndim}
        sharded_lengths = {length: axes for length, axes in row_axes.items() if axes}
        # With no mesh in force, JAX cannot start such a gradient from a scalar on explicit axes.
        keeps_scalars = in_force.empty and any(map(_is_differentiated_at_once, explicit))

        def returned(result: Any) -> Any:
            stays = keeps_scalars and np.ndim(result) == 0
            return result if stays else _to_explicit(result, mesh, sharded_lengths)

        return jax.tree.map(returned, results)

    return entry


def _flatten(arguments: Any) -> tuple[list[Any], Any]:
    """A list of numbers may be long, and taking an index apart would convert its sparse rows."""

    def stays_whole(part: Any) -> bool:
        if isinstance(part, list):
            return bool(part) and isinstance(part[0], int | float)
        return sparse.issparse(getattr(part, "matrix", None))

    return jax.tree.flatten(arguments, stays_whole)


def _is_differentiated_at_once(value: Any) -> bool:
    """Whether it is traced by a `grad` with no `jit` around it."""
    return isinstance(value, jax.core.Tracer) and value.to_concrete_value() is not None


def _mesh_of(value: Any) -> AbstractMesh:
    return jax.typeof(value).sharding.mesh if isinstance(value, jax.Array) else _NO_MESH


def _made_automatic(mesh: AbstractMesh) -> AbstractMesh:
    return mesh.update_axis_types(dict.fromkeys(mesh.explicit_axes, AxisType.Auto))


def _on_mesh(value: Any, mesh: AbstractMesh) -> Any:
    """A traced float that has no mesh gets this one, so that its gradient comes back on it.

    A `reshard` would send the gradient back to no mesh, which fails under a sharded `vmap`.
    """
    has_no_mesh = is_traced(value) and _mesh_of(value).empty
    if not (has_no_mesh and jnp.issubdtype(value.dtype, jnp.floating)):
        return value
    with jax.sharding.use_abstract_mesh(mesh):
        return value * jnp.ones((), value.dtype)


def _to_automatic(value: Any, mesh: AbstractMesh) -> Any:
    if not _mesh_of(value).explicit_axes:
        return value
    if is_traced(value):
        return jax.sharding.reshard(value, NamedSharding(mesh, PartitionSpec()))
    return _relabeled(value, _made_automatic(_mesh_of(value)), value.sharding.spec)


def _to_explicit(value: Any, mesh: AbstractMesh, sharded_lengths: dict[int, Any]) -> Any:
    if not is_traced(value) and _mesh_of(value).empty:
        return value
    spec = PartitionSpec(*(sharded_lengths.get(length) for length in value.shape[:1]))
    if is_traced(value):
        return jax.sharding.reshard(value, NamedSharding(mesh, spec))
    if not isinstance(value.sharding, NamedSharding):  # A constant, that lies on one device.
        return jax.device_put(np.asarray(value))
    return _relabeled(value, mesh, spec)


def _relabeled(array: Any, like: AbstractMesh, spec: PartitionSpec) -> jax.Array:
    """The array on its own devices, with other types of axes. It stays concrete under `jit`."""
    mesh = Mesh(array.sharding.mesh.devices, like.axis_names, axis_types=like.axis_types)
    with jax.core.eval_context():
        return jax.device_put(array, NamedSharding(mesh, spec))


def every_device() -> contextlib.AbstractContextManager[Any]:
    """Puts a mesh in force over all devices, those of other processes too."""
    if jax.device_count() == 1:
        return contextlib.nullcontext()
    return jax.set_mesh(Mesh(np.array(jax.devices()), "devices"))


def count_shards() -> int:
    """The devices that share the work: 1 without a mesh, or inside work that is already shared."""
    return math.prod(jax.sharding.get_abstract_mesh().shape[axis] for axis in _free_axes())


def _free_axes() -> tuple[str, ...]:
    """Those of the mesh in force, except any over which an enclosing `vmap` is sharded."""
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.empty or mesh.manual_axes:
        return ()
    # JAX tells which they are only by what a `shard_map` takes by default.
    axes: list[str] = []

    def note_axes() -> None:
        axes.extend(jax.sharding.get_abstract_mesh().manual_axes)

    jax.eval_shape(jax.shard_map(note_axes, in_specs=(), out_specs=PartitionSpec()))
    return tuple(axes)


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
    axes, combine = _free_axes(), jax.lax.psum if add else jax.lax.all_gather
    if explicit_axes := jax.sharding.get_abstract_mesh().explicit_axes:
        items = jax.sharding.reshard(items, PartitionSpec(explicit_axes))

    def on_device(share: Any, whole: Any) -> Any:
        return combine(f(share, *whole), axes)

    return _shard_map(on_device, axes)(items, whole)


def _shard_map(f: Callable[[Any, Any], Any], axes: tuple[str, ...]) -> Callable[[Any, Any], Any]:
    """A `vmap` goes inside it. JAX's own rule refuses one whose `spmd_axis_name` is in `axes`."""
    specs: Any = {"in_specs": (PartitionSpec(axes), PartitionSpec()), "out_specs": PartitionSpec()}
    mapped = jax.custom_batching.custom_vmap(jax.shard_map(f, check_vma=False, **specs))

    @mapped.def_vmap
    def batched(_: int, is_mapped: list[Any], items: Any, whole: Any) -> Any:
        items = jax.tree.map(lambda a, has: a.swapaxes(0, 1) if has else a, items, is_mapped[0])
        item_axes = jax.tree.map(lambda has_axis: 1 if has_axis else None, is_mapped[0])
        whole_axes = jax.tree.map(lambda has_axis: 0 if has_axis else None, is_mapped[1])
        results = _shard_map(jax.vmap(f, (item_axes, whole_axes)), axes)(items, whole)
        return results, jax.tree.map(lambda _: True, results)

    return mapped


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
