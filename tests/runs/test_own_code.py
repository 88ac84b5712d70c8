"""A config can name a user's model, optimiser and loss."""

import sys

import jax
import numpy as np
import optax
import pytest

import lidjax
from lidjax import models, training
from lidjax.cli import main
from lidjax.runs.train import group, optimizers

MODULE = """
import flax.linen as nn
import jax.numpy as jnp
import optax

from lidjax.models import Output


class Net(nn.Module):
    num_classes: int
    widths: tuple = (4,)
    dropout: float = 0.1

    @nn.compact
    def __call__(self, graph, x, *, train):
        h = nn.Dropout(self.dropout, deterministic=not train)(nn.Dense(self.widths[0])(x))
        return Output(nn.Dense(self.num_classes)(h), h)


class Broken(nn.Module):
    def __call__(self, graph, x, *, train):
        return x @ x


def always_cat(output, task, mask):
    return -jnp.mean(nn.log_softmax(output.logits)[:, 2])
"""
NNX_MODULE = """
from flax import nnx


class NewNet(nnx.Module):
    def __init__(self, num_features, num_classes, rngs, hidden=4):
        self.first = nnx.Linear(num_features, hidden, rngs=rngs)
        self.last = nnx.Linear(hidden, num_classes, rngs=rngs)

    def __call__(self, graph, x, *, train):
        h = self.first(x)
        return Output(self.last(h), h)
"""


@pytest.fixture
def project(project, monkeypatch):
    (project.path / "mine.py").write_text(MODULE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield project
    sys.modules.pop("mine", None)


@pytest.mark.slow
def test_a_sweep_over_a_linen_module_predicts_by_its_best_setting(project, capsys):
    flags = ["--config=train:mine:Net", "--config.grid.train.learning_rate=0,0.05"]
    assert project.run(*flags, "--config.model.widths=5") == 0
    assert main(["predict", "runs/a", "--out=out.csv", "--embeddings=h.npy"]) == 0
    assert "mine:Net with seed 0, train.learning_rate=0.05" in capsys.readouterr().err
    assert np.load("h.npy").shape == (60, 5)
    assert main(["predict", "runs/a", "--out=out.csv", "--where=train.learning_rate=0"]) == 0
    assert "train.learning_rate=0.0." in capsys.readouterr().err

    del sys.modules["mine"]
    (project.path / "mine.py").write_text(MODULE.replace("(h), h)", "(-h), h)"))
    with pytest.warns(UserWarning, match="code of mine:Net has changed"):
        training.load_run("runs/a", where="best")
    assert project.run(*flags, "--config.model.widths=5") == 2
    assert "code of your own model" in capsys.readouterr().err


def add_nnx_module(project):
    pytest.importorskip("flax.nnx", exc_type=ImportError)
    (project.path / "mine.py").write_text(MODULE + NNX_MODULE)


def test_an_nnx_module_trains_with_an_own_loss_and_optimizer(project):
    add_nnx_module(project)
    flags = ["--config.model.name=mine:NewNet", "--config.model.hidden=3"]
    flags += ["--config.loss=mine:always_cat", "--config.optimizer=adamw"]
    assert project.run(*flags, "--config.train.stop_on=loss") == 0
    run = training.load_run("runs/a")
    found = run.predict(run.dataset)
    assert set(found.predicted.tolist()) == {"cat"}
    assert found.embeddings.shape == (60, 3)


@pytest.mark.parametrize("name", ["Net", pytest.param("NewNet", marks=pytest.mark.slow)])
def test_an_own_module_resumes_from_a_checkpoint_to_the_same_results(project, monkeypatch, name):
    if name == "NewNet":
        add_nnx_module(project)
    flags = [f"--config=train:mine:{name}", "--config.optimizer=adamw"]
    flags += ["--config.run.checkpoint_seconds=0"]
    assert project.run(*flags, workdir="whole") == 0
    targets, advance = [], group._advance

    def stop_once_after_epoch_20(*arguments):
        targets.append(arguments[-1])
        if targets == [10, 20, 30]:
            raise KeyboardInterrupt
        return advance(*arguments)

    stop_once_after_epoch_20.lower = advance.lower
    monkeypatch.setattr(group, "_advance", stop_once_after_epoch_20)
    assert project.run(*flags, workdir="stopped") == 130
    assert project.run(*flags, workdir="stopped") == 0
    assert targets == [10, 20, 30, 30, 40]
    [record] = project.path.glob("whole/jobs/*.json")
    assert (project.path / "stopped/jobs" / record.name).read_text() == record.read_text()


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config=train:mine:Broken", "line 22 of mine.py with TypeError"),
        ("--config=train:mine:Nett", "Cannot import"),
        ("--config=train:mine:always_cat", "must be a class"),
        ("--config.optimizer=adamww", "Did you mean 'adamw'"),
        ("--config.optimizer=mine:always_cat", "takes `learning_rate`"),
        ("--config.model.weighted=true", "no edge weights"),
        ("--config.data.task=regresion", "Did you mean 'regression'"),
    ],
)
def test_a_fault_is_explained_before_anything_is_written(project, capsys, flag, message):
    assert project.run(flag) == 2
    assert message in capsys.readouterr().err
    assert not (project.path / "runs").exists()


