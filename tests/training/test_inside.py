import flax.linen as nn
import jax
import numpy as np
import pytest
import slow_references as reference
from scipy import stats
from scipy.spatial.distance import cdist

from lidjax import models, training
from lidjax.data.synthetic import manifold_graph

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
