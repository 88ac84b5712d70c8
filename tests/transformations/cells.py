"""Each subject under each transformation equals its plain call. These tests need four devices.

test_table.py starts them. By hand:

    JAX_NUM_CPU_DEVICES=4 pytest tests/transformations/cells.py -m "" -k GCN
"""

import contextlib
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from transformations.subjects import RUNS, SUBJECTS, Outer, own_arrays, shared_arrays

import lidjax
from lidjax import models

OWN = own_arrays()

# The mesh, and its axes for the runs, the rows and the columns.
LAYOUTS = {
    "rows": ({"a": 4}, (None, "a", None)),
    "columns": ({"a": 4}, (None, None, "a")),
    "runs": ({"a": 4}, ("a", None, None)),
    "rows+columns": ({"a": 2, "b": 2}, (None, "a", "b")),
    "runs+rows": ({"a": 2, "b": 2}, ("a", "b", None)),
}
AXIS_TYPES = {"automatic": AxisType.Auto, "explicit": AxisType.Explicit}


def run(index):
    return jax.tree.map(lambda array: array[index], OWN)


def stacked(results):
    return jax.tree.map(lambda *parts: np.stack(parts), *results)


def smooth_part(shared, own):
    return shared["variables"], own["x"], own["weights"]


def loss_of(function):
    """As a function of the `smooth_part`, with the subject's results beside it."""

    def loss(smooth, shared, own):
        variables, x, weights = smooth
        results = function(shared | {"variables": variables}, own | {"x": x, "weights": weights})
        decay = sum(jnp.square(leaf).sum() for leaf in jax.tree.leaves(variables))
        return jnp.log1p(jnp.square(results[0])).sum() + 0.01 * decay, results

    return loss


def with_gradient(function, has_gradient):
    def both(shared, own):
        if not has_gradient:
            return function(shared, own), ()
        gradient = jax.grad(loss_of(function), has_aux=True)
        return gradient(smooth_part(shared, own), shared, own)[::-1]

    return both


class Case:
    """A subject, with what its plain calls give for each run, and its gradients on one device."""

    def __init__(self, name):
        self.function, self.has_gradient, self.model = SUBJECTS[name]
        self.shared = shared_arrays(name)
        self.both = with_gradient(self.function, self.has_gradient)
        self.values = stacked(self.function(self.shared, run(i)) for i in range(RUNS))

    @functools.cached_property
    def gradients(self):
        compiled = jax.jit(self.both)
        return stacked(compiled(self.shared, run(i))[1] for i in range(RUNS))

    def check(self, found, runs=slice(None)):
        assert_close(found, jax.tree.map(lambda a: a[runs], (self.values, self.gradients)))

    def check_values(self, found, runs=slice(None)):
        assert_close(found, jax.tree.map(lambda a: a[runs], self.values))


def assert_close(found, expected):
    def compare(found, expected):
        assert found.shape == expected.shape
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4 * scale + 1e-5)

    jax.tree.map(compare, found, expected)


def mesh_of(sizes, axis_type):
    types = (AXIS_TYPES[axis_type],) * len(sizes)
    return jax.make_mesh(tuple(sizes.values()), tuple(sizes), axis_types=types)


def sharded(case, mesh, axes):
    """All runs or, if they have no axis, the first.

    On a mesh of one axis, the shared arrays are not placed on it. JAX allows that for our modules
    but not for a user's, whose dense layers then have no gradient.
    """
    own, axes = (OWN, axes) if axes[0] else (run(0), axes[1:])
    own = {
        name: jax.device_put(a, NamedSharding(mesh, P(*axes[: a.ndim]))) for name, a in own.items()
    }
    if len(mesh.axis_names) == 1 and not isinstance(case.model, Outer):
        return case.shared, own
    return jax.device_put(case.shared, NamedSharding(mesh, P())), own


def jit(case):
    case.check_values(jax.jit(case.function)(case.shared, run(0)), 0)


def vmap(case):
    case.check(jax.jit(jax.vmap(case.both, (None, 0)))(case.shared, OWN))


