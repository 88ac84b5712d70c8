"""A wrapped module sees the graphs of a batch."""

import flax.linen as nn
import jax
import jraph
import numpy as np
import pytest

import lidjax
from lidjax import models


class Spy(nn.Module):
    def __call__(self, graph, x, *, train):
        return graph


def path(num_nodes):
    graph = lidjax.as_graph((range(num_nodes - 1), range(1, num_nodes)), num_nodes=num_nodes)
    return graph._replace(globals=np.float32([[num_nodes]]))


@pytest.mark.parametrize("wrapper", [lambda f: f, jax.jit], ids=["plain", "jit"])
def test_a_module_sees_each_graph_with_its_own_edges_and_globals(wrapper):
    sizes = [3, 1, 5, 2]
    padded = jraph.pad_with_graphs(jraph.batch_np(list(map(path, sizes))), 14, 12, 6)
    seen = wrapper(models.wrap(Spy, num_classes=1).apply)({}, padded, np.ones((14, 1)))
    assert seen.n_node.tolist() == [*sizes, 3, 0]
    assert seen.globals.ravel().tolist() == [*sizes, 0, 0]
    assert seen.n_edge[:4].tolist() == [4, 0, 8, 2]  # Each edge is listed both ways.
    assert seen.n_edge.sum() == len(seen.senders) and seen.n_edge[-1] == 0

    graph_of_node = np.repeat(np.arange(4), sizes)
    for ends in (seen.senders, seen.receivers):
        assert graph_of_node[ends[:14]].tolist() == [0] * 4 + [2] * 8 + [3] * 2
