"""A measure of a jraph batch equals a loop over its graphs, and padding never enters it."""

import functools

import jax
import jraph
import numpy as np
import pytest
from scipy import sparse
from slow_references import messy_edges

import lidjax
from lidjax import InputError


def graph_of(senders, receivers, x, labels=None, weights=None):
    """The measures below read their arguments from the graph, so that jraph pads those too."""
    labels = np.arange(len(x)) % 2 if labels is None else labels
    nodes = {"x": np.float32(x), "labels": np.int32(labels)}
    weights = np.ones(len(senders)) if weights is None else weights
    graph = lidjax.as_graph((senders, receivers), num_nodes=len(x))
    return graph._replace(nodes=nodes, edges=np.float32(weights))


def random_graph(seed, num_nodes):
    rng = np.random.default_rng(seed)
    x = 10 * (seed + 1) + (seed + 1) * rng.random((num_nodes, 3))
    weights = (seed + 1) * rng.random(3 * num_nodes)
    edges = messy_edges(seed, num_nodes, 3 * num_nodes)
    return graph_of(*edges, x, rng.integers(-1, 3, num_nodes), weights)


def of_nodes(measure, field, weighted=False, **fixed):
    def function(graph, **options):
        weights = {"weights": graph.edges} if weighted else {}
        return measure(graph, graph.nodes[field], **weights, **fixed, **options)

    return function


def slid(graph, **options):
    return lidjax.slid(graph, **options).value


MEASURES = {
    "slid": slid,
    "features": of_nodes(lidjax.feature_smoothness, "x"),
    "labels": of_nodes(lidjax.label_smoothness, "labels"),
    "homophily": of_nodes(lidjax.adjusted_homophily, "labels"),
}
MORE_MEASURES = {
    "gain": of_nodes(lidjax.information_gain, "x"),
    "published slid": functools.partial(slid, convention="published"),
    "directed slid": functools.partial(slid, directed=True),
    "published features": of_nodes(lidjax.feature_smoothness, "x", convention="published"),
    "weighted features": of_nodes(lidjax.feature_smoothness, "x", True, directed=True),
    "published labels": of_nodes(lidjax.label_smoothness, "labels", convention="published"),
    "weighted labels": of_nodes(lidjax.label_smoothness, "labels", True),
    "informativeness": of_nodes(lidjax.label_informativeness, "labels"),
    "weighted informativeness": of_nodes(lidjax.label_informativeness, "labels", True),
}
each_measure = pytest.mark.parametrize(
    "measure",
    [pytest.param(measure, id=name) for name, measure in MEASURES.items()]
    + [pytest.param(f, id=name, marks=pytest.mark.slow) for name, f in MORE_MEASURES.items()],
)

GRAPHS = [random_graph(0, 20), graph_of([], [], np.ones((1, 3))), random_graph(1, 20)]
BATCH = jraph.batch_np(GRAPHS)
PADDED = jraph.pad_with_graphs(BATCH, 48, 130, 6)
PATH = lidjax.as_graph(([0, 1], [1, 2]))._replace(nodes=np.float32([[10], [10.5], [11]]))

assert_close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-6)


def induced(graph, kept):
    numbers = kept.cumsum() - 1
    stays = kept[graph.senders] & kept[graph.receivers]
    ends = numbers[graph.senders[stays]], numbers[graph.receivers[stays]]
    return graph_of(*ends, graph.nodes["x"][kept], graph.nodes["labels"][kept], graph.edges[stays])


def with_x(graph, x):
    return graph._replace(nodes=graph.nodes | {"x": np.float32(x)})


@each_measure
def test_each_graph_gets_its_own_value_and_padding_gets_nan(measure):
    expected = [measure(graph) for graph in GRAPHS] + [np.nan] * 3
    assert np.isfinite(expected[0]) and expected[0] != expected[2]
    spoilt = with_x(PADDED, np.where(np.arange(48)[:, None] < 41, PADDED.nodes["x"], np.nan))
    assert_close(measure(spoilt, per_graph=True), expected)
    assert_close(jax.jit(functools.partial(measure, per_graph=True))(spoilt), expected)


@each_measure
def test_padding_and_masked_nodes_are_as_if_removed(measure):
    assert_close(measure(PADDED), measure(BATCH))
    kept = np.arange(48) % 7 != 1  # It keeps some of the padding, which is still left out.
    assert_close(measure(PADDED, mask=kept), measure(induced(BATCH, kept[:41])))