def grad(case):
    """Along the gradient, its length is the slope of the plain call."""
    loss, point = loss_of(case.function), smooth_part(case.shared, run(0))
    gradient = jax.tree.map(lambda a: a[0], case.gradients)
    length = np.sqrt(sum(np.square(part).sum() for part in jax.tree.leaves(gradient)))

    def moved_by(step):
        moved = jax.tree.map(lambda a, g: np.float32(a + step * g / length), point, gradient)
        return float(loss(moved, case.shared, run(0))[0])

    assert (moved_by(2e-3) - moved_by(-2e-3)) / 4e-3 == pytest.approx(length, rel=0.05)


def scan(case):
    def program(shared, own):
        return jax.lax.scan(lambda _, one: (None, case.both(shared, one)), None, own)[1]

    case.check(jax.jit(program)(case.shared, OWN))


def checkpoint(case):
    program = with_gradient(jax.checkpoint(case.function), case.has_gradient)
    case.check(jax.jit(program)(case.shared, run(0)), 0)


def summed_over_runs(case):
    """The variables are shared, so their gradient is the sum of the runs'."""
    variables, *others = case.gradients
    return jax.tree.map(lambda a: a.sum(axis=0), variables), *others


def total_loss(case):
    def total(smooth, shared, own):
        each = jax.vmap(loss_of(case.function), ((None, 0, 0), None, 0))
        return each(smooth, shared, own)[0].sum()

    return total


def shard_map(case, layout="runs"):
    """Each device has its own runs, and differentiates them with the shared variables."""
    sizes, axes = LAYOUTS[layout]
    mesh = mesh_of(sizes, "explicit")

    def on_device(shared, own):
        values = jax.vmap(case.function, (None, 0))(shared, own)
        if not case.has_gradient:
            return values, ()
        return values, jax.grad(total_loss(case))(smooth_part(shared, own), shared, own)

    out_specs = P("a"), (P(), P("a"), P("a")) if case.has_gradient else ()
    specs = {"in_specs": (P(), P("a")), "out_specs": out_specs, "axis_names": {"a"}}
    program = jax.jit(jax.shard_map(on_device, mesh=mesh, **specs))
    values, gradients = program(*sharded(case, mesh, axes))
    case.check_values(values)
    if case.has_gradient:
        assert_close(gradients, summed_over_runs(case))


def grad_of_shard_map(case):
    sizes, axes = LAYOUTS["runs"]
    mesh = mesh_of(sizes, "automatic")

    def on_device(*arguments):
        return jax.lax.psum(total_loss(case)(*arguments), "a")

    in_specs = (P(), P("a"), P("a")), P(), P("a")
    total = jax.shard_map(on_device, mesh=mesh, in_specs=in_specs, out_specs=P())
    shared, own = sharded(case, mesh, axes)
    gradients = jax.jit(jax.grad(total))(smooth_part(shared, own), shared, own)
    assert_close(gradients, summed_over_runs(case))


def on_mesh(case, layout, axis_type, in_force, jitted=True):
    sizes, axes = LAYOUTS[layout]
    mesh = mesh_of(sizes, axis_type)
    arguments, runs = sharded(case, mesh, axes), slice(None) if axes[0] else 0
    with jax.set_mesh(mesh) if in_force else contextlib.nullcontext():
        if jitted:
            case.check(
                jax.jit(jax.vmap(case.both, (None, 0)) if axes[0] else case.both)(*arguments), runs
            )
        else:
            case.check_values(case.function(*arguments), runs)


def without_jit(case, in_force):
    """`vmap` and `grad` alone, which run one operation at a time."""
    mesh = mesh_of({"a": 2, "b": 2}, "explicit")
    with jax.set_mesh(mesh) if in_force else contextlib.nullcontext():
        all_runs = sharded(case, mesh, ("a", "b", None))
        case.check_values(jax.vmap(case.function, (None, 0))(*all_runs))
        shared, own = sharded(case, mesh, (None, "a", "b"))
        if in_force:
            case.check(case.both(shared, own), 0)
        elif case.has_gradient and case.values[0].ndim == 1:
            # With no mesh in force, JAX takes only a gradient of our scalar, in what that reads.
            variables, x, weights = smooth_part(shared, own)
            reads_x = case.gradients[1].any()

            def loss(array):
                smooth = (variables, array, weights) if reads_x else (variables, x, array)
                return loss_of(case.function)(smooth, shared, own)[0]

            gradient = jax.grad(loss)(x if reads_x else weights)
            assert_close(gradient, case.gradients[1 if reads_x else 2][0])


