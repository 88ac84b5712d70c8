"""Promises about the package as a whole."""

import subprocess
import sys

import jax
import numpy as np

import lidjax


def test_importing_loads_no_heavy_library_and_changes_no_setting():
    program = """
import sys, jax, scipy.sparse
before = dict(jax.config.values)
unavoidable = set(sys.modules)  # In SciPy 1.15, scipy.sparse loads scipy.linalg.
import lidjax
assert all(jax.config.values[name] == value for name, value in before.items())
heavy = {"flax", "optax", "orbax", "matplotlib", "pandas", "pyarrow", "networkx"}
slow = {"scipy.linalg", "scipy.spatial", "scipy.special", "jax.experimental.sparse"}
print(*(heavy | slow) & (set(sys.modules) - unavoidable))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_a_second_call_with_the_same_shapes_compiles_nothing(caplog):
    data = lidjax.load("synthetic")

    def measure(x, labels):
        lidjax.lid(x, convention="published")
        lidjax.slid(data.graph, convention="published")
        lidjax.feature_smoothness(data.graph, x, convention="published")
        lidjax.adjusted_homophily(data.graph, labels)

    measure(data.features, data.labels)
    with jax.log_compiles():
        measure(data.features[::-1] + 1, data.labels[::-1])
        assert "Compiling" not in caplog.text
        lidjax.lid_from_distances(np.ones((17, 13)), convention="published")
        assert "Compiling" in caplog.text