@pytest.mark.slow
def test_sparse_features_and_a_prepared_batch_give_the_same():
    x = np.pad(PADDED.nodes["x"], ((0, 0), (0, 70)))
    found = lidjax.feature_smoothness(lidjax.prepare(PADDED), sparse.csr_array(x), per_graph=True)
    assert_close(found, MEASURES["features"](PADDED, per_graph=True) * 3 / 73)


def test_noise_power_is_averaged_over_each_graph():
    expected = [np.mean(lidjax.noise_power(graph, "sum")) for graph in GRAPHS] + [np.nan] * 3
    assert_close(lidjax.noise_power(PADDED, "sum", per_graph=True), expected)
    assert lidjax.noise_power(PATH, mask=np.array([True, True, False])).tolist() == [1, 1, 0]


def test_slid_measures_chosen_nodes_and_draws_no_padding():
    each = np.asarray(lidjax.slid(BATCH).per_node)
    chosen = lidjax.slid(PADDED, nodes=[0, 3, 25, 45], per_graph=True).value
    assert_close(chosen, [each[[0, 3]].mean(), np.nan, each[25], np.nan, np.nan, np.nan])
    jax.tree.map(assert_close, lidjax.slid(PADDED, sample=30), lidjax.slid(BATCH, sample=30))
    with pytest.raises(InputError, match="Leave out `per_graph`"):
        lidjax.slid(PADDED, sample=30, per_graph=True)


@pytest.mark.slow
def test_a_graph_without_a_value_spoils_no_gradient():
    def total(x, weights):
        values = lidjax.feature_smoothness(PADDED, x, weights=weights, per_graph=True)
        return jax.numpy.nansum(values)

    by_x, by_weight = jax.jit(jax.grad(total, (0, 1)))(PADDED.nodes["x"], PADDED.edges)
    assert np.isfinite(by_x).all() and np.isfinite(by_weight).all()
    assert by_x[:20].any() and not by_x[41:].any()


def smoothness(graph, **options):
    return float(lidjax.feature_smoothness(graph, graph.nodes, **options))


@pytest.mark.parametrize(("num_edges", "num_graphs"), [(2, 2), (3, 2), (8, 2), (2, 4)])
def test_any_padding_of_a_path_leaves_its_smoothness(num_edges, num_graphs):
    assert smoothness(jraph.pad_with_graphs(PATH, 5, num_edges, num_graphs)) == 0.25


def test_a_last_graph_is_real_if_it_has_an_edge_or_features():
    """It then widens the feature's range from 1 to 11, or to 2."""
    pair = lidjax.as_graph(([0], [1]))._replace(nodes=np.zeros((2, 1), "f"))
    assert smoothness(jraph.batch_np([PATH, pair])) == pytest.approx(0.5 / 11**2 / 3)
    single = lidjax.as_graph(([], []), num_nodes=1)._replace(nodes=np.float32([[12]]))
    assert smoothness(jraph.batch_np([PATH, single])) == pytest.approx(0.25 / 2**2)


def test_a_mask_settles_a_last_graph_that_could_be_either():
    zeros = jraph.pad_with_graphs(PATH, 4, 2, 2)
    everything, x = np.ones(4, bool), zeros.nodes
    assert smoothness(zeros, mask=everything) == pytest.approx(0.25 / 11**2)

    bare = zeros._replace(nodes=x[:, :0])
    with pytest.raises(InputError, match=r"real or padding\. Pass mask="):
        lidjax.feature_smoothness(bare, x)
    assert np.isnan(jax.jit(lidjax.feature_smoothness)(bare, x))
    assert lidjax.feature_smoothness(bare, x, mask=jraph.get_node_padding_mask(bare)) == 0.25
    assert lidjax.slid(bare).value == lidjax.slid(PATH).value  # Here it makes no difference.


def test_bad_batches_are_refused():
    with pytest.raises(InputError, match="n_node adds up to 40"):
        lidjax.slid(BATCH._replace(n_node=np.array([20, 20])), per_graph=True)
    with pytest.raises(InputError, match="static argument"):
        jax.jit(lidjax.slid)(BATCH, per_graph=True)
