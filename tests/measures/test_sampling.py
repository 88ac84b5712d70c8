import json

import jax
import numpy as np
import pytest
from scipy import sparse

import lidjax
from lidjax.cli import main
from lidjax.data.synthetic import manifold_graph
from lidjax.measures import summary
from lidjax.measures.sampling import (
    differentiated_average,
    draw_nodes,
    plain_average,
    sampling_interval,
)

DATA = manifold_graph(1500, hubs=True)
GRAPH = lidjax.prepare(DATA.graph)
MEASURES = {
    "flid": lambda **options: lidjax.lid(DATA.features, aggregate="harmonic", **options),
    "slid": lambda **options: lidjax.slid(GRAPH, **options),
}


@pytest.mark.parametrize("name", MEASURES)
def test_sampled_nodes_are_exact_and_the_intervals_cover(name):
    exact = MEASURES[name]()
    keys = jax.random.split(jax.random.key(0), 300)
    sampled = jax.lax.map(lambda key: MEASURES[name](sample=200, key=key), keys)
    expected = np.asarray(exact.per_node)[sampled.nodes]
    np.testing.assert_allclose(sampled.per_node, expected, rtol=1e-4)
    assert (np.diff(sampled.nodes, axis=1) > 0).all()
    low, high = sampled.interval.T
    assert 0.91 < np.mean((low <= exact.value) & (exact.value <= high)) < 0.985


def test_the_interval_of_a_symmetric_mean_is_the_textbook_one():
    values = np.linspace(-1, 3, 50, dtype="f")
    half = 1.96 * values.std() / np.sqrt(50) * np.sqrt(1 - 50 / 200)
    for average in (
        plain_average(values, np.ones(50, bool)),
        differentiated_average(lambda weights: weights @ values / weights.sum(), 50),
    ):
        interval = sampling_interval(average, 50, 200)
        np.testing.assert_allclose(interval, [1 - half, 1 + half], rtol=1e-4)


@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey])
def test_a_plain_draw_is_the_traced_one(make_key):
    mask, key = np.arange(777) % 3 > 0, make_key(5)
    traced = jax.jit(lambda key: draw_nodes(key, mask, 40))(key)
    np.testing.assert_array_equal(draw_nodes(key, mask, 40), traced)


def test_a_sample_of_every_row_in_the_mask_is_exact():
    x, mask = sparse.csr_array(DATA.features[:60]), np.arange(60) % 3 > 0
    sampled = lidjax.lid(x, mask=mask, sample=1000)
    np.testing.assert_array_equal(sampled.nodes, np.flatnonzero(mask))
    np.testing.assert_allclose(sampled.interval, lidjax.lid(x, mask=mask).value, rtol=1e-5)


def test_measure_samples_a_large_graph_unasked_and_says_so(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(summary, "MOST_EXACT", 999)
    monkeypatch.setattr(summary, "SAMPLE", 300)
    assert main(["measure", "--json", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr()
    sampled = json.loads(printed.out)
    assert "drawn at random" in printed.err
    assert len((tmp_path / "nodes.csv").read_text().splitlines()) == 1 + sampled["sample"] == 301

    assert main(["measure", "--json", "--exact"]) == 0
    exact = json.loads(capsys.readouterr().out)
    assert "sample" not in exact
    assert sampled["label_smoothness"] == exact["label_smoothness"]
    for name in ("flid_harmonic", "slid"):
        assert sampled[f"{name}_low"] < exact[name] < sampled[f"{name}_high"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lidjax.lid(DATA.features, sample=1), "at least 2"),
        (lambda: lidjax.lid(DATA.features, sample=9, queries=DATA.features), "one or the other"),
        (lambda: lidjax.slid(GRAPH, sample=9, method="sketch"), "Leave out"),
        (lambda: lidjax.slid(GRAPH, method="sketch", registers=2), "registers"),
        (lambda: lidjax.knn(DATA.features, 3, memory_gb=0), "memory_gb"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(lidjax.InputError, match=message):
        call()
