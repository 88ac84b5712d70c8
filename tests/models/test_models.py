import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import slow_references as slow
from models import dense_models as dense
from scipy import sparse

import lidjax
from lidjax import models
from lidjax.kernels.prepared import undirected_adjacency
from lidjax.models.base import Model
from lidjax.models.graphsage import sample_neighbors

NODES = 40
EDGES = slow.messy_edges(0)
GRAPH = lidjax.as_graph(EDGES, num_nodes=NODES)
RNG = np.random.default_rng(0)
X = (RNG.normal(size=(NODES, 30)) * (RNG.random((NODES, 30)) < 0.18)).astype("f")
INPUTS = {"labels": RNG.integers(-1, 3, NODES), "topology": RNG.normal(size=(NODES, 4)).astype("f")}
SIZE = {"num_classes": 3, "hidden": 8}


def neighbor_samples():
    matrix = jax.tree.map(jnp.asarray, undirected_adjacency(GRAPH).matrix)
    return np.asarray(sample_neighbors(matrix, 10, jax.random.key(0)))


def lstm(*arguments):
    return dense.graphsage(*arguments, samples=neighbor_samples())


CASES = {
    "gcn": (models.GCN(**SIZE), dense.stack(dense.gcn)),
    "deep gcn": (
        models.GCN(**SIZE, layers=3, residual=True, norm="batch", head=True),
        dense.stack(dense.gcn),
    ),
    "gat": (models.GAT(**SIZE, heads=4, output_heads=2), dense.stack(dense.gat, dense.elu)),
    "gcnii": (models.GCNII(**SIZE, layers=3), dense.gcnii),
    "splinecnn": (models.SplineCNN(**SIZE), dense.stack(dense.splinecnn, dense.elu)),
    **{
        f"sage {name}": (models.GraphSAGE(**SIZE, aggregator=name), dense.stack(dense.graphsage))
        for name in ("gcn", "mean", "pool")
    },
    "sage lstm": (models.GraphSAGE(**SIZE, aggregator="lstm"), dense.stack(lstm)),
    "mlp": (models.MLP(**SIZE, norm="layer"), dense.stack(dense.mlp)),
    "logistic": (models.LogisticRegression(num_classes=3), dense.logistic),
    "label propagation": (models.LabelPropagation(num_classes=3), dense.label_propagation),
    "csgnn": (models.CSGNN(**SIZE, feature_smoothness=0.1, flip_sign=False), dense.csgnn),
    "csgnn as released": (
        models.CSGNN(**SIZE, feature_smoothness=0.01, flip_sign=True, rescale=True, project=False),
        dense.csgnn,
    ),
    "csgnn stripped": (
        models.CSGNN(
            **SIZE, attention=False, dropping=False, concatenate=False, residual=True, norm="layer"
        ),
        dense.csgnn,
    ),
}


def inputs_of(model):
    return {n: v for n, v in INPUTS.items() if n in inspect.signature(model.__call__).parameters}


def random_variables(model, graph=GRAPH):
    """With no zero bias or unit scale for a mistake to hide behind."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), graph, X, **inputs_of(model)))
    return jax.tree.map(lambda leaf: 0.3 * rng.normal(size=leaf.shape).astype("f"), shapes)


def assert_output(found, expected, order=slice(None)):
    np.testing.assert_allclose(found.logits, expected[0][order], atol=1e-4)
    np.testing.assert_allclose(found.representation, expected[1][order], atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_a_model_follows_its_equations(name):
    model, equations = CASES[name]
    variables, inputs = random_variables(model), inputs_of(model)
    expected = equations(model, variables.get("params"), slow.adjacency(*EDGES, NODES), X, **inputs)
    prepared = jax.jit(lambda graph: model.apply(variables, graph, sparse.csr_array(X), **inputs))
    assert_output(prepared(lidjax.prepare(GRAPH)), expected)

    # Traced edges, listed backwards, under a relabelling of the nodes unless it samples.
    order = np.arange(NODES) if "lstm" in name else np.random.default_rng(1).permutation(NODES)
    graph = lidjax.as_graph(np.argsort(order)[np.array(EDGES)[::-1, ::-1]], num_nodes=NODES)
    moved = {key: value[order] for key, value in inputs.items()}
    assert_output(jax.jit(model.apply)(variables, graph, X[order], **moved), expected, order)


@pytest.mark.parametrize("name", [name for name in CASES if name != "label propagation"])
def test_training_is_finite_with_isolated_nodes_and_without_edges(name):
    model = CASES[name][0]
    model = model.clone(drop_edge=0.3) if hasattr(model, "drop_edge") else model

    @jax.jit
    @jax.value_and_grad
    def loss(variables, graph):
        options = {"train": True, "rngs": {"dropout": jax.random.key(0)}, **inputs_of(model)}
        return jnp.square(model.apply(variables, graph, X, **options).logits).mean()

    for graph in (GRAPH, GRAPH._replace(receivers=GRAPH.senders)):  # The second has only loops.
        value, gradient = loss(random_variables(model), graph)
        assert value > 0
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((value, gradient)))


def test_gcn_on_an_empty_edge_list_is_an_mlp():
    model, variables = CASES["gcn"][0], random_variables(CASES["gcn"][0])
    found = model.apply(variables, lidjax.as_graph(([], []), num_nodes=NODES), X)
    assert_output(found, CASES["gcn"][1](model, variables["params"], np.zeros((NODES, NODES)), X))


def test_edge_attributes_enter_the_surrounding():
    model, pairs = CASES["csgnn"][0], np.argwhere(np.triu(slow.adjacency(*EDGES, NODES))).T
    listed = np.random.default_rng(0).normal(size=(pairs.shape[1], 2)).astype("f")
    graph = lidjax.as_graph(pairs, num_nodes=NODES)._replace(edges=listed)
    attributes = np.zeros((NODES, NODES, 2))
    attributes[pairs[0], pairs[1]] = attributes[pairs[1], pairs[0]] = listed
    variables, a = random_variables(model, graph), slow.adjacency(*pairs, NODES)
    expected = dense.csgnn(model, variables["params"], a, X, attributes=attributes, **INPUTS)
    assert_output(jax.jit(model.apply)(variables, graph, X, **INPUTS), expected)


def test_lstm_samples_are_neighbors():
    a, samples = slow.adjacency(*EDGES, NODES), neighbor_samples()
    assert a[np.arange(NODES), samples][:, a.any(axis=1)].all()
    assert len(set(samples[:, 0])) > 3


def test_dropout_and_dropedge_take_their_share():
    apply = functools.partial(Model(num_classes=2).apply, {}, rngs={"dropout": jax.random.key(0)})
    dropped = np.asarray(apply(jnp.ones((300, 300)), 0.75, True, method="drop"))
    assert set(np.unique(dropped)) == {0, 4}
    assert dropped.mean() == pytest.approx(1, abs=0.03)

    edges = apply(np.triu_indices(100, 1), 100, 0.3, True, method="edges")
    kept = np.asarray(edges @ np.eye(100, dtype="f"))
    np.testing.assert_array_equal(kept, kept.T)
    assert kept.sum() / 9900 == pytest.approx(0.7, abs=0.03)