def test_an_optimizer_without_its_own_decay_gets_an_l2_term():
    settings = training.Settings(learning_rate=0.1, weight_decay=0.5)
    sgd = optimizers.find_optimizer("sgd")(settings)
    weight, gradient = np.float32(2), np.float32(3)
    update, _ = sgd.update(gradient, sgd.init(weight), weight)
    assert optax.apply_updates(weight, update) == pytest.approx(2 - 0.1 * (3 + 0.5 * 2))


def test_an_optimizer_with_a_random_key_has_a_state_that_numpy_can_hold():
    def noisy(learning_rate, weight_decay):
        def update(gradient, key, params):
            key, noise_key = jax.random.split(key)
            return gradient + jax.random.normal(noise_key), key

        return optax.GradientTransformation(lambda params: jax.random.key(7), update)

    plain, stored = noisy(0, 0), optimizers.Optimizer(noisy)(training.Settings())
    plain_state, stored_state = plain.init(0.0), stored.init(0.0)
    for _ in range(2):
        expected, plain_state = plain.update(1.0, plain_state, 0.0)
        found, stored_state = stored.update(1.0, np.asarray(stored_state), 0.0)
        assert found == expected


@pytest.mark.slow
def test_weights_and_direction_reach_the_model(project):
    rows = [(f"n{node}", f"n{(node + 3) % 60}", 1 + node % 5) for node in range(60)]
    project.write("edges.csv", ["source", "target", "weight"], rows)
    assert project.run("--config.model.weighted=true", "--config.model.directed=true") == 0
    run = training.load_run("runs/a")

    data = lidjax.load("edges.csv", features="features.csv")
    model = models.GCN(num_classes=3, weighted=True, directed=True)
    graph = data.graph._replace(edges=data.edge_weights)
    expected = jax.jit(model.apply)(run.variables, graph, run.task.features).logits
    np.testing.assert_allclose(run.predict(data).logits, expected, atol=1e-5)


@pytest.mark.parametrize("from_the_start", [True, False])
def test_tensorboard_gets_each_epoch_once(project, monkeypatch, from_the_start):
    tensorboardx = pytest.importorskip("tensorboardX")
    logged, add_scalar = [], tensorboardx.SummaryWriter.add_scalar

    def record(writer, name, value, global_step):
        logged.append((name, global_step))
        add_scalar(writer, name, value, global_step)

    monkeypatch.setattr(tensorboardx.SummaryWriter, "add_scalar", record)
    for is_on in (from_the_start, True):
        assert project.run("--config.train.stop_on=loss", f"--config.run.tensorboard={is_on}") == 0
    assert [epoch for name, epoch in logged if name == "val_loss"] == list(range(1, 41))
    assert "rlid" not in dict(logged)
    [events] = project.path.glob("runs/a/tensorboard/seed=0,*/events.out.tfevents.*")
    assert events.read_bytes().count(b"val_accuracy") == 40
