import jax
import networkx as nx
import numpy as np
import pytest
import slow_references as slow
from scipy import sparse, stats
from sklearn.metrics import mutual_info_score

import lidjax
from lidjax.measures.edges.class_pairs import group_totals

EDGES = slow.messy_edges(0)
GRAPH = lidjax.as_graph(EDGES, num_nodes=40)
DENSE = slow.adjacency(*EDGES, 40)
LOOPS = np.unique(EDGES[0][EDGES[0] == EDGES[1]])
DEGREES = DENSE.sum(axis=1)
PATH = ([0, 1], [1, 2])


def features():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 70)) * (rng.random((40, 70)) < 0.1)
    x[:, 3] = 5
    return x.astype("f")


def unit_columns(x):
    return (x - x.min(axis=0)) / np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1)


def test_feature_smoothness_of_a_path():
    path, x = ([0, 1], [1, 2]), np.array([[0], [0.5], [1]])
    assert lidjax.feature_smoothness(path, x) == 0.25
    assert lidjax.feature_smoothness(path, x + 1e9, convention="published") == 0.5


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_feature_smoothness_matches_its_formulas(layout):
    x, edges = unit_columns(features()), DENSE.sum() / 2
    by_node = np.square((np.diag(DEGREES) - DENSE) @ x).sum() / (edges * 70)
    by_edge = sum(np.square(x[u] - x[v]).sum() for u, v in np.argwhere(DENSE))
    published = by_edge / ((edges + len(LOOPS)) * 70)

    def both(graph):
        return [
            lidjax.feature_smoothness(graph, layout(features()), convention=convention)
            for convention in ("equation", "published")
        ]

    for found in (both(GRAPH), jax.jit(both)(GRAPH)):
        np.testing.assert_allclose(found, [by_node, published], rtol=1e-5)


def label_measures(graph, labels, mask):
    return [
        lidjax.label_smoothness(graph, labels, mask=mask),
        lidjax.label_smoothness(graph, labels, mask=mask, convention="published"),
        lidjax.adjusted_homophily(graph, labels, mask=mask),
        lidjax.label_informativeness(graph, labels, mask=mask),
    ]


def test_label_measures_leave_out_unknown_and_masked_labels():
    rng = np.random.default_rng(0)
    labelings, mask = rng.integers(-1, 4, (3, 40)), rng.random(40) < 0.9
    traced = jax.jit(jax.vmap(label_measures, (None, 0, None)))(GRAPH, labelings, mask)
    for labels, from_traced in zip(labelings, np.transpose(traced), strict=True):
        known = mask & (labels >= 0)
        here, there = labels[np.argwhere(DENSE * np.outer(known, known)).T]
        shares, different = np.bincount(here) / len(here), (here != there).mean()
        expected = [
            different,
            (here != there).sum() / (len(here) + 2 * known[LOOPS].sum()),
            1 - different / (1 - np.square(shares).sum()),
            mutual_info_score(here, there) / stats.entropy(shares),
        ]
        np.testing.assert_allclose(label_measures(GRAPH, labels, mask), expected, atol=1e-5)
        np.testing.assert_allclose(from_traced, expected, atol=1e-5)


def test_label_measures_are_nan_where_undefined():
    assert np.isnan(label_measures(GRAPH, np.full(40, -1), None)).all()
    assert np.isnan(label_measures(GRAPH, np.zeros(40, int), None)[2:]).all()


def test_labels_may_be_a_column_or_whole_floats():
    labels = np.random.default_rng(0).integers(-1, 4, 40)
    expected = label_measures(GRAPH, labels, None)
    for same in (labels[:, None], labels.astype("f"), np.where(labels < 0, np.nan, labels)):
        np.testing.assert_array_equal(label_measures(GRAPH, same, None), expected)


