"""The user's own optimiser, loss and module."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import lidjax
from lidjax import models, training
from lidjax.data.synthetic import manifold_graph
from lidjax.models.methods import find_method
from lidjax.trainer import loop

DATA = manifold_graph(60, degree=3)
X = DATA.features[:, :6]
TASK = training.make_task(DATA.graph, X, DATA.labels, scaling="none")
SPLIT = training.random_split(DATA.labels, 0)
KEY = jax.random.key(0)
LINEAR = models.LogisticRegression(num_classes=4)
SGD = optax.sgd(1.0)  # Its update is minus the gradient.


def one_step(model, task=TASK, settings=None, **options):
    @jax.jit
    def run(task):
        before = training.init(model, task, SPLIT, KEY, optimizer=SGD)
        return before, training.step(model, before, task, SPLIT, settings, optimizer=SGD, **options)

    return run(task)


def gradient_of(before, after):
    return jax.tree.map(np.subtract, before.variables["params"], after.variables["params"])


def test_an_optimiser_replaces_adam_and_its_weight_decay():
    before, after = one_step(LINEAR, settings=training.Settings(weight_decay=10.0))
    x, y = X[SPLIT.train], np.eye(4)[DATA.labels[SPLIT.train]]
    errors = softmax(x @ before.variables["params"]["head"]["kernel"], axis=1) - y
    found = gradient_of(before, after)["head"]["kernel"]
    np.testing.assert_allclose(found, x.T @ errors / len(x), atol=1e-5)


@pytest.mark.slow
def test_a_line_search_reaches_scikit_learns_optimum():
    optimizer, strength = optax.lbfgs(), 0.1

    class Ridge(nn.Module):
        @nn.compact
        def __call__(self, graph, x, *, train):
            kernel = self.param("kernel", nn.initializers.zeros, (6, 4))
            return models.Output(x @ kernel, x, extra_loss=strength * (kernel**2).sum() / 2)

    step = jax.jit(lambda state: training.step(Ridge(), state, TASK, SPLIT, optimizer=optimizer))
    state = training.init(Ridge(), TASK, SPLIT, KEY, optimizer=optimizer)
    for _ in range(20):
        state = step(jax.tree.map(jax.device_get, state))
    peer = LogisticRegression(C=1 / strength / SPLIT.train.sum(), fit_intercept=False, tol=1e-8)
    peer.fit(X[SPLIT.train], DATA.labels[SPLIT.train])
    np.testing.assert_allclose(state.variables["params"]["kernel"], peer.coef_.T, atol=2e-3)


class Sowing(nn.Module):
    @nn.compact
    def __call__(self, graph, x, *, train):
        w = self.param("w", nn.initializers.ones, ())
        calls = self.variable("counters", "calls", jnp.zeros, ())
        if train:
            calls.value += 1
            self.sow("losses", "only_in_training", 10 * w)
        self.sow("losses", "always", 100 * w)
        self.sow("notes", "value", 1000 * w)
        noise = jax.random.uniform(self.make_rng("noise"), (len(x), 4))
        return models.Output(noise, x, extra_loss=w)


def test_extra_and_sown_losses_are_added_and_only_state_is_kept():
    before, after = one_step(Sowing(), loss=lambda output, *_: output.sown["notes"]["value"][0])
    assert after.loss == gradient_of(before, after)["w"] == 1111
    assert set(after.variables) == {"params", "counters"}
    assert after.variables["counters"]["calls"] == 1


@pytest.mark.parametrize("batch_size", [0, pytest.param(16, marks=pytest.mark.slow)])
def test_a_loss_sees_only_the_labels_of_its_mask(batch_size):
    def count_labels(output, task, mask):
        assert output.sown["notes"]["value"][0].shape == ()
        return 1000 * ((task.labels >= 0) & ~mask).sum() + mask.sum() - output.extra_loss

    task = dataclasses.replace(TASK, graph=None)
    settings = training.Settings(epochs=1, batch_size=batch_size, learning_rate=0.0)
    progress = loop.start(Sowing(), task, SPLIT, KEY, settings)
    curves = loop.advance(Sowing(), task, SPLIT, progress, settings, 1, loss=count_labels).curves
    assert curves["loss"][0] == pytest.approx((16 * 16 * 2 + 4 * 4) / 36 if batch_size else 36)
    assert curves["val_loss"][0] == SPLIT.val.sum() - 101


class LinenGCN(nn.Module):
    num_classes: int
    layers: int = 1

    @nn.compact
    def __call__(self, graph, x, *, train):
        h = nn.Dense(self.num_classes, use_bias=False, name="layer_0")(x)
        weights = jnp.ones(len(graph.senders)) if graph.edges is None else graph.edges
        scale = (jax.ops.segment_sum(weights, graph.receivers, len(x)) + 1)[:, None] ** -0.5
        messages = weights[:, None] * (scale * h)[graph.senders]
        h = scale * (jax.ops.segment_sum(messages, graph.receivers, len(x)) + scale * h)
        return models.Output(h + self.param("layer_0_bias", nn.initializers.zeros, (4,)), h)


@pytest.mark.parametrize("options", [{}, {"directed": True, "weighted": True}])
def test_a_wrapped_module_gets_the_graph_of_the_built_in_models(options):
    rng = np.random.default_rng(0)
    graph = lidjax.as_graph(rng.integers(60, size=(2, 400)))  # One-way, with loops and repeats.
    if options:
        graph = graph._replace(edges=rng.random(400))
    own = models.wrap(LinenGCN, num_classes=4, **options)
    built_in = models.GCN(num_classes=4, layers=1, **options)
    variables = {"params": {"layer_0": {"kernel": X[:6, :4]}, "layer_0_bias": X[0, :4]}}
    expected = jax.jit(built_in.apply)(variables, graph, X).logits
    for form in (lidjax.prepare(graph, directed=bool(options)), graph):  # The second gets padding.
        np.testing.assert_allclose(
            jax.jit(own.apply)(variables, form, X).logits, expected, atol=1e-5
        )


def test_an_nnx_class_trains_over_vmapped_seeds_with_any_optimiser():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    class NNXNet(nnx.Module):
        def __init__(self, num_features, num_classes, hidden=8, dropout=0.2, *, rngs):
            self.first = nnx.Linear(num_features, hidden, rngs=rngs)
            self.norm = nnx.BatchNorm(hidden, momentum=0.5, rngs=rngs)
            self.drop = nnx.Dropout(dropout, rngs=rngs)
            self.last = nnx.Linear(hidden, num_classes, rngs=rngs)

        def __call__(self, graph, x):
            x += jax.ops.segment_sum(x[graph.senders], graph.receivers, len(x))
            h = nnx.relu(self.norm(self.first(x)))
            return models.Output(self.last(self.drop(h)), h)

    model, settings = models.wrap(NNXNet, num_classes=4), training.Settings(epochs=30)

    def run(key, rate):
        return training.fit(model, TASK, SPLIT, key, settings, optimizer=optax.adamw(rate))

    keys = jax.vmap(jax.random.key)(jnp.array([0, 1, 1]))
    results = jax.vmap(run)(keys, jnp.array([0.05, 0.05, 0.0]))
    losses = np.asarray(results.curves["loss"])
    assert losses[0, 0] != losses[1, 0] == losses[2, 0]
    assert (losses[:2, -1] < 0.6 * losses[:2, 0]).all()
    assert len(set(losses[2])) == 30  # Nothing is learned, so only fresh dropout moves it.
    assert len(set(np.asarray(results.curves["val_loss"][2, -3:]).round(4))) == 1
    assert np.asarray(results.variables["batch_stats"]["norm"]["mean"]).all()
    assert np.isfinite(results.rlid).all()


def test_a_config_can_name_a_class(tmp_path, monkeypatch):
    source = "import flax.linen as nn\nclass Net(nn.Module):\n num_classes: int\n width: int = 3\n"
    (tmp_path / "own_net.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    method = find_method("own_net:Net")
    assert method.defaults() == {"width": 3, "directed": False, "weighted": False}
    assert method.build(4, method.defaults()) == models.wrap(method.module, num_classes=4, width=3)
    assert find_method("lidjax.models:GAT").defaults() == find_method("gat").defaults()


class Flat(nn.Module):
    def __call__(self, graph, x, *, train):
        return models.Output(x[:, 0], x)


def step_from_adam(**options):
    state = training.init(LINEAR, TASK, SPLIT, KEY)
    return training.step(LINEAR, state, TASK, SPLIT, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: find_method("no_such_module:Net"), "Cannot import"),
        (lambda: find_method("lidjax.models:Nett"), "Cannot import"),
        (lambda: find_method("json:loads"), "class of flax"),
        (lambda: find_method("flax.linen:Dense").defaults(), "`features` of Dense has no default"),
        (lambda: models.wrap(LinenGCN, num_classes=4, layer=3), "Did you mean 'layers'"),
        (lambda: models.wrap(Flat(), num_classes=4), "not a Flat object"),
        (lambda: models.wrap(nn.LayerNorm, num_classes=4), "whether it is training"),
        (lambda: training.fit(LinenGCN, TASK, SPLIT, KEY), "models.wrap"),
        (lambda: one_step(Flat()), r"\(60,\) and \(60, 6\)"),
        (lambda: one_step(LINEAR, loss=lambda output, *_: output.logits), "single number"),
        (lambda: one_step(LINEAR, training.make_task(None, X, None)), "Pass `loss=`"),
        (lambda: one_step(models.GCN(num_classes=4), training.make_task(None, X, None)), "graph"),
        (lambda: step_from_adam(optimizer=optax.adamw), "such as optax.adamw"),
        (lambda: step_from_adam(optimizer=SGD), "same `optimizer`"),
        (lambda: step_from_adam(settings=training.Settings(learning_rate=-1.0)), "learning_rate"),
        (lambda: step_from_adam(settings=training.Settings(batch_size=-1)), "batch_size"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(lidjax.InputError, match=message):
        jax.eval_shape(call)
