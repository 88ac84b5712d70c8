"""Promises about the package as a whole."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy import sparse

import lidjax
from lidjax import models, training
from lidjax.data.synthetic import manifold_graph
from lidjax.kernels import backend


def test_importing_loads_no_heavy_library_and_changes_no_setting():
    program = """
import sys, jax
before = dict(jax.config.values)
import lidjax
assert all(jax.config.values[name] == value for name, value in before.items())
print(*{"flax", "optax", "orbax", "matplotlib", "pandas", "pyarrow", "networkx"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_a_second_call_with_the_same_shapes_compiles_nothing(caplog):
    data = lidjax.load("synthetic")

    def measure(x, labels):
        lidjax.lid(x)
        lidjax.slid(data.graph)
        lidjax.feature_smoothness(data.graph, x)
        lidjax.adjusted_homophily(data.graph, labels)

    measure(data.features, data.labels)
    with jax.log_compiles():
        measure(data.features[::-1] + 1, data.labels[::-1])
        assert "Compiling" not in caplog.text
        lidjax.lid_from_distances(np.ones((17, 13)))
        assert "Compiling" in caplog.text


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_main_functions_lower_for_accelerators(platform, monkeypatch):
    monkeypatch.setattr(backend, "_CPU", backend._ACCELERATOR)
    data = manifold_graph(90)
    words = sparse.csr_array(data.features * (data.features > 0.25))
    task, split = (
        training.make_task(data.graph, words, data.labels),
        training.random_split(data.labels, 0),
    )

    def everything(key):
        graph, settings = task.graph, training.Settings(rlid_weight=0.01)
        model = models.CSGNN(num_classes=4)
        state = training.step(model, training.init(model, task, split, key), task, split, settings)
        measures = lidjax.lid(words), lidjax.slid(graph), lidjax.feature_smoothness(graph, words)
        return jax.tree.leaves((state.variables, measures))

    program = jax.export.export(jax.jit(everything), platforms=[platform])(jax.random.PRNGKey(0))
    assert "stablehlo.scatter" in program.mlir_module()
    assert "cpu_csr" not in program.mlir_module()