def vmap_with_spmd_axis(case):
    with jax.set_mesh(mesh_of({"a": 2, "b": 2}, "automatic")):
        case.check(jax.jit(jax.vmap(case.both, (None, 0), spmd_axis_name="a"))(case.shared, OWN))


TRANSFORMATIONS = {f.__name__: f for f in (jit, vmap, vmap_with_spmd_axis, grad, scan, checkpoint)}
TRANSFORMATIONS["shard_map"] = shard_map
TRANSFORMATIONS["shard_map_of_one_axis"] = functools.partial(shard_map, layout="runs+rows")
TRANSFORMATIONS["grad_of_shard_map"] = grad_of_shard_map
for axis_type, in_force in itertools.product(AXIS_TYPES, (False, True)):
    prefix = f"{axis_type}:set_mesh" if in_force else axis_type
    on_this_mesh = functools.partial(on_mesh, axis_type=axis_type, in_force=in_force)
    for layout in LAYOUTS:
        TRANSFORMATIONS[f"{prefix}:{layout}"] = functools.partial(on_this_mesh, layout=layout)
    plain = functools.partial(on_this_mesh, layout="rows+columns", jitted=False)
    TRANSFORMATIONS[f"{prefix}:plain"] = plain
    if axis_type == "explicit":
        TRANSFORMATIONS[f"{prefix}:no_jit"] = functools.partial(without_jit, in_force=in_force)

QUICK = {
    ("rlid_penalty", "explicit:runs+rows"),
    ("GCN", "grad_of_shard_map"),
    ("GCN", "shard_map"),
}
CELLS = [
    pytest.param(name, how, marks=() if (name, how) in QUICK else pytest.mark.slow)
    for name, subject in SUBJECTS.items()
    for how in TRANSFORMATIONS
    if subject.has_gradient or not how.startswith("grad")
]

case_of = functools.lru_cache(maxsize=1)(Case)


@pytest.mark.parametrize(("name", "how"), CELLS)
def test_cell(name, how):
    TRANSFORMATIONS[how](case_of(name))


ON_HOST = {
    "measure": lambda graph: lidjax.measure(graph).summary["slid"],
    "graphwave": models.graphwave,
    "topology_features": models.topology_features,
    "struc2vec": functools.partial(models.struc2vec, walks=1, length=5, epochs=1),
}


@pytest.mark.parametrize("name", ON_HOST)
def test_a_function_of_the_host_refuses_traced_values(name):
    edges = jnp.stack([OWN["senders"], OWN["receivers"]], axis=1)
    on_devices = jax.shard_map(
        lambda edges: ON_HOST[name](edges[0]),
        mesh=mesh_of({"a": 4}, "automatic"),
        in_specs=P("a"),
        out_specs=P("a"),
    )
    for traced in (jax.jit(ON_HOST[name]), jax.vmap(ON_HOST[name]), jax.jit(on_devices)):
        with pytest.raises(lidjax.InputError, match=f"{name} runs on the host.* Call it outside"):
            traced(edges)


@pytest.mark.slow
@pytest.mark.parametrize("axis_type", AXIS_TYPES)
@pytest.mark.parametrize("name", ON_HOST)
def test_a_function_of_the_host_takes_sharded_edges_under_a_mesh(name, axis_type):
    edges = np.stack([OWN["senders"][0], OWN["receivers"][0]])
    expected = ON_HOST[name](edges)
    with jax.set_mesh(mesh_of({"a": 4}, axis_type)):
        found = ON_HOST[name](jax.device_put(edges, P(None, "a")))
    np.testing.assert_allclose(found, expected, atol=1e-5)
