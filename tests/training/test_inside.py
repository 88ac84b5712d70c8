import dataclasses

import flax.linen as nn
import jax
import numpy as np
import pytest
import slow_references as reference
from scipy import stats
from scipy.spatial.distance import cdist

from lidjax import models, training
from lidjax.data.synthetic import manifold_graph
from lidjax.kernels import backend

DATA = manifold_graph(80)
TASK = training.make_task(DATA.graph, DATA.features, DATA.labels)
SPLIT = training.random_split(DATA.labels, 0)


class OwnModel(nn.Module):
    @nn.compact
    def __call__(self, graph, x, *, train):
        h = nn.Dense(8, name="z")(x)
        h = nn.Dense(8, name="a")(nn.relu(h))
        return models.Output(h[:, :4], h)


@pytest.mark.parametrize(
    ("model", "count"),
    [
        (models.GCN(num_classes=4, hidden=8, layers=4), 3),
        (models.GCNII(num_classes=4, hidden=8, layers=3), 3),
        (OwnModel(), 2),
    ],
    ids=["gcn", "gcnii", "own"],
)
def test_the_last_layer_against_dense_formulas(model, count):
    variables = training.init(model, TASK, SPLIT, jax.random.key(0)).variables
    view = training.look_inside(model, variables, TASK, SPLIT)
    h = np.float64(training.predict(model, variables, TASK, SPLIT).representation)

    looped = reference.adjacency(DATA.graph.senders, DATA.graph.receivers, 80) + np.eye(80)
    laplacian = np.eye(80) - looped / np.sqrt(np.outer(looped.sum(0), looped.sum(0)))
    nearest = np.argsort(np.where(cdist(h, h) > 1e-6, cdist(h, h), np.inf), axis=1)[:, :4]
    others = reference.ball_sizes(np.arange(80).repeat(4), nearest.ravel(), 80, [1, 2, 3]) - 1
    expected = {
        "rlid": 1 / reference.mean_log_ratios(h, 4).mean(),
        "energy": np.trace(h.T @ laplacian @ h) / np.sum(h**2),
        "rank": np.exp(stats.entropy(np.linalg.svd(h)[1])),
        "slid": np.mean(others[:, 2] / others[:, :2].sum(axis=1)),
    }
    assert view.rlid.shape == (count,)
    assert {name: getattr(view, name)[-1] for name in expected} == pytest.approx(expected, 1e-3)


def fit(model, task=TASK, key=0, **changes):
    settings = training.Settings(**{"epochs": 7, "patience": 0, "stop_on": "loss"} | changes)
    return training.fit(model, task, SPLIT, jax.random.key(key), settings)


@pytest.mark.parametrize(
    "model",
    [
        models.GCN(num_classes=4, hidden=8, layers=4),
        pytest.param(OwnModel(), marks=pytest.mark.slow),
    ],
    ids=["gcn", "own"],
)
def test_training_records_what_look_inside_sees(model):
    result = fit(model, epochs=6, inside_every=3)
    assert result.inside["epochs"].tolist() == [1, 3, 6] and result.best_epoch == 6
    view = training.look_inside(model, result.variables, TASK, SPLIT)
    for name in ("rlid", "rank", "energy"):
        np.testing.assert_allclose(result.inside[name][-1], getattr(view, name), rtol=1e-4)
        assert not np.allclose(result.inside[name][0], result.inside[name][-1])


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize("changes", [{}, {"batch_size": 16, "fanout": 2}, {"rlid_weight": 0.1}])
def test_recording_changes_no_bit_of_a_result(changes):
    model = models.GCN(num_classes=4, hidden=8, layers=3)
    plain, recorded = fit(model, **changes), fit(model, inside_every=1, **changes)
    assert plain.inside == {} and recorded.inside["epochs"].tolist() == [*range(1, 8)]
    assert np.isfinite(jax.tree.leaves(dict(recorded.inside, epochs=None))).all()
    without = dataclasses.replace(recorded, inside={})
    jax.tree.map(np.testing.assert_array_equal, plain, without)


@pytest.mark.slow
def test_runs_side_by_side_record_until_each_stops_and_need_no_graph(monkeypatch):
    accelerator = dataclasses.replace(backend.blocks(), side_by_side=True)
    monkeypatch.setattr(backend, "blocks", lambda: accelerator)
    task, model = training.make_task(None, DATA.features, DATA.labels), models.MLP(num_classes=4)
    changes = {"patience": 2, "inside_every": 2}
    result = jax.vmap(lambda rate: fit(model, task, learning_rate=rate, **changes))(
        np.float32([0, 0.001])
    )
    assert result.inside["epochs"].tolist() == [[1, 2, 0, 0], [1, 2, 4, 6]]
    np.testing.assert_array_equal(
        np.isnan(result.inside["rank"][..., 0]), result.inside["epochs"] == 0
    )
    assert np.isnan(result.inside["energy"]).all()


@pytest.mark.slow
def test_a_large_graph_keeps_its_sample():
    data = manifold_graph(600)
    task, split = (
        training.make_task(data.graph, data.features, data.labels),
        training.random_split(data.labels, 0),
    )
    model, settings = (
        models.GCN(num_classes=4),
        training.Settings(learning_rate=0, epochs=3, inside_every=1),
    )
    result = training.fit(model, task, split, jax.random.key(0), settings)
    view = training.look_inside(model, result.variables, task, split)
    for name in ("rlid", "rank"):
        [value] = np.unique(result.inside[name])
        assert value != getattr(view, name)[0] and value == pytest.approx(
            getattr(view, name)[0], 0.25
        )
