"""What a GPU or a TPU would be asked to do. Lowering a program for one needs only a CPU."""

import collections
import re

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import lidjax
from lidjax import models, training
from lidjax.data.synthetic import manifold_graph
from lidjax.kernels import backend
from lidjax.kernels.neighbors.host import all_pairs
from lidjax.kernels.neighbors.host.parts import screen

BLOCKS = {"cuda": backend._TF32_GPU, "tpu": backend._ACCELERATOR}


def lowered(function, platform, *arguments):
    return jax.export.export(jax.jit(function), platforms=[platform])(*arguments).mlir_module()


def count_products(program):
    """The matrix products of a program, by their precision."""

    def precision(line):
        if "lhs_precision_type = tf32" in line:
            return "tf32"
        return "full" if "[HIGHEST, HIGHEST]" in line else "left to the device"

    return collections.Counter(map(precision, re.findall(r"stablehlo\.dot_general.*", program)))


@pytest.mark.parametrize("platform", BLOCKS)
def test_the_main_functions_lower_and_only_the_search_gives_up_precision(platform, monkeypatch):
    monkeypatch.setattr(backend, "_CPU", BLOCKS[platform])
    data = manifold_graph(90)
    words = sparse.csr_array(data.features * (data.features > np.quantile(data.features, 0.96)))
    task = training.make_task(data.graph, words, data.labels)
    split = training.random_split(data.labels, 0)

    def everything(key):
        graph, settings = task.graph, training.Settings(rlid_weight=0.01)
        model = models.CSGNN(num_classes=4)
        state = training.step(model, training.init(model, task, split, key), task, split, settings)
        measures = lidjax.lid(words), lidjax.slid(graph), lidjax.feature_smoothness(graph, words)
        return jax.tree.leaves((state.variables, measures))

    program = lowered(everything, platform, jax.random.PRNGKey(0))
    assert "stablehlo.scatter" in program
    assert "cpu_csr" not in program
    products = count_products(program)
    assert products["tf32"] == (1 if platform == "cuda" else 0)  # The penalty's search.
    assert products["full"] > 0
    assert products["left to the device"] == 0


@pytest.mark.parametrize("platform", ["cuda", "cpu"])
def test_the_planned_search_screens_in_tf32_on_the_gpu_alone(platform, monkeypatch):
    monkeypatch.setattr(backend, "_CPU", backend._TF32_GPU)
    tiles, per_row, per_tile = np.ones((2, 32, 29), "f"), np.ones((2, 32), "f"), np.zeros(2, "i")
    visited, asked = (tiles[0], tiles, tiles[:, 0]), np.zeros((2, 32), "i")
    kernels = {
        screen.any_within: (visited, per_tile, asked, per_row),
        screen.rows_within: (visited, per_tile, asked, per_row),
        screen.likely_nearest: (visited, per_tile, asked),
        all_pairs._pairs_within: (((tiles, per_row, per_row),) * 2, per_tile, per_tile),
        all_pairs._likely_nearest: ((tiles, per_row) * 2, per_tile, per_tile),
    }
    for kernel, (whole, *items) in kernels.items():
        one_step = tuple(item[None] for item in items)
        program = kernel.trace(whole, one_step, 1).lower(lowering_platforms=(platform,))
        products = count_products(program.as_text())
        assert products["tf32"] == (1 if platform == "cuda" else 0)
        assert products["left to the device"] == 0


def test_a_cpu_takes_eigenvalues_one_matrix_at_a_time():
    """A batched call can deadlock XLA's threads, but only now and then, so the calls are read."""
    vectors = np.random.default_rng(0).normal(size=(2, 3, 5, 5)).astype("f")
    matrices = vectors @ vectors.swapaxes(-1, -2)

    def shapes_given_to_lapack(function):
        program = jax.jit(jax.vmap(jax.vmap(function))).lower(matrices).as_text()
        return re.findall(r"custom_call @lapack_ssyev.* : \(tensor<(\w+)xf32>", program)

    assert shapes_given_to_lapack(jnp.linalg.eigvalsh) == ["2x3x5x5"]
    assert shapes_given_to_lapack(backend.symmetric_eigenvalues) == ["5x5"]
    found = jax.jit(jax.vmap(jax.vmap(backend.symmetric_eigenvalues)))(matrices)
    np.testing.assert_allclose(found, np.linalg.eigvalsh(matrices), atol=1e-4)
