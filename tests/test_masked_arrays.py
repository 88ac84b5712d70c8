"""No entry reads the number that lies under a NumPy mask."""

import jraph
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import lidjax
from lidjax import training
from lidjax.sklearn import IntrinsicDimension, NeighborsTransformer, OutlierDetector

X = np.random.default_rng(0).normal(size=(40, 3))
NODES = np.arange(40)
RING = NODES, (NODES + 1) % 40
TABLE, LABELS, ALL = cdist(X, X), NODES // 10, np.ones(40, bool)


def hiding(array):
    """With item 7 masked. What lies under the mask would pass for a good value."""
    masked = np.ma.array(array)
    masked[(7, 1)[: masked.ndim]] = np.ma.masked
    return masked


def with_nodes(nodes):
    return jraph.GraphsTuple(nodes, None, *RING, None, np.array([40]), np.array([40]))


ENTRIES = {
    "knn": lambda m: lidjax.knn(m(X), 2),
    "integers": lambda m: lidjax.knn(m((100 * X).astype(int)), 2),
    "a list of rows": lambda m: lidjax.knn(list(m(X)), 2),
    "queries": lambda m: lidjax.knn(X, 2, queries=m(X)),
    "mask": lambda m: lidjax.knn(X, 2, mask=m(ALL)),
    "precomputed": lambda m: lidjax.knn(m(TABLE), 2, metric="precomputed", mask=ALL),
    "precomputed queries": lambda m: lidjax.knn(TABLE, 2, metric="precomputed", queries=m(TABLE)),
    "index": lambda m: lidjax.index(m(X)),
    "lid": lambda m: lidjax.lid(m(X)),
    "lid_from_distances": lambda m: lidjax.lid_from_distances(m(np.sort(TABLE)[:, 1:6])),
    "dimension": lambda m: lidjax.dimension(m(X)),
    "outlier_scores": lambda m: lidjax.outlier_scores(m(X)),
    "rlid_penalty": lambda m: lidjax.rlid_penalty(m(X)),
    "by_layer": lambda m: lidjax.by_layer(lidjax.lid, {"a": m(X)}),
    "pooled tokens": lambda m: lidjax.by_layer(lidjax.lid, m(X[..., None]), pool="mean"),
    "mask of layers": lambda m: lidjax.by_layer(lidjax.lid, X, mask=m(ALL)),
    "neighborhood_overlap": lambda m: lidjax.neighborhood_overlap(m(X), X),
    "information_imbalance": lambda m: lidjax.information_imbalance(X, m(X)),
    "feature_smoothness": lambda m: lidjax.feature_smoothness(RING, m(X)),
    "information_gain": lambda m: lidjax.information_gain(RING, m(X)),
    "weights": lambda m: lidjax.label_smoothness(RING, LABELS, weights=m(np.ones(40))),
    "noise_power": lambda m: lidjax.noise_power(RING, m(np.ones(40))),
    "senders": lambda m: lidjax.as_graph((m(RING[0]), RING[1])),
    "edge array": lambda m: lidjax.prepare(m(np.transpose(RING)).T),
    "nodes": lambda m: lidjax.slid(RING, nodes=m(NODES)),
    "edge_mask": lambda m: lidjax.ball_sizes(RING, 2, edge_mask=m(ALL)),
    "load": lambda m: lidjax.load(features=m(X)),
    "jraph's nodes": lambda m: lidjax.load(with_nodes(m(X))),
    "measure": lambda m: lidjax.measure(features=m(X)),
    "make_task": lambda m: training.make_task(RING, m(X), LABELS),
    "fit": lambda m: IntrinsicDimension().fit(m(X)),
    "transform": lambda m: NeighborsTransformer().fit(X).transform(m(X)),
    "predict": lambda m: OutlierDetector().fit(X).predict(m(X)),
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_masked_cell_is_refused(entry):
    with pytest.raises(lidjax.InputError, match=r"(?i)masked|nan|mask must hold"):
        ENTRIES[entry](hiding)


def test_a_masked_array_that_hides_nothing_is_read():
    found = lidjax.knn(np.ma.array(X, mask=False), 1, mask=np.ma.array(ALL))
    np.testing.assert_allclose(found.distances[:, 0], np.sort(TABLE)[:, 1], rtol=1e-5)


def test_the_row_of_a_masked_cell_may_be_left_out():
    found = lidjax.lid(hiding(X), mask=NODES != 7)
    np.testing.assert_allclose(found.value, lidjax.lid(np.delete(X, 7, axis=0)).value, 1e-5)


def test_a_masked_label_is_unknown():
    assert lidjax.label_smoothness(RING, hiding(LABELS)) == pytest.approx(4 / 38)
    for labels in (LABELS, np.array(list("abcd"))[LABELS]):
        assert lidjax.load(RING, labels=hiding(labels)).labels[6:9].tolist() == [0, -1, 0]
    assert np.isnan(training.make_task(RING, X, hiding(X), kind="regression").labels[7, 1])
    with pytest.raises(lidjax.InputError, match="with -1 for unknown"):
        training.make_task(RING, X, hiding(LABELS))


def test_a_masked_feature_can_be_filled():
    filled = lidjax.load(features=hiding(X), fill_median=True).features
    assert filled[7, 1] == pytest.approx(np.median(np.delete(X[:, 1], 7)))
