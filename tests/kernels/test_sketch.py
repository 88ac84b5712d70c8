import jax
import numpy as np
import pytest
import slow_references as reference

import lidjax
from lidjax.data.synthetic import manifold_graph
from lidjax.kernels.reach.compiled.sketch import sketched_balls

KEY = jax.random.key(0)


@pytest.mark.parametrize(("directed", "traced"), [(False, False), (True, False), (True, True)])
def test_with_a_register_for_each_node_it_is_exact(directed, traced):
    senders, receivers = reference.messy_edges(0)
    kept = np.random.default_rng(0).random(len(senders)) < 0.8

    def sketch(graph):
        options = {"edge_mask": kept, "directed": directed, "registers": 1024, "key": KEY}
        return sketched_balls(graph, [1, 2, 4], **options)

    found = (jax.jit(sketch) if traced else sketch)(
        lidjax.as_graph((senders, receivers), num_nodes=40)
    )
    expected = reference.ball_sizes(senders[kept], receivers[kept], 40, [1, 2, 4], directed)
    np.testing.assert_array_equal(found, expected)


def test_the_error_is_as_stated_and_no_slid_is_impossible():
    graph, registers = lidjax.prepare(manifold_graph(6000, degree=4, hubs=True).graph), 64
    exact, valid = np.asarray(lidjax.ball_sizes(graph, 4)), lidjax.slid(graph).valid

    def sketch(key):
        options = {"edge_mask": None, "directed": False, "registers": registers, "key": key}
        estimate = lidjax.slid(graph, method="sketch", registers=registers, key=key)
        return sketched_balls(graph, [1, 2, 3, 4], **options), estimate

    sizes, estimates = jax.device_get(jax.lax.map(sketch, jax.random.split(KEY, 60)))
    errors = sizes / exact - 1
    assert not errors[:, :, 0].any()
    assert abs(errors.mean(axis=(0, 1))).max() < 0.03
    assert 0.3 < errors[:, exact > 500].std() * np.sqrt(registers) < 1.05
    assert (errors[:, exact < 6] == 0).mean() > 0.9
    assert (np.diff(sizes) >= 0).all()
    assert (estimates.valid == np.asarray(valid)).all()
    assert np.nanmin(estimates.per_node) >= 0.5  # That of a complete graph.
