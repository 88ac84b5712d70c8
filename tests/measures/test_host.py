"""A small plain call runs in NumPy. It must give what the compiled program gives."""

import functools

import jax
import numpy as np
import pytest
from scipy import sparse

import lidjax
from lidjax.measures import host

NODES = 60


def random_inputs(seed):
    """With loops, isolated nodes, unknown labels, tied distances and a constant column."""
    rng = np.random.default_rng(seed)
    senders = rng.permutation(np.repeat(np.arange(50), 2))
    graph = lidjax.as_graph((senders, rng.integers(50, size=100)), num_nodes=NODES)
    x = rng.normal(size=(NODES, 20)).astype("f") * (rng.random((NODES, 20)) < 0.15)
    x[:, 0] = 0
    distances = np.sort(rng.integers(1, 5, (NODES, 3)), axis=1).astype("f")
    distances[0, -1] = np.inf
    return graph, x, rng.integers(-1, 4, NODES), distances


def all_measures(graph, x, labels, distances):
    return {
        "slid": lidjax.slid(graph),
        "mean": lidjax.lid_from_distances(distances),
        "harmonic": lidjax.lid_from_distances(distances, aggregate="harmonic"),
        "features": lidjax.feature_smoothness(graph, x),
        "directed": lidjax.feature_smoothness(graph, x, directed=True),
        "labels": lidjax.label_smoothness(graph, labels),
        "homophily": lidjax.adjusted_homophily(graph, labels, num_classes=4),
        "informativeness": lidjax.label_informativeness(graph, labels, num_classes=4),
    }


compiled_measures = jax.jit(all_measures)


def assert_same(found, expected):
    assert isinstance(found, jax.Array)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_the_host_gives_the_compiled_values(seed, layout):
    graph, x, labels, distances = random_inputs(seed)
    expected = compiled_measures(graph, x, labels, distances)
    jax.tree.map(assert_same, all_measures(graph, layout(x), labels, distances), expected)


@pytest.mark.parametrize("sample", [None, 30])
def test_the_host_gives_the_compiled_interval(sample, monkeypatch):
    x = np.random.default_rng(0).normal(size=(NODES, 3)).astype("f")
    measure = functools.partial(lidjax.lid, x, aggregate="harmonic", sample=sample)
    on_host = measure()
    monkeypatch.setattr(host, "_MOST_VALUES", 0)
    jax.tree.map(assert_same, on_host, measure())


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_measuring_a_small_graph_compiles_nothing(layout, caplog):
    graph, x, labels, _ = random_inputs(0)
    with jax.log_compiles():
        lidjax.measure(graph, features=layout(x[:, :19]), labels=labels)
    assert "Compiling" not in caplog.text


def test_a_sample_of_another_number_of_rows_compiles_nothing(caplog):
    x = np.random.default_rng(0).normal(size=(700, 2))
    lidjax.lid(x[:500], sample=20)
    with jax.log_compiles():
        lidjax.lid(x, sample=30)
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_the_label_measures_have_64_bits_if_jax_has(transform, float64):
    path = lidjax.prepare(([0, 1, 2], [1, 2, 3]))

    def measures(labels):
        homophily = lidjax.adjusted_homophily(path, labels, num_classes=2)
        return lidjax.label_smoothness(path, labels), homophily

    np.testing.assert_allclose(transform(measures)(np.array([0, 0, 1, 1])), 1 / 3, rtol=1e-14)