@pytest.mark.parametrize("directed", [False, True])
def test_weighted_measures_match_their_formulas_in_any_unit(directed):
    rng = np.random.default_rng(0)
    labels, x = rng.integers(4, size=40), unit_columns(rng.normal(size=(40, 3)))
    weights = rng.integers(1, 5, len(EDGES[0]))
    matrix = sparse.coo_array((weights, EDGES[::-1]), (40, 40)).toarray() * (1 - np.eye(40))
    if not directed:
        matrix = (matrix + matrix.T) / (np.sign(matrix) + np.sign(matrix.T)).clip(1)

    # NetworkX has no weighted assortativity, but counts parallel edges.
    parallel = nx.from_numpy_array(np.int32(2 * matrix.T), True, nx.MultiDiGraph)
    nx.set_node_attributes(parallel, dict(enumerate(labels)), "label")
    sending, receiving = labels[np.array(list(parallel.edges())).T]
    relative = matrix / matrix[matrix > 0].mean()
    laplacian = np.diag(relative.sum(axis=1)) - relative
    expected = [
        np.square(laplacian @ x).sum() / (np.count_nonzero(matrix) / 2 * 3),
        (sending != receiving).mean(),
        nx.attribute_assortativity_coefficient(parallel, "label"),
        mutual_info_score(sending, receiving) / stats.entropy(np.bincount(receiving)),
    ]

    def measures(labels, weights):
        options = {"weights": weights, "directed": directed}
        return [
            lidjax.feature_smoothness(GRAPH, x, **options),
            lidjax.label_smoothness(GRAPH, labels, **options),
            lidjax.adjusted_homophily(GRAPH, labels, **options),
            lidjax.label_informativeness(GRAPH, labels, **options),
        ]

    np.testing.assert_allclose(measures(labels, weights * 1e60), expected, atol=1e-5)
    if directed:
        np.testing.assert_allclose(jax.jit(measures)(labels, weights), expected, atol=1e-5)


def test_the_weights_of_millions_of_edges_add_up_without_drift():
    weights = np.full(4_000_000, 0.7, "f")
    totals = jax.jit(group_totals, static_argnums=2)(np.zeros(len(weights), "i"), weights, 1)
    assert totals[0] == pytest.approx(2.8e6, rel=2e-3)  # A running sum is off by 4%.


def test_information_gain_matches_numpy_histograms():
    x = unit_columns(np.random.default_rng(0).normal(size=(40, 3)))
    means = DENSE @ x / DEGREES.clip(1)[:, None]

    def histogram(column):
        return np.histogram(column, 7, (0, 1), weights=DEGREES)[0] + 0.5

    expected = [
        stats.entropy(histogram(s), histogram(c)) for s, c in zip(means.T, x.T, strict=True)
    ]
    assert lidjax.information_gain(GRAPH, x, bins=7) == pytest.approx(np.mean(expected), 1e-4)
    assert lidjax.information_gain(GRAPH, np.ones((40, 3)), bins=7) == 0


def test_noise_power_is_the_variance_that_noise_leaves():
    noise = np.random.default_rng(0).normal(size=(40, 20_000))
    weights = np.random.default_rng(1).random(len(EDGES[0]))
    weighted = sparse.coo_array((weights, EDGES[::-1]), (40, 40)).toarray() * DENSE
    for aggregator, matrix in [
        ("sum", DENSE),
        ("mean", DENSE / DEGREES.clip(1)[:, None]),
        ("gcn", DENSE / np.sqrt(np.outer(DEGREES + 1, DEGREES + 1))),
        (weights, weighted),
    ]:
        found = lidjax.noise_power(GRAPH, aggregator)
        np.testing.assert_allclose(found, (matrix @ noise).var(axis=1), rtol=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lidjax.feature_smoothness(GRAPH, np.ones((41, 2))), "41 rows"),
        (lambda: lidjax.label_smoothness(GRAPH, np.zeros(39, int)), "40 nodes"),
        (lambda: lidjax.label_smoothness(GRAPH, np.arange(40) / 2), "node 1 has the label 0.5"),
        (lambda: lidjax.label_smoothness(GRAPH, ["a"] * 40), "integers"),
        (lambda: lidjax.label_smoothness(PATH, [0, 0, 1], weights=[1]), "lists 2 edges"),
        (
            lambda: lidjax.label_smoothness(PATH, [0, 0, 1], weights=[1, -2]),
            "Edge 1 has the weight",
        ),
        (lambda: lidjax.adjusted_homophily(PATH, [0, 0, 1], weights=[np.nan, 1]), "Edge 0"),
        (
            lambda: lidjax.label_smoothness(PATH, [0, 0, 1], directed=True, convention="published"),
            "no edge weights or direction",
        ),
        (lambda: lidjax.adjusted_homophily(GRAPH, np.arange(40), num_classes=3), "class 39"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(lidjax.InputError, match=message):
        call()
