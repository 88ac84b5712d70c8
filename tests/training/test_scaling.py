import jax
import numpy as np
import pytest
from scipy import sparse

from lidjax import models, training
from lidjax.data.synthetic import manifold_graph
from lidjax.kernels import rows
from lidjax.kernels.sparse import from_scipy, with_even_entries
from lidjax.measures import scaling

DATA = manifold_graph(200)
X = DATA.features[:, :8]
SPLIT = training.random_split(DATA.labels, 0)
KEY = jax.random.key(0)
GCN = models.GCN(num_classes=4, hidden=16)
SETTINGS = training.Settings(epochs=30)
UNITS = np.float32([1e-20, 1e-3, 1, 1, 7, 1e4, 1e9, 1e20])


def mixed_table():
    """A year, a rare word, a count, a constant up to rounding, and an empty column."""
    year, word, count = [1999, 2001, 1999, 2001], [0, 0, 1, 0], [0, 30, 0, 40]
    constant = [0.3, np.nextafter(np.float32(0.3), 1), 0.3, 0.3]
    return np.pad(np.float32([year, word, count, constant]).T, ((0, 0), (0, 16)))


@pytest.mark.parametrize("layout", [np.asarray, lambda x: with_even_entries(from_scipy(x))])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_mixed_table_is_scaled_as_by_hand(layout, compiled):
    x = layout(mixed_table())
    found = (jax.jit if compiled else lambda f: f)(scaling.column_scaling)(x)
    count = np.array([0, 30, 0, 40]) / np.sqrt(1250)
    expected = np.pad(
        np.transpose([[-1, 1, -1, 1], [0, 0, 1, 0], count, [1] * 4]), ((0, 0), (0, 16))
    )
    expected *= (1 / 3) / np.sqrt(11 / 4)
    np.testing.assert_allclose(rows.as_dense(scaling.scaled(x, found)), expected, rtol=1e-5)
    assert not found["factor"][4:].any()


@pytest.mark.optimised
def test_the_units_and_offsets_of_the_columns_change_nothing():
    plain, converted = (
        training.fit(GCN, training.make_task(DATA.graph, x, DATA.labels), SPLIT, KEY, SETTINGS)
        for x in (X, (X + 20) * UNITS)
    )
    np.testing.assert_allclose(converted.curves["loss"], plain.curves["loss"], rtol=1e-3)
    assert plain.test["accuracy"] > 0.6


@pytest.mark.parametrize("batch_size", [0, 50])
def test_new_features_get_the_scaling_of_training_also_in_a_direct_call(batch_size):
    model = models.MLP(num_classes=4, hidden=16)
    task = training.make_task(None, X * UNITS, DATA.labels)
    settings = training.Settings(epochs=30, batch_size=batch_size)
    result = training.fit(model, task, SPLIT, KEY, settings)
    whole = training.predict(model, result.variables, task, SPLIT).logits
    is_correct = whole.argmax(axis=1) == DATA.labels
    assert is_correct[SPLIT.val].mean() == pytest.approx(result.val["accuracy"])
    best_score = result.curves["val_accuracy"][result.best_epoch - 1]
    assert best_score == pytest.approx(result.val["accuracy"])

    one_class = DATA.labels == 0
    few = training.make_task(None, (X * UNITS)[one_class], DATA.labels[one_class])
    few_split = jax.tree.map(lambda mask: mask[one_class], SPLIT)
    for output in (
        training.predict(model, result.variables, few, few_split),
        model.apply(result.variables, None, (X * UNITS)[one_class]),
    ):
        np.testing.assert_allclose(output.logits, whole[one_class], atol=1e-5)


def test_scaling_can_be_turned_off():
    task = training.make_task(None, sparse.csr_array(X), DATA.labels, scaling="none")
    model = models.LogisticRegression(num_classes=4)
    variables = training.init(model, task, SPLIT, KEY).variables
    logits = training.predict(model, variables, task, SPLIT).logits
    np.testing.assert_allclose(logits, X @ variables["params"]["head"]["kernel"], atol=1e-5)
